"""What of a project the command may see: files that are copied, folders that are shared, and secrets left out."""

import hashlib
import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PurePosixPath

from openprism.base.secret_files import holds_private_key, is_secret, is_secret_name
from openprism.errors import UsageError
from openprism.evidence.files.walk import Entry, walk

MAX_FILES = 100_000
MAX_BYTES = 2 << 30
MAX_SHARED_FILES = 1_000_000
_LARGE = 16 << 20
"""Bytes. An ignored file past this is shared, like an ignored folder."""
_KEY_REACH = 1 << 20

# Stale copies of these would stand in for the solution, and read-only ones would stop the tools that write them.
_CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis")
_OUTPUTS = (
    "build dist out target obj _build .build coverage htmlcov .nyc_output .cache .gradle .next .nuxt .svelte-kit "
    ".turbo .parcel-cache tmp temp log logs test-results"
)
_GENERATED = frozenset((*_CACHES, *_OUTPUTS.split()))
_CODE = (".py", ".pyi", ".pyc", ".js", ".mjs", ".cjs", ".ts", ".map")


@dataclass(frozen=True, slots=True)
class Project:
    """Paths are from `root`, with forward slashes."""

    root: Path
    files: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each file that is copied, from before any model was asked."""
    links: dict[str, str] = field(default_factory=dict)
    shared: list[str] = field(default_factory=list)
    """Visible read-only, and not copied."""
    generated: list[str] = field(default_factory=list)
    """Ignored caches and build output, which start empty."""
    left_out: set[str] = field(default_factory=set)
    """Secrets, and whatever cannot be read."""


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def survey(root: Path, env: Mapping[str, str], private: Collection[Path] = ()) -> Project:
    """`root` is a real path. `private` are files that are secret whatever their names."""
    project, size = Project(root), 0
    withheld = set(map(str, private))
    for entry in _entries(root, env):
        relative, name = entry.relative, entry.relative.rpartition("/")[2]
        try:
            if entry.kind in ("secret", "special", "unreadable") or name == ".git" or entry.path in withheld:
                project.left_out.add(relative)
            elif entry.is_dir:
                (project.generated if name in _GENERATED else project.shared).append(relative)
            elif entry.target:
                project.links[relative] = _link_text(root, Path(entry.path))
            elif entry.kind == "ignored" and not Path(entry.path).is_file():
                project.left_out.add(relative)
            elif (length := os.stat(entry.path).st_size) > _LARGE and entry.kind == "ignored":  # noqa: PTH116
                project.shared.append(relative)
            else:
                size += length
                if len(project.files) >= MAX_FILES or size > MAX_BYTES:
                    raise UsageError(
                        f"{root} is too large to copy for each solution: the limit is {MAX_FILES:,} files and "
                        f"{MAX_BYTES >> 30} GB. Give --dir a smaller folder, or list big folders in .gitignore."
                    )
                _record(project, entry)
        except OSError:
            project.left_out.add(relative)
    return project


def _entries(root: Path, env: Mapping[str, str]) -> Iterator[Entry]:
    """The walk, with dependencies and caches counted as ignored even where no .gitignore says so."""

    @cache
    def ignored_part(folder: str) -> str | None:
        if not folder:
            return None
        parent, _, name = folder.rpartition("/")
        apart = name in ("node_modules", *_CACHES) or (root / folder / "pyvenv.cfg").exists()
        return ignored_part(parent) or (folder if apart else None)

    last = None
    for entry in walk(root, env):
        folder = ignored_part(entry.relative.rpartition("/")[0])
        if folder is None:
            yield entry
        elif folder != last:
            yield Entry(folder, str(root / folder), "ignored", True)
            last = folder


def _record(project: Project, entry: Entry) -> None:
    with open(entry.path, "rb", buffering=0) as file:  # noqa: PTH123
        head = file.read(_KEY_REACH)
        if holds_private_key(head):
            project.left_out.add(entry.relative)
            return
        hashed = hashlib.sha256(head)
        while chunk := file.read(_KEY_REACH):
            hashed.update(chunk)
    project.files[entry.relative] = hashed.hexdigest()


def _link_text(root: Path, link: Path) -> str:
    """Relative if it stays in the project, so that the copy's link leads into the copy."""
    real = Path(os.path.realpath(link))
    return os.path.relpath(real, link.parent) if real.is_relative_to(root) else str(real)


def shared_secrets(project: Project) -> list[Path]:
    """What must be covered up inside the shared folders."""
    found, count = [], 0
    folders = [str(project.root / shared) for shared in project.shared]
    while folders:
        entries = listing(folders.pop())
        count += len(entries)
        if count > MAX_SHARED_FILES:
            raise UsageError(
                f"The ignored folders of {project.root} hold over {MAX_SHARED_FILES:,} files, too many to search "
                "for secrets. Give --dir a smaller folder, or move the bulk out of the project."
            )
        for entry in entries:
            if must_hide(entry):
                found.append(Path(entry.path))
            elif entry.is_dir(follow_symlinks=False):
                folders.append(entry.path)
    return found


def listing(folder: str | Path) -> list[os.DirEntry[str]]:
    """Empty for what is not a folder that can be read."""
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []


def must_hide(entry: os.DirEntry[str]) -> bool:
    if entry.is_symlink():  # What it leads to is judged where that lies.
        return False
    if entry.is_dir():
        return is_secret_name(entry.name, folder=True)
    if not entry.is_file():  # A socket takes connections even on a read-only mount.
        return True
    if not is_secret_name(entry.name):
        return False
    path = Path(entry.path)
    if {"site-packages", "node_modules"}.isdisjoint(path.parts):
        return True
    # Installed packages stop working without the likes of certifi's cacert.pem and a process.env.js.
    if path.suffix == ".pem" and os.access(path, os.R_OK):
        return holds_private_key(path.read_bytes())
    return path.suffix not in _CODE


def refusal(project: Project, relative: PurePosixPath) -> str | None:
    """Why no solution may write this path, which has no links left in it."""
    if is_secret(relative):
        return "is a secret file, or is in a folder of secrets such as .git"
    for part in (relative, *relative.parents):
        if str(part) in (*project.shared, *project.generated) or part.name in ("node_modules", *_CACHES):
            return f"is in {part}, which is ignored and not for a solution to change"
        if str(part) in project.left_out:
            return f"is left out of the copy, since {part} is secret or unreadable"
    return None
