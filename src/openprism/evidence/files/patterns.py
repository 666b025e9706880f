"""What a user can write in place of a plain path: braces, a range of lines, and patterns to leave out."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from openprism.core.messages import LineRange
from openprism.errors import UsageError

_MOST_ALTERNATIVES = 1000
_RANGE = re.compile(r"(.+):(\d{1,9})(-(\d{0,9}))?")


def expanded(path: str | Path) -> Path:
    found = Path(os.path.expanduser(path))  # noqa: PTH111 - pathlib's raises for a name such as ~draft.txt
    if found.parts[:1] == ("~",):
        raise UsageError(
            f"{path} starts from a home folder, and there is none.", hint="Set HOME, or give the full path."
        )
    return found


def alternatives(pattern: str) -> list[str]:
    """`*.{ts,tsx}` gives `*.ts` and `*.tsx`."""
    if "{" not in pattern:
        return [pattern]
    import bracex

    try:
        return bracex.expand(pattern.replace(os.sep, "/"), keep_escapes=True, limit=_MOST_ALTERNATIVES)
    except bracex.ExpansionLimitException:
        raise UsageError(f"{pattern} stands for over {_MOST_ALTERNATIVES:,} names.", hint="Use * in it.") from None


def split_range(name: str) -> tuple[str, LineRange | None]:
    """`big.py:100-200`, `big.py:100-` and `big.py:100`."""
    found = _RANGE.fullmatch(name)
    if not found:
        return name, None
    first = int(found[2])
    last: int | None = first
    if found[3]:
        last = int(found[4] or 0) or None
    if first < 1 or first > (last or first):
        raise UsageError(
            f"{name} is not a range of lines.", hint="Write FROM-TO, with the smaller first and counting from 1."
        )
    return found[1], (first, last)


class Exclusions:
    """Files that the user asked to leave out, written as in a .gitignore in the working directory."""

    def __init__(self, patterns: Sequence[str], cwd: Path) -> None:
        self._cwd = cwd
        self._spec = None
        lines = [self._anchored(one) for pattern in patterns if pattern.strip() for one in alternatives(pattern)]
        if lines:
            from pathspec import GitIgnoreSpec

            try:
                self._spec = GitIgnoreSpec.from_lines(lines, backend="simple")
            except ValueError as error:
                raise UsageError(
                    f"{error}.", hint="Write what to exclude as in .gitignore, such as *.lock or docs/."
                ) from None

    def _anchored(self, pattern: str) -> str:
        path = self._cwd / expanded(pattern)
        names_a_place = pattern.startswith(("./", "../", "~/")) or (Path(pattern).anchor and path.parent.exists())
        if names_a_place and len(path.parts) > 2:
            return f"/{self._relative(path)}"
        return pattern.replace(os.sep, "/")

    def _relative(self, path: str | Path) -> str:
        return os.path.relpath(path, self._cwd).replace(os.sep, "/")

    def match(self, path: str | Path, within_folder: str = "") -> bool:
        """`within_folder` is its path from the folder that was named, which a pattern may also start from."""
        if self._spec is None:
            return False
        return any(map(self._spec.match_file, filter(None, (self._relative(path), within_folder))))
