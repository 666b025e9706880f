"""Writing a verified solution to the user's files: all of it, or none."""

import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from openprism.core.results import SolutionFile
from openprism.errors import OpenPrismError
from openprism.verify.code_blocks import SolutionError
from openprism.verify.project import digest, survey
from openprism.verify.solution import destination, new_mode


@dataclass(frozen=True, slots=True)
class Change:
    name: str
    path: Path
    old: bytes | None
    new: bytes


def changes_for(files: Sequence[SolutionFile], root: Path, env: Mapping[str, str]) -> list[Change]:
    """Raises if any file may not be written, or is no longer what the run began with."""
    project = survey(root.resolve(), env)
    changes, moved = [], []
    for file in files:
        try:
            path = project.root / destination(project, file.path)
            old = _read(path)
        except (SolutionError, OSError) as error:
            raise OpenPrismError(f"Nothing was written: {error}. The solution is in the answer above.") from None
        if (None if old is None else digest(old)) != file.replaces or path != project.root / file.path:
            moved.append(file.path)
        changes.append(Change(file.path, path, old, file.content.encode(file.encoding)))
    _refuse(moved)
    if unseen := ", ".join(file.path for file in files if file.blind):
        raise OpenPrismError(
            f"Nothing was written, because the solution replaces {unseen}, which the models were not shown in full. "
            "Attach each whole file with -f and ask again, or merge the answer above yourself."
        )
    return changes


def write(changes: Sequence[Change]) -> None:
    """Every file is written out beside its place before any is renamed into it."""
    try:
        with ExitStack() as tidy, ExitStack() as undo:
            staged = []
            for change in changes:
                for folder in reversed(change.path.parents):
                    if not folder.exists():
                        folder.mkdir()
                        undo.callback(shutil.rmtree, folder)
                spare = Path(tempfile.mkdtemp(prefix=".openprism-", dir=change.path.parent))
                tidy.callback(shutil.rmtree, spare, ignore_errors=True)
                staged.append((change, _staged(change, spare / "new"), spare / "old"))
            # Showing the diff can take any time, if a pager holds it up.
            _refuse([change.name for change in changes if _read(change.path) != change.old])
            for change, new, old in staged:
                if change.old is not None:
                    shutil.copy2(change.path, old)
                new.replace(change.path)
                undo.callback(change.path.unlink) if change.old is None else undo.callback(old.replace, change.path)
            undo.pop_all()
    except OSError as error:
        raise OpenPrismError(f"Nothing was written: {error}. The solution is in the answer above.") from None


def _staged(change: Change, path: Path) -> Path:
    mode = new_mode(change.new[:2].decode(errors="replace"))
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(change.new)
        file.flush()
        os.fsync(file.fileno())
    if change.old is not None:
        before, made = change.path.stat(), path.stat()
        if (before.st_uid, before.st_gid) != (made.st_uid, made.st_gid):
            with suppress(PermissionError):  # Only root may give a file away.
                shutil.chown(path, before.st_uid, before.st_gid)
        shutil.copymode(change.path, path)
    return path


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def _refuse(moved: Sequence[str]) -> None:
    if moved:
        raise OpenPrismError(
            f"Nothing was written, because {', '.join(moved)} changed after the run began. "
            "Merge the answer above yourself, or run again."
        )
