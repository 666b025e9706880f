"""Choosing strong models of different makers, by rules that name no model."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from openprism.core.backend import Model
from openprism.core.families import MAKERS, ROUTER, UNKNOWN, words

PRICE_CEILING = 60.0
"""USD per million output tokens. A more expensive model is seated only by name."""
_RECENT_SECONDS = 120 * 86400
_LESSER = frozenset({"mini", "nano", "lite", "turbo", "fast", "highspeed", "tiny", "small", "free", "distill"})
_TOP_TIER = frozenset({"opus", "pro", "max", "large", "ultra"})
_LOW_TIER = frozenset({"haiku", "flash", "air", "instant", "oss", "gemma"})
_CODING = frozenset({"coder", "code", "codestral", "devstral"})
_MAKER_RANK = {family: rank for rank, family in enumerate(MAKERS)}
_RESPONSES_ONLY = re.compile(r"(?:^|/)(?:gpt|o\d).*-(?:pro|codex|deep-research)(?:-|$)|(?:^|/)codex-")


def responses_only(model_id: str) -> bool:
    """OpenAI serves these through its Responses API alone."""
    return bool(_RESPONSES_ONLY.search(model_id.lower()))


def strength(model: Model) -> tuple[float, ...]:
    """A sort key across makers: the strongest is the greatest."""
    return (
        model.score or 0,
        _LESSER.isdisjoint(words(model.id)),
        -_MAKER_RANK.get(model.family, len(MAKERS)),
        *_strength_within_maker(model),
    )


def choose_panel(models: Iterable[Model], size: int, *, coding: bool = False) -> list[Model]:
    """Each maker's best model, strongest first."""
    by_family: dict[str, list[Model]] = defaultdict(list)
    for model in filter(_eligible, models):
        by_family[model.family].append(model)
    unknown = by_family.pop(UNKNOWN, None)
    if unknown and len(by_family) < 2:
        by_family[UNKNOWN] = unknown
    panel = sorted((_best_of(group, coding) for group in by_family.values()), key=strength, reverse=True)
    # With one maker, a second model still gives the judge something to compare.
    if len(panel) == 1 and (others := [model for model in by_family[panel[0].family] if model.id != panel[0].id]):
        panel.append(_best_of(others, coding))
    return panel[:size]


def _eligible(model: Model) -> bool:
    return (
        model.chat
        and not model.by_name_only
        and model.family != ROUTER
        and (model.output_price or 0) <= PRICE_CEILING
        and not model.id.endswith(":free")
        and not responses_only(model.id)
    )


def _best_of(models: Sequence[Model], coding: bool) -> Model:
    models = [model for model in models if _LESSER.isdisjoint(words(model.id))] or models
    if any(model.score for model in models):
        return max(models, key=strength)
    # Date alone picks the cheap tier and price alone picks old models, so take the most expensive recent one.
    newest = max(model.released or 0 for model in models)
    models = [model for model in models if (model.released or 0) >= newest - _RECENT_SECONDS]
    if coding:
        models = [model for model in models if not _CODING.isdisjoint(words(model.id))] or models
    return max(models, key=_strength_within_maker)


def _strength_within_maker(model: Model) -> tuple[float, ...]:
    """Price where it is known; after that, what the id itself says."""
    return (model.output_price or 0, *_strength_of_id(model.id), model.released or 0)


@lru_cache(maxsize=16384)
def _strength_of_id(model_id: str) -> tuple[float, ...]:
    name = model_id.lower().rpartition("/")[2]
    named = words(name)
    version = re.search(r"(?<![\d.])(\d)(?:[.-](\d{1,2}))?(?![\db])", name)
    billions = re.search(r"(?<![a\d.])(\d+(?:\.\d+)?)b\b", name)
    major = minor = 0
    if version:
        major, minor = int(version[1]), int(version[2] or 0)
    size = float(billions[1]) if billions else float("inf")
    return _LOW_TIER.isdisjoint(named), major, not _TOP_TIER.isdisjoint(named), minor, size
