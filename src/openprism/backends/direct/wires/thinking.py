"""Turning `think`, `think_budget` and `effort` into each API's own fields."""

from collections.abc import Sequence

from openprism.backends.direct.wires.wire import Json
from openprism.config.provider_table import ProviderProfile, Thinking
from openprism.core.backend import Call, Reuse
from openprism.core.effort import nearest_effort

_ROOM_TO_THINK = 4096
"""Tokens. Under a smaller cap, reasoning that nobody asked for could leave no room for the answer."""
_BUDGETS = {"low": 2048, "medium": 8192, "high": 24_000, "max": 48_000}
_SMALLEST_BUDGET = 1024
_BUDGET_STEP = 4096
_ON: dict[Thinking, Json] = {
    "reasoning_effort": {},
    "reasoning": {"reasoning": {"enabled": True}},
    "reasoning_enabled": {"reasoning": {"enabled": True}},
    "thinking": {"thinking": {"type": "enabled"}},
    "enable_thinking": {"enable_thinking": True},
    "chat_template_kwargs": {"chat_template_kwargs": {"enable_thinking": True}},
}
_OFF: dict[Thinking, Json] = {
    "reasoning_effort": {"reasoning_effort": "none"},
    "reasoning": {"reasoning": {"effort": "none"}},
    "reasoning_enabled": {"reasoning": {"enabled": False}},
    "thinking": {"thinking": {"type": "disabled"}},
    "enable_thinking": {"enable_thinking": False},
    "chat_template_kwargs": {"chat_template_kwargs": {"enable_thinking": False}},
}


def _is_asked_to_think(call: Call) -> bool:
    params = call.params
    return bool(params.think or params.think_budget or _effort(call))


def thinks_by_default(call: Call) -> bool:
    """Nobody said whether it should, and it can."""
    if call.params.think is False or _is_asked_to_think(call):
        return False
    return bool(call.model.reasoning) and call.max_tokens >= _ROOM_TO_THINK


def _thinks(call: Call) -> bool:
    return _is_asked_to_think(call) or thinks_by_default(call)


def _effort(call: Call) -> str | None:
    return None if call.model.reasoning is False else call.params.effort


def _has_no_levels(call: Call) -> bool:
    return bool(call.model.reasoning) and not call.model.efforts


def _level(call: Call, levels: Sequence[str]) -> str | None:
    """For an API whose only switch is the level. None leaves the model as it is."""
    if call.params.think is False:
        return "none"
    if _is_asked_to_think(call):
        return nearest_effort(_effort(call) or "high", levels)
    if not thinks_by_default(call):
        return None
    if "none" in call.model.efforts:  # That may be where it starts.
        return nearest_effort("medium", levels)
    if call.model.family == "anthropic":  # Some of these start with thinking off, and list no level for that.
        return nearest_effort("high", call.model.efforts)
    return None


def _budget(call: Call) -> int:
    """For a model that takes a number of tokens in place of a level. A quarter of the cap is kept for the answer."""
    wanted, room = _BUDGETS[_effort(call) or "high"], call.max_tokens * 3 // 4
    if _BUDGET_STEP < room < wanted and call.reuse is not Reuse.NOTHING:
        # The cap shrinks as a conversation grows, and each new budget voids the cache. So it moves in large steps.
        room -= room % _BUDGET_STEP
    return max(_SMALLEST_BUDGET, min(wanted, room))


def chat_thinking(call: Call, profile: ProviderProfile) -> Json:
    style, budget = profile.thinking, call.params.think_budget
    if call.params.think is False:
        return _OFF[style]
    if not _thinks(call):
        return {}
    levels = call.model.efforts or profile.efforts
    if profile.responses:  # OpenAI keeps its highest level for the Responses API.
        levels = tuple(level for level in levels if level != "max")
    if style == "reasoning_effort":
        return _field("reasoning_effort", _level(call, levels))
    if style == "reasoning":
        return _openrouter_thinking(call, levels)
    if style == "enable_thinking" and (budget or (_effort(call) and not call.model.efforts)):
        return _ON[style] | {"thinking_budget": budget or _budget(call)}
    return _ON[style] | _field("reasoning_effort", _level_beside_switch(call, levels))


def _openrouter_thinking(call: Call, levels: Sequence[str]) -> Json:
    if budget := call.params.think_budget:
        return {"reasoning": {"max_tokens": budget}}
    if _is_asked_to_think(call) and (level := _level(call, levels)):
        return {"reasoning": {"effort": level}}
    return _ON["reasoning"]


def _level_beside_switch(call: Call, levels: Sequence[str]) -> str | None:
    effort = _effort(call)
    if effort is None or _has_no_levels(call):
        return None
    return nearest_effort(effort, levels)


def responses_thinking(call: Call, profile: ProviderProfile) -> Json:
    level = _level(call, call.model.efforts or profile.efforts)
    return {"reasoning": {"effort": level}} if level else {}


def anthropic_thinking(call: Call, profile: ProviderProfile) -> Json:
    if call.params.think is False:
        return {"thinking": {"type": "disabled"}}
    if not _thinks(call):
        return {}
    # Adaptive thinking came with the level `max`. The models before it take only a budget.
    before_adaptive = call.model.reasoning and "max" not in call.model.efforts
    fields: Json = {"thinking": {"type": "adaptive"}}
    if call.params.think_budget or before_adaptive:
        fields["thinking"] = budgeted_thinking(call)
    if level := _level_beside_switch(call, call.model.efforts or profile.efforts):
        fields["output_config"] = {"effort": level}
    return fields


def budgeted_thinking(call: Call) -> Json:
    """Anthropic's budget has to be under the cap."""
    budget = call.params.think_budget
    if not budget or budget >= call.max_tokens:
        budget = _budget(call)
    return {"type": "enabled", "budget_tokens": budget}


def _field(name: str, value: str | None) -> Json:
    return {name: value} if value else {}
