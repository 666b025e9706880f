"""Providers called over HTTP with the user's own keys, or with none."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing
from dataclasses import replace

from openprism.backends.direct.catalogue import Catalogue
from openprism.backends.direct.concurrency import Gate
from openprism.backends.direct.exchange import Exchange
from openprism.backends.direct.model_list import Listing
from openprism.base.http import Http
from openprism.base.redaction import Redactor
from openprism.config.config import Config
from openprism.config.providers import Provider
from openprism.core.backend import Abilities, Call, CallError, Chunk, Model, Status
from openprism.core.families import CLAUDE_ALIASES, family_of, looks_like_chat, looks_tiny, words
from openprism.errors import ConfigError, UsageError

_VENDORS = {"meta": "meta-llama", "mistral": "mistralai", "xai": "x-ai", "kimi": "moonshotai", "glm": "z-ai"}
_A_CROWD = 8
"""More calls than one panel makes."""


class DirectBackend:
    abilities = Abilities(function_calls=True, images=True)

    def __init__(self, config: Config, http: Http, redactor: Redactor) -> None:
        self._config = config
        self._http = http
        self._catalogue = Catalogue(config.settings.catalogue, config.cache_folder, http)
        self._listings: dict[str, Listing] = {}
        self._built: dict[str, tuple[object, list[Model]]] = {}
        self._gates = {name: Gate(provider.max_concurrent) for name, provider in config.providers.items()}
        self._exchanges = {name: Exchange(provider, http) for name, provider in config.providers.items()}
        self.down: dict[str, str] = {}
        """Providers that a health check has ruled out, by lower-case name, with the reason."""

    def listing(self, provider: Provider) -> Listing:
        if provider.name not in self._listings:
            self._listings[provider.name] = Listing(provider, self._config.cache_folder, self._http)
        return self._listings[provider.name]

    async def learn(self, providers: Iterable[Provider], *, priced: bool = False) -> None:
        """Bring what is known of these providers' models up to date, within a few seconds."""
        usable = [provider for provider in providers if not provider.problem]
        await asyncio.gather(
            self._catalogue.settle(usable, priced=priced),
            *(self.listing(provider).refresh() for provider in usable if provider.models is None),
        )

    async def models(self, providers: Iterable[Provider] | None = None) -> Sequence[Model]:
        chosen = list(self._config.providers.values() if providers is None else providers)
        await self.learn(chosen)
        return [model for provider in chosen for model in self._listed(provider)]

    def _listed(self, provider: Provider) -> list[Model]:
        """Built again only when the list or the catalogue has changed: a gateway asks for each request."""
        sources = self._ids(provider), self.listing(provider).rows, self._catalogue.of(provider)
        if provider.name not in self._built or self._built[provider.name][0] != sources:
            self._built[provider.name] = sources, [self._model(provider, model_id) for model_id in sources[0]]
        return self._built[provider.name][1]

    def trouble(self, provider: Provider) -> str | None:
        """Why this provider offered no models when it was last asked."""
        if provider.problem or self._ids(provider):
            return provider.problem
        failure = self.listing(provider).failure
        advice = f'List its models under "models" for {provider.name} in providers.json, or name them with --panel.'
        if failure and failure.reason != "unknown_model":
            return str(failure)
        return f"{provider.name} lists no models at {provider.address}/models. {advice}"

    def _ids(self, provider: Provider) -> Iterable[str]:
        if provider.problem:
            return ()
        listing = self.listing(provider)
        if listing.failure and listing.failure.reason in ("auth", "no_credit"):
            return ()
        return provider.models or listing.rows or self._catalogue.of(provider)

    def _model(self, provider: Provider, model_id: str) -> Model:
        catalogued = self._catalogue.of(provider).get(model_id, {})
        facts = catalogued | self.listing(provider).rows.get(model_id, {})
        if "released" in catalogued:  # A list's date may only be when the provider added the model.
            facts["released"] = catalogued["released"]
        facts.pop("line", None)
        facts |= {"family": family_of(model_id), "chat": facts.get("chat", True) and looks_like_chat(model_id)}
        facts["tiny"] = looks_tiny(model_id)
        if provider.free:
            facts |= {"input_price": 0.0, "output_price": 0.0, "cached_price": None}
        return Model(provider.name, model_id, **facts | dict(provider.facts.get(model_id, {})))

    async def find(self, provider: str, model_id: str) -> Model:
        known = self._config.providers.get(provider.lower())
        if known is None:
            configured = ", ".join(self._config.providers) or "none"
            raise UsageError(
                f'"{provider}/{model_id}" names the provider "{provider}", which is not configured (configured: '
                f"{configured}). Set its key variable, or add it to {self._config.home / 'providers.json'}."
            )
        if known.problem:
            raise ConfigError(known.problem)
        if known.profile.wire == "anthropic" and model_id.lower() in CLAUDE_ALIASES:
            model_id = await self._newest_of_line(known, model_id.lower())
        elif known.vendor_prefixes and "/" not in model_id and (family := family_of(model_id)) != "unknown":
            model_id = f"{_VENDORS.get(family, family).replace('router', 'openrouter')}/{model_id}"
        model = self._model(known, model_id)
        if model.input_price is None and known.models is None:
            self.listing(known).refresh_soon()  # Its prices may be there by the time that the call ends.
        return model

    async def _newest_of_line(self, provider: Provider, alias: str) -> str:
        listing = self.listing(provider)
        await listing.refresh()
        for model_id, facts in listing.rows.items():
            # The id is read only where a proxy leaves the line out.
            if not facts.get("by_name_only") and alias in ([facts["line"]] if "line" in facts else words(model_id)):
                return model_id
        why = listing.failure or f"{provider.name} lists no such model."
        raise ConfigError(f'Cannot tell which model "{alias}" is: {why} You can give a full model id instead.')

    async def stream(self, call: Call) -> AsyncGenerator[Chunk, None]:
        name = call.model.provider.lower()
        if name in self.down:
            raise CallError("upstream", self.down[name])
        if (temperature := self._config.providers[name].temperature) and call.params.temperature is None:
            call = replace(call, params=replace(call.params, temperature=temperature))
        gate = self._gates[name]
        if queued := gate.full():
            yield Status("queued", queued=True)
        async with gate, aclosing(self._exchanges[name].stream(call)) as chunks:
            if queued:
                yield Status("sent")
            try:
                async for chunk in chunks:
                    yield chunk
            except CallError as error:
                # One 429 in one panel says little of concurrency, and queueing behind a slow seat would cost time.
                if error.reason == "rate_limited" and gate.active > (1 if call.attempt > 1 else _A_CROWD):
                    gate.crowded()
                    error.crowded = True
                raise
            gate.accepted()

    async def aclose(self) -> None:
        await asyncio.gather(self._catalogue.aclose(), *(listing.aclose() for listing in self._listings.values()))
