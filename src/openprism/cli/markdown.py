"""Markdown that arrives in pieces. Finished blocks are drawn once, so a long answer costs no more than its length."""

import re
from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from openprism.cli.markdown_blocks import drawn

_FENCE = re.compile(r"(\s*)(`{3,}(?=[^`]*$)|~{3,})(.*)")
_ITEM = re.compile(r"(?:[-*+]|\d+[.)]) ")
_BLOCK_LINES = 200


class MarkdownStream:
    """Takes text as it comes, and gives each block once it is finished."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._partial: list[str] = []
        self._fence: re.Match[str] | None = None

    def feed(self, text: str) -> Iterator[RenderableType]:
        """The blocks that this text finishes."""
        *ends, rest = text.split("\n")
        for end in ends:
            line, self._partial = "".join([*self._partial, end]), []
            yield from self._add(line)
        self._partial.append(rest)

    def _add(self, line: str) -> Iterator[RenderableType]:
        fence, opened = _FENCE.fullmatch(line), self._fence
        long = len(self._lines) >= _BLOCK_LINES
        if opened is None and self._lines and line[:1].strip():
            if not self._lines[-1].strip():
                yield from self._take()
                yield Text()
            elif long and _ITEM.match(line):
                yield from self._take()
        elif opened and long and not opened[1]:
            yield from self._take()
            self._lines = [opened[2] + opened[3].strip().partition(" ")[0]]
        self._lines.append(line)
        if opened is None:
            self._fence = fence
        elif fence and fence[2].startswith(opened[2]) and not fence[3].strip():
            self._fence = None

    def _take(self) -> Iterator[RenderableType]:
        text, self._lines = "\n".join(self._lines), []
        if text.strip():
            yield drawn(text)

    def finish(self) -> Iterator[RenderableType]:
        yield from self.feed("\n")
        yield from self._take()
        self._fence = None

    def unfinished(self, lines: int, characters: int) -> RenderableType:
        """The end of the block that is still growing."""
        shown = "\n".join([*self._lines[-lines:], "".join(self._partial[-characters:])])[-characters:]
        if self._fence and not shown.startswith(self._fence[0]):  # The opening fence has scrolled out of view.
            shown = f"{self._fence[0].lstrip()}\n{shown}"
        return drawn(shown)
