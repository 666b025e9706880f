"""The throw-away copy of a project."""

import os
import shutil
import stat
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from threading import Event

from openprism.verify.project import Project, listing

_NODE_CACHES = (".cache", ".vite", ".vite-temp", ".vitest", ".tmp")
_PACKAGES = ".read-only/node_modules"
"""Where the real node_modules is mounted, inside the copy's. The last part lets its packages find each other."""
_BINARY = getattr(os, "O_BINARY", 0)


def copy_files(project: Project, copy: Path, stop: Event) -> None:
    for folder in {relative.rpartition("/")[0] for relative in project.files}.union(project.generated):
        (copy / folder).mkdir(parents=True, exist_ok=True)
    source, target = f"{project.root}/", f"{copy}/"
    for relative in project.files:
        if stop.is_set():
            return
        with suppress(FileNotFoundError):  # The user has removed it since.
            _copy(source + relative, target + relative)
    for relative, text in project.links.items():
        link(copy / relative, text)


def _copy(source: str, target: str) -> None:
    """`shutil.copy2` makes three times as many system calls, which is most of the cost of a small file."""
    reader = os.open(source, os.O_RDONLY | _BINARY)
    try:
        status = os.fstat(reader)
        mode = status.st_mode & 0o777 | stat.S_IWUSR
        with open(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL | _BINARY, mode), "wb", 1 << 13) as writer:  # noqa: PTH123
            for _ in range(0, status.st_size, 1 << 20):
                writer.write(os.read(reader, min(status.st_size, 1 << 20)))
    finally:
        os.close(reader)
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))  # make goes by these.


def link(path: Path, target: str | Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def mount_point(shared: str) -> str:
    return f"{shared}/{_PACKAGES}" if Path(shared).name == "node_modules" else shared


def link_shared(project: Project, copy: Path, *, mounted: bool) -> None:
    """`mounted` says that the sandbox puts the copy at the project's path, and each share at its `mount_point`."""
    for shared in project.shared:
        real = project.root / shared
        if real.name == "node_modules":
            _link_packages(real, copy / shared, project.root / mount_point(shared) if mounted else real)
        elif not mounted:
            link(copy / shared, real)


def _link_packages(real: Path, folder: Path, seen_at: Path) -> None:
    """A link for each package, so that tools can put caches beside them and a workspace's links lead into the copy."""
    folder.mkdir(parents=True, exist_ok=True)
    for entry in listing(real):
        if entry.is_symlink():
            (folder / entry.name).symlink_to(Path(entry.path).readlink())
        elif entry.is_dir() and (entry.name == ".bin" or entry.name.startswith("@")):
            _link_packages(real / entry.name, folder / entry.name, seen_at / entry.name)
        elif entry.name not in _NODE_CACHES:
            (folder / entry.name).symlink_to(seen_at / entry.name)


def remove(folder: Path) -> None:
    """Whatever the command left there, folders that it locked included."""
    if sys.platform == "win32":
        shutil.rmtree(folder, ignore_errors=True)
        return
    # Unlike shutil.rmtree, these take any depth, and they follow no links.
    script = 'rm -rf "$0" || { chmod -R u+rwx "$0"; rm -rf "$0"; }'
    subprocess.run(["/bin/sh", "-c", script, folder], env={"PATH": os.defpath}, capture_output=True, check=False)
