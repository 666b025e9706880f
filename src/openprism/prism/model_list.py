"""What can be seated: the presets with their panels, and the available models."""

from typing import NamedTuple

from openprism.config.backends import program_backends
from openprism.core.model import Model
from openprism.core.presets import Preset
from openprism.core.ranking import rank
from openprism.core.request import Request
from openprism.errors import ConfigError, UsageError
from openprism.prism import Prism
from openprism.prism.programs import signed_in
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
    is_bare = not prism.config.providers and not rank(models).makers
    programs = await signed_in(seats.backends, program_backends(), remote=False) if is_bare else []
    models = [*models, *[model for seat in programs for model in await seat.backend.models()]]
    # An Ollama that has only embedding models or cloud tags leaves the user with nothing to start on.
    if is_bare and not programs and (not models or seats.choice.backend is seats.backends.direct):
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
