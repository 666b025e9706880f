"""Where files live. Never the working directory: a cloned repository could redirect keys."""

from collections.abc import Callable, Mapping
from pathlib import Path

import platformdirs

from openprism.base.home import NO_HOME
from openprism.base.text import plain_text
from openprism.config.home_files import holds_settings
from openprism.errors import ConfigError


def source_checkout() -> Path | None:
    """The checkout that this code runs from, if it is not an installed copy."""
    source = Path(__file__).resolve().parents[2]
    if source.name == "src" and (source.parent / "pyproject.toml").is_file():
        return source.parent
    return None


def _chosen(env: Mapping[str, str]) -> Path | None:
    if not (name := env.get("OPENPRISM_HOME")):
        return None
    try:
        return Path(name).expanduser().absolute()
    except RuntimeError:
        raise ConfigError(
            f"OPENPRISM_HOME is {name}, but that home folder is unknown.", hint="Give the full path."
        ) from None


def _usual(find: Callable[..., Path]) -> Path:
    """With no home, platformdirs raises, or in older versions leaves a `~` that would mean the working directory."""
    try:
        folder = find("openprism", appauthor=False)
    except RuntimeError:
        return NO_HOME
    return folder if folder.is_absolute() else NO_HOME


def home(env: Mapping[str, str]) -> Path:
    if chosen := _chosen(env):
        return chosen
    checkout = source_checkout()
    if checkout and holds_settings(checkout):
        return checkout
    return _usual(platformdirs.user_config_path)


def history_file(env: Mapping[str, str]) -> Path:
    return (_chosen(env) or _usual(platformdirs.user_data_path)) / "history.db"


def cache_folder(env: Mapping[str, str]) -> Path:
    if chosen := _chosen(env):
        return chosen / "cache"
    return _usual(platformdirs.user_cache_path)


def read_text(path: Path) -> str:
    """A file that a user edits."""
    try:
        return plain_text(path.read_bytes()).replace("\r", "\n")  # As Excel for Mac ends its lines.
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text.", hint="Save it as UTF-8.") from None
    except OSError as error:
        raise ConfigError(
            f"Cannot read {path}: {error.strerror}.", hint="Check the path and its permissions."
        ) from None
