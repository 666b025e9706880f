"""From the effort that the user asks for to a level that a model has."""

from collections.abc import Sequence
from typing import get_args

from openprism.core.messages import Effort

EFFORTS: tuple[Effort, ...] = get_args(Effort)
LEVELS = ("minimal", "low", "medium", "high", "xhigh", "max")
"""Providers' words for how hard a model thinks, from the least."""
LEVELS_OR_NONE = ("none", *LEVELS)
USUAL_LEVELS = ("low", "medium", "high")
"""What is tried on a model whose own levels are not known."""


def nearest_effort(wanted: str, levels: Sequence[str]) -> str | None:
    """The higher of two that are as near. None if `levels` has no degree of thinking: `none` is not one."""
    highest_first = [level for level in reversed(LEVELS) if level in levels]
    return min(highest_first, key=lambda level: abs(LEVELS.index(level) - LEVELS.index(wanted)), default=None)
