"""OpenAI's `*** Begin Patch` format. Its lines that delete and move a file are also good outside a patch."""

import re
from dataclasses import replace

from openprism.core.changes import EditError
from openprism.verify.edits.hunks import hunk_of, is_hunk_line, without_last_blanks
from openprism.verify.edits.operations import Delete, Edit, Hunk, Move, Update, Write, quoted

BEGIN = re.compile(r"\*\*\* (?:Begin Patch\s*|(?:Add|Update) File:.*)")
COMMAND = re.compile(r"\s*+\*\*\* (Delete|Move) File:(.*)", re.IGNORECASE)
_HEADER = re.compile(r"\*\*\* (?:Add|Update|Delete|Move) File:")
_MOVE_TO = "*** Move to:"


def read_command(lines: list[str], at: int) -> Edit:
    found = COMMAND.fullmatch(lines[at])
    assert found
    span = range(at, at + 1)
    if found[1].lower() == "delete":
        return Delete(path=_name(found[2]), span=span)
    old, arrow, new = found[2].partition(" -> ")
    if not arrow:
        raise EditError("a move is written as *** Move File: OLD -> NEW", lines[at])
    return Move(path=_name(old), to=_name(new), span=span)


def read_patch(lines: list[str], start: int) -> tuple[list[Edit], int]:
    """The edits, and the index of the line after them."""
    end = next((at for at in range(start, len(lines)) if lines[at].rstrip() == "*** End Patch"), None)
    if end is None:
        raise EditError("the patch has no *** End Patch line", quoted(lines, range(start, len(lines))))
    heads = [at for at in range(start, end) if _HEADER.match(lines[at])]
    if not heads or any(map(str.strip, lines[start + 1 : heads[0]])):
        raise EditError("a patch starts by naming a file: *** Update File: PATH", quoted(lines, range(start, end)))
    edits = []
    for head, stop in zip(heads, [*heads[1:], end], strict=True):
        edits += _section(lines, range(head, stop))
    return edits, end + 1


def _name(text: str) -> str:
    return text.strip().strip("`")


def _section(lines: list[str], span: range) -> list[Edit]:
    head = lines[span.start]
    if COMMAND.fullmatch(head):
        return [read_command(lines, span.start)]
    path = _name(head.partition(":")[2])
    if head.startswith("*** Add"):
        body = without_last_blanks(lines[span.start + 1 : span.stop])
        if any(line and not line.startswith("+") for line in body):
            raise EditError(f"each line of the new file {path} must start with +", quoted(lines, span))
        return [Write(path=path, span=span, lines=tuple(line[1:] for line in body))]
    second = lines[span.start + 1]
    if not second.startswith(_MOVE_TO):
        return [Update(path=path, span=span, hunks=_hunks(lines, span[1:]))]
    to = _name(second.removeprefix(_MOVE_TO))
    update = Update(path=path, span=span, hunks=_hunks(lines, span[2:]))
    return [update] if to == path else [update, Move(path=path, span=span, to=to)]


def _hunks(lines: list[str], span: range) -> tuple[Hunk, ...]:
    starts = [at for at in span if at == span.start or lines[at].startswith("@@")]
    hunks: list[Hunk] = []
    anchors: list[str] = []
    for start, stop in zip(starts, [*starts[1:], span.stop], strict=False):
        body = without_last_blanks(lines[start:stop])
        if body and body[0].startswith("@@"):
            anchors += filter(None, [body.pop(0).strip("@ \t")])
        at_end = bool(body) and body[-1].rstrip() == "*** End of File"
        if at_end:
            body.pop()
        if not all(map(is_hunk_line, body)):
            raise EditError("each line of a hunk must start with a space, + or -", quoted(lines, range(start, stop)))
        if body:
            hunk = hunk_of(body, range(start, stop))
            hunks.append(replace(hunk, anchors=tuple(anchors), at_end=at_end or hunk.at_end))
            anchors = []
    return tuple(hunks)
