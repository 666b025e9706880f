"""Loading `config.yaml`, presets and skills. One bad preset or skill is reported, and the others load."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from openprism.config.config_file import ConfigFile
from openprism.config.environment import Environment
from openprism.config.preset_files import PresetEntry, SkillEntry
from openprism.config.providers import Provider
from openprism.config.providers_file import ENTRY_KEYS, provider_from
from openprism.config.yaml_document import Document, Location, Section, read_document
from openprism.core.presets import Preset
from openprism.core.triggers import CATEGORIES, names
from openprism.errors import ConfigError

_ROUTER = "Use skills with triggers, and the model `auto`."
_SECOND_JUDGE = "There is one judge: give its seat your strongest model."
_PRIORITY = "Set the skill's own `priority`."
_INSTEAD = {
    "dag": "Ask the steps in turn with `openprism -c`, or let your agent plan them.",
    "router": _ROUTER,
    "classifier_url": _ROUTER,
    "classifier_model": _ROUTER,
    "classifier_timeout": _ROUTER,
    "guardrails": "Nothing is filtered: put a filtering proxy in front if you need one.",
    "logging": "In place of the CSV hook, set `server.store_text: true` and read `openprism runs --json`.",
    "moa_second_provider": _SECOND_JUDGE,
    "moa_second_model": _SECOND_JUDGE,
    "queries": "The question itself is the one query.",
    "custom_endpoint": "For your own search service, set SEARXNG_URL and `backend: searxng`.",
    "priority_boost": _PRIORITY,
    "priority_lower": _PRIORITY,
}


class YamlFiles:
    def __init__(self, folder: Path, config_path: Path | None, env: Environment) -> None:
        self._env = env
        self._folder = folder
        self.providers: list[Provider] = []
        self.presets: dict[str, Preset] = {}
        self.warnings: list[str] = []
        self.broken: list[str] = []
        self.read: list[Path] = []
        self.file = self._read_config(config_path) if config_path else ConfigFile()
        self.preset_folder = folder / os.path.expanduser(self.file.presets.dir)  # noqa: PTH111 - never raises
        if "dir" in self.file.presets.model_fields_set and not self.preset_folder.is_dir():
            self.warnings.append(f"{config_path}: presets.dir is {self.preset_folder}, which is not a folder.")
        for path in _listed(self.preset_folder):
            if path != config_path:
                self._add(str(path), partial(self._preset_file, path))
        for path in _listed(folder / "skills"):
            if path.stem.lower().endswith(".skill"):
                self._add(str(path), partial(self._skill_file, path))
            else:
                self.warnings.append(f"{path} was not loaded. Name it {path.stem}.skill.yaml if it is a skill.")

    def _document(self, path: Path) -> Document:
        self.read.append(path)
        return read_document(path, self._env)

    def _read_config(self, path: Path) -> ConfigFile:
        document = self._document(path)
        file = document.read(ConfigFile, document.data)
        for name, entry in file.providers.items():
            own = {key: value for key, value in (entry.model_extra or {}).items() if key in ENTRY_KEYS}
            provider = provider_from(name, own, document.where(("providers", name)), self._env, versioned=True)
            plugin = entry.plugin.lower()
            self.providers.append(
                replace(
                    provider, temperature=0.3 if plugin == "deepseek" else None, vendor_prefixes=plugin == "openrouter"
                )
            )
        self._warn(document, file, (), lambda at: at[0] == "providers" and len(at) == 3 and at[2] in ENTRY_KEYS)
        for name, item in file.presets.items.items():
            at = ("presets", "items", name)
            named = item | {"name": name} if isinstance(item, dict) else item
            self._add(document.where(at), partial(self._preset, document, named, at, name))
        return file

    def _preset_file(self, path: Path) -> Preset:
        document = self._document(path)
        return self._preset(document, document.data, (), path.stem)

    def _preset(self, document: Document, data: Any, at: Location, name: str) -> Preset:
        entry = document.read(PresetEntry, data, at)
        self._warn_of_entry(document, entry, at)
        return entry.preset(name, self._folder)

    def _skill_file(self, path: Path) -> Preset:
        document = self._document(path)
        entry = document.read(SkillEntry, document.data)
        self._warn_of_entry(document, entry, ())
        skill = entry.preset(self._folder)
        for index, trigger in enumerate(skill.triggers):
            self.warnings += [
                f'{document.where(("triggers", index))}: no request has the category "{name}". '
                f"The categories are {', '.join(CATEGORIES)}."
                for name in trigger.categories
                if not names(name, CATEGORIES)
            ]
        # OpenFusion keeps the two kinds of name apart, so its users' files may share one.
        if skill.name in self.presets and self.presets[skill.name].origin == "preset":
            name = f"{skill.name}-skill"
            self.warnings.append(f'{path}: a preset is also named "{skill.name}", so this skill is "{name}".')
            return replace(skill, name=name)
        return skill

    def _warn_of_entry(self, document: Document, entry: PresetEntry | SkillEntry, at: Location) -> None:
        self._warn(document, entry, at)
        self.warnings += [
            f"{document.where((*at, *place))}: {'.'.join(map(str, place))} has no effect. {why}"
            for place, why in entry.without_effect()
        ]

    def _add(self, where: str, load: Callable[[], Preset]) -> None:
        try:
            preset = load()
            if preset.name in self.presets or preset.name == "auto":
                raise ConfigError(f'{where}: the name "{preset.name}" is taken. Rename it.')
            self.presets[preset.name] = preset
        except ConfigError as error:
            self.broken.append(f"{error} It was not loaded.")

    def _warn(
        self, document: Document, section: Section, at: Location, known: Callable[[Location], bool] | None = None
    ) -> None:
        for place, _ in section.unknown_keys(at):
            if not (known and known(place)) and not str(place[-1]).startswith(("_", "x_")):
                instead = _INSTEAD.get(str(place[-1]), "Check its spelling, or remove it.")
                name = ".".join(map(str, place))
                self.warnings.append(f"{document.where(place)}: {name} is not supported and has no effect. {instead}")


def _listed(folder: Path) -> Iterable[Path]:
    found = folder.glob("*") if folder.is_dir() else ()
    # Editors and macOS leave hidden files with the same endings.
    return sorted(path for path in found if path.suffix.lower() in (".yaml", ".yml") and path.name[0] != ".")
