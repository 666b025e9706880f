"""SEARCH/REPLACE blocks. They are read by their markers, since their text may hold fences."""

import re

from openprism.core.changes import EditError
from openprism.verify.edits.operations import Replace, quoted

SEARCH = re.compile(r"([ \t]*+)(<{5,}+) ?SEARCH>?\s*")
REPLACE = re.compile(r"[ \t]*+>{5,}+ ?REPLACE\s*")
_DIVIDER = re.compile(r"={5,9}\s*")


def read_replace(lines: list[str], start: int, path: str) -> Replace:
    opening = SEARCH.fullmatch(lines[start])
    assert opening
    indent, marks = opening.groups()
    markers = (at for at in range(start + 1, len(lines)) if SEARCH.fullmatch(lines[at]) or REPLACE.fullmatch(lines[at]))
    end = next(markers, len(lines))
    if end == len(lines) or SEARCH.fullmatch(lines[end]):
        raise EditError("a SEARCH block has no >>>>>>> REPLACE line to end it", quoted(lines, range(start, end)))
    span = range(start, end + 1)
    body = [line.removeprefix(indent) for line in lines[start + 1 : end]]
    # A heading's underline is told from the divider by its length.
    dividers = [at for at, line in enumerate(body) if line.rstrip() == "=" * len(marks)]
    dividers = dividers or [at for at, line in enumerate(body) if _DIVIDER.fullmatch(line)]
    if len(dividers) != 1:
        raise EditError(
            f"a SEARCH/REPLACE block needs one ======= line, and this has {len(dividers)}. "
            "If the text itself has such a line, make all three markers 12 characters long",
            quoted(lines, span),
        )
    return Replace(path=path, span=span, old=tuple(body[: dividers[0]]), new=tuple(body[dividers[0] + 1 :]))
