"""A file's text while edits are made to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from openprism.verify.line_diff import differences


class Line(NamedTuple):
    """A line as models see it, and until it is changed, as the file has it: with its ending, and any key."""

    text: str
    raw: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Buffer:
    """`origin` is the project's file that it comes from. `executable` is None unless an edit has said."""

    lines: tuple[Line, ...] = ()
    final_newline: bool = True
    origin: str | None = None
    executable: bool | None = None

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(line.text for line in self.lines)

    def spliced(self, start: int, count: int, new: Sequence[str]) -> "Buffer":
        """With `new` in place of `count` lines. Those that it repeats stay the lines that they were."""
        old = self.lines[start : start + count]
        lines = list(old)
        for removed, added in reversed(differences([line.text for line in old], new)):
            lines[removed.start : removed.stop] = [Line(new[at]) for at in added]
        return replace(self, lines=(*self.lines[:start], *lines, *self.lines[start + count :]))
