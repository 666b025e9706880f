"""What a reply does to a project, or why that cannot be known."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from openprism.core.results import Check, SolutionFile
from openprism.errors import UsageError

_QUOTED_LINES = 40
_QUOTED_WIDTH = 400


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    """A reply's edits as they fall on the project. Two are equal if they leave it the same. It holds no key."""

    patch: str = ""
    """Empty if the reply changes nothing."""
    files: tuple[SolutionFile, ...] = field(default=(), compare=False)
    prose: str = field(default="", compare=False)
    """The reply without its edits."""
    added: int = 0
    removed: int = 0


class EditedText(NamedTuple):
    """An answer after a reply's edits, and what that reply says besides."""

    text: str
    prose: str


TextEditor = Callable[[str, str, bool], EditedText]
"""Takes an answer, a reply that edits it, and whether that reply was cut off. Raises EditError."""


class Workspace(Protocol):
    """The project that a code run changes. Its methods block, and never write."""

    @property
    def root(self) -> Path: ...

    @property
    def target(self) -> str | None: ...

    def change_from(self, reply: str, *, truncated: bool = False, on_top_of: Change | None = None) -> Change:
        """What the reply does to the project, together with `on_top_of`. Raises EditError."""

    def mark_read(self, path: Path, *, whole: bool = True) -> None:
        """One of our tools is showing a model this file."""

    def mark_opened(self, path: Path) -> None:
        """A backend's own tool has shown a model this file."""


class Verifier(Protocol):
    """Runs the user's command on a change."""

    @property
    def closed(self) -> bool: ...

    async def check(self, change: Change) -> Check:
        """A change that cannot be run is a failed check. The result holds no key."""

    def close(self) -> None:
        """Free its copy of the project. No check may follow."""


class EditError(UsageError):
    """None of a reply's edits is applied. `reason` is one line, worded for the model; `block` is what it wrote."""

    def __init__(self, reason: str, block: str = "") -> None:
        super().__init__(reason)
        self.reason = reason
        self.block = _shortened(block)


def _shortened(block: str) -> str:
    lines = [line[:_QUOTED_WIDTH] for line in block.split("\n")]
    if len(lines) > 2 * _QUOTED_LINES:
        lines[_QUOTED_LINES:-_QUOTED_LINES] = [f"[{len(lines) - 2 * _QUOTED_LINES} lines not quoted]"]
    return "\n".join(lines)
