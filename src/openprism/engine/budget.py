"""What a run may cost, and the ceiling that it is kept under."""

import bisect
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from openprism.base.options import option, option_set_to
from openprism.core.backend import CallError, Model, Seat
from openprism.core.families import distinct
from openprism.core.messages import Message
from openprism.core.results import Grade
from openprism.core.tokens import most_tokens, text_tokens
from openprism.engine.plan import Plan
from openprism.engine.prompts import new_marker, with_material
from openprism.engine.windows import input_size, reachable
from openprism.errors import UsageError

SMALLEST_ANSWER = 256
"""Tokens. A cap below this would pay for an answer too short to use."""
REASONING_CAP = 64_000
PLAIN_CAP = 16_000
_SHORT_ANSWER = 300
JUDGE_PROMPT = 1500
"""Tokens of a judge's instructions, by the count that errs high."""


class Budget:
    """Money that one seat may spend over all of its attempts and tool turns."""

    def __init__(self, usd: float) -> None:
        self.usd = usd

    def buys(self, model: Model, input_tokens: int, *, share: float = 1) -> int:
        """Output tokens, after paying for the input out of this share of the budget."""
        left = self.usd * share - _cost(model, input_tokens, 0)
        if model.output_price:
            return int(left * 1e6 / model.output_price + 1e-6)
        return sys.maxsize if left > -1e-12 else 0

    def affordable(self, model: Model, input_tokens: int, wanted: int) -> int:
        """The largest output cap, up to `wanted`, whose worst case this budget covers."""
        cap = min(wanted, self.buys(model, input_tokens))
        if cap < min(wanted, SMALLEST_ANSWER):
            raise CallError("cut", "Another call could pass the cost ceiling.", hint=f"Raise {option('max_cost')}.")
        return cap


@dataclass(frozen=True, slots=True, kw_only=True)
class Estimate:
    """A run's size and cost, before any call."""

    families: tuple[str, ...]
    best_grade: Grade
    input_tokens: int
    output_cap: int
    low_usd: float | None
    """With short answers. None if a seat has no known price, as is `high_usd`."""
    high_usd: float | None
    """With every seat at its output cap, before retries and tool turns."""
    unpriced: tuple[str, ...]


def output_cap(plan: Plan, seat: Seat) -> int:
    cap = seat.params.max_tokens or plan.max_tokens or _default_cap(seat.model)
    return min(cap, seat.model.max_output or cap)


def _default_cap(model: Model) -> int:
    """Nine in ten new models reason. A cap that is too high is refused for free, and one too low wastes the call."""
    reasons = not model.tiny if model.reasoning is None else model.reasoning
    return REASONING_CAP if reasons else PLAIN_CAP


def estimate(plan: Plan) -> Estimate:
    size = max((input_size(plan, call.seat) for call in plan.calls()), default=0)
    cap = _largest_cap(plan)
    if plan.max_cost is not None:
        conversation = with_material(plan.messages, plan.material, plan.images, new_marker())
        cap = min(cap, share_out(plan, conversation)[0])
    unpriced = _unpriced(plan)
    low = high = None
    if not unpriced:
        low = sum(_costs(plan, size, min(cap, _SHORT_ANSWER)))
        high = sum(_costs(plan, size, cap))
    able = reachable(plan)
    return Estimate(
        families=distinct(able),
        best_grade=_best_grade(plan, able),
        input_tokens=size,
        output_cap=cap,
        low_usd=low,
        high_usd=high,
        unpriced=unpriced,
    )


def _best_grade(plan: Plan, able: Sequence[str]) -> Grade:
    if len(distinct(able)) < plan.floor:
        return "stop"
    return "full" if len(able) == len(plan.answers or plan.panel) else "degraded"


def share_out(plan: Plan, conversation: Sequence[Message]) -> tuple[int, list[Budget]]:
    """The output cap that the ceiling allows, and a budget for each panelist with the judge's last."""
    ceiling = plan.max_cost
    assert ceiling is not None
    size = _largest_input(plan, conversation)
    least = sum(_costs(plan, size, SMALLEST_ANSWER))
    _check_ceiling(plan, ceiling, least)
    spare = ceiling - least
    if plan.tools:  # A panelist with tools makes several calls, so half of what is spare is kept back for them.
        spare /= 2
    caps = range(SMALLEST_ANSWER, max(SMALLEST_ANSWER, _largest_cap(plan)) + 1)
    affordable = bisect.bisect_right(caps, least + spare, key=lambda cap: sum(_costs(plan, size, cap)))
    cap = caps[max(affordable - 1, 0)]
    *panel, judge = _costs(plan, size, cap)
    scale = (ceiling - judge) / sum(panel) if sum(panel) else 0
    return cap, [*(Budget(cost * scale) for cost in panel), Budget(ceiling - sum(panel) * scale)]


def _check_ceiling(plan: Plan, ceiling: float, least: float) -> None:
    named = option_set_to("max_cost", f"{ceiling:g}")
    if unpriced := _unpriced(plan):
        raise UsageError(
            f"{named} cannot be kept: no price is known for {', '.join(unpriced)}.",
            hint='Give its prices or "free": true in providers.json, or choose another model. Nothing was spent.',
        )
    for call in plan.calls():
        if call.seat.model.output_price and not call.seat.backend.abilities.caps_output:
            raise UsageError(
                f"{named} cannot be kept: the output of {call.seat.ref} cannot be capped on its backend.",
                hint="Use the direct backend, or leave the ceiling out. Nothing was spent.",
            )
    if least > ceiling:
        raise UsageError(
            f"{named} is too low: the input and the shortest useful answers could cost ${least:.4f}.",
            hint="Raise it, attach less, or choose cheaper models. Nothing was spent.",
        )


def _largest_input(plan: Plan, conversation: Sequence[Message]) -> int:
    specs = [tool.spec for tool in plan.tools]
    prompts = [plan.strategy.prompt_for(plan, seat, conversation, tools=bool(specs)) for seat in plan.panel]
    longest = max(prompts, key=lambda messages: len(messages[0].text), default=conversation)
    return most_tokens(longest, (*specs, *plan.client_tools))


def _largest_cap(plan: Plan) -> int:
    return max((output_cap(plan, call.seat) for call in plan.calls()), default=SMALLEST_ANSWER)


def _unpriced(plan: Plan) -> tuple[str, ...]:
    return tuple(dict.fromkeys(call.seat.ref for call in plan.calls() if call.seat.model.cost(0, 0) is None))


def _cost(model: Model, input_tokens: int, output_tokens: int) -> float:
    cost = model.cost(input_tokens, output_tokens)
    return math.inf if cost is None else cost


def _costs(plan: Plan, input_tokens: int, cap: int) -> list[float]:
    """Each panelist's cost and then that of all the judge's calls, if every call writes up to `cap`."""
    panel: list[float] = []
    judge = 0.0
    answers = sum(text_tokens(reply.text) for reply in plan.answers)
    for call in plan.calls():
        written = min(cap, output_cap(plan, call.seat))
        if call.role == "panelist" and not call.certain:  # A second try reads the first, and takes its place.
            panel.append(_cost(call.seat.model, input_tokens + written, written))
        elif call.role == "panelist":
            panel.append(_cost(call.seat.model, input_tokens, written))
            answers += written
        else:
            # Its budget is checked against a count that errs high, so the answers are allowed half as much again.
            judge += _cost(call.seat.model, input_tokens + JUDGE_PROMPT + answers * 3 // 2, written)
    return [*panel, judge]
