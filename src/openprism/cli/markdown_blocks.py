"""Drawing Markdown's blocks. rich's own renderer renumbers lists and cuts cells, so an answer would change."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_block import StateBlock
from markdown_it.tree import SyntaxTreeNode
from rich import box
from rich.console import Console, ConsoleOptions, Group, JustifyMethod, RenderableType, RenderResult
from rich.rule import Rule
from rich.segment import Segment
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from openprism.cli.inline_markdown import cells, styled

_DEEPEST = 20
"""The parser drops whatever is nested deeper."""
_NARROWEST = 8
"""Columns, for a cell with its padding or for a list item's text."""
_MATHS_ENDS = {"\\[": "\\]", "$$": "$$", "\\begin{": "\\end{"}
_LANGUAGE = re.compile(r"[\w+#-]*")
_PLUS_ITEM = re.compile(r"^\s*\+ ", re.MULTILINE)


def _line(state: StateBlock, number: int) -> str:
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]]


def _push_lines(state: StateBlock, kind: str, start: int, end: int) -> None:
    token = state.push(kind, "", 0)
    token.content = "\n".join(_line(state, number) for number in range(start, end))
    token.map = [start, end]
    state.line = end


def _table_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Keeps a table's rows as text, since the parser would drop the cells that its header has no room for."""
    count = len(state.tokens)
    found = rules_block.table(state, start, end, silent)
    if found and not silent:
        del state.tokens[count:]
        _push_lines(state, "table", start, state.line)
    return found


def _quote_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """`>= 3` and Python's `>>>` start no quotation."""
    return _line(state, start)[:2] in (">", "> ") and rules_block.blockquote(state, start, end, silent)


def _maths_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Within displayed maths, a line that starts with a minus is no list item."""
    first = _line(state, start)
    for opening, closing in _MATHS_ENDS.items():
        if opening not in first or closing in first.partition(opening)[2]:
            continue
        for number in range(start + 1, end):
            if state.isEmpty(number):
                break
            if closing in _line(state, number):
                if not silent:
                    _push_lines(state, "inline", start, number + 1)
                return True
    return False


def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": _DEEPEST})
    parser.enable("table").disable(["reference", "lheading", "inline"])
    rules = parser.block.ruler
    rules.at("table", _table_rule, {"alt": ["paragraph"]})
    rules.at("blockquote", _quote_rule, {"alt": ["paragraph", "blockquote", "list"]})
    rules.before("paragraph", "maths", _maths_rule, {"alt": ["paragraph"]})
    return parser


_PARSER = _parser()


def drawn(text: str) -> RenderableType:
    tokens = _PARSER.parse(text)
    if any(token.level >= _DEEPEST - 1 for token in tokens):
        return Text(text)
    # Beside lines that start with a plus, a minus is a sign: a diff, or pros and cons.
    bullet = None if _PLUS_ITEM.search(text) else "•"
    return Group(*_blocks(SyntaxTreeNode(tokens).children, text.split("\n"), bullet))


def _blocks(nodes: Sequence[SyntaxTreeNode], lines: Sequence[str], bullet: str | None) -> Iterator[RenderableType]:
    """With an empty line wherever the source has one."""
    for index, node in enumerate(nodes):
        if index and node.map and not "".join(lines[node.map[0] - 1 : node.map[0]]).strip("> \t\r"):
            yield Text()
        if node.type == "heading":
            heading = styled(node.children[0].content)
            heading.stylize_before(f"markdown.{node.tag}")
            yield heading
        elif node.type == "list_item":
            marker = bullet or node.markup
            if node.info:  # The item's number.
                marker = f"{node.info}{node.markup}"
            body = Group(*_blocks(node.children, lines, bullet))
            yield _Indented(f" {marker} ", " " * (len(marker) + 2), body)
        elif node.type == "blockquote":
            yield _Indented("> ", "> ", Group(*_blocks(node.children, lines, bullet)))
        elif node.children:
            yield from _blocks(node.children, lines, bullet)
        else:
            yield _leaf(node)


def _leaf(node: SyntaxTreeNode) -> RenderableType:
    if node.type == "table":
        return _Table(node.content)
    if node.type == "hr":
        return Rule(style="markdown.hr", characters="-")
    if node.type in ("fence", "code_block"):
        return _code(node.content.rstrip("\n"), node.info.strip())
    return styled(node.content)


def _code(code: str, info: str) -> RenderableType:
    """No padding or background, so that it can be copied and suits any colour scheme."""
    syntax = Syntax(code, info.partition(" ")[0] or "text", theme="ansi_dark", word_wrap=True)
    if _LANGUAGE.fullmatch(info):
        return syntax
    return Group(Text(info, "dim"), syntax)  # It may name the file.


@dataclass(frozen=True, slots=True)
class _Indented:
    first: str
    rest: str
    body: RenderableType

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width = options.max_width - len(self.first)
        if width < _NARROWEST:
            yield Text(self.first)
            yield self.body
            return
        lines = console.render_lines(self.body, options.update(width=width, height=None), pad=False)
        for index, line in enumerate(lines or [[]]):
            yield Segment(self.rest if index else self.first)
            yield from line
            yield Segment.line()


@dataclass(frozen=True, slots=True)
class _Table:
    source: str

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        """As written if it cannot fit, or if a row has too many bars to tell which of them part its cells."""
        header, rules, *rows = map(cells, self.source.split("\n"))
        ragged = len(header) != len(rules) or any(len(row) > len(header) for row in rows)
        if ragged or len(header) * _NARROWEST > options.max_width:
            yield Text(self.source)
            return
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for name, rule in zip(header, rules, strict=True):
            table.add_column(styled(name), justify=_alignment(rule), overflow="fold")
        for row in rows:
            table.add_row(*map(styled, row))
        yield table


def _alignment(rule: str) -> JustifyMethod:
    if not rule.endswith(":"):
        return "left"
    return "center" if rule.startswith(":") else "right"
