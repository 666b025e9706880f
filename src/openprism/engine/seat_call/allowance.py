"""Fitting the output cap to a small account. Providers reserve the whole cap before the model starts."""

from openprism.core.backend import Affordable, Call, TokenLimit
from openprism.core.tokens import most_tokens
from openprism.engine.caps import SMALLEST_ANSWER
from openprism.engine.plan import Plan

_MARGIN = 0.95
"""A provider's figure moves a little from one request to the next."""


def cap_within(allowance: Affordable | TokenLimit, call: Call, plan: Plan, *, is_judge: bool) -> int | None:
    """A lower cap that the account allows, or None if there is no useful one."""
    if isinstance(allowance, Affordable):
        room = allowance.output_tokens
        sharers = 1 if is_judge else _calls_on_one_balance(call, plan)
    else:
        room = allowance.limit - _input_tokens(allowance, call)
        sharers = 1
    cap = max(SMALLEST_ANSWER, int(room * _MARGIN / sharers))
    return cap if cap <= room and cap < call.max_tokens else None


def _calls_on_one_balance(call: Call, plan: Plan) -> int:
    providers = [planned.seat.model.provider for planned in plan.calls() if planned.certain]
    return max(1, providers.count(call.model.provider))


def _input_tokens(allowance: TokenLimit, call: Call) -> int:
    """By the provider's own count, where it has added that to the cap."""
    if allowance.requested > call.max_tokens:
        return allowance.requested - call.max_tokens
    return most_tokens(call.messages, call.tools)
