"""One seat's whole call, from its first message through its tool turns to a `Reply`."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from openprism.core.backend import (
    Access,
    CallError,
    End,
    Reason,
    Seat,
)
from openprism.core.events import SeatTool
from openprism.core.messages import Message, ToolCall, ToolSpec
from openprism.core.request import Tool
from openprism.core.results import Reply
from openprism.core.tokens import most_tokens
from openprism.engine.budget import MAX_TOOL_TURNS, SMALLEST_ANSWER, Budget
from openprism.engine.prompts import fence, new_marker, told_no_tools, without_tool_turns
from openprism.engine.seat_call.attempt import Caller
from openprism.engine.seat_call.reply_text import Reader
from openprism.engine.state import RunState
from openprism.errors import ConfigError, OpenPrismError

_CALLS_PER_TURN = 8
_LONGEST_ERROR = 700
_TAKES_NO_TOOLS = "does not take tools, so it answered without them"


class Sitting:
    def __init__(
        self,
        state: RunState,
        seat: Seat,
        index: int | None,
        *,
        budget: Budget | None = None,
        tools: Sequence[Tool] = (),
        access: Access | None = None,
        holds_client_tools: bool = False,
        reader: Reader | None = None,
    ) -> None:
        abilities = seat.backend.abilities
        self._state = state
        self._seat = seat
        self._index = index
        self._budget = budget
        self._writes_answer = reader is not None
        self._tools = {tool.spec.name: tool for tool in tools if abilities.function_calls}
        self._access = access if access and abilities.own_tools else Access()
        self._client_tools = state.plan.request.client_tools if holds_client_tools else ()
        self._caller = Caller(state, seat, index, budget, self._access, reader)
        self._started = state.now()
        self._used: dict[str, None] = {}
        self.cut_because = "The run was interrupted."

    @property
    def end(self) -> End:
        return self._caller.end

    @property
    def offered(self) -> tuple[str, ...]:
        grant = self._seat.backend.abilities.own_tools
        access = grant(self._access) if grant else self._access
        own = {"all": access.everything, "web": access.web, "read files": access.folder}
        return (*self._tools, *(name for name, allowed in own.items() if allowed))

    async def run(self, messages: Sequence[Message], seconds: float) -> Reply:
        """Every failure is a value. A cancelled caller takes what there is from `cut`."""
        seconds = self._state.allowed(seconds)
        try:
            async with self._caller.deadline(seconds):
                await self._converse(self._visible(messages))
        except TimeoutError:
            earlier = f" Its last error: {self._caller.last_error}" if self._caller.last_error else ""
            advice = "Raise OPENPRISM_PANEL_TIMEOUT (or a timeout that config.yaml sets), or choose a quicker model."
            return self._reply("timeout", f"No whole answer within {seconds:.3g} s. {advice}{earlier}")
        except CallError as error:
            return self._reply(error.reason, str(error))
        except (
            Exception
        ) as error:  # A fault in one adapter must not lose the answers that the other seats were paid for.
            return self._reply("upstream", f"OpenPrism hit an unexpected error: {error!r}. Please report it.")
        reply = self._reply()
        if reply.truncated and reply.text and not self._writes_answer:
            self._state.note(f"{self._seat.ref} was cut off at its output limit, so its answer is incomplete.")
        if reply.text or self.end.tool_calls:
            return reply
        if reply.truncated:
            return self._reply("empty", "It used its whole output limit before answering. Raise OPENPRISM_MAX_TOKENS.")
        return self._reply("empty", "It replied with no answer text. Try again, or choose another model.")

    def cut(self) -> Reply:
        return self._reply("cut", self.cut_because)

    def _reply(self, reason: Reason | None = None, error: str | None = None) -> Reply:
        if error:
            error = " ".join(self._state.redactor.error(error).split())
            if len(error) > _LONGEST_ERROR:  # The next step comes last, so the middle goes.
                error = f"{error[: _LONGEST_ERROR - 200]} … {error[-200:]}"
        return Reply(
            self._seat.ref,
            self._seat.model.family,
            ok=reason is None,
            text="".join(self._caller.parts).strip(),
            truncated=self.end.truncated,
            reason=reason,
            error=error,
            seconds=round(self._state.now() - self._started, 3),
            input_tokens=self._caller.meter.input_tokens,
            output_tokens=self._caller.meter.output_tokens,
            cost_usd=self._caller.meter.cost_usd,
            unmetered=self._caller.meter.unmetered,
            answered_by=self.end.answered_by and self._state.redactor.text(self.end.answered_by),
            tools=self.offered or tuple(self._used),
            sources=tuple(dict.fromkeys(self._caller.sources)),
        )

    def _visible(self, messages: Sequence[Message]) -> list[Message]:
        seat = self._seat
        if any(m.images for m in messages) and (seat.model.images is False or not seat.backend.abilities.images):
            return self._without_images(messages)
        return list(messages)

    def _without_images(self, messages: Sequence[Message]) -> list[Message]:
        labels = ", ".join(image.label for message in messages for image in message.images)
        self._state.note(f"{self._seat.ref} cannot see images, so it answered without {labels}.")
        notice = "\n\n(You cannot see the attached images. Say so where they matter.)"
        return [replace(m, text=m.text + notice, images=()) if m.images else m for m in messages]

    def _without_tools(self, messages: Sequence[Message], why: str) -> list[Message]:
        self._tools = {}
        self._state.note(f"{self._seat.ref} {why}.")
        return list(told_no_tools(without_tool_turns(messages)))

    async def _converse(self, messages: list[Message]) -> None:
        if self._tools and self._seat.model.tools is False:
            messages = self._without_tools(messages, _TAKES_NO_TOOLS)
        turn = 0
        while True:
            specs = self._client_tools or tuple(tool.spec for tool in self._tools.values())
            # Some providers bind their reasoning to the tool list, so the last turn keeps it and forbids its use.
            last = turn >= MAX_TOOL_TURNS or bool(self._tools and not self._can_afford_tools(messages, specs))
            choice = self._state.plan.request.tool_choice if self._client_tools else "none" if last else None
            try:
                await self._caller.turn(messages, specs, choice)
            except CallError as error:
                if error.refuses == "tools" and self._tools:
                    messages = self._without_tools(messages, _TAKES_NO_TOOLS)
                elif error.refuses == "images" and any(message.images for message in messages):
                    messages = self._without_images(messages)
                else:
                    raise
                continue
            if self._client_tools:
                return
            calls, self._caller.end = self.end.tool_calls, self.end._replace(tool_calls=())
            if not calls:
                return
            if not self._tools:
                raise CallError("empty", "It called a tool in place of answering. Try again, or choose another model.")
            if last:  # Some servers ignore `tool_choice`.
                messages = self._without_tools(messages, "kept calling tools, so it was asked to answer without them")
                continue
            turn += 1
            messages.append(Message("assistant", "".join(self._caller.parts), tool_calls=calls, echo=self.end.echo))
            results = await asyncio.gather(*(self._use(call, at < _CALLS_PER_TURN) for at, call in enumerate(calls)))
            if not self._covers(most_tokens([*messages, *results], specs), SMALLEST_ANSWER):
                results = [replace(result, text="Too long for the budget. Answer without it.") for result in results]
            messages += results

    def _covers(self, input_tokens: int, output_tokens: int) -> bool:
        if self._budget is None or (self._seat.model.cost(input_tokens, output_tokens) or 0) <= self._budget.usd:
            return True
        self._state.note(f"The cost ceiling limited the tool use of {self._seat.ref}.")
        return False

    def _can_afford_tools(self, messages: Sequence[Message], specs: Sequence[ToolSpec]) -> bool:
        """A turn that may end in a tool call must leave enough for another that answers."""
        if self._budget is None:
            return True
        cap = self._caller.cap(messages, specs)
        return self._covers(2 * most_tokens(messages, specs) + cap, cap + SMALLEST_ANSWER)

    async def _use(self, call: ToolCall, allowed: bool) -> Message:
        redactor = self._state.redactor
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
            self._state.emit(SeatTool(self._index, call.name, redactor.text(detail)))
            result = await self._tools[call.name].run(arguments)
            self._used[call.name] = None
            self._caller.sources += map(redactor.text, result.sources)
            text = fence(f"{call.name} result (data)", result.text, new_marker())
        except OpenPrismError as error:
            if isinstance(error, ConfigError):  # The user can mend this one, and would not otherwise hear of it.
                self._state.note(f"{call.name} failed: {error}")
            text = f"The tool failed: {error}"
        return Message("tool", redactor.text(text), tool_call_id=call.id)
