"""One turn of one seat: its retries, output cap, redaction and cost, the same on every backend."""

import asyncio
import math
import random
from collections.abc import Sequence
from contextlib import aclosing, suppress
from dataclasses import replace

from openprism.core.backend import (
    Access,
    Call,
    CallError,
    End,
    Note,
    Seat,
    Status,
    Text,
    Thought,
    ToolUse,
    Usage,
)
from openprism.core.events import SeatRetrying, SeatStatus, SeatTool
from openprism.core.messages import Message, ToolSpec
from openprism.core.tokens import likely_tokens, most_tokens, too_long
from openprism.engine.budget import SMALLEST_ANSWER, Budget, output_cap
from openprism.engine.seat_call.meter import Meter
from openprism.engine.seat_call.reply_text import Reader, ReplyText
from openprism.engine.seat_call.truncation import require_whole_prompt
from openprism.engine.state import RunState
from openprism.errors import OpenPrismError

_ATTEMPTS = 4
_ATTEMPTS_WHEN_CROWDED = 8
_FIRST_WAIT = 0.4
# No tokenizer averages this many, so a stream that passes it is ignoring its cap.
_CHARACTERS_PER_TOKEN_AT_MOST = 32


class Caller:
    def __init__(
        self,
        state: RunState,
        seat: Seat,
        index: int | None,
        budget: Budget | None,
        access: Access,
        reader: Reader | None,
    ) -> None:
        self._state = state
        self._seat = seat
        self._index = index
        self._budget = budget
        self._access = access
        self._reader = reader
        self._seconds = 0.0
        self._paused_with: float | None = None
        self.clock: asyncio.Timeout
        self.meter = Meter()
        self.parts: list[str] = []
        """The text of the latest attempt."""
        self.end = End()
        self.sources: list[str] = []
        self.last_error = ""
        """Its text alone: the error itself would keep the failed attempt's buffers alive."""

    def deadline(self, seconds: float) -> asyncio.Timeout:
        """The one deadline of all this seat's turns and attempts."""
        self._seconds = seconds
        self.clock = asyncio.timeout(seconds)
        return self.clock

    async def turn(self, messages: Sequence[Message], specs: tuple[ToolSpec, ...], choice: str | None) -> None:
        """One turn, tried again while waiting could help."""
        seat, state = self._seat, self._state
        attempt = 0
        while True:
            attempt += 1
            cap = self.cap(messages, specs)
            via = state.plan.request.via
            call = Call(seat.model, tuple(messages), cap, seat.params, specs, choice, self._access, attempt, via)
            try:
                return await self._attempt(call)
            except CallError as error:
                self.last_error = str(error)
                spent = attempt >= (_ATTEMPTS_WHEN_CROWDED if error.crowded else _ATTEMPTS)
                if not error.transient or spent or (self._reader and self._reader.committed):
                    raise
                backoff = _FIRST_WAIT * 2 ** min(attempt - 1, 3) * random.uniform(0.75, 1.25)
                wait = backoff if error.retry_after is None else error.retry_after
                if state.now() + wait >= (self.clock.when() or 0):
                    raise CallError(error.reason, f"{error} A wait of {wait:.0f} s would pass the deadline.") from None
                state.emit(SeatRetrying(self._index, state.redactor.error(str(error)), wait))
                await asyncio.sleep(wait)

    def cap(self, messages: Sequence[Message], specs: Sequence[ToolSpec]) -> int:
        model = self._seat.model
        cap = output_cap(self._state.plan, self._seat)
        if model.context:
            size = likely_tokens(messages)
            if size >= model.context:
                raise CallError("too_long", too_long(size, model.context))
            # Some servers refuse a cap that, with the input, passes the window.
            cap = min(cap, max(SMALLEST_ANSWER, (model.context - size) // 2, model.context - size * 3 // 2))
        if self._budget:
            size = most_tokens(messages, specs)
            if model.output_price and (planned := self._state.cap):
                # A judge may use what the panel left, but keeps half of it for a retry or a stand-in.
                spare = 0 if self._index is not None else self._budget.buys(model, size, share=0.5)
                cap = min(cap, max(planned, spare))
            cap = self._budget.affordable(model, size, cap)
        return cap

    async def _attempt(self, call: Call) -> None:
        state, index = self._state, self._index
        text = ReplyText(state, index, call, self._reader)
        self.parts, self.end = text.parts, End()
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
                        state.note(chunk.text)
                        continue
                    if isinstance(chunk, Status):
                        self._adjust_clock(chunk)
                        state.emit(SeatStatus(index, chunk.text))
                        continue
                    working = True
                    if isinstance(chunk, Text | Thought):
                        room -= len(chunk.text)
                        text.feed(chunk)
                    elif isinstance(chunk, Usage):
                        usage = chunk
                    elif isinstance(chunk, ToolUse):
                        text.restart()
                        self.sources += [state.redactor.text(chunk.source)] if chunk.source else []
                        state.emit(SeatTool(index, chunk.name, state.redactor.text(chunk.detail)))
                    else:
                        end = chunk
                    if room < 0:
                        end = End(truncated=True)
                        break
            if end is None:
                raise CallError("upstream", "The reply broke off. Try again.", transient=True, rejected=False)
            require_whole_prompt(call, usage)
            text.finish()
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

    def _adjust_clock(self, status: Status) -> None:
        """The clock stops in a queue, and starts afresh for as long as a download is getting on."""
        state = self._state
        left, self._paused_with = self._paused_with or self._seconds, None
        if status.queued:
            left, self._paused_with = math.inf, max(0.001, (self.clock.when() or 0) - state.now())
        left = state.allowed(left)
        self.clock.reschedule(state.now() + left if left < math.inf else None)

    def _charge(self, call: Call, usage: Usage | None, *, whole: bool) -> None:
        cost = self.meter.add(call.model, usage, whole=whole)
        if self._budget:
            worst = call.model.cost(most_tokens(call.messages, call.tools), call.max_tokens) or 0
            self._budget.usd -= worst if cost is None else cost
