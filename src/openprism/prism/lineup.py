"""Who sits on the panel and who judges, when the user has not said."""

import asyncio
import difflib
import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files

from openprism.config.backends import BACKENDS, PANEL_BACKENDS
from openprism.config.config import Config
from openprism.core.backend import Backend, Model, Seat
from openprism.core.families import CLAUDE_ALIASES
from openprism.core.messages import Material, Message
from openprism.core.presets import Preset, SeatSpec, preset_key
from openprism.core.ranking import choose_panel, strength
from openprism.core.request import Request, ThreadSettings
from openprism.errors import ConfigError, UsageError
from openprism.prism.roster import Roster, Venue

_DEFAULT_CLAUDE = "opus"
_CLAUDE_BACKENDS = ("claude-code", "anthropic-api")


@cache
def _alibaba_presets() -> dict[str, list[str]]:
    return dict(json.loads((files("openprism.config") / "alibaba_presets.json").read_bytes()))


def preset_for(
    config: Config, request: Request, messages: Sequence[Message], material: Sequence[Material] = ()
) -> tuple[Preset, bool]:
    """The request's panel as a preset, and whether `auto` chose it."""
    asked = request.panel or (None if request.preset else config.settings.panel)
    base = request.preset or config.presets["code" if request.mode == "code" else "research"]
    parts = [asked] if isinstance(asked, str) else asked or ()
    specs = [
        spec
        for part in parts
        for spec in (
            [SeatSpec(ref.strip()) for ref in part.split(",") if ref.strip()] if isinstance(part, str) else [part]
        )
    ]
    if not specs:
        if asked:
            raise UsageError("The panel names no model. Give a preset, or refs with commas between them.")
        return base, False
    if len(specs) == 1 and isinstance(parts[0], str):
        key = preset_key(specs[0].ref)
        if key == "auto":
            from openprism.core.triggers import choose_skill

            return choose_skill(config.presets.values(), messages, bool(request.client_tools), material), True
        if key in config.presets:
            return config.presets[key], False
        # A mistyped preset would otherwise be sent to a provider as a model id.
        if "/" not in key and (close := difflib.get_close_matches(key, config.presets, 1, 0.8)):
            raise UsageError(
                f'There is no preset "{key}". Did you mean "{close[0]}"? For a model, write provider/{key}.'
            )
        if "/" not in key and config.yaml and config.yaml.broken:
            raise ConfigError(f'There is no preset "{key}". {" ".join(config.yaml.broken)}')
    if request.preset is None:
        return Preset("", panel=tuple(specs)), False
    return replace(
        base, panel=tuple(specs), mode="fusion" if base.mode == "direct" and len(specs) > 1 else base.mode
    ), False


