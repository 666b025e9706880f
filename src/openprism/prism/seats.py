"""From refs, or from no word at all, to the seats of one request."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from openprism.base.options import option
from openprism.config.config import Config
from openprism.core.backend import Backend, Model, Seat
from openprism.core.families import ROUTER, UNKNOWN
from openprism.core.presets import Preset, SeatSpec
from openprism.core.ranking import choose_panel
from openprism.core.request import Request
from openprism.engine.tasks import TASKS
from openprism.errors import ConfigError, UsageError
from openprism.prism.backends import BackendChoice, Backends, by_backend
from openprism.prism.presets import PresetResolver
from openprism.prism.refs import place_of


class SeatResolver:
    """Each seat comes from an ordered list of candidates: the first that is there is taken."""

    def __init__(
        self, config: Config, backends: Backends, presets: PresetResolver, choice: BackendChoice, request: Request
    ) -> None:
        self.config = config
        self.backends = backends
        self.presets = presets
        self.request = request
        self.choice = choice
        self.notes = list(choice.notes)

    async def seat(self, spec: SeatSpec, choice: BackendChoice | None = None, *, untrusted: bool = False) -> Seat:
        """With `untrusted`, only what the operator has configured can be seated."""
        choice = choice or self.choice
        place = spec.place or await place_of(spec.ref, choice, self.backends, self.config)
        if untrusted:
            in_use = (self.backends.direct.name, choice.backend.name, self.config.settings.judge_backend)
            backend = self.backends.get(place.backend) if place.backend in in_use else None
            if not (backend and await backend.is_configured(place.provider, place.model_id)):
                hint = "Use a preset, or another provider."
                raise UsageError(f'"{spec.ref}" is not configured on this server.', hint=hint)
        backend = self.backends.get(place.backend)
        return Seat(spec.ref, await backend.find(place.provider, place.model_id), backend, spec.params)

    async def panel(self, preset: Preset) -> list[Seat]:
        size = self._size(preset)
        specs = preset.panel or self._fixed_panel(preset)
        if specs:
            # What the operator wrote in a preset is configured, whoever calls it.
            configured = self.presets.configured(preset.name)
            untrusted = self.request.remote and not (configured and configured.panel == preset.panel)
            seats = [await self.seat(spec, untrusted=untrusted) for spec in specs]
        elif preset.mode == "self-ensemble":
            seats = await self._default_panel(preset, 1) * size
        else:
            seats = await self._default_panel(preset, size)
        shared = preset.params.over(self.request.params)
        if preset.mode != "direct":  # The format binds whoever writes the answer.
            shared = replace(shared, response_format=None)
        return [replace(seat, params=seat.params.over(shared)) for seat in seats]

    async def stand_ins(self, specs: Sequence[SeatSpec]) -> list[Seat]:
        """A saved run's panelists, as far as they can still be reached."""
        seats = []
        for spec in specs:
            with suppress(UsageError):
                seats.append(await self.seat(spec))
        return seats

    def _size(self, preset: Preset) -> int:
        limit = self.config.settings.max_panel
        if not preset.panel and preset.origin == "built-in":
            return min(preset.size, limit)
        size = len(preset.panel) or preset.size
        if size > limit:
            hint = "Remove some, or raise OPENPRISM_MAX_PANEL."
            raise UsageError(f"The panel has {size} seats and the limit is {limit}.", hint=hint)
        return size

    def _fixed_panel(self, preset: Preset) -> list[SeatSpec]:
        if preset.origin != "built-in":
            return []
        return [SeatSpec(ref) for ref in self.choice.backend.fixed_panel(preset.name)[: self._size(preset)]]

    async def _default_panel(self, preset: Preset, size: int) -> list[Seat]:
        backend = self.choice.backend
        if preset.mode == "direct" and self.request.client_tools and self.config.providers:  # It has to hold them.
            backend = self.backends.direct
        models, troubles = await backend.offer()
        coding = preset.coding or TASKS[self.request.mode or preset.task].prefers_coders
        if chosen := choose_panel(models, size, coding=coding):
            self.notes += [f"Left out of the default panel: {trouble}" for trouble in troubles]
            return [await confirmed(model, backend) for model in chosen]
        if troubles:
            raise ConfigError("No panel could be chosen.\n" + "\n".join(f"- {trouble}" for trouble in troubles))
        if any(not model.by_name_only for model in models):
            hint = f"Name some with {option('panel')}; see `openprism models`."
            raise ConfigError("No listed model suits a default panel.", hint=hint)
        raise await self.backends.nothing_configured(self.choice)

    async def outsider(self, seats: Sequence[Seat]) -> Seat | None:
        """The best model of another family than these seats', at a provider that they already use."""
        taken = {UNKNOWN, ROUTER, *(seat.model.family for seat in seats)}
        all_local = all(seat.backend.runs_locally(seat.model) for seat in seats)
        for backend, models in by_backend(seats).items():
            others = [model for model in (await backend.offer(models)).models if model.family not in taken]
            if all_local:
                others = list(filter(backend.runs_locally, others))
            if best := choose_panel(others, 1):
                return await confirmed(best[0], backend)
        return None


async def confirmed(model: Model, backend: Backend) -> Seat:
    """A backend may list a model that it cannot run yet, as the local one does without its extra."""
    return Seat(model.ref, await backend.find(model.provider, model.id), backend)
