"""Markdown within a line. Models write maths, code and paths unquoted, so a mark goes only where it is plainly markup.

Backslashes, underscores, tildes and entities always stay, unlike in CommonMark.
"""

import re

from rich.text import Text

_CODE = r"(?<![`\\])(?P<ticks>`++)(?P<code>.{1,2000}?)(?<!`)(?P=ticks)(?!`)"
# As in pandoc, the dollars of "$5 and $10" are no pair.
_MATHS = (
    r"\\\(.{1,2000}?\\\)|\\\[.{1,4000}?\\\]|\$\$.{1,4000}?\$\$|\\begin\{.{1,4000}?\\end\{"
    r"|\$(?=\S)[^$\n`]{1,500}(?<=\S)\$(?!\d)"
)
_LINK = r"(?<![A-Za-z0-9_!\])\\])\[(?P<label>[^][\n]{1,500})\]\((?P<target>(?:https?://|mailto:)[^()\n]{1,2000})\)"
_SPAN = re.compile(f"{_CODE}|{_MATHS}|{_LINK}", re.DOTALL)
_CELL_PART = re.compile(rf"{_CODE}|(?P<maths>{_MATHS})|\\\||\||.")
_STARS = re.compile(r"\*+")
_STYLES = {"*": "italic", "**": "bold", "***": "bold italic"}
_BEFORE_OPENING = re.compile(r"""[\s(\["'“‘«—–（：，。、]|$""")
_AFTER_OPENING = re.compile(r"""[^\s*)\]},;:/\\=.]|\.[A-Z]""")
_BEFORE_CLOSING = re.compile(r"[^\s(\[{/\\^_=<]")
_AFTER_CLOSING = re.compile(r"""[\s—–）：，。、；！？]|$|[.,;:!?)\]"'”’»]+(?!\w)|['’]s\b|-[a-z]{2}""")
_STARRED_NAME = re.compile(r"(?<=[\s(][A-Za-z])|(?<=\*\.)")  # A*, x*, *.*
_CALL = re.compile(r"(?<=[A-Za-z_][(\[])")  # f(*args)
# These scripts put no spaces round a bold word. One star between two of their words is a product.
_UNSPACED = re.compile(r"[\u3000-\u9fff\uac00-\ud7af\uff00-\uffef]")


def styled(source: str) -> Text:
    """`source` with its code, links, bold and italics drawn."""
    parts: list[Text] = []
    opened: list[tuple[int, str]] = []
    emphases: list[tuple[int, int, str]] = []
    at = 0
    for mark in _marks(source):
        parts.append(Text(source[at : mark.start()]))
        at = mark.end()
        if mark.re is _SPAN:
            parts.append(_span(mark))
            continue
        if _closes(mark) and (count := _closed_by(mark[0], opened)):
            for _ in range(count):
                start, stars = opened.pop()
                parts[start] = Text()
                emphases.append((start, len(parts), _STYLES[stars]))
            continue
        if _opens(mark):
            opened.append((len(parts), mark[0]))
        parts.append(Text(mark[0]))
    parts.append(Text(source[at:]))
    for start, end, style in emphases:
        for part in parts[start:end]:
            part.stylize(style)
    return Text().join(parts)


def cells(row: str) -> list[str]:
    """A table row's cells. A bar inside code or maths belongs to its cell."""
    found = [""]
    for part in _CELL_PART.finditer(row.strip().removeprefix("|")):
        if part[0] == "|":
            found.append("")
        else:
            found[-1] += part["maths"] or part[0].replace("\\|", "|")
    if not found[-1]:
        found.pop()
    return [cell.strip() for cell in found]


def _marks(source: str) -> list[re.Match[str]]:
    """The spans, and the runs of stars outside them."""
    marks: list[re.Match[str]] = []
    at = 0
    for span in _SPAN.finditer(source):
        marks += [*_STARS.finditer(source, at, span.start()), span]
        at = span.end()
    return [*marks, *_STARS.finditer(source, at)]


def _span(span: re.Match[str]) -> Text:
    if span["code"]:
        return Text.assemble((span["code"], "markdown.code"))
    if span["label"]:
        return Text.assemble(styled(span["label"]), " (", (span["target"], "markdown.link_url"), ")")
    return Text(span[0])


def _before(stars: re.Match[str]) -> str:
    return stars.string[max(stars.start() - 1, 0) : stars.start()]


def _opens(stars: re.Match[str]) -> bool:
    if stars[0] not in _STYLES or not _AFTER_OPENING.match(stars.string, stars.end()):
        return False
    if _CALL.match(stars.string, stars.start()):
        return False
    return bool(_BEFORE_OPENING.match(_before(stars)) or (stars[0] == "**" and _UNSPACED.match(_before(stars))))


def _closes(stars: re.Match[str]) -> bool:
    if not _BEFORE_CLOSING.match(_before(stars)):
        return False
    if stars[0] == "*" and _STARRED_NAME.match(stars.string, stars.start()):
        return False
    if stars[0] == "**" and _UNSPACED.match(stars.string, stars.end()):
        return True
    return bool(_AFTER_CLOSING.match(stars.string, stars.end()))


def _closed_by(stars: str, opened: list[tuple[int, str]]) -> int:
    """How many of the innermost emphases these stars end: two in `**very *much***`."""
    for count in (1, 2):
        if "".join(opening for _, opening in opened[-count:]) == stars:
            return count
    return 0
