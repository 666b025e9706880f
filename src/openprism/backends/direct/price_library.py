"""What the genai-prices package knows beyond the catalogue: peak hours, and models that have no price there.

Its data is bundled, so it makes no request. Importing that data takes a third of a second, so it is done in a thread,
only for a model that needs it, and the answer is kept on disk for a day.
"""

import asyncio
import hashlib
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, time
from pathlib import Path
from typing import Any

from openprism.backends import disk_cache
from openprism.backends.facts import Facts, long_prompts
from openprism.config.providers import Provider
from openprism.core.model import Model
from openprism.core.prices import Peak, Rates

_KINDS = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")


class PriceLibrary:
    """The library's prices for one provider's models."""

    def __init__(self, provider: Provider, folder: Path) -> None:
        self._provider = provider
        self._url = provider.profile.base_url if provider.profile.key_variables else provider.address
        self._file = folder / f"prices-{hashlib.sha256(self._url.encode()).hexdigest()[:16]}.json"
        known, age = disk_cache.read(self._file)
        self._known: dict[str, Facts] = known if isinstance(known, dict) and age < disk_cache.DAY else {}
        self._lock = asyncio.Lock()

    def _can_add_to(self, model: Model) -> bool:
        if model.free or self._provider.declares_price(model.id):
            return False
        return not model.priced or bool(self._provider.profile.peak_days)

    async def completed(self, models: Sequence[Model]) -> list[Model]:
        wanted = {model.id for model in models if self._can_add_to(model)}
        if not wanted:
            return list(models)
        async with self._lock:
            if missing := wanted - self._known.keys():
                self._known |= await asyncio.to_thread(_look_up, self._url, missing)
                disk_cache.write(self._file, self._known)
        return [self._with_prices(model) if model.id in wanted else model for model in models]

    def _with_prices(self, model: Model) -> Model:
        found = self._known[model.id]
        if not found:
            return model
        days = self._provider.profile.peak_days
        peaks = tuple(Peak(start, end, days, Rates(*rates)) for start, end, rates in found["peaks"])
        if model.priced:
            return replace(model, peaks=peaks)
        rates = Rates(*found["rates"])
        return replace(
            model,
            input_price=rates.input,
            output_price=rates.output,
            cached_price=rates.cache_read,
            cache_write_price=rates.cache_write,
            long_prompts=long_prompts(found["long_prompts"]),
            peaks=peaks,
        )


def _look_up(url: str, model_ids: set[str]) -> dict[str, Facts]:
    from genai_prices.data_snapshot import get_snapshot

    found: dict[str, Facts] = {}
    for model_id in model_ids:
        try:
            found[model_id] = _facts(get_snapshot().find_provider_model(model_id, None, None, url)[1])
        except LookupError:
            found[model_id] = {}
    return found


def _facts(entry: Any) -> Facts:
    """The last of an entry's prices whose condition holds is the one in force."""
    usual, peaks = entry.prices, []
    for price in entry.prices if isinstance(entry.prices, list) else ():
        condition = price.constraint
        if hasattr(condition, "start_time"):
            peaks.append((_minute(condition.start_time), _minute(condition.end_time), _rates(price.prices, 0)))
        elif condition is None or condition.active(datetime.now(UTC)):
            usual, peaks = price.prices, []
    if not (getattr(usual, "input_mtok", None) and usual.output_mtok):
        return {}
    starts = sorted({tier.start for kind in _KINDS for tier in getattr(getattr(usual, kind), "tiers", ())})
    return {
        "rates": _rates(usual, 0),
        "long_prompts": [(start, _rates(usual, start + 1)) for start in starts],
        "peaks": peaks,
    }


def _rates(prices: Any, input_tokens: int) -> list[float | None]:
    return [_rate(getattr(prices, kind), input_tokens) for kind in _KINDS]


def _rate(price: Any, input_tokens: int) -> float | None:
    if hasattr(price, "tiers"):
        price = next((tier.price for tier in reversed(price.tiers) if input_tokens > tier.start), price.base)
    return None if price is None else float(price)


def _minute(moment: time) -> int:
    return moment.hour * 60 + moment.minute
