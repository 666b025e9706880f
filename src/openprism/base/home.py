"""The user's home folder."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

NO_HOME = Path(os.devnull, "HOME-is-not-set").absolute()
"""Stands in for the home of a user who has none, as in a container. Nobody can put a file under it."""
_VARIABLE = "USERPROFILE" if sys.platform == "win32" else "HOME"


def named_home(env: Mapping[str, str]) -> Path | None:
    """The home that this environment names, if it names one."""
    if home := env.get(_VARIABLE):
        return Path(home)
    return None


def user_home(env: Mapping[str, str] = os.environ) -> Path:
    """The home that the environment names, or else the account's."""
    try:
        return named_home(env) or Path.home()
    except RuntimeError:
        return NO_HOME
