"""What can be seated: the presets with their panels, and the available models."""

from typing import NamedTuple

from openprism.core.backend import Model
from openprism.core.presets import Preset
from openprism.core.request import Request
from openprism.errors import ConfigError, UsageError
from openprism.prism import Prism
from openprism.prism.seats import SeatResolver


class ModelList(NamedTuple):
    """What `openprism models` shows."""

    backend: str
    presets: dict[str, str]
    """Each one's seats, or why it has none."""
    models: list[Model]
    troubles: list[str]


async def list_models(prism: Prism, search: str = "", backend: str | None = None) -> ModelList:
    seats = await prism.seats(Request(backend=backend))
    models, troubles = await seats.choice.backend.catalogue()
    troubles = [*seats.choice.notes, *troubles]
    if not models and not prism.config.providers:
        raise ConfigError("\n".join([*troubles, str(await seats.backends.nothing_configured(seats.choice))]))
    presets = {name: await _refs(seats, preset) for name, preset in prism.presets.all.items()}
    wanted = search.lower().split()
    matching = [model for model in models if all(word in f"{model.ref} {model.family}".lower() for word in wanted)]
    return ModelList(seats.choice.backend.name, presets, matching, list(map(prism.redactor.error, troubles)))


async def _refs(seats: SeatResolver, preset: Preset) -> str:
    try:
        return ", ".join(seat.ref for seat in preset.panel or await seats.panel(preset))
    except UsageError:
        return "(no models to seat)"
