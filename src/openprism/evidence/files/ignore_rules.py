"""Which files are ignored: git's own answer in a repository, and elsewhere the .gitignore files."""

import os
import stat
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from openprism.base.process import find_on_path
from openprism.errors import UsageError

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_GIT_SECONDS = 60
# fsmonitor is the one program of the repository's that listing files would run.
_LIST_IGNORED = "-c core.fsmonitor=false ls-files -z --others --ignored --exclude-standard --directory"


class IgnoreRules(Protocol):
    """The rules as they stand in one folder."""

    def ignores(self, name: str) -> bool:
        """A folder's name ends in a slash."""

    def inside(self, name: str, folder: Path) -> "IgnoreRules":
        """The rules in a subfolder."""


def repository_of(folder: Path) -> Path | None:
    return next((above for above in (folder, *folder.parents) if os.path.lexists(above / ".git")), None)


def ignore_rules(folder: Path, env: Mapping[str, str]) -> IgnoreRules:
    top = repository_of(folder) or folder
    rules = _ask_git(top, env) or _Patterns().reading(top / ".git/info/exclude").reading(top / ".gitignore")
    for name in folder.relative_to(top).parts:
        if rules.ignores(f"{name}/"):  # A folder that is itself ignored was named on purpose.
            return _Patterns().reading(folder / ".gitignore")
        top /= name
        rules = rules.inside(name, top)
    return rules


@dataclass(frozen=True, slots=True)
class _GitAnswer:
    ignored: frozenset[str]
    prefix: str = ""

    def ignores(self, name: str) -> bool:
        return self.prefix + name in self.ignored

    def inside(self, name: str, folder: Path) -> IgnoreRules:
        return replace(self, prefix=f"{self.prefix}{name}/")


def _ask_git(top: Path, env: Mapping[str, str]) -> IgnoreRules | None:
    """None if this is no repository, or git is not installed."""
    if not os.path.lexists(top / ".git"):
        return None
    git = find_on_path("git", env)
    if not git:
        return None
    # In a hook, GIT_DIR and its like name the hook's repository, which may not be this one.
    own = {name: value for name, value in env.items() if name.startswith("GIT_CONFIG") or not name.startswith("GIT_")}
    own |= {"LC_ALL": "C", "GIT_CEILING_DIRECTORIES": str(top.parent)}
    command = [git, *_LIST_IGNORED.split()]
    try:
        done = subprocess.run(
            command, cwd=top, env=own, stdin=subprocess.DEVNULL, capture_output=True, timeout=_GIT_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        raise UsageError(
            f"git took over {_GIT_SECONDS} s to list what {top} ignores.", hint="Name files one by one."
        ) from None
    if b"not a git repository" in done.stderr:
        return None
    if done.returncode:
        reason = " ".join(os.fsdecode(done.stderr).split())
        raise UsageError(f"git cannot say which files of {top} are ignored, so none were read. It says: {reason}")
    listed = frozenset(filter(None, os.fsdecode(done.stdout).split("\0")))
    # git also lists a folder that merely holds nothing but ignored files, and then lists those too.
    return _GitAnswer(listed - {path.rstrip("/").rpartition("/")[0] + "/" for path in listed})


@dataclass(frozen=True, slots=True)
class _Patterns:
    files: tuple[tuple["GitIgnoreSpec", str], ...] = ()
    """Each file's patterns, outermost first, with the path from its folder to this one."""

    def ignores(self, name: str) -> bool:
        for spec, prefix in reversed(self.files):
            if (verdict := spec.check_file(prefix + name).include) is not None:
                return verdict
        return False

    def inside(self, name: str, folder: Path) -> IgnoreRules:
        deeper = _Patterns(tuple((spec, f"{prefix}{name}/") for spec, prefix in self.files))
        return deeper.reading(folder / ".gitignore")

    def reading(self, path: Path) -> "_Patterns":
        try:
            if not stat.S_ISREG(path.lstat().st_mode):  # git follows no link here either.
                return self
            lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
        except OSError:
            return self
        from pathspec import GitIgnoreSpec

        spec = GitIgnoreSpec([], backend="simple")
        for line in lines:
            with suppress(ValueError):  # git passes over a bad pattern too.
                spec += GitIgnoreSpec.from_lines([line], backend="simple")
        return _Patterns((*self.files, (spec, "")))
