"""Where a solution's files go, and what exactly is written there. Checking and applying share these rules."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath, PureWindowsPath

from openprism.base.redaction import HIDDEN
from openprism.base.text import encoding_of, plain_text
from openprism.core.changes import EditError
from openprism.core.results import SolutionFile
from openprism.verify.line_ends import in_style_of
from openprism.verify.project import Project, refusal
from openprism.verify.shown_text import ShownText

_LONGEST_PATH = 500


def destination(project: Project, path: str) -> str:
    """The path from the project's root, with every link followed."""
    if not path.strip() or not path.isprintable() or len(path) > _LONGEST_PATH:
        raise EditError(f"{path[:80]!r} is not a file name")
    written = PureWindowsPath(path)  # It knows both kinds of slash, and drives.
    real = Path(os.path.realpath(project.root / written.as_posix()))
    if written.anchor or ".." in written.parts or path.startswith("~") or not real.is_relative_to(project.root):
        raise EditError(f"{path} leaves the project")
    relative = PurePosixPath(real.relative_to(project.root).as_posix())
    if why := refusal(project, relative) or refusal(project, PurePosixPath(written.as_posix())):
        raise EditError(f"{path} {why}")
    if os.path.isdir(real) or path.endswith(("/", "\\")):  # noqa: PTH112 (Path.is_dir raises on a long name)
        raise EditError(f"{path} is a folder")
    return str(relative)


def lay_over(
    project: Project, copy: Path, contents: Mapping[str, str], shown: ShownText | None
) -> tuple[SolutionFile, ...]:
    """Write into the copy, by `destination`. The files that this changed, exactly as they would be applied."""
    files = []
    for relative, text in contents.items():
        path = copy / relative
        # The project's links may have changed since the copy's were noted.
        if Path(os.path.realpath(path)) != path:
            raise EditError(f"{relative} leads through a link")
        try:
            old = path.read_bytes() if path.exists() else None
            file = _replacement(relative, old, text)
            if file is None:
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(file.content.encode(file.encoding))
            if old is None:
                path.chmod(new_mode(text))
        except OSError as error:
            raise EditError(f"{relative} cannot be written: {error.strerror}") from None
        was_shown = old is not None and shown is not None and shown.includes(plain_text(old))
        files.append(replace(file, replaces=project.files.get(relative), shown=was_shown))
    return tuple(files)


def _replacement(relative: str, old: bytes | None, text: str) -> SolutionFile | None:
    """The file in the encoding and line ends of the one that it replaces. None if it changes nothing."""
    encoding = encoding_of(old or b"")
    try:
        before = (old or b"").decode(encoding)
    except UnicodeDecodeError:
        raise EditError(f"{relative} is not UTF-8 text, and writing it would damage its other characters") from None
    after = in_style_of(before, text)
    if old is not None and before.rstrip() == after.rstrip():
        return None
    if after.count(HIDDEN) > before.count(HIDDEN):
        raise EditError(f'{relative} has "{HIDDEN}" where one of your keys was, and would overwrite it')
    return SolutionFile(relative, after, encoding=encoding)


def new_mode(text: str) -> int:
    """A block cannot say that a new file is a program, but its first line can."""
    return 0o755 if text.startswith("#!") else 0o644
