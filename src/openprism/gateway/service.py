"""One reading of the configuration. A request stays with the one it began under, so a reload is atomic."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from cachetools import TTLCache

from openprism.config.config import Config
from openprism.config.config_file import ConfigFile, Rate
from openprism.core.messages import Message
from openprism.core.presets import BUILT_IN, Preset, preset_key
from openprism.core.request import Request
from openprism.core.triggers import choose_skill
from openprism.engine.prompts import last_user_index
from openprism.gateway.answers import Outcome
from openprism.gateway.api_presets import ApiPresets
from openprism.gateway.flights import Flight
from openprism.gateway.guard import Guard
from openprism.gateway.http_errors import HttpError
from openprism.prism import Prism
from openprism.prism.lineup import preset_for

_MADE_OVER_HTTP = "presets made over HTTP"


def file_of(config: Config) -> ConfigFile:
    return config.yaml.file if config.yaml else ConfigFile()


class Service:
    def __init__(self, config: Config, *, exposed: bool) -> None:
        self.file = file_of(config)
        self.guard = Guard(self.file.server, self.file.server.auth_token or config.settings.token, exposed=exposed)
        config, self._default = _with_default(config)
        self.config = config
        self.own = dict(config.presets)
        """The operator's presets, less any that a caller has deleted."""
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
    def presets(self) -> dict[str, Preset]:
        return self.own | {name: preset for name, preset in self.made.presets.items() if name not in self.own}

    def warnings(self) -> Iterator[str]:
        yield from self.config.warnings
        for name in self.made.presets.keys() & self.own.keys():
            yield f'The preset "{name}" that was made over HTTP is hidden by the one of that name in your files.'
        for name in self._rates.keys() - self.presets.keys() - {"auto", "default", "quick"}:
            yield f'rate_limit.presets names "{name}", which is not a preset. Check its spelling.'

    def key(self, model: str) -> str:
        key = preset_key(model)
        return self._default if key == "default" else key

    def preset(self, model: str) -> Preset:
        key = self.key(model)
        if found := self.own.get(key) or self.made.presets.get(key):
            return found
        known = ", ".join(dict.fromkeys(["auto", "default", *self.presets]))
        raise HttpError(404, "model_not_found", f"There is no preset {key[:64]!r}. The models here are: {known}.")

    def choose(self, model: str, messages: Sequence[Message], has_tools: bool) -> Preset:
        if self.key(model) != "auto":
            return self.preset(model)
        # By the start of the turn, or an agent's growing conversation would change the skill halfway.
        skill = choose_skill(self.own.values(), messages[: last_user_index(messages) + 1], has_tools)
        return self.own.get(self._default, skill) if skill is BUILT_IN[0] else skill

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


def _with_default(config: Config) -> tuple[Config, str]:
    """The model `default` is the panel that the command line would use. The name is that of its preset."""
    if "default" in config.presets:
        return config, "default"
    preset, auto = preset_for(config, Request(), ())
    if auto or preset.name:
        return config, "auto" if auto else preset.name
    default = replace(preset, name="default", description="The panel in OPENPRISM_PANEL", origin="built-in")
    return replace(config, presets={"default": default, **config.presets}), "default"
