"""What can be seated: the presets with their panels, and the models within reach."""

from typing import NamedTuple

from openprism.core.backend import Model
from openprism.core.request import Request
from openprism.errors import ConfigError, UsageError
from openprism.prism import Prism
from openprism.prism.lineup import Lineup


class Survey(NamedTuple):
    backend: str
    presets: dict[str, str]
    """Each one's seats, or why it has none."""
    models: list[Model]
    troubles: list[str]


async def survey(prism: Prism, search: str = "", backend: str | None = None) -> Survey:
    roster = prism.roster
    venue = await roster.venue(backend)
    models, troubles = await roster.reachable(venue)
    presets = {}
    for name, preset in prism.config.presets.items():
        try:
            seats = preset.panel or await Lineup(prism.config, roster, venue, Request()).panel(preset)
            presets[name] = ", ".join(seat.ref for seat in seats)
        except UsageError:
            presets[name] = "(no models to seat)"
    if not models and not prism.config.providers:
        raise ConfigError("\n".join([*troubles, str(roster.nothing_configured(venue))]))
    wanted = search.lower().split()
    matching = [model for model in models if all(word in f"{model.ref} {model.family}".lower() for word in wanted)]
    return Survey(venue.name, presets, matching, [prism.redactor.error(trouble) for trouble in troubles])
