"""Reading the configuration again when one of its files changes, or on SIGHUP."""

import asyncio
from pathlib import Path

from watchfiles import awatch

from openprism.config.config import load_config
from openprism.config.home_files import ENV_FILE, PROVIDERS_FILE, config_files, is_config_name
from openprism.errors import OpenPrismError
from openprism.gateway.state import Gateway
from openprism.gateway.telemetry.logs import log

_QUIET_MS = 150
"""Editors save in several steps."""


class Reloader:
    """Watches the files, and reloads whenever `wanted` is set."""

    def __init__(self, gateway: Gateway, config_file: Path | None) -> None:
        self._gateway = gateway
        self._config_file = config_file
        self.wanted = asyncio.Event()

    async def run(self) -> None:
        while True:
            places, stop = self._places(), asyncio.Event()
            watcher = asyncio.create_task(self._watch(*places, stop))
            try:
                while places == self._places():
                    await self.wanted.wait()
                    self.wanted.clear()
                    await self._reload()
            finally:
                stop.set()  # A cancel would not reach its thread for seconds.
                await watcher
            self.wanted.set()  # A new folder may have been filled before it was watched.

    async def _reload(self) -> None:
        try:
            self._gateway.reload(await asyncio.to_thread(load_config, None, self._config_file))
        except Exception as error:
            crashed = not isinstance(error, OpenPrismError)
            log.error("Not reloaded; the old configuration stays in force. %s", error, exc_info=crashed)
        else:
            log.info("reloaded")

    def _places(self) -> tuple[set[Path], set[Path]]:
        """The files that matter by name, and the folders in which every YAML file does."""
        config = self._gateway.snapshot.config
        if self._config_file:
            main = self._config_file.absolute()
            named = {main}
        else:
            main = config.home / "config.yaml"
            named = {main, *config_files(config.home)}
        preset_folder = config.yaml.preset_folder if config.yaml else main.parent / "presets"
        folders = {preset_folder, main.parent / "skills"}
        named |= {config.home / ENV_FILE, config.home / PROVIDERS_FILE, *folders}
        # A home that is not there yet cannot be watched, but its making can.
        named |= {folder for folder in (config.home, *config.home.parents) if not folder.exists()}
        # Both the link and the file that it points to. Kubernetes swaps the link `..data`.
        spellings = {path.parent.resolve() / path.name for path in (*named, main.parent / "..data")}
        return spellings | {path.resolve() for path in named}, {path.resolve() for path in folders if path.is_dir()}

    async def _watch(self, named: set[Path], folders: set[Path], stop: asyncio.Event) -> None:
        def matters(_: object, name: str) -> bool:
            path = Path(name)
            if is_config_name(path.name) and path.with_name("config.yaml") in named:
                return True
            return path in named or (path.parent in folders and path.suffix.lower() in (".yaml", ".yml"))

        # Folders, not files: an editor replaces a file with a new one.
        watched = [folder for folder in folders | {path.parent for path in named} if folder.is_dir()]
        try:
            async for _ in awatch(*watched, watch_filter=matters, step=_QUIET_MS, stop_event=stop, recursive=False):
                self.wanted.set()
        except (OSError, RuntimeError) as error:
            log.warning("Cannot watch the configuration files (%s). Send SIGHUP to reload them.", error)
