"""Walking a folder as git sees it, and saying why anything in it is not for models."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from pathspec import GitIgnoreSpec
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from openprism.engine.secret_files import is_secret, is_secret_name

Kind = Literal["file", "ignored", "secret", "outside link", "folder link", "special", "unreadable"]


class Entry(NamedTuple):
    relative: str
    """From the folder walked, with forward slashes."""
    path: str
    kind: Kind
    """Only a `file` may be read. A folder that has any other kind is not entered."""
    is_dir: bool = False


class _Rules(NamedTuple):
    spec: GitIgnoreSpec
    prefix: str
    """What leads from these rules' folder to the one being listed."""


def walk(folder: Path) -> Iterator[Entry]:
    """Every entry under `folder`, in name order."""
    root = folder.resolve()
    yield from _walk(root, str(root), "", _inherited(root))


def _rules(path: Path, prefix: str) -> list[_Rules]:
    patterns: list[GitIgnoreSpecPattern] = []
    with suppress(OSError):
        if not stat.S_ISREG(path.lstat().st_mode):  # git follows no link here either.
            return []
        for line in path.read_text(encoding="utf-8-sig", errors="replace").splitlines():
            with suppress(ValueError):  # git passes over a bad pattern too.
                patterns += GitIgnoreSpec.from_lines([line], backend="simple").patterns
    return [_Rules(GitIgnoreSpec(patterns, backend="simple"), prefix)] if patterns else []


def _inherited(root: Path) -> list[_Rules]:
    """The rules of the repository that `root` is in, outermost first."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), None)
    if top is None:
        return []
    above = [folder for folder in reversed(root.parents) if folder.is_relative_to(top)]
    files = [(top / ".git" / "info" / "exclude", top), *((folder / ".gitignore", folder) for folder in above)]
    rules = [
        rule
        for file, base in files
        for rule in _rules(file, "".join(f"{part}/" for part in root.relative_to(base).parts))
    ]
    # A folder that is itself ignored was named on purpose.
    return [] if _ignored(rules, "") else rules


def _ignored(rules: list[_Rules], name: str) -> bool:
    for spec, prefix in reversed(rules):
        if prefix + name and (verdict := spec.check_file(prefix + name).include) is not None:
            return verdict
    return False


def _walk(root: Path, folder: str, relative: str, rules: list[_Rules]) -> Iterator[Entry]:
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError:
        yield Entry(relative.rstrip("/") or ".", folder, "unreadable", True)
        return
    if any(entry.name == ".gitignore" for entry in entries):
        rules = rules + _rules(Path(folder, ".gitignore"), "")
    for entry in entries:
        name, is_dir = entry.name, entry.is_dir(follow_symlinks=False)
        kind: Kind
        if is_secret_name(name, folder=is_dir):
            kind = "secret"
        elif _ignored(rules, f"{name}/" if is_dir else name):
            kind = "ignored"
        elif is_dir:
            inner = [_Rules(spec, f"{prefix}{name}/") for spec, prefix in rules]
            yield from _walk(root, entry.path, f"{relative}{name}/", inner)
            continue
        elif entry.is_symlink():
            kind = _link_kind(root, Path(os.path.realpath(entry.path)))
        else:
            kind = "file" if entry.is_file() else "special"
        yield Entry(relative + name, entry.path, kind, is_dir)


def _link_kind(root: Path, target: Path) -> Kind:
    if not target.is_relative_to(root):
        return "outside link"
    if is_secret(target.relative_to(root)):
        return "secret"
    return "folder link" if target.is_dir() else "file" if target.is_file() else "special"
