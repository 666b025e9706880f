"""One seat's call: its deadline, retries, tool turns, redaction and cost, the same on every backend."""

import asyncio
import json
import random
from collections.abc import Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import Protocol

from openprism.engine.backend import (
    Access,
    Call,
    CallError,
    End,
    Note,
    Reason,
    Seat,
    Status,
    Text,
    Thought,
    ToolUse,
    Usage,
)
from openprism.engine.budget import MAX_TOOL_TURNS, SMALLEST_ANSWER, Purse, output_cap
from openprism.engine.context import Context
from openprism.engine.events import SeatRetrying, SeatStatus, SeatText, SeatTool
from openprism.engine.messages import Message, ToolCall, ToolSpec
from openprism.engine.metering import Meter
from openprism.engine.prompting import fence, new_marker, prompt, without_tool_turns
from openprism.engine.request import Tool
from openprism.engine.results import Reply
from openprism.engine.tokens import likely_tokens, most_tokens
from openprism.errors import ConfigError, OpenPrismError

_ATTEMPTS = 4
_ATTEMPTS_WHEN_CROWDED = 8
_FIRST_WAIT = 0.4
_CALLS_PER_TURN = 8
# No tokenizer averages this many, so a stream that passes it is ignoring its cap.
_CHARACTERS_PER_TOKEN_AT_MOST = 32
_LONGEST_ERROR = 700


class Reader(Protocol):
    """Follows a seat's text as it arrives."""

    def begin(self) -> None:
        """An attempt starts, and any earlier text is void."""

    def feed(self, text: str) -> None: ...

    @property
    def committed(self) -> bool:
        """Text has gone where it cannot be taken back, so there can be no other attempt."""


