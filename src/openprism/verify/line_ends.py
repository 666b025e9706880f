"""Models see and write bare line feeds. What they did not change keeps the bytes that it had."""

import re
from difflib import SequenceMatcher

from openprism.verify.edits.draft import Draft, Line

_BOM = "\ufeff"
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def split_lines(text: str) -> list[str]:
    """With their endings. As for git, only a line feed ends a line."""
    return _LINE.findall(text)


def draft_of(text: str, shown: str) -> Draft:
    """`shown` is the same text with its keys hidden. Raises ValueError if that has other lines."""
    pairs = zip(split_lines(shown.removeprefix(_BOM)), split_lines(text.removeprefix(_BOM)), strict=True)
    lines = tuple(Line(_bare(line), raw) for line, raw in pairs)
    return Draft(lines=lines, final_newline=not lines or text.endswith("\n"))


def text_of(draft: Draft, old: str) -> str:
    """With the byte order mark of `old`. A changed line takes its commoner ending."""
    usual = "\r\n" if old.count("\r\n") * 2 > old.count("\n") else "\n"
    lines = [line.raw or line.text for line in draft.lines]
    lines = [line if line.endswith("\n") else line + usual for line in lines]
    if lines and not draft.final_newline:
        lines[-1] = _bare(lines[-1])
    text = "".join(lines)
    return _BOM + text.removeprefix(_BOM) if old.startswith(_BOM) else text


def _bare(line: str) -> str:
    return line.removesuffix("\r\n").removesuffix("\n")


def in_style_of(old: str, new: str) -> str:
    """`new` with the byte order mark and line ends of `old`. A changed line takes the commoner ending."""
    mark = _BOM if old.startswith(_BOM) else ""
    old_lines = _LINE.findall(old.removeprefix(_BOM))
    old_bare = [line.removesuffix("\r\n").removesuffix("\n") for line in old_lines]
    new_bare = new.removeprefix(_BOM).removesuffix("\n").split("\n") if new else []
    with_return = old.count("\r\n")
    usual = "\r\n" if with_return * 2 > old.count("\n") else "\n"
    endings = [usual] * len(new_bare)
    if 0 < with_return < old.count("\n"):
        for old_at, new_at, size in SequenceMatcher(None, old_bare, new_bare).get_matching_blocks():
            for step in range(size):
                own = old_lines[old_at + step].removeprefix(old_bare[old_at + step])
                endings[new_at + step] = own or usual
    # A code block always ends its last line, whether or not the file did.
    if old_bare and new_bare[-1:] == old_bare[-1:] and not old.endswith("\n"):
        endings[-1] = ""
    return mark + "".join(line + ending for line, ending in zip(new_bare, endings, strict=True))
