"""Markdown that arrives in pieces. Finished blocks are drawn once, so a long answer costs no more than its length."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.markdown import CodeBlock, Markdown
from rich.segment import Segment, SegmentLines
from rich.syntax import Syntax
from rich.text import Text

_FENCE = re.compile(r"(\s*)(`{3,}(?=[^`]*$)|~{3,})(.*)")
_ITEM = re.compile(r"(?:[-*+]|\d+[.)]) ")
_BLOCK_LINES = 200
# With HTML on, rich would drop anything in angle brackets, such as List<T>.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable("reference")


class _Code(CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        """No padding or background, so that it can be copied and suits any colour scheme."""
        yield Syntax(str(self.text).rstrip("\n"), self.lexer_name, theme="ansi_dark", word_wrap=True)


class _Markdown(Markdown):
    elements = Markdown.elements | {"fence": _Code, "code_block": _Code}

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False)  # A link shows where it leads.
        self.parsed = _PARSER.parse(text)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        """Without the blank lines that rich puts round some blocks, since the stream spaces them itself."""
        parts = super().__rich_console__(console, options)
        segments = (
            piece
            for part in parts
            for piece in ([part] if isinstance(part, Segment) else console.render(part, options))
        )
        lines = list(Segment.split_lines(segments))
        filled = [at for at, line in enumerate(lines) if any(segment.text.strip() for segment in line)]
        if filled:
            yield SegmentLines(lines[filled[0] : filled[-1] + 1], new_lines=True)


class MarkdownStream:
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
            self._lines = [opened[0]]
        self._lines.append(line)
        if opened is None:
            self._fence = fence
        elif fence and fence[2].startswith(opened[2]) and not fence[3].strip():
            self._fence = None

    def _take(self) -> Iterator[RenderableType]:
        text, self._lines = "\n".join(self._lines), []
        if text.strip():
            yield _Markdown(text)

    def finish(self) -> Iterator[RenderableType]:
        yield from self.feed("\n")
        yield from self._take()
        self._fence = None

    def unfinished(self, lines: int, characters: int) -> RenderableType:
        """The end of the block that is still growing."""
        shown = "\n".join([*self._lines[-lines:], "".join(self._partial[-characters:])])[-characters:]
        reopened = self._fence and not shown.startswith(self._fence[0])
        return _Markdown(f"{self._fence[0].lstrip()}\n{shown}" if self._fence and reopened else shown)
