"""The signed lines of a hunk, which unified diffs and `*** Begin Patch` share."""

from collections.abc import Sequence

from openprism.verify.edits.operations import Hunk


def is_hunk_line(line: str) -> bool:
    """Models drop the space from a blank line of context."""
    return not line or line.startswith((" ", "+", "-", "\\ "))


def without_last_blanks(body: Sequence[str]) -> list[str]:
    kept = list(body)
    while kept and not kept[-1]:
        kept.pop()
    return kept


def hunk_of(body: Sequence[str], span: range) -> Hunk:
    signed = [line for line in body if not line.startswith("\\")]
    # The signs of the lines that are followed by "\ No newline at end of file".
    unended = {body[at - 1][:1] for at in range(1, len(body)) if body[at].startswith("\\")}
    return Hunk(
        old=tuple(line[1:] for line in signed if not line.startswith("+")),
        new=tuple(line[1:] for line in signed if not line.startswith("-")),
        span=span,
        at_end=bool(unended),
        final_newline=unended == {"-"} if unended else None,
    )


def looks_like_hunk(body: Sequence[str], language: str | None) -> bool:
    """For lines that have no header to say so."""
    signs = {line[:1] for line in body}
    if not all(map(is_hunk_line, body)):
        return False
    if language == "diff":
        return not signs.isdisjoint("+-")
    return "+" in signs and not signs.isdisjoint("- ")
