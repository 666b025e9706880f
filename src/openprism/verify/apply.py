"""Writing a change to the user's files, or taking it back: all of it, or none."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from openprism.base.redaction import HIDDEN
from openprism.core.changes import EditError
from openprism.core.results import SolutionFile
from openprism.errors import OpenPrismError
from openprism.verify.patch import FilePatch, parse_patch
from openprism.verify.project import digest, survey
from openprism.verify.project_paths import ProjectPaths
from openprism.verify.solution import destination, new_mode

_SINCE_THE_RUN = "changed after the run began. Merge the change yourself (`openprism show --patch`), or run again."
_SINCE_APPLY = "changed after it was applied. Take the change back yourself (`openprism show --patch`)."


@dataclass(frozen=True, slots=True, kw_only=True)
class FileWrite:
    """One path's bytes, before and after. None is no file."""

    name: str
    path: Path
    old: bytes | None
    new: bytes | None
    like: Path | None = None
    """The file whose owner and mode it takes, if not the one that it replaces."""
    mode: int | None = None
    """Permission bits to set exactly."""
    new_mode: int = 0o644
    """For a file that has no others to take. The umask applies."""
    empties: tuple[Path, ...] = ()
    """Folders to remove afterwards, if nothing is left in them."""


def check_paths(files: Sequence[SolutionFile], root: Path, env: Mapping[str, str]) -> None:
    """The project may have gained links or ignore rules since the run."""
    paths = ProjectPaths(root, env)
    try:
        _refuse([file.path for file in files if paths.resolve(file.path) != file.path], _SINCE_THE_RUN)
    except EditError as error:
        raise OpenPrismError(f"Nothing was written: {error}. See `openprism show --patch`.") from None


def planned_writes(
    files: Sequence[SolutionFile],
    patch: str,
    root: Path,
    *,
    reverse: bool = False,
    keys: Callable[[], Iterable[str]] = tuple,
) -> list[FileWrite]:
    """Raises unless each file is what the patch starts from. `keys` may bring back one that the change removed."""
    root = root.resolve()
    by_path = {file.path: file for file in files}
    now = _as_expected(files, root, reverse)
    try:
        parts = parse_patch(patch, files)
    except ValueError:
        raise OpenPrismError("Nothing was written, because the saved patch is damaged. Run again.") from None
    writes = []
    for part in map(FilePatch.reversed, parts) if reverse else parts:
        old, new = part.old_path, part.new_path
        if old and old != new:
            made = _made_folders(by_path[old], root) if reverse else ()
            writes.append(FileWrite(name=old, path=root / old, old=now[old], new=None, empties=made))
        if new:
            file = by_path[new]
            wanted = file.replaces if reverse else file.digest
            is_created = old is None and not reverse
            writes.append(
                FileWrite(
                    name=new,
                    path=root / new,
                    old=now[new],
                    new=_patched(part, now.get(old or "") or b"", file.encoding, wanted, keys),
                    like=root / old if old else None,
                    mode=None if is_created or part.old_mode == part.new_mode else part.new_mode,
                    new_mode=part.new_mode or 0o644,
                )
            )
    return writes


def _as_expected(files: Sequence[SolutionFile], root: Path, reverse: bool) -> dict[str, bytes | None]:
    """Each file's bytes, if they are those that the change starts from."""
    _refuse([file.path for file in files if Path(os.path.realpath(root / file.path)) != root / file.path])
    try:
        now = {file.path: _read(root / file.path) for file in files}
    except OSError as error:
        raise _unwritten(error) from None
    found = {path: None if data is None else digest(data) for path, data in now.items()}
    before, after = {file.path: file.replaces for file in files}, {file.path: file.digest for file in files}
    expected, opposite = (after, before) if reverse else (before, after)
    if found != expected and found == opposite:
        state = "is not applied" if reverse else "is already applied. --reverse takes it back"
        raise OpenPrismError(f"Nothing was written, because this change {state}.")
    _refuse([path for path in found if found[path] != expected[path]], _SINCE_APPLY if reverse else _SINCE_THE_RUN)
    return now


