"""One seat's tokens and money, over its attempts and tool turns."""

from collections.abc import Sequence

from openprism.core.backend import Call, CallError, Model, Seat, Usage
from openprism.core.messages import Message, ToolSpec
from openprism.core.tokens import likely_tokens, most_tokens, too_long
from openprism.engine.budget import SMALLEST_ANSWER, Budget, output_cap
from openprism.engine.state import RunState


class Meter:
    """Says how much a seat may write next, and adds up what it has used."""

    def __init__(self, state: RunState, seat: Seat, budget: Budget | None, *, is_judge: bool) -> None:
        self._state = state
        self._seat = seat
        self._budget = budget
        self._is_judge = is_judge
        self.input_tokens: int | None = None
        self.output_tokens: int | None = None
        self.cost_usd: float | None = None
        self.unmetered = False

    def cap(self, messages: Sequence[Message], specs: Sequence[ToolSpec]) -> int:
        model = self._seat.model
        cap = output_cap(self._state.plan, self._seat)
        if model.context:
            cap = min(cap, _room_in_window(model.context, likely_tokens(messages)))
        if not self._budget:
            return cap
        size = most_tokens(messages, specs)
        if model.output_price and (planned := self._state.cap):
            if self._is_judge:  # It may use what the panel left, less half for a retry or a stand-in.
                planned = max(planned, self._budget.buys(model, size, share=0.5))
            cap = min(cap, planned)
        return self._budget.affordable(model, size, cap)

    def can_afford_tools(self, messages: Sequence[Message], specs: Sequence[ToolSpec]) -> bool:
        """A turn that may end in a tool call must leave enough for another that answers."""
        if not (self._budget and specs):
            return True
        cap = self.cap(messages, specs)
        return self.covers(2 * most_tokens(messages, specs) + cap, cap + SMALLEST_ANSWER)

    def covers(self, input_tokens: int, output_tokens: int) -> bool:
        if self._budget is None or (self._seat.model.cost(input_tokens, output_tokens) or 0) <= self._budget.usd:
            return True
        self._state.note(f"The cost ceiling limited the tool use of {self._seat.ref}.")
        return False

    def charge(self, call: Call, usage: Usage | None, *, whole: bool) -> None:
        """Count one billed attempt. One that broke off (`whole` is false) may have run on past its last report."""
        usage = usage or Usage(None, None)
        self.input_tokens = _plus(self.input_tokens, usage.input_tokens)
        self.output_tokens = _plus(self.output_tokens, usage.output_tokens)
        cost = _cost_of(call.model, usage)
        if cost is not None:
            self.cost_usd = round((self.cost_usd or 0) + cost, 10)
        if cost is None or not (whole or call.model.free):
            self.unmetered = True
            cost = None
        if self._budget:
            if cost is None:
                cost = call.model.cost(most_tokens(call.messages, call.tools), call.max_tokens) or 0
            self._budget.usd -= cost


def _plus(total: int | None, count: int | None) -> int | None:
    return total if count is None else (total or 0) + count


def _cost_of(model: Model, usage: Usage) -> float | None:
    if usage.cost_usd is not None:
        return usage.cost_usd
    if model.free:
        return 0.0
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    return model.cost(usage.input_tokens, usage.output_tokens, usage.cached_tokens)


def _room_in_window(window: int, size: int) -> int:
    """Some servers reject a cap that, with the input, passes the window. The size is only an estimate."""
    if size >= window:
        raise CallError("too_long", too_long(size, window))
    return max(SMALLEST_ANSWER, (window - size) // 2, window - size * 3 // 2)
