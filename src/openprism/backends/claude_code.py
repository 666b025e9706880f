"""The user's own `claude` program and login, as a plain completion."""

import asyncio
import difflib
import json
import re
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any

from openprism.backends import disk_cache
from openprism.backends.facts import count, dig, number
from openprism.backends.failures import classify, read_complaint
from openprism.backends.programs import Child, find_program, stamp
from openprism.backends.relaying import Chores, Shared, unapplied
from openprism.backends.wires.anthropic import AnthropicWire, image_block, usage_of
from openprism.backends.wires.wire import Json, refused, text_of
from openprism.config.loading import Config
from openprism.config.provider_table import GENERIC
from openprism.engine.backend import Abilities, Call, CallError, Chunk, End, Model, Text, Usage
from openprism.engine.families import CLAUDE_ALIASES, UNKNOWN, family_of
from openprism.engine.prompting import single_prompt
from openprism.engine.replacing import Redactor
from openprism.errors import ConfigError, NotInstalledError, OpenPrismError, UsageError
from openprism.net import Http

_FLAGS = (
    *("-p", "--safe-mode", "--tools", "", "--strict-mcp-config", "--disable-slash-commands"),
    *("--no-session-persistence", "--input-format", "stream-json", "--output-format", "stream-json"),
    *("--include-partial-messages", "--verbose"),
    # The budget is checked after each request, so this allows exactly one. Otherwise a reply that reaches its cap is
    # continued three times over.
    *("--max-budget-usd", "0.0000001"),
)
_SETTINGS = {
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",  # Or `@path` in a panelist's answer would send that file.
    "CLAUDE_CODE_MAX_RETRIES": "0",  # The engine retries.
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
    "DISABLE_PROMPT_CACHING": "1",  # A cache write costs more, and nothing would read it.
    "DISABLE_AUTOUPDATER": "1",
}
_MODEL_NAME = re.compile(r"\w[\w.:@/\[\]-]*", re.ASCII)
_PRICE = re.compile(r"\$(\d+(?:\.\d+)?)/\$(\d+(?:\.\d+)?)")
_LOG_IN = "Run `claude auth login`, or choose another judge with --judge or OPENPRISM_JUDGE_BACKEND."
_CHECK = 'Check that `claude -p "hello"` works, and run `claude update`.'
_PATIENCE = 15
"""Seconds for a command that calls no model."""


