"""The backends within reach, and the seat that a ref names."""

import asyncio
import importlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import astuple
from typing import TYPE_CHECKING, NamedTuple, cast

from openprism.backends.direct.backend import DirectBackend
from openprism.base.http import Http, is_loopback
from openprism.base.redaction import Redactor
from openprism.config.backends import BACKENDS, PANEL_BACKENDS
from openprism.config.config import Config
from openprism.config.providers import Provider
from openprism.core.backend import Backend, Model, Seat
from openprism.core.presets import Place, SeatSpec
from openprism.errors import ConfigError, NotInstalledError, OpenPrismError, UsageError

if TYPE_CHECKING:
    from openprism.backends.programs.claude_code import ClaudeCodeBackend


_LOCAL_SERVERS = ("local", "ollama", "lmstudio", "vllm", "llamacpp")


class Venue(NamedTuple):
    """The backend that one request's refs are looked up on."""

    name: str
    chosen: bool
    """The user named it. Otherwise a ref may also be one of the direct providers."""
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
            module, _, attribute = BACKENDS[name].adapter.partition(":")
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
            "  3. Local: `--backend local` or OPENPRISM_BACKEND=local runs three small models here, with no key." + free
        )

    async def seat(self, spec: SeatSpec, venue: Venue, *, remote: bool = False) -> Seat:
        """With `remote`, only what the operator has configured can be seated."""
        name, provider, model_id = astuple(spec.place) if spec.place else await self._place(spec.ref, venue)
        if remote and not await self._configured(name, provider, model_id, venue):
            raise UsageError(f'"{spec.ref}" is not configured on this server. Use a preset, or another provider.')
        backend = self.backend(name)
        return Seat(spec.ref, await backend.find(provider, model_id), backend, spec.params)

    def placed(self, seat: Seat) -> SeatSpec:
        """What would give this very seat again, less its parameters."""
        name = next(name for name, backend in self._backends.items() if backend is seat.backend)
        return SeatSpec(seat.ref, place=Place(name, seat.model.provider, seat.model.id))

    def runs_here(self, model: Model) -> bool:
        """What the model is sent stays on the user's own machines."""
        if model.id.lower().endswith((":cloud", "-cloud")):  # Ollama passes these on to its hosted service.
            return False
        name = model.provider.lower()
        if re.sub(r"[\W_]", "", name) in _LOCAL_SERVERS:
            return True
        # A server on loopback that takes a key is usually a proxy for hosted models.
        provider = self._config.providers.get(name)
        return bool(provider and is_loopback(provider.base_url) and (provider.free or not provider.api_key))

    async def _place(self, ref: str, venue: Venue) -> tuple[str, str, str]:
        """The backend, the provider and the model id that a ref means."""
        provider, slash, model_id = ref.partition("/")
        if not provider or (slash and not model_id) or not ref.isprintable():
            raise UsageError(f"{ref!r} is not a ref. Write provider/model; `openprism models` lists them.")
        name, direct = provider.lower(), self._config.providers
        if not (name == "local" or venue.name == "local") and not set(ref).isdisjoint(" \"'"):
            raise UsageError(f"{ref!r} is not a ref: it holds a space or a quote. Put commas between refs.")
        if slash and name == "anthropic-api":
            return "direct", "anthropic", model_id
        if slash and name in BACKENDS and BACKENDS[name].everywhere and name not in direct:
            return name, name, model_id
        if venue.name == "local":
            return "local", "local", ref
        if slash and not venue.chosen and name in direct and not direct[name].ambient:
            return "direct", provider, model_id  # The user has said where this provider is, whatever opencode has.
        if venue.name == "opencode":
            models = await self.backend("opencode").models()
            hosts = [model.provider for model in models if (model.provider == provider if slash else model.id == ref)]
            if hosts and not slash:
                default = self._config.settings.default_provider
                return "opencode", default if default and default in hosts else hosts[0], ref
            if hosts or venue.chosen or not (name in direct if slash else direct):
                if not slash:
                    raise UsageError(f'opencode has no model "{ref}". Write provider/model; see `openprism models`.')
                return "opencode", provider, model_id
        elif slash and name == "opencode" and name not in direct and not venue.chosen:
            return "opencode", name, model_id
        return ("direct", provider, model_id) if slash else ("direct", self.default_provider(), ref)

    async def _configured(self, backend: str, provider: str, model_id: str, venue: Venue) -> bool:
        if backend == "direct":
            return any(one.name.lower() == provider.lower() for one in self.own_providers())
        if backend not in (venue.name, self._config.settings.judge_backend):
            return False
        if backend == "claude-code":
            return True
        offered = [model for model in await self.backend(backend).models() if not model.by_name_only]
        # Any other local id would be a download, or a folder on this machine.
        return any(model.provider == provider and (backend != "local" or model.id == model_id) for model in offered)

    def _claude(self) -> "ClaudeCodeBackend":
        return cast("ClaudeCodeBackend", self.backend("claude-code"))

    def expect_default_judge(self, backend: str | None) -> None:
        """Ask whether claude is signed in while the panel's backend starts, rather than after."""
        settings = self._config.settings
        unsaid = settings.judge_backend is None and "local" not in (backend, settings.backend)
        if (unsaid or settings.judge_backend == "claude-code") and "/" not in (settings.judge_model or ""):
            self._claude().prepare()

    async def informed(self, seats: Sequence[Seat], *, priced: bool) -> list[Seat]:
        """The seats again, with the windows, and if `priced` the prices, that take a short wait to learn."""
        unpriced = any(seat.backend is self.direct and seat.model.cost(0, 0) is None for seat in seats)
        learning = [self.direct.learn(self.providers_of(seats), priced=priced and unpriced)]
        if priced and any(seat.backend is self._backends.get("claude-code") for seat in seats):
            learning.append(self._claude().learn_prices())
        await asyncio.gather(*learning)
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