class Lineup:
    """The seats of one request."""

    def __init__(
        self, config: Config, roster: Roster, venue: Venue, request: Request, kept: ThreadSettings | None = None
    ) -> None:
        self._config = config
        self._roster = roster
        self._venue = venue
        self._request = request
        self._kept = kept or ThreadSettings()
        self.notes = list(venue.notes)
        self.default_judge = False
        """Nobody named the judge."""

    async def panel(self, preset: Preset) -> list[Seat]:
        limit = self._config.settings.max_panel
        size = len(preset.panel) or (min(preset.size, limit) if preset.origin == "built-in" else preset.size)
        if size > limit:
            raise UsageError(
                f"The panel has {size} seats and the limit is {limit}. Remove some, or raise OPENPRISM_MAX_PANEL."
            )
        specs = preset.panel or [SeatSpec(ref) for ref in self._pinned(preset)[:limit]]
        if specs:
            # What the operator wrote in a preset is configured, whoever calls it.
            trusted = self._config.presets.get(preset.name)
            remote = self._request.remote and not (trusted and trusted.panel == preset.panel)
            seats = [await self._roster.seat(spec, self._venue, remote=remote) for spec in specs]
        else:
            coding = preset.coding or self._request.mode == "code"
            repeats = size if preset.mode == "self-ensemble" else 1
            seats = await self._chosen(size // repeats, coding, alone=preset.mode == "direct") * repeats
        shared = preset.params.over(self._request.params)
        if preset.mode != "direct":
            shared = replace(shared, response_format=None)
        return [replace(seat, params=seat.params.over(shared)) for seat in seats]

    def _pinned(self, preset: Preset) -> list[str]:
        alibaba = self._config.providers.get("alibaba")
        if self._venue.name != "direct" or preset.origin != "built-in" or not alibaba:
            return []
        pinned = _alibaba_presets().get(preset.name, [])
        applies = self._roster.default_provider().lower() == "alibaba" and set(pinned) <= set(alibaba.models or pinned)
        return pinned if applies else []

    async def _chosen(self, size: int, coding: bool, *, alone: bool) -> list[Seat]:
        roster, venue = self._roster, self._venue
        if alone and self._request.client_tools and self._config.providers:  # It has to hold them.
            venue = Venue("direct", True)
        backend = roster.backend(venue.name)
        models, troubles = await self._candidates(venue.name)
        panel = choose_panel(models, size, coding=coding)
        if not panel:
            if troubles:
                raise ConfigError("No panel could be chosen.\n" + "\n".join(f"- {trouble}" for trouble in troubles))
            if any(not model.by_name_only for model in models):
                raise ConfigError(
                    "No listed model suits a default panel. Name some with --panel; see `openprism models`."
                )
            raise roster.nothing_configured(
                venue._replace(free_models=venue.free_models or tuple(m.ref for m in models))
            )
        self.notes += [f"Left out of the default panel: {trouble}" for trouble in troubles]
        return [await _confirmed(model, backend) for model in panel]

    async def _candidates(self, backend: str) -> tuple[Sequence[Model], list[str]]:
        roster = self._roster
        if backend != "direct":
            return await roster.backend(backend).models(), []
        providers = roster.own_providers()
        return await roster.direct.models(providers), list(filter(None, map(roster.direct.trouble, providers)))

    async def judge(self, preset: Preset, panel: "asyncio.Future[list[Seat]]") -> Seat:
        """`panel` is awaited only if the choice depends on it, so that both are looked up at once."""
        request = self._request
        asked = SeatSpec(request.judge.strip()) if isinstance(request.judge, str) else request.judge
        spec = asked or preset.judge or SeatSpec("")
        if isinstance(request.judge, str) and preset.judge:
            spec = replace(spec, params=preset.judge.params)
        spec = replace(spec, params=replace(spec.params, response_format=request.params.response_format))
        if not spec.ref and (seat := await self._threads_judge(spec, panel)):
            return seat
        settings = self._config.settings
        backend: str | None = settings.judge_backend
        ref = spec.ref or settings.judge_model or ""
        remote = request.remote and bool(spec.ref) and spec.ref != self._configured_judge(preset)
        self.default_judge = not ref
        if not ref and (seat := await self._local_judge(await panel)):
            return replace(seat, params=spec.params)

        if "/" in ref:
            return await self._roster.seat(replace(spec, ref=ref), self._venue_of_judge(ref), remote=remote)
        if backend is None:
            if seat := await self._claude_if_signed_in(spec, ref, remote):
                return seat
            direct = request.remote and self._config.providers and self._venue.name != "local"
            backend = "direct" if direct else self._venue.name
        if backend in _CLAUDE_BACKENDS and spec.ref and not _is_claude(ref):
            backend = self._venue.name
        if backend in _CLAUDE_BACKENDS:
            if backend == "anthropic-api" and "anthropic" not in self._config.providers:
                raise ConfigError("The anthropic-api judge needs ANTHROPIC_API_KEY. Set it, or choose another judge.")
            prefix = "anthropic" if backend == "anthropic-api" else backend
            return await self._roster.seat(
                replace(spec, ref=f"{prefix}/{ref or _DEFAULT_CLAUDE}"), Venue("direct", True)
            )
        venue = self._venue if backend == self._venue.name else Venue(backend, True)
        if ref:
            return await self._roster.seat(replace(spec, ref=ref), venue, remote=remote)
        seats = await panel
        if not settings.judge_backend and seats and all(seat.backend is self._roster.direct for seat in seats):
            backend = "direct"
        return replace(await self._best(backend, seats), params=spec.params)

    async def _threads_judge(self, spec: SeatSpec, panel: "asyncio.Future[list[Seat]]") -> Seat | None:
        kept = self._kept
        if not (kept.judge and kept.judge.ref):
            return None
        if kept.default_judge and (local := await self._local_judge(await panel)):
            # The call may have moved the panel to this machine, and nobody asked for a judge elsewhere.
            place = kept.judge.place
            if not (place and self._roster.runs_here(Model(place.provider, place.model_id, ""))):
                self.default_judge = True
                return replace(local, params=spec.params)
        self.default_judge = kept.default_judge
        return await self._roster.seat(replace(kept.judge, params=spec.params), self._venue_of_judge(kept.judge.ref))

    async def _local_judge(self, panel: Sequence[Seat]) -> Seat | None:
        """When every panelist runs on this machine, so does the default judge."""
        roster = self._roster
        if not panel or not all(roster.runs_here(seat.model) for seat in panel):
            return None
        chosen = self._config.settings.judge_backend
        if chosen and not any(seat.backend is roster.backend(chosen) for seat in panel if chosen in BACKENDS):
            return None
        offered = await roster.direct.models(roster.providers_of(panel))
        if best := choose_panel(filter(roster.runs_here, offered), 1):
            return next((seat for seat in panel if seat.model == best[0]), Seat(best[0].ref, best[0], roster.direct))
        holders = [seat for seat in panel if seat.backend.abilities.function_calls and self._request.client_tools]
        return max(holders or panel, key=lambda seat: strength(seat.model))

    def _venue_of_judge(self, ref: str) -> Venue:
        """A ref names its own provider; the judge's backend only says where providers are looked up."""
        backend, name = self._config.settings.judge_backend, ref.partition("/")[0].lower()
        venue = Venue(backend, True) if backend in PANEL_BACKENDS else self._venue
        # On the local backend any other OWNER/NAME is a model to download.
        own = name in self._config.providers and not self._config.providers[name].ambient
        if (venue.name == "local" and own) or (backend, name) == ("anthropic-api", "anthropic"):
            return Venue("direct", True)
        return venue

    def _configured_judge(self, preset: Preset) -> str | None:
        trusted = self._config.presets.get(preset.name)
        return trusted.judge.ref if trusted and trusted.judge else None

    async def _claude_if_signed_in(self, spec: SeatSpec, ref: str, remote: bool) -> Seat | None:
        # A gateway's judge must be able to hold its client's tools, which a direct one can.
        passed_over = self._venue.name == "local" or remote or (self._request.remote and self._config.providers)
        if passed_over or (ref and not _is_claude(ref)):
            return None
        try:
            return await self._roster.seat(replace(spec, ref=f"claude-code/{ref or _DEFAULT_CLAUDE}"), self._venue)
        except UsageError:
            if ref.isalpha() and "anthropic" in self._config.providers:
                return await self._roster.seat(replace(spec, ref=f"anthropic/{ref}"), Venue("direct", True))
            if ref.lower() in CLAUDE_ALIASES:  # No other provider knows a model by such a name.
                raise
            return None

    async def _best(self, backend_name: str, panel: Sequence[Seat]) -> Seat:
        """The best model of the providers that the panel already uses: no one else is sent the answers unasked."""
        backend = self._roster.backend(backend_name)
        seated = [seat for seat in panel if seat.backend is backend]
        if providers := self._roster.providers_of(seated):
            models = await self._roster.direct.models(providers)
        else:
            used = {seat.model.provider for seat in seated}
            models = [
                model
                for model in (await self._candidates(backend_name))[0]
                if model.provider in (used or {model.provider})
            ]
        if backend_name == "local" and seated:  # Nothing more is downloaded for a judge.
            models = []
        if best := choose_panel(models, 1):
            return next((seat for seat in seated if seat.model == best[0]), None) or await _confirmed(best[0], backend)
        if not (seated or panel):
            raise self._roster.nothing_configured(self._venue)
        return max(seated or panel, key=lambda seat: strength(seat.model))


async def _confirmed(model: Model, backend: Backend) -> Seat:
    """A backend may list a model that it cannot run yet, as the local one does without its extra."""
    return Seat(model.ref, await backend.find(model.provider, model.id), backend)


def _is_claude(name: str) -> bool:
    return name.lower().startswith(("claude", *CLAUDE_ALIASES))
