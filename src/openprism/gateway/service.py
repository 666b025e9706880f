"""One reading of the configuration. A request stays with the one it began under, so a reload is atomic."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from cachetools import TTLCache

from openprism.config.config import Config
from openprism.config.openfusion.config_file import ConfigFile, Rate
from openprism.core.presets import Preset, preset_key
from openprism.core.request import Request
from openprism.gateway.answers import Outcome
from openprism.gateway.api_presets import ApiPresets
from openprism.gateway.flights import Flight
from openprism.gateway.guard import Guard
from openprism.gateway.http_errors import HttpError
from openprism.prism import Prism
from openprism.prism.presets import AUTO, DEFAULT

_MADE_OVER_HTTP = "presets made over HTTP"


def file_of(config: Config) -> ConfigFile:
    return config.yaml.file if config.yaml else ConfigFile()


class Service:
    def __init__(self, config: Config, *, exposed: bool) -> None:
        self.file = file_of(config)
        self.guard = Guard(self.file.server, self.file.server.auth_token or config.settings.token, exposed=exposed)
        self.config = config
        # Not among the configuration's presets, whose seats are trusted.
        self.made = ApiPresets(config.history_file.with_name("gateway-presets.json"))
        self.prism = Prism(config, long_lived=True)
        self.cache: TTLCache[bytes, Outcome] = TTLCache(self.file.cache.max_size, self.file.cache.ttl)
        self.flights: dict[tuple[bytes, bool, bool], Flight] = {}
        """Those that an identical request may join."""
        self._rates = {preset_key(name): rate for name, rate in self.file.rate_limit.presets.items()}
        self._users = 0
        self._idle = asyncio.Event()

    @property
    def own(self) -> dict[str, Preset]:
        """The operator's presets, less any that a caller has deleted."""
        resolver = self.prism.presets
        default = resolver.configured(DEFAULT)
        return {DEFAULT: default, **resolver.all} if default else dict(resolver.all)

    @property
    def presets(self) -> dict[str, Preset]:
        own = self.own
        return own | {name: preset for name, preset in self.made.presets.items() if name not in own}

    def warnings(self) -> Iterator[str]:
        yield from self.config.warnings
        for name in self.made.presets.keys() & self.own.keys():
            yield f'The preset "{name}" that was made over HTTP is hidden by the one of that name in your files.'
        for name in self._rates.keys() - self.presets.keys() - {AUTO, DEFAULT, "quick"}:
            yield f'rate_limit.presets names "{name}", which is not a preset. Check its spelling.'

    def preset(self, model: str) -> Preset:
        key = self.prism.presets.key(model)
        if found := self.prism.presets.configured(key) or self.made.presets.get(key):
            return found
        known = ", ".join(dict.fromkeys([AUTO, DEFAULT, *self.presets]))
        raise HttpError(404, "model_not_found", f"There is no preset {key[:64]!r}. The models here are: {known}.")

    def choose(self, model: str, request: Request) -> Preset:
        if self.prism.presets.key(model) == AUTO:
            return self.prism.presets.resolve(replace(request, panel=AUTO), request.messages)
        return self.preset(model)

    def rates(self, model: str, preset: Preset) -> dict[str, Rate]:
        """The preset's own bucket however it was reached, and any that is set for the name used."""
        limit = self.file.rate_limit
        if not limit.enabled:
            return {}
        rates = {name: self._rates[name] for name in (preset_key(model), preset.name) if name in self._rates}
        if preset.name in rates:
            return rates
        # They share one, or making a preset would be a way to a fresh bucket.
        made = preset is self.made.presets.get(preset.name)
        return rates | {_MADE_OVER_HTTP if made else preset.name: limit.default}

    def hold(self) -> None:
        self._users += 1
        self._idle.clear()

    def release(self) -> None:
        self._users -= 1
        if not self._users:
            self._idle.set()

    @contextmanager
    def held(self) -> Iterator["Service"]:
        self.hold()
        try:
            yield self
        finally:
            self.release()

    async def aclose(self) -> None:
        """Wait for its requests and runs to end, then close its connections and programs."""
        while self._users:
            await self._idle.wait()
        await self.prism.aclose()
