"""Where files live. Never the working directory: a cloned repository could redirect keys."""

from collections.abc import Mapping
from pathlib import Path

import platformdirs

from openprism.errors import ConfigError

HOME_FILES = (".env", "providers.json", "config.yaml")


def source_checkout() -> Path | None:
    """The checkout that this code runs from, if it is not an installed copy."""
    source = Path(__file__).resolve().parents[2]
    return source.parent if source.name == "src" and (source.parent / "pyproject.toml").is_file() else None


def _chosen(env: Mapping[str, str]) -> Path | None:
    return Path(env["OPENPRISM_HOME"]).expanduser().absolute() if env.get("OPENPRISM_HOME") else None


def home(env: Mapping[str, str]) -> Path:
    if chosen := _chosen(env):
        return chosen
    checkout = source_checkout()
    if checkout and any((checkout / name).is_file() for name in HOME_FILES):
        return checkout
    return platformdirs.user_config_path("openprism", appauthor=False)


def history_file(env: Mapping[str, str]) -> Path:
    return (_chosen(env) or platformdirs.user_data_path("openprism", appauthor=False)) / "history.db"


def cache_folder(env: Mapping[str, str]) -> Path:
    chosen = _chosen(env)
    return chosen / "cache" if chosen else platformdirs.user_cache_path("openprism", appauthor=False)


def read_text(path: Path) -> str:
    """A file that a user edits."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from None
