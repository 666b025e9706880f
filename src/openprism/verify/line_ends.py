"""Models see and write bare line feeds. What they did not change keeps the bytes that it had."""

import re
from difflib import SequenceMatcher

_BOM = "\ufeff"
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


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
