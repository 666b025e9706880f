"""The backends within reach, and the seat that a ref names."""

import asyncio
import importlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from openprism.backends.direct import DirectBackend
from openprism.config.loading import Config
from openprism.config.providers import Provider
from openprism.engine.backend import Backend, Model, Seat
from openprism.engine.presets import SeatSpec
from openprism.engine.replacing import Redactor
from openprism.errors import ConfigError, NotInstalledError, OpenPrismError, UsageError
from openprism.net import Http

# Adding a backend is adding a row. Each is imported when it is first used, and is built from (config, http, redactor).
BACKENDS = {
    "opencode": "openprism.backends.opencode:OpencodeBackend",
    "claude-code": "openprism.backends.claude_code:ClaudeCodeBackend",
    "local": "openprism.backends.local:LocalBackend",
}
PANEL_BACKENDS = ("opencode", "direct", "local")
_ON_EVERY_BACKEND = ("claude-code", "local")


class Venue(NamedTuple):
    """The backend that one request's refs are looked up on."""

    name: str
    chosen: bool
    """The user named it. Otherwise a ref that opencode lacks may still be one of the direct providers."""
    notes: tuple[str, ...] = ()
    free_models: tuple[str, ...] = ()
    """opencode's own hosted models, when it has no others."""


class Roster:
    def __init__(self, config: Config, http: Http, redactor: Redactor) -> None:
        self._config = config
        self._parts = config, http, redactor
        self.direct = DirectBackend(*self._parts)
        self._backends: dict[str, Backend] = {"direct": self.direct}

    def backend(self, name: str) -> Backend:
        if name not in self._backends:
            module, _, attribute = BACKENDS[name].partition(":")
            self._backends[name] = getattr(importlib.import_module(module), attribute)(*self._parts)
        return self._backends[name]

    async def venue(self, asked: str | None = None) -> Venue:
        settings = self._config.settings
        if name := (asked and asked.strip().lower()) or settings.backend:
            if name not in PANEL_BACKENDS:
                raise UsageError(f'"{asked}" is not a backend. Choose one of: {", ".join(PANEL_BACKENDS)}.')
            return Venue(name, True)
        if settings.opencode_url or settings.opencode_port:
            return Venue("opencode", False)
        try:
            models = await self.backend("opencode").models()
        except NotInstalledError:
            return Venue("direct", False)
        except OpenPrismError as error:
            return Venue("direct", False, notes=(f"opencode cannot be used, so the backend is direct: {error}",))
        if any(not model.by_name_only for model in models):
            return Venue("opencode", False)
        return Venue("direct", False, free_models=tuple(model.ref for model in models))

    def own_providers(self) -> list[Provider]:
        """Those set up for OpenPrism. Keys that are merely in the environment count only when there are none."""
        providers = list(self._config.providers.values())
        default = (self._config.settings.default_provider or "").lower()
        return [one for one in providers if not one.ambient or one.name.lower() == default] or providers

    def default_provider(self) -> str:
        providers = self._config.providers
        if chosen := self._config.settings.default_provider:
            return chosen
        if not providers:
            raise self.nothing_configured(Venue("direct", False))
        return "alibaba" if "alibaba" in providers else next(iter(providers))

    def nothing_configured(self, venue: Venue) -> ConfigError:
        free = ""
        if venue.free_models:
            free = (
                "\nopencode's free hosted models get your prompt only if you name them: "
                f"--backend opencode --panel {','.join(venue.free_models[:3])}"
            )
        return ConfigError(
            "No models are set up yet. There are three ways to start:\n"
            "  1. opencode: install it and run `opencode auth login`. Every provider signed in there is used.\n"
            f"  2. A key: export OPENROUTER_API_KEY (or another provider's), "
            f"or put it in {self._config.home / '.env'}\n"
            "  3. Local: add `--backend local` to run three small models on this machine, with no key." + free
        )

    async def seat(self, spec: SeatSpec, venue: Venue, *, remote: bool = False) -> Seat:
        provider, slash, model_id = spec.ref.partition("/")
        if not provider or (slash and not model_id) or not spec.ref.isprintable():
            raise UsageError(f"{spec.ref!r} is not a ref. Write provider/model; `openprism models` lists them.")
        name = provider.lower()
        if not slash:
            return await self._bare(spec, venue)
        if name == "anthropic-api":
            provider, venue = "anthropic", Venue("direct", True)
        elif name in _ON_EVERY_BACKEND and name not in self._config.providers:
            if remote and name not in (venue.name, self._config.settings.judge_backend):
                raise UsageError(f'The provider "{name}" is not configured here. See the list of models.')
            venue = Venue(name, True)
        elif venue.name == "local":
            provider, model_id = "local", spec.ref
        elif venue.name == "claude-code":
            venue = await self.venue()
        try:
            backend = self.backend(venue.name)
            model = await backend.find(provider, model_id)
        except UsageError:
            if venue.chosen or venue.name == "direct" or name not in self._config.providers:
                if venue.name == "direct" and name == "opencode" and spec.ref in venue.free_models:
                    return await self.seat(spec, Venue("opencode", True), remote=remote)
                raise
            backend, model = self.direct, await self.direct.find(provider, model_id)
        if remote and model.by_name_only and model.provider in ("opencode", "local"):
            raise UsageError(f'The provider "{name}" is not configured here. See the list of models.')
        return Seat(spec.ref, model, backend, spec.params)

    async def _bare(self, spec: SeatSpec, venue: Venue) -> Seat:
        """A model id with no provider."""
        backend = self.backend(venue.name)
        provider = venue.name
        if venue.name == "direct":
            provider = self.default_provider()
        elif venue.name == "opencode":
            hosts = [model.provider for model in await backend.models() if model.id == spec.ref]
            default = self._config.settings.default_provider
            if not hosts and not venue.chosen and self._config.providers:
                return await self._bare(spec, Venue("direct", True))
            if not hosts:
                raise UsageError(f'opencode has no model "{spec.ref}". Write provider/model; see `openprism models`.')
            provider = default if default and default in hosts else hosts[0]
        return Seat(spec.ref, await backend.find(provider, spec.ref), backend, spec.params)

    async def informed(self, seats: Sequence[Seat]) -> list[Seat]:
        """The seats again, with prices and windows that were worth a short wait."""
        await self.direct.learn(self.providers_of(seats))
        return [
            Seat(seat.ref, await seat.backend.find(seat.model.provider, seat.model.id), seat.backend, seat.params)
            for seat in seats
        ]

    def providers_of(self, seats: Iterable[Seat]) -> list[Provider]:
        names = dict.fromkeys(seat.model.provider.lower() for seat in seats if seat.backend is self.direct)
        return [self._config.providers[name] for name in names]

    async def reachable(self, venue: Venue) -> tuple[Sequence[Model], list[str]]:
        """Every model on the backend, and what kept any provider from listing its own."""
        models = await self.backend(venue.name).models()
        providers = self._config.providers.values() if venue.name == "direct" else ()
        return models, [*venue.notes, *filter(None, map(self.direct.trouble, providers))]

    async def aclose(self) -> None:
        await asyncio.gather(*(backend.aclose() for backend in self._backends.values()))