def _patched(
    part: FilePatch, old: bytes, encoding: str, wanted: str | None, keys: Callable[[], Iterable[str]]
) -> bytes:
    text = old.decode(encoding)
    if digest(new := part.applied_to(text).encode(encoding)) == wanted:
        return new
    if HIDDEN not in str(part):
        raise OpenPrismError("Nothing was written, because the saved patch is damaged. Run again.")
    for key in keys():
        if digest(new := part.applied_to(text, key).encode(encoding)) == wanted:
            return new
    raise OpenPrismError(
        f"Nothing was written, because the change removed a key from {part.new_path}, and keys are never saved. "
        "Take the change back yourself (`openprism show --patch`)."
    )


def _made_folders(file: SolutionFile, root: Path) -> tuple[Path, ...]:
    if file.new_folder is None:
        return ()
    return tuple(root / up for up in PurePosixPath(file.path).parents if up.is_relative_to(file.new_folder))


def changes_for(files: Sequence[SolutionFile], root: Path, env: Mapping[str, str]) -> list[FileWrite]:
    """Raises if any file may not be written, or is no longer what the run began with."""
    project = survey(root.resolve(), env)
    changes, moved = [], []
    for file in files:
        try:
            path = project.root / destination(project, file.path)
            old = _read(path)
        except (EditError, OSError) as error:
            raise OpenPrismError(f"Nothing was written: {error}. The solution is in the answer above.") from None
        if (None if old is None else digest(old)) != file.replaces or path != project.root / file.path:
            moved.append(file.path)
        new = file.content.encode(file.encoding)
        changes.append(FileWrite(name=file.path, path=path, old=old, new=new, new_mode=new_mode(file.content)))
    _refuse(moved, _SINCE_THE_RUN)
    if unseen := ", ".join(file.path for file in files if file.blind):
        raise OpenPrismError(
            f"Nothing was written, because the solution replaces {unseen}, which the models were not shown in full. "
            "Attach each whole file with -f and ask again, or merge the answer above yourself."
        )
    return changes


def write(writes: Sequence[FileWrite]) -> None:
    """Every file is written out beside its place before any is renamed into it."""
    try:
        with ExitStack() as tidy, ExitStack() as undo:
            spares = []
            for one in writes:
                for folder in reversed(one.path.parents):
                    if not folder.exists():
                        folder.mkdir()
                        undo.callback(shutil.rmtree, folder)
                spares.append(Path(tempfile.mkdtemp(prefix=".openprism-", dir=one.path.parent)))
                tidy.callback(shutil.rmtree, spares[-1], ignore_errors=True)
                if one.new is not None:
                    _stage(one, one.new, spares[-1] / "new")
            # Showing the diff can take any time, if a pager holds it up.
            _refuse([one.name for one in writes if _read(one.path) != one.old])
            for one, spare in zip(writes, spares, strict=True):
                _swap(one, spare, undo)
            undo.pop_all()
    except OSError as error:
        raise _unwritten(error) from None
    for folder in sorted({folder for one in writes for folder in one.empties}, reverse=True):
        with suppress(OSError):
            folder.rmdir()


def _stage(one: FileWrite, data: bytes, path: Path) -> None:
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, one.new_mode)) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    if (like := one.like or one.path).exists():
        before, made = like.stat(), path.stat()
        if (before.st_uid, before.st_gid) != (made.st_uid, made.st_gid):
            with suppress(PermissionError):  # Only root may give a file away.
                shutil.chown(path, before.st_uid, before.st_gid)
        shutil.copymode(like, path)
    if one.mode is not None:
        path.chmod(one.mode)


def _swap(one: FileWrite, spare: Path, undo: ExitStack) -> None:
    kept = spare / "old"
    if one.old is None:
        (spare / "new").replace(one.path)
        undo.callback(one.path.unlink)
        return
    if one.new is None:
        one.path.replace(kept)
    else:
        shutil.copy2(one.path, kept)
        (spare / "new").replace(one.path)
    undo.callback(kept.replace, one.path)


def _read(path: Path) -> bytes | None:
    if path.exists() and not path.is_file():
        raise OSError(f"{path} is not a regular file")
    return path.read_bytes() if path.exists() else None


def _unwritten(error: OSError) -> OpenPrismError:
    return OpenPrismError(f"Nothing was written: {error}. Check the disk's space, and the path's permissions.")


def _refuse(changed: Sequence[str], since: str = _SINCE_THE_RUN) -> None:
    if changed:
        raise OpenPrismError(f"Nothing was written, because {', '.join(changed)} {since}")
