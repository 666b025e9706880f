"""Installing copies of this checkout, for the tests of the installers, the plugin and uvx."""

import os
import shutil
import sys

from tests.support.programs import CACHE, download_env
from tests.support.world import ROOT

_SHIPPED = "pyproject.toml README.md LICENSE .gitignore .env.example install.sh install.ps1 uninstall.sh uninstall.ps1"


def copy_of_checkout(folder):
    """What a fresh clone needs to install: no settings and no venv."""
    for name in ("src", ".claude-plugin"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in _SHIPPED.split():
        shutil.copy2(ROOT / name, folder)
    return folder


def allow_installs(world):
    """Lets uv download packages, into a cache that the tests share, for the Python that runs them."""
    env = {name: value for name, value in download_env("").items() if name not in ("HOME", "PATH")}
    env |= {name: value for name, value in os.environ.items() if name in ("UV_INDEX_URL", "UV_DEFAULT_INDEX")}
    python = os.path.realpath(sys.executable)
    for name in ("find", "realpath"):
        if not (world.bin / name).exists():
            (world.bin / name).symlink_to(shutil.which(name))
    world.env |= env | {"UV_CACHE_DIR": str(CACHE / "uv"), "UV_PYTHON": python, "UV_PYTHON_DOWNLOADS": "never"}