class ClaudeCodeBackend:
    abilities = Abilities(images=True)

    def __init__(self, config: Config, http: Http, redactor: Redactor) -> None:
        self._config = config
        self._login = Shared(self._check_login, keep=3600, keep_failure=10)
        self._pricing = Shared(self._ask_prices, keep=3600, keep_failure=10)
        self._prices: dict[str, list[float]] = {}
        self._chores = Chores()

    def _program(self) -> Path:
        if program := find_program("claude", self._config.real_env):
            return program
        raise NotInstalledError(
            "Claude Code is not installed: no `claude` was found on PATH or in the usual folders. "
            "Install it, or choose another judge with --judge or OPENPRISM_JUDGE_BACKEND."
        )

    def _env(self) -> dict[str, str]:
        """claude's own settings pass, and no provider's key. ANTHROPIC_API_KEY would displace a subscription."""
        ours = set(self._config.secrets())
        return _SETTINGS | {
            name: value
            for name, value in self._config.real_env.items()
            if name not in ("ANTHROPIC_API_KEY", *_SETTINGS)
            and not name.startswith("OPENPRISM_")
            and (name.startswith(("ANTHROPIC_", "CLAUDE_")) or value.strip() not in ours)
        }

    async def _ask(self, arguments: Sequence[str], line: bytes = b"", **env: str) -> tuple[int, str, str]:
        program, child = self._program(), Child()
        try:
            async with asyncio.timeout(_PATIENCE):
                await child.start(program, arguments, self._env() | env)
                child.stdin.write(line)
                child.stdin.close()
                output = (await child.stdout.read()).decode(errors="replace")
                return await child.process.wait(), output, await child.last_words()
        except OSError as error:
            raise ConfigError(f"{program} cannot be run: {error.strerror or 'it does not answer'}. {_CHECK}") from None
        finally:
            await child.aclose()

    async def _check_login(self) -> None:
        code, output, said = await self._ask(["auth", "status"])
        signed_in = dig(_parsed(output), "loggedIn")
        if signed_in is False or (code and not said):
            raise ConfigError(f"Claude Code is not logged in. {_LOG_IN}")
        if code:
            raise ConfigError(f"`claude auth status` failed: {said[-300:].rstrip('.')}. {_CHECK}")

    def prepare(self) -> None:
        """Start checking the login, for a caller that has something else to wait for first."""
        self._login.start()

    async def learn_prices(self) -> None:
        """After this, `find` gives list prices."""
        with suppress(OpenPrismError):
            self._prices = await self._pricing.get()

    async def _ask_prices(self) -> dict[str, list[float]]:
        file, version = self._config.cache_folder / "claude-prices.json", stamp(self._program())
        saved, age = disk_cache.read(file)
        if dig(saved, "version") == version and age < disk_cache.DAY:
            return dict(saved["prices"])
        # Its menu of models shows prices only to a caller that pays by the token. No model is called.
        as_payer = {"ANTHROPIC_AUTH_TOKEN": "none", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        asking = {"type": "control_request", "request_id": "models", "request": {"subtype": "initialize"}}
        _, output, _ = await self._ask(_FLAGS, _line(asking), **as_payer)
        prices: dict[str, list[float]] = {}
        for line in output.split("\n"):
            for row in dig(_parsed(line), "response.response.models") or ():
                if tiers := [list(map(float, tier)) for tier in _PRICE.findall(text_of(dig(row, "description")))]:
                    prices |= {name: max(tiers) for key in ("value", "resolvedModel") if (name := row.get(key))}
        if prices:
            disk_cache.write(file, {"version": version, "prices": prices})
        return prices

    async def describe(self) -> str:
        _, output, _ = await self._ask(["--version"])
        return f"Claude Code {output.strip().partition(' ')[0]} at {self._program()}"

    async def models(self) -> Sequence[Model]:
        return [await self.find("claude-code", alias) for alias in CLAUDE_ALIASES[:3]]

    async def find(self, provider: str, model_id: str) -> Model:
        if model_id.lower() in CLAUDE_ALIASES:
            model_id = model_id.lower()
        elif not _MODEL_NAME.fullmatch(model_id) or (
            model_id.isalpha() and difflib.get_close_matches(model_id.lower(), CLAUDE_ALIASES, cutoff=0.7)
        ):
            raise UsageError(f"{model_id!r} is not a Claude model. Give an id, or one of: {', '.join(CLAUDE_ALIASES)}.")
        await self._login.get()
        # claude can be pointed at another maker's model.
        mapped = self._config.real_env.get(f"ANTHROPIC_DEFAULT_{model_id.upper()}_MODEL")
        family = family_of(mapped or model_id).replace(UNKNOWN, "anthropic")
        read, written = self._prices.get(mapped or model_id, (None, None))
        return Model("claude-code", model_id, family, input_price=read, output_price=written, images=True)

    async def stream(self, call: Call) -> AsyncGenerator[Chunk, None]:
        for note in unapplied(call, "Claude Code"):
            yield note
        child, whole = None, False
        try:
            child = Child()
            await self._send(child, call)
            async with aclosing(_read(child, call)) as chunks:
                async for chunk in chunks:
                    whole = isinstance(chunk, End)
                    yield chunk
        except (OSError, NotInstalledError) as error:
            raise CallError("upstream", f"Claude Code cannot be run: {error}") from None
        except CallError as error:
            if error.reason == "auth":
                self._login.forget()
            raise
        finally:
            if child and whole:
                self._chores.add(child.aclose(patience=1))
            elif child:
                await child.aclose()

    async def _send(self, child: Child, call: Call) -> None:
        system, text = single_prompt(call.messages)
        # A file, because arguments are short and other users can read them.
        instructions = child.folder / "system.txt"
        instructions.write_text(system or "Answer the user.", encoding="utf-8")
        arguments = [*_FLAGS, "--model", call.model.id, "--system-prompt-file", str(instructions)]
        env = self._env() | {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(call.max_tokens)}
        await child.start(self._program(), arguments, env)
        images = [image_block(image) for message in call.messages for image in message.images]
        content = [*images, {"type": "text", "text": text}] if images else text
        # `client_composed` keeps a leading slash from being a command, and `@path` from being a file.
        child.stdin.write(
            _line({"type": "user", "client_composed": True, "message": {"role": "user", "content": content}})
        )
        child.stdin.close()

    async def aclose(self) -> None:
        await asyncio.gather(self._login.aclose(), self._pricing.aclose(), self._chores.finish(0.1))


def _line(value: Json) -> bytes:
    return json.dumps(value).encode() + b"\n"


def _parsed(text: str | bytes) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return None


async def _read(child: Child, call: Call) -> AsyncGenerator[Chunk, None]:
    reply, stray = Reply(call), ""
    try:
        async for line in child.stdout:
            event = _parsed(line)
            if not isinstance(event, dict):
                stray = stray or line[:200].decode(errors="replace").strip()
                continue
            for chunk in reply.feed(event):
                yield chunk
            if event.get("type") == "result":
                return
    except (ValueError, TypeError, KeyError, AttributeError):
        raise CallError("upstream", f"Claude Code wrote output of an unknown shape. {_CHECK}", rejected=False) from None
    if said := await child.last_words():
        raise CallError("upstream", f"Claude Code stopped without an answer: {said[-300:].rstrip('.')}. {_CHECK}")
    what = f"printed plain text in place of JSON ({stray!r})" if stray else "stopped without an answer"
    raise CallError("upstream", f"Claude Code {what}. {_CHECK}", rejected=False)


class Reply:
    """claude's stream-json lines, which wrap the events of the Messages API."""

    def __init__(self, call: Call) -> None:
        self._wire = AnthropicWire(call, GENERIC)
        self._streamed = False

    def feed(self, event: Json) -> Iterator[Chunk]:
        if event.get("type") == "stream_event":
            for chunk in self._wire.feed(event["event"]):
                self._streamed = self._streamed or isinstance(chunk, Text)
                yield chunk
        elif event.get("type") == "result":
            yield from self._result(event)

    def _result(self, result: Json) -> Iterator[Chunk]:
        cost = number(result.get("total_cost_usd"))
        used = result.get("modelUsage") or {}
        if used or (result.get("usage") and not result.get("is_error")):
            yield _usage(result.get("usage") or {}, list(used.values()))._replace(cost_usd=cost)
        if result.get("stop_reason") == "refusal":
            raise refused("refusal")
        if result.get("is_error") and result.get("subtype") != "error_max_budget_usd":
            raise _failure(result)
        end = next(iter(self._wire.finish(True)), None)
        if not self._streamed and not end:
            if not isinstance(result.get("result"), str):
                raise CallError("upstream", f"Claude Code's result holds no answer. {_CHECK}", rejected=False)
            yield Text(result["result"])
        elif not end and result.get("is_error"):
            raise CallError("upstream", "Claude Code's reply broke off. Try again.", transient=True, rejected=False)
        yield end or End(result.get("stop_reason") == "max_tokens", answered_by=next(reversed(used), None))


def _usage(last: Json, models: Sequence[Json]) -> Usage:
    """`usage` is left at zero when the budget ends the turn, and the figures for each model are not."""
    names = {
        "input_tokens": "inputTokens",
        "output_tokens": "outputTokens",
        "cache_read_input_tokens": "cacheReadInputTokens",
        "cache_creation_input_tokens": "cacheCreationInputTokens",
    }
    summed = {name: sum(count(row.get(key)) or 0 for row in models) for name, key in names.items()}
    return usage_of(summed if any(summed.values()) else last)


def _failure(result: Json) -> CallError:
    said = text_of(result.get("result")) or " ".join(map(str, result.get("errors") or ()))
    kind = result.get("api_error")
    if kind == "no_credential" or said.startswith("Not logged in"):
        return CallError("auth", f"Claude Code is not logged in. {_LOG_IN}")
    if kind == "usage_limit_reached" or re.search(r"hit your .*limit|usage limit", said, re.IGNORECASE):
        return CallError(
            "no_credit", f"Your Claude plan's limit is reached: {said}. Wait for it to reset, or choose another model."
        )
    complaint = read_complaint(said.removeprefix("API Error: "))
    return classify("Claude Code", count(result.get("api_error_status")), complaint, key_advice=_LOG_IN)
