"""What a reply does to a project, or why that cannot be known."""

from dataclasses import dataclass, field

from openprism.core.results import SolutionFile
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
