"""The home folder's `.env`."""

import io
from collections.abc import Mapping
from pathlib import Path

from openprism.config.paths import read_text
from openprism.errors import ConfigError


def read_env_file(path: Path) -> dict[str, str]:
    if not path.is_file():
        return {}
    from dotenv import dotenv_values
    from dotenv.parser import parse_stream

    text = read_text(path)
    for line in parse_stream(io.StringIO(text)):
        if line.error or (line.key and line.value is None):
            raw = line.original.string
            number = line.original.line + raw[: len(raw) - len(raw.lstrip())].count("\n")
            raise ConfigError(f"{path}, line {number}: write it as NAME=value, or start it with # to leave it out.")
    return present({name.upper(): value or "" for name, value in dotenv_values(stream=io.StringIO(text)).items()})


def present(env: Mapping[str, str]) -> dict[str, str]:
    """An empty variable counts as unset."""
    return {name: value.strip() for name, value in env.items() if value.strip()}
