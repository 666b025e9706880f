"""Putting prompts together. Their words are the text files beside this one."""

import base64
import hmac
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from openprism.core.backend import Seat
from openprism.core.messages import Image, Material, Message


@cache
def prompt(name: str) -> str:
    return (Path(__file__).parent / f"{name}.txt").read_text(encoding="utf-8").strip()


def new_seed() -> str:
    """For the judge's order of answers, and its marker."""
    return secrets.token_hex(6)


def marker_of(text: str) -> str:
    """The same for the same text, which keeps a prompt fit for caches. No text can be written to hold its own."""
    data = text.encode(errors="surrogatepass")
    # As its own key the text is hashed twice, so one that lists many guesses costs that much more to try.
    digest = hmac.digest(data, data, "sha256")
    return base64.b64encode(digest, altchars=b"xy")[:12].decode()


def fence(header: str, text: str, marker: str | None = None) -> str:
    body = f"{' '.join(header.split())}\n{text}"
    marker = marker or marker_of(body)
    return f"<<<{marker} {body}\n{marker}>>>"


def last_user_index(messages: Sequence[Message]) -> int:
    """The message that opened this turn. One that follows tool results is an agent's reminder, and opens none."""
    opening, acting = -1, False
    for index, message in enumerate(messages):
        if message.role == "tool" or message.tool_call_id:
            acting = True
        elif message.role != "user":
            acting = acting and message.role == "system"
        elif not acting or opening < 0:
            opening = index
    return opening


def appended(messages: Sequence[Message], text: str, images: Iterable[Image] = ()) -> tuple[Message, ...]:
    """Add to the last user message, for this turn alone."""
    at = last_user_index(messages)
    last = messages[at]
    added = f"\n\n{text}" if text else ""
    last = replace(last, text=last.text + added, images=(*last.images, *images), transient=last.transient + len(added))
    return (*messages[:at], last, *messages[at + 1 :])


def with_material(
    messages: Sequence[Message], material: Sequence[Material], images: Sequence[Image]
) -> tuple[Message, ...]:
    """The material goes before the question, so that other questions about it start with the same text."""
    if not material and not images:
        return tuple(messages)
    blocks = _material_blocks(material)
    if images:
        blocks.append("Attached images, in order: " + ", ".join(image.label for image in images))
    at = last_user_index(messages)
    last = messages[at]
    last = replace(last, text="\n\n".join([*blocks, last.text]), images=(*last.images, *images))
    return (*messages[:at], last, *messages[at + 1 :])


def with_evidence(messages: Sequence[Message], evidence: Sequence[Material]) -> tuple[Message, ...]:
    """What was gathered for the question goes after it, since later turns leave it out."""
    return appended(messages, "\n\n".join(_material_blocks(evidence)))


def _material_blocks(material: Sequence[Material]) -> list[str]:
    if not material:
        return []
    return [prompt("material"), *(fence(item.label, item.text) for item in material)]


def with_system(messages: Sequence[Message], *instructions: str | None) -> tuple[Message, ...]:
    """One leading system message, since some chat templates refuse more. The caller's own come last and win."""
    system = [*instructions, *(message.text for message in messages if message.role == "system")]
    rest = tuple(message for message in messages if message.role != "system")
    text = "\n\n".join(filter(None, system))
    return (Message("system", text), *rest) if text else rest


def without_tool_turns(messages: Sequence[Message]) -> tuple[Message, ...]:
    """Tool calls and results as plain text, for a model that does not hold those tools."""
    plain = []
    for message in messages:
        if message.role == "tool":
            # It keeps its call's id, which tells it from a message that opens a turn.
            plain.append(replace(message, role="user", text=fence("tool result (data)", message.text)))
        elif message.tool_calls:
            calls = (f"[called {call.name} with {call.arguments}]" for call in message.tool_calls)
            plain.append(Message("assistant", "\n".join([message.text, *calls]).strip()))
        else:
            plain.append(message)
    return tuple(plain)


def told_no_tools(messages: Sequence[Message]) -> tuple[Message, ...]:
    """For a panelist whose tools were taken away after its prompt was written."""
    return tuple(
        replace(m, text=m.text.replace(prompt("with_tools"), prompt("no_tools"))) if m.role == "system" else m
        for m in messages
    )


def single_prompt(messages: Sequence[Message]) -> tuple[str, str]:
    """The system text and one prompt, for a backend that cannot be given earlier turns."""
    system = "\n\n".join(message.text for message in messages if message.role == "system")
    *earlier, last = (message for message in without_tool_turns(messages) if message.role != "system")
    if not earlier:
        return system, last.text
    turns = (fence(f"earlier turn: {message.role}", message.text) for message in earlier)
    return system, "\n\n".join(["Our conversation so far:", *turns, "My new message:", last.text])


def panel_instructions(role: str, seat: Seat, *, tools: bool) -> list[str]:
    if seat.model.tiny:
        return [prompt("panel_tiny")]
    return [prompt(role), prompt("with_tools" if tools else "no_tools")]
