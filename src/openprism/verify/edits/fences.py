"""Where a fenced block ends. Models nest a README's examples in fences as long as the README's own."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_OPENING = re.compile(r"([ \t]*+)(`{3,}+(?!.*`)|~{3,}+)(.*)")


@dataclass(frozen=True, slots=True)
class Fence:
    """The line that opens a block."""

    indent: str
    marks: str
    info: str

    @property
    def language(self) -> str:
        return re.split(r"[\s:,{]", self.info.strip().lower(), maxsplit=1)[0]

    def like(self, line: str) -> "Fence | None":
        """The line as a fence that could end this one. One that is indented further belongs to the code."""
        other = fence_on(line)
        if other and other.marks.startswith(self.marks) and len(other.indent) <= len(self.indent) + 3:
            return other
        return None


@dataclass(frozen=True, slots=True, kw_only=True)
class Block:
    """A fenced block. With a `problem`, its `lines` may not be all of it."""

    language: str
    lines: tuple[str, ...]
    span: range
    problem: str | None = None


def fence_on(line: str) -> Fence | None:
    found = _OPENING.fullmatch(line)
    return Fence(found[1], found[2], found[3].strip()) if found else None


def read_block(lines: list[str], start: int, fence: Fence, *, document: bool) -> Block:
    """In a `document`, a bare fence may well open an example."""
    end, problem = _end(lines, start, fence, document)
    body = tuple(line.removeprefix(fence.indent) for line in lines[start + 1 : end])
    return Block(language=fence.language, lines=body, span=range(start, end + 1), problem=problem)


def fenced_blocks(lines: list[str]) -> Iterator[Block]:
    at = 0
    while at < len(lines):
        if fence := fence_on(lines[at]):
            block = read_block(lines, at, fence, document=fence.language in ("md", "markdown"))
            yield block
            at = block.span.stop
        else:
            at += 1


def code_blocks(text: str) -> Iterator[str]:
    return ("\n".join(block.lines) for block in fenced_blocks(text.split("\n")))


def _end(lines: list[str], start: int, fence: Fence, document: bool) -> tuple[int, str | None]:
    depth = 0
    for at in range(start + 1, len(lines)):
        if not (inner := fence.like(lines[at])):
            continue
        if inner.info:
            depth += 1
        elif depth:
            depth -= 1
        elif not _next_is_bare(lines, at, fence):
            return at, None
        elif (opens := _opens(lines, start, at, document)) is None:
            return at, "holds a fence as long as its own, so its end is unclear. Put a longer fence around it"
        elif opens:
            depth = 1
        else:
            return at, None
    return len(lines), "never ends, so the file is incomplete"


def _next_is_bare(lines: list[str], at: int, fence: Fence) -> bool:
    following = next(filter(None, (fence.like(lines[later]) for later in range(at + 1, len(lines)))), None)
    return following is not None and not following.info


def _opens(lines: list[str], start: int, at: int, document: bool) -> bool | None:
    """Whether a bare fence, with another to come, opens an example or ends the block. None if it could be either."""
    before, after = lines[at - 1].strip(), lines[at + 1].strip()
    introduced = not before or before.endswith(":")
    if document:
        if introduced or before.startswith("#"):
            return True if after else None
        return None if after else False
    code = "\n".join(lines[start + 1 : at])
    if code.count('"""') % 2 or code.count("'''") % 2:
        return True
    return None if introduced and after else False
