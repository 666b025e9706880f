"""What a run may cost, and the ceiling that it is kept under."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

from openprism.core.backend import CallError, Model, Seat
from openprism.core.families import distinct
from openprism.core.messages import Message
from openprism.core.request import Plan
from openprism.core.results import Grade
from openprism.core.tokens import most_tokens, text_tokens
from openprism.engine.prompts import new_marker, panel_messages, with_material
from openprism.engine.windows import input_size, reachable
from openprism.errors import UsageError

MAX_TOOL_TURNS = 6
SMALLEST_ANSWER = 256
"""Tokens. A cap below this would pay for an answer too short to use."""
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
        return int(left * 1e6 / model.output_price + 1e-6) if model.output_price else sys.maxsize * (left > -1e-12)

    def affordable(self, model: Model, input_tokens: int, wanted: int) -> int:
        """The largest output cap, up to `wanted`, whose worst case this budget covers."""
        cap = min(wanted, self.buys(model, input_tokens))
        if cap < min(wanted, SMALLEST_ANSWER):
            raise CallError("cut", "Another call could pass the cost ceiling. Raise --max-cost.")
        return cap


@dataclass(frozen=True, slots=True)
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
    cap = seat.params.max_tokens or plan.max_tokens
    return min(cap, seat.model.max_output or cap)


def estimate(plan: Plan) -> Estimate:
    size = max((input_size(plan, seat) for _, seat in paid_seats(plan)), default=0)
    able = reachable(plan)
    families = distinct(able)
    everyone = len(able) == len(plan.answers or plan.panel)
    unpriced = _unpriced(plan)
    cap = max((output_cap(plan, seat) for _, seat in paid_seats(plan)), default=plan.max_tokens)
    if plan.max_cost is not None:
        cap = min(cap, share_out(plan, with_material(plan.messages, plan.material, plan.images, new_marker()))[0])
    return Estimate(
        families,
        "stop" if len(families) < plan.floor else "full" if everyone else "degraded",
        size,
        cap,
        None if unpriced else sum(_costs(plan, size, min(cap, _SHORT_ANSWER))),
        None if unpriced else sum(_costs(plan, size, cap)),
        unpriced,
    )


def share_out(plan: Plan, conversation: Sequence[Message]) -> tuple[int, list[Budget]]:
    """The output cap that the ceiling allows, and a budget for each panelist with the judge's last."""
    assert plan.max_cost is not None
    ceiling = f"--max-cost {plan.max_cost:g}"
    if unpriced := _unpriced(plan):
        raise UsageError(
            f"{ceiling} cannot be kept: no price is known for {', '.join(unpriced)}. "
            'Give its prices or "free": true in providers.json, or choose another model. Nothing was spent.'
        )
    for _, seat in paid_seats(plan):
        if not seat.backend.abilities.caps_output and seat.model.output_price:
            raise UsageError(
                f"{ceiling} cannot be kept: the output of {seat.ref} cannot be capped on its backend. "
                "Use the direct backend, or leave the ceiling out. Nothing was spent."
            )
    specs = [tool.spec for tool in plan.tools]
    prompts = [panel_messages(plan, seat, conversation, bool(specs)) for seat in plan.panel] or [tuple(conversation)]
    size = most_tokens(max(prompts, key=lambda messages: len(messages[0].text)), (*specs, *plan.request.client_tools))
    least = sum(_costs(plan, size, SMALLEST_ANSWER))
    if least > plan.max_cost:
        raise UsageError(
            f"{ceiling} is too low: the input and the shortest useful answers could cost ${least:.4f}. "
            "Raise it, attach less, or choose cheaper models. Nothing was spent."
        )
    # A panelist with tools makes several calls, so half of what is spare is kept back for them.
    usable = least + (plan.max_cost - least) / (2 if specs else 1)
    low, high = SMALLEST_ANSWER, max([SMALLEST_ANSWER, *(output_cap(plan, seat) for _, seat in paid_seats(plan))])
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if sum(_costs(plan, size, middle)) <= usable else (low, middle - 1)
    *panel, judge = _costs(plan, size, low)
    scale = (plan.max_cost - judge) / sum(panel) if sum(panel) else 0
    return low, [*(Budget(cost * scale) for cost in panel), Budget(plan.max_cost - sum(panel) * scale)]


def paid_seats(plan: Plan) -> list[tuple[str, Seat]]:
    """Each seat that will be called, after its role."""
    panel = [] if plan.answers else [("panel", seat) for seat in plan.panel]
    return [*panel, ("judge", plan.judge)] if plan.judge else panel


def _unpriced(plan: Plan) -> tuple[str, ...]:
    return tuple(dict.fromkeys(seat.ref for _, seat in paid_seats(plan) if seat.model.cost(0, 0) is None))


def _cost(model: Model, input_tokens: int, output_tokens: int) -> float:
    cost = model.cost(input_tokens, output_tokens)
    return float("inf") if cost is None else cost


def _costs(plan: Plan, input_tokens: int, cap: int) -> list[float]:
    """Each panelist's cost and then the judge's, if all write up to `cap`."""
    panel = [(seat.model, min(cap, output_cap(plan, seat))) for seat in (() if plan.answers else plan.panel)]
    costs = [_cost(model, input_tokens, written) for model, written in panel]
    if plan.judge is None:
        return [*costs, 0.0]
    # The judge's budget is checked against a count that errs high, so the answers are allowed half as much again.
    answers = sum(written for _, written in panel) + sum(text_tokens(reply.text) for reply in plan.answers)
    read = input_tokens + JUDGE_PROMPT + answers * 3 // 2
    # A bake-off is judged in both orders, and a solution that fails its check gets one repair.
    calls = 2 if plan.request.mode == "bakeoff" or plan.verifier else 1
    return [*costs, calls * _cost(plan.judge.model, read, min(cap, output_cap(plan, plan.judge)))]
