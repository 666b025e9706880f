"""A seat's effort as one of the model's variants, which is how opencode sets reasoning for every provider."""

from openprism.core.backend import Call
from openprism.core.effort import nearest_effort

_OFF = "none"
_ROOM_FOR_CLAUDE = 2048
"""Its smallest thinking budget is half of this, and must fit under the cap."""


def variant_for(call: Call) -> str | None:
    """None leaves the model as opencode has it."""
    params, levels = call.params, call.model.efforts
    if params.think is False:
        return _OFF if _OFF in levels else None
    is_claude = call.model.family == "anthropic"
    if is_claude and call.max_tokens < _ROOM_FOR_CLAUDE:
        return None
    if params.effort:
        return nearest_effort(params.effort, levels)
    # Some models reason only when asked to. Any other keeps its maker's default, which may be its highest level.
    if is_claude and params.temperature is None:  # It takes no temperature while it thinks.
        return nearest_effort("high", levels)
    if _OFF in levels or params.think:
        return nearest_effort("medium", levels)
    return None


def parameters_in_variant(call: Call) -> tuple[str, ...]:
    """The seat parameters that need no note. A model that does not reason has no effort to set."""
    if variant_for(call):
        return "think", "effort"
    if call.model.reasoning is False:
        return ("effort",)
    return ()
