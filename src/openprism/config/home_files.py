"""The names of the home folder's files, and the files there that are nearly ours."""

import re
from pathlib import Path

from openprism.errors import ConfigError

ENV_FILE, PROVIDERS_FILE = ".env", "providers.json"
_CONFIG_NAMES = ("config.yaml", "config.yml")
_LOOKALIKES = {
    ENV_FILE: re.compile(r"\.env\.local|openprism\.env"),
    PROVIDERS_FILE: re.compile(r"providers?\.(?:json[c5]?|ya?ml|toml)"),
    "config.yaml": re.compile(r"(?:config|openprism|settings|presets)\.(?:json|toml|ya?ml)"),
    "presets": re.compile(r"presets?"),
    "skills": re.compile(r"skills?"),
}


def _entries(folder: Path) -> list[Path]:
    return sorted(folder.glob("*"))


def is_config_name(name: str) -> bool:
    return name.lower() in _CONFIG_NAMES


def config_files(folder: Path) -> list[Path]:
    """Every spelling of `config.yaml` that is there."""
    return [path for path in _entries(folder) if is_config_name(path.name) and not path.is_dir()]


def holds_settings(folder: Path) -> bool:
    return (folder / ENV_FILE).is_file() or (folder / PROVIDERS_FILE).is_file() or bool(config_files(folder))


def find_config_file(home: Path) -> Path | None:
    found = config_files(home)
    if len(found) > 1:
        names = " and ".join(path.name for path in found)
        raise ConfigError(f"{home} holds {names}, and only one can be read.", hint="Merge them, and keep one.")
    return found[0] if found else None


def check_names(home: Path) -> list[str]:
    """Warnings of files that look like ours and are not read. Raises ConfigError for one that is surely misnamed."""
    warnings = []
    for path in _entries(home):
        if is_config_name(path.name):
            continue
        name = path.name.lower().removesuffix(".txt")  # Notepad adds it, and Explorer hides it.
        if path.is_file() and _is_absent(home, name):
            raise ConfigError(
                f"{path} would not be read under that name.", hint=f"Rename it to {name}, or move it away."
            )
        warnings += [
            f"{path} is not read. If it is meant for OpenPrism, move what it holds to {home / ours}."
            for ours, pattern in _LOOKALIKES.items()
            if pattern.fullmatch(name) and not _same_file(path, home / ours)
        ]
    return warnings


def _is_absent(home: Path, name: str) -> bool:
    """Whether `name` is one of our files, and is not there."""
    if name in _CONFIG_NAMES:
        return not config_files(home)
    return name in (ENV_FILE, PROVIDERS_FILE) and not (home / name).exists()


def _same_file(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.samefile(other)
