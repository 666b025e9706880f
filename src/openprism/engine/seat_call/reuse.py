"""Which prompts are likely to be sent again. Storing one in a cache costs more than sending it once."""

from openprism.core.backend import Reuse
from openprism.engine.state import RunState

_CACHE_SECONDS = 300


def opening_reuse(state: RunState, index: int | None, *, writes_answer: bool, round: int) -> Reuse:
    """For a seat's first turn. A panelist's own tools do not count yet, since it may never call one."""
    plan = state.plan
    if writes_answer and plan.client_tools and plan.tool_choice in (None, "required"):
        return Reuse.ALL  # The agent will be back with the results.
    if writes_answer and _repair_is_likely(state):
        return Reuse.ALL if round == 1 else Reuse.EARLIER
    if round > 1 and index is not None and state.panel[index].sources:  # Its first try used tools.
        return Reuse.EARLIER
    if plan.rejudged or plan.parent_age > _CACHE_SECONDS:  # At that pace, it would expire before the next turn.
        return Reuse.NOTHING
    if plan.client_tools and not writes_answer:  # An agent's panel is asked again at the user's next turn.
        return Reuse.CONVERSATION
    if any(message.role == "assistant" for message in plan.messages):
        return Reuse.CONVERSATION
    return Reuse.NOTHING


def _repair_is_likely(state: RunState) -> bool:
    return bool(state.plan.verifier) and not any(reply.verified for reply in state.panel)
