"""How much a seat may write, and how much it needs to finish."""

from openprism.core.backend import Seat
from openprism.core.model import Model
from openprism.engine.plan import Plan

SMALLEST_ANSWER = 256
"""Tokens. A cap below this would pay for an answer too short to use."""
REASONING_CAP = 64_000
PLAIN_CAP = 16_000
_PLAIN_ROOM = 4000
"""Of recorded calls, this holds 99% of ordinary chat, and 93% of hard puzzles answered without reasoning."""
_REASONING_ROOM = {"low": 8000, "medium": 16_000, "high": 32_000, "max": 48_000}
"""On hard puzzles, `low` holds 81% of calls at that effort, and `high` 75% of those at a high or default one."""


def output_cap(plan: Plan, seat: Seat) -> int:
    """A cap that is too high is refused for free, and one too low wastes the call."""
    cap = _users_cap(plan, seat) or (REASONING_CAP if _may_reason(seat.model) else PLAIN_CAP)
    return min(cap, seat.model.max_output or cap)


def room_to_finish(plan: Plan, seat: Seat) -> int:
    """The output tokens that a cost ceiling must leave this seat."""
    room = min(_users_cap(plan, seat) or _usual_room(plan, seat), output_cap(plan, seat))
    return min(room, seat.model.context or room)


def answer_within(plan: Plan, seat: Seat, written: int) -> int:
    """How much of so many output tokens is taken to be the answer, which a judge reads, and not reasoning."""
    if _users_cap(plan, seat) or not _thinks(seat):
        return written
    return min(written, max(_PLAIN_ROOM, written // 4))


def _users_cap(plan: Plan, seat: Seat) -> int | None:
    return seat.params.max_tokens or plan.max_tokens


def _usual_room(plan: Plan, seat: Seat) -> int:
    if not _thinks(seat):
        return _PLAIN_ROOM
    if seat.params.think_budget:
        return seat.params.think_budget + _PLAIN_ROOM
    return _REASONING_ROOM[seat.params.effort or plan.effort or "high"]


def _thinks(seat: Seat) -> bool:
    return _may_reason(seat.model) and seat.params.think is not False


def _may_reason(model: Model) -> bool:
    """Nine in ten new models do."""
    return not model.tiny if model.reasoning is None else model.reasoning
