"""Which seats can take a plan's input, as far as that is known before any call."""

from openprism.core.backend import Seat
from openprism.core.tokens import likely_tokens, text_tokens, too_long
from openprism.engine.plan import Plan
from openprism.engine.prompts import appended


def input_size(plan: Plan, seat: Seat) -> int:
    messages = appended(plan.messages, "", plan.images)
    prompted = plan.strategy.prompt_for(plan, seat, messages, tools=False)
    return likely_tokens(prompted) + sum(text_tokens(item.text) + text_tokens(item.label) + 8 for item in plan.material)


def overflow(plan: Plan, seat: Seat) -> str | None:
    """Why the input does not fit this seat's window."""
    window = seat.model.context
    if not window:
        return None
    size = input_size(plan, seat)
    return too_long(size, window) if size >= window else None


def reachable(plan: Plan) -> list[str]:
    """The family of each seat that can answer, or already has."""
    if plan.answers:
        return [reply.family for reply in plan.answers if reply.ok]
    return [seat.model.family for seat in plan.panel if not overflow(plan, seat)]