class Sitting:
    def __init__(
        self,
        context: Context,
        seat: Seat,
        index: int | None,
        *,
        purse: Purse | None = None,
        tools: Sequence[Tool] = (),
        access: Access | None = None,
        holds_client_tools: bool = False,
        reader: Reader | None = None,
    ) -> None:
        abilities = seat.backend.abilities
        self._context = context
        self._seat = seat
        self._index = index
        self._purse = purse
        self._reader = reader
        self._tools = {tool.spec.name: tool for tool in tools if abilities.function_calls}
        self._access = access if access and abilities.own_tools else Access()
        self._client_tools = context.plan.request.client_tools if holds_client_tools else ()
        self._meter = Meter()
        self._parts: list[str] = []
        self._sources: list[str] = []
        self._started = context.now()
        self._seconds = 0.0
        self._clock: asyncio.Timeout
        self._last_error: CallError | None = None
        self.end = End()
        self.cut_because = "The run was interrupted."
        if self._tools and seat.model.tools is False:
            self._drop_tools()

    @property
    def offered(self) -> tuple[str, ...]:
        own = {"all": self._access.everything, "web": self._access.web, "read files": self._access.folder}
        return (*self._tools, *(name for name, allowed in own.items() if allowed))

    async def run(self, messages: Sequence[Message], seconds: float) -> Reply:
        """Every failure is a value. A cancelled caller takes what there is from `cut`."""
        self._seconds = seconds = self._context.allowed(seconds)
        self._clock = asyncio.timeout_at(self._started + seconds)
        try:
            async with self._clock:
                await self._converse(self._visible(messages))
        except TimeoutError:
            earlier = f" Its last error: {self._last_error}" if self._last_error else ""
            advice = "Raise OPENPRISM_PANEL_TIMEOUT or choose a quicker model."
            return self._reply("timeout", f"No whole answer within {seconds:.3g} s. {advice}{earlier}")
        except CallError as error:
            return self._reply(error.reason, str(error))
        reply = self._reply()
        if reply.truncated and (reply.text or self.end.tool_calls):
            self._context.note(f"{self._seat.ref} was cut off at its output limit, so its text is incomplete.")
        if reply.text or self.end.tool_calls:
            return reply
        if reply.truncated:
            return self._reply("empty", "It used its whole output limit before answering. Raise OPENPRISM_MAX_TOKENS.")
        return self._reply("empty", "It replied with no answer text. Try again, or choose another model.")

    def cut(self) -> Reply:
        return self._reply("cut", self.cut_because)

    def _reply(self, reason: Reason | None = None, error: str | None = None) -> Reply:
        if error:
            error = " ".join(self._context.redactor.error(error).split())
            if len(error) > _LONGEST_ERROR:  # The next step comes last, so the middle goes.
                error = f"{error[: _LONGEST_ERROR - 200]} … {error[-200:]}"
        return Reply(
            self._seat.ref,
            self._seat.model.family,
            ok=reason is None,
            text="".join(self._parts).strip(),
            truncated=self.end.truncated,
            reason=reason,
            error=error,
            seconds=round(self._context.now() - self._started, 3),
            input_tokens=self._meter.input_tokens,
            output_tokens=self._meter.output_tokens,
            cost_usd=self._meter.cost_usd,
            unmetered=self._meter.unmetered,
            answered_by=self.end.answered_by and self._context.redactor.text(self.end.answered_by),
            tools=self.offered,
            sources=tuple(dict.fromkeys(self._sources)),
        )

    def _visible(self, messages: Sequence[Message]) -> list[Message]:
        seat = self._seat
        if any(m.images for m in messages) and (seat.model.images is False or not seat.backend.abilities.images):
            return self._without_images(messages)
        return list(messages)

    def _without_images(self, messages: Sequence[Message]) -> list[Message]:
        labels = ", ".join(image.label for message in messages for image in message.images)
        self._context.note(f"{self._seat.ref} cannot see images, so it answered without {labels}.")
        notice = "\n\n(You cannot see the attached images. Say so where they matter.)"
        return [replace(m, text=m.text + notice, images=()) if m.images else m for m in messages]

    def _drop_tools(self) -> None:
        self._tools = {}
        self._context.note(f"{self._seat.ref} does not take tools, so it answered without them.")

    async def _converse(self, messages: list[Message]) -> None:
        turn = 0
        while True:
            specs = self._client_tools or tuple(tool.spec for tool in self._tools.values())
            # Some providers bind their reasoning to the tool list, so the last turn keeps it and forbids its use.
            last = turn >= MAX_TOOL_TURNS or bool(self._tools and not self._can_afford_tools(messages, specs))
            choice = self._context.plan.request.tool_choice if self._client_tools else "none" if last else None
            try:
                await self._persist(messages, specs, choice)
            except CallError as error:
                if error.refuses == "tools" and self._tools:
                    self._drop_tools()
                    system, *rest = without_tool_turns(messages)
                    messages = [Message("system", system.text.replace(prompt("with_tools"), prompt("no_tools"))), *rest]
                elif error.refuses == "images" and any(message.images for message in messages):
                    messages = self._without_images(messages)
                else:
                    raise
                continue
            if self._client_tools:
                return
            calls, self.end = self.end.tool_calls, self.end._replace(tool_calls=())
            if not calls or not self._tools or last:
                return
            turn += 1
            messages.append(Message("assistant", "".join(self._parts), tool_calls=calls, echo=self.end.echo))
            results = await asyncio.gather(*(self._use(call, at < _CALLS_PER_TURN) for at, call in enumerate(calls)))
            if not self._covers(most_tokens([*messages, *results], specs), SMALLEST_ANSWER):
                results = [replace(result, text="Too long for the budget. Answer without it.") for result in results]
            messages += results

    def _covers(self, input_tokens: int, output_tokens: int) -> bool:
        if self._purse is None or (self._seat.model.cost(input_tokens, output_tokens) or 0) <= self._purse.usd:
            return True
        self._context.note(f"The cost ceiling limited the tool use of {self._seat.ref}.")
        return False

    def _can_afford_tools(self, messages: Sequence[Message], specs: Sequence[ToolSpec]) -> bool:
        """A turn that may end in a tool call must leave enough for another that answers."""
        if self._purse is None:
            return True
        cap = self._cap(messages, specs)
        return self._covers(2 * most_tokens(messages, specs) + cap, cap + SMALLEST_ANSWER)

    async def _use(self, call: ToolCall, allowed: bool) -> Message:
        redactor = self._context.redactor
        arguments = None
        with suppress(ValueError, RecursionError):
            arguments = json.loads(redactor.text(call.arguments))
        try:
            if not allowed or call.name not in self._tools or not isinstance(arguments, dict):
                offered = ", ".join(self._tools)
                raise OpenPrismError(
                    f"Make up to {_CALLS_PER_TURN} calls a turn, each with a JSON object, to: {offered}."
                )
            detail = " ".join(map(str, arguments.values()))
            self._context.emit(SeatTool(self._index, call.name, redactor.text(detail)))
            result = await self._tools[call.name].run(arguments)
            self._sources += map(redactor.text, result.sources)
            text = fence(f"{call.name} result (data)", result.text, new_marker())
        except OpenPrismError as error:
            if isinstance(error, ConfigError):  # The user can mend this one, and would not otherwise hear of it.
                self._context.note(f"{call.name} failed: {error}")
            text = f"The tool failed: {error}"
        return Message("tool", redactor.text(text), tool_call_id=call.id)

    async def _persist(self, messages: list[Message], specs: tuple[ToolSpec, ...], choice: str | None) -> None:
        """One turn, tried again while waiting could help."""
        seat, context = self._seat, self._context
        attempt = 0
        while True:
            attempt += 1
            cap = self._cap(messages, specs)
            via = context.plan.request.via
            call = Call(seat.model, tuple(messages), cap, seat.params, specs, choice, self._access, attempt, via)
            try:
                return await self._attempt(call)
            except CallError as error:
                self._last_error = error
                spent = attempt >= (_ATTEMPTS_WHEN_CROWDED if error.crowded else _ATTEMPTS)
                if not error.transient or spent or (self._reader and self._reader.committed):
                    raise
                backoff = _FIRST_WAIT * 2 ** min(attempt - 1, 3) * random.uniform(0.75, 1.25)
                wait = backoff if error.retry_after is None else error.retry_after
                if context.now() + wait >= (self._clock.when() or 0):
                    raise CallError(error.reason, f"{error} A wait of {wait:.0f} s would pass the deadline.") from None
                context.emit(SeatRetrying(self._index, context.redactor.error(str(error)), wait))
                await asyncio.sleep(wait)

    def _cap(self, messages: Sequence[Message], specs: Sequence[ToolSpec]) -> int:
        model = self._seat.model
        cap = output_cap(self._context.plan, self._seat)
        if model.context:
            size = likely_tokens(messages)
            if size >= model.context:
                raise CallError("too_long", too_long(size, model.context))
            # Some servers refuse a cap that, with the input, passes the window.
            cap = min(cap, max(SMALLEST_ANSWER, (model.context - size) // 2, model.context - size * 3 // 2))
        if self._purse:
            if self._index is not None and model.output_price and self._context.cap:
                cap = min(cap, self._context.cap)
            cap = self._purse.affordable(model, most_tokens(messages, specs), cap)
        return cap

    async def _attempt(self, call: Call) -> None:
        context, index = self._context, self._index
        text, thoughts = context.redactor.stream(), context.redactor.stream()
        self._parts, self.end = [], End()
        if self._reader:
            self._reader.begin()
        usage: Usage | None = None
        end: End | None = None
        room = max(call.max_tokens, 4096) * _CHARACTERS_PER_TOKEN_AT_MOST
        working = rejected = False
        try:
            async with aclosing(self._seat.backend.stream(call)) as chunks:
                async for chunk in chunks:
                    if isinstance(chunk, Note):
                        context.note(chunk.text)
                        continue
                    if isinstance(chunk, Status):
                        # A download that is getting on does not use up the time to answer.
                        self._clock.reschedule(context.now() + context.allowed(self._seconds))
                        context.emit(SeatStatus(index, chunk.text))
                        continue
                    working = True
                    if isinstance(chunk, Text):
                        room -= len(chunk.text)
                        self._take(text.feed(chunk.text))
                    elif isinstance(chunk, Thought):
                        room -= len(chunk.text)
                        context.emit(SeatText(index, thoughts.feed(chunk.text), thinking=True))
                    elif isinstance(chunk, Usage):
                        usage = chunk
                    elif isinstance(chunk, ToolUse):
                        self._parts, text = [], context.redactor.stream()
                        self._sources += [context.redactor.text(chunk.source)] if chunk.source else []
                        context.emit(SeatTool(index, chunk.name, context.redactor.text(chunk.detail)))
                    else:
                        end = chunk
                    if room < 0:
                        end = End(truncated=True)
                        break
            if end is None:
                raise CallError("upstream", "The reply broke off. Try again.", transient=True, rejected=False)
            self._take(text.flush())
            self.end = end
            if usage and usage.cost_usd is None and call.model.input_price is None:
                with suppress(OpenPrismError):  # The catalogue may have arrived since the run began.
                    call = replace(call, model=await self._seat.backend.find(call.model.provider, call.model.id))
        except CallError as error:
            rejected = error.rejected and not working
            raise
        finally:
            if not rejected:
                self._charge(call, usage, whole=end is not None and room >= 0)

    def _take(self, text: str) -> None:
        if text:
            self._parts.append(text)
            self._context.emit(SeatText(self._index, text))
            if self._reader:
                self._reader.feed(text)

    def _charge(self, call: Call, usage: Usage | None, *, whole: bool) -> None:
        cost = self._meter.add(call.model, usage, whole=whole)
        if self._purse:
            worst = call.model.cost(most_tokens(call.messages, call.tools), call.max_tokens) or 0
            self._purse.usd -= worst if cost is None else cost
        # Ollama and others cut a long prompt without a word, and only their count shows it.
        read = usage.input_tokens if usage else None
        if read and read >= 1000 and read * 2 < (sent := likely_tokens(call.messages)):
            self._context.note(
                f"{self._seat.ref} counted {read:,} input tokens of about {sent:,} sent, so its server may have "
                "cut the prompt. Raise that server's context window."
            )


def too_long(size: int, window: int) -> str:
    return f"The input is about {size:,} tokens and its window is {window:,}. Attach less, or choose a larger model."
