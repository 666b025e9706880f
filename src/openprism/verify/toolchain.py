"""The programs that the command may use, found from PATH, and the least of the disk that they need."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from openprism.base.home import user_home
from openprism.verify.project import Project, listing, must_hide

SYSTEM = tuple(map(Path, ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store")))
_PREFIX_PARTS = ("lib", "lib64", "libexec", "include", "share", "pyvenv.cfg", "conda-meta")
_WHOLE_KITS = {"bin": ("lib/jvm.cfg", "pkg/tool", "Cellar"), "shims": ("versions", "installs")}
"""Marks of a JDK, Go, Homebrew and version managers such as pyenv, which need all of their folders."""
_IN_HOME = (
    ".rustup",
    ".cargo/registry",
    ".cargo/git",
    "go/pkg/mod",
    ".m2/repository",
    ".tool-versions",
    ".volta/tools",
    ".cache/node/corepack",
)
_WINDOWS_DRIVE = re.compile(r"/mnt/[a-z]/")
_MOST_HOPS = 8


@dataclass(frozen=True, slots=True)
class Toolchain:
    home: Path
    """The real path of the user's home folder."""
    home_link: Path | None
    """Its other name, if $HOME leads through a link."""
    path: tuple[Path, ...]
    visible: tuple[Path, ...]
    """Besides `SYSTEM`. None is inside another."""
    secrets: tuple[Path, ...]


def home_of(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or user_home()).absolute()


def is_personal(home: Path) -> bool:
    """A service's home may be /, /usr/sbin or /dev/null, which an empty folder must not cover."""
    if any(map(home.is_relative_to, (*SYSTEM, Path("/dev")))):
        return len(home.parts) > 3 and home.is_dir()
    return len(home.parts) > 1


def search_path(env: Mapping[str, str]) -> list[Path]:
    """Without relative entries, which a cloned repository could fill, and WSL's Windows programs."""
    entries = env.get("PATH", os.defpath).split(os.pathsep)
    return [Path(entry) for entry in entries if Path(entry).is_absolute() and not _WINDOWS_DRIVE.match(entry)]


def find_toolchain(env: Mapping[str, str], project: Project) -> Toolchain:
    named_home = home_of(env)
    home = named_home.resolve()
    own = [
        project.root / name / ("Scripts" if os.name == "nt" else "bin")
        for name in (".venv", "venv")
        if (project.root / name / "pyvenv.cfg").is_file()
    ]
    # An environment that the user has activated is the one that they mean, unless it is only OpenPrism's own.
    chosen = env.get("VIRTUAL_ENV") and Path(env["VIRTUAL_ENV"]).resolve() != Path(sys.prefix).resolve()
    path = [*search_path(env), *own] if chosen else [*own, *search_path(env)]
    venvs = [project.root / name / "bin" for name in project.shared if (project.root / name / "pyvenv.cfg").exists()]

    wanted = {home / name for name in _IN_HOME}
    folders, seen = [*path, *venvs], set()
    while folders:
        if (folder := folders.pop()) not in seen:
            seen.add(folder)
            wanted.update(_needs(folder, home))
            for program in _linked_programs(folder):
                wanted.add(program)
                folders += [program.parent] if program.parent.name == "bin" else []

    visible: list[Path] = []
    for found in sorted({name for one in wanted if os.path.exists(one) for name in _names(one, named_home, home)}):  # noqa: PTH110
        too_wide = home.is_relative_to(found.resolve()) or project.root.is_relative_to(found.resolve())
        system = () if found.is_relative_to(home) and is_personal(home) else SYSTEM
        if not too_wide and not any(map(found.is_relative_to, (*system, project.root, *visible))):
            visible.append(found)
    secrets = [Path(entry.path) for folder in visible for entry in listing(folder) if must_hide(entry)]
    link = None if named_home == home else named_home
    return Toolchain(home, link, tuple(dict.fromkeys(path)), tuple(visible), tuple(secrets))


def _names(path: Path, named_home: Path, home: Path) -> Iterator[Path]:
    """Scripts and links use a path as it was written, and what they reach may use the real one."""
    path = Path(os.path.normpath(path))
    yield home / path.relative_to(named_home) if path.is_relative_to(named_home) else path
    yield path.resolve()


def _needs(folder: Path, home: Path) -> list[Path]:
    """What the programs in this folder need. Never all of ~/.local or ~/.cargo, which also hold logins."""
    prefix = folder.parent
    if folder.name not in _WHOLE_KITS or prefix.resolve() == home:
        return [folder]
    if prefix.name == ".local":
        return [folder, prefix / "lib"]
    if any(os.path.exists(prefix / mark) for mark in _WHOLE_KITS[folder.name]):  # noqa: PTH110
        return [prefix]
    return [folder, *(prefix / part for part in _PREFIX_PARTS)]


def _linked_programs(folder: Path) -> Iterator[Path]:
    """Each step of the links in this folder, and the interpreter that a virtual environment was made from."""
    if folder.resolve() in (Path("/usr/bin"), Path("/usr/sbin"), Path("/bin"), Path("/sbin")):
        return
    with suppress(OSError):
        settings = (folder.parent / "pyvenv.cfg").read_text(encoding="utf-8", errors="replace")
        if base := re.search(r"^home *= *(/.*\S)", settings, re.MULTILINE):
            yield Path(base[1], "python3")
    for entry in listing(folder):
        step = Path(entry.path)
        if entry.is_symlink() and os.path.isfile(step) and os.access(step, os.X_OK):  # noqa: PTH113
            for _ in range(_MOST_HOPS):
                if not step.is_symlink():
                    break
                yield (step := Path(os.path.normpath(step.parent.resolve() / step.readlink())))
