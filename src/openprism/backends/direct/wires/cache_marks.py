"""Where a prompt gets Anthropic's `cache_control` marks, which OpenRouter takes too.

A mark stores the prompt up to it, and finds what an earlier call stored within the 20 blocks before it. A request may
have four.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from openprism.backends.direct.wires.wire import Json
from openprism.core.backend import Reuse
from openprism.core.messages import Message
from openprism.engine.prompts import last_user_index

_MARK = {"cache_control": {"type": "ephemeral"}}


@dataclass(frozen=True, slots=True)
class Marks:
    """The marks of one message."""

    lasting: bool = False
    """Before its transient text."""
    end: bool = False


def cache_marks(messages: Sequence[Message], reuse: Reuse) -> list[Marks | None]:
    """For each message, or None for all if the call has no use for a cache."""
    if reuse is Reuse.NOTHING:
        return [None] * len(messages)
    lasting, ends = set[int](), set[int]()
    opening = last_user_index(messages)
    previous_call = _end_of_previous_call(messages)
    if messages[0].role == "system":
        ends.add(0)
    if previous_call >= opening or reuse is Reuse.EARLIER:
        ends.add(previous_call)
    else:
        lasting.add(last_user_index(messages[:opening]))
    if reuse is not Reuse.EARLIER:
        lasting.add(opening)
    # An agent's reminders may follow the opening. Behind transient text they are of no use to the next turn.
    if reuse is Reuse.ALL or (reuse is Reuse.CONVERSATION and not messages[opening].transient):
        ends.add(len(messages) - 1)
    return [Marks(at in lasting, at in ends) for at in range(len(messages))]


def _end_of_previous_call(messages: Sequence[Message]) -> int:
    """The message before the model's last reply. It is negative if there is none."""
    return max((at for at, message in enumerate(messages) if message.role == "assistant"), default=0) - 1


def text_blocks(message: Message, marks: Marks | None) -> list[Json]:
    """Transient text is a block of its own, since a cache matches only whole blocks. None is blank."""
    if marks is None:
        pieces = [(message.text, False)]
    elif message.transient:
        pieces = list(zip(message.pieces(), (marks.lasting, marks.end), strict=True))
    else:
        pieces = [(message.text, marks.lasting or marks.end)]
    return [marked({"type": "text", "text": text}, has_mark) for text, has_mark in pieces if text.strip()]


def marked(block: Json, has_mark: bool) -> Json:
    return block | _MARK if has_mark else block
