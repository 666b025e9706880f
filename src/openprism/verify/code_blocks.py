"""Finding the files in an answer."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from openprism.core.changes import EditError

_OPENING = re.compile(r"([ \t]*)(`{3,}+(?!.*`)|~{3,})(.*)")
_PATH = re.compile(r"""(?:^|[\s,:{])path ?= ?(?:"([^"]*)"|'([^']*)'|([^\s}]+))""", re.IGNORECASE)
_DEFINITION = re.compile(r"\b(?:def|class|function|func|fn|struct|interface) +(\w+)")
_SHELLS = ("sh", "bash", "zsh", "shell")
_NOT_CODE = (*_SHELLS, "console", "text", "txt", "plaintext", "output", "diff", "pycon")

SolutionError = EditError


@dataclass(frozen=True, slots=True)
class _Block:
    language: str
    path: str | None
    code: str
    closed: bool


def files_in(answer: str, target: str | None = None, target_text: str = "") -> dict[str, str]:
    """Contents by path, as written. `target_text` is what the target holds now."""
    answer = answer.replace("\r\n", "\n")
    blocks = list(_blocks(answer))
    chosen = {block.path: block for block in blocks if block.path is not None}
    if not chosen:
        if target is None:
            raise SolutionError("no code block has path=... in its info string, and there is no --target")
        if not blocks:
            return {target: answer.rstrip() + "\n"}
        chosen = {target: _likeliest(blocks, target, target_text)}
    if cut := next((path for path, block in chosen.items() if not block.closed), None):
        raise SolutionError(f"the code block for {cut} never ends, so the file is incomplete")
    return {path: block.code for path, block in chosen.items()}


def _blocks(answer: str) -> Iterator[_Block]:
    lines = iter(answer.split("\n"))
    for first in lines:
        if not (opening := _OPENING.fullmatch(first)):
            continue
        indent, fence, info = opening.groups()
        # A fence that is indented further belongs to the code, as in a docstring.
        own = re.compile(rf"[ \t]{{0,{len(indent) + 3}}}{fence}{fence[0]}*+(\w[^`]*)?\s*+")
        code, depth = [], 1
        for line in lines:
            # Models nest a README's examples in a fence of the same length, which would cut the file short.
            if found := own.fullmatch(line):
                depth += 1 if found[1] else -1
            if not depth:
                break
            code.append(f"{line.removeprefix(indent)}\n")
        label = _PATH.search(info)
        path = "".join(filter(None, label.groups())) if label else None
        yield _Block("".join(info.lower().split()[:1]), path, "".join(code), closed=not depth)


def _likeliest(blocks: list[_Block], target: str, target_text: str) -> _Block:
    """The solution, among the usage examples, commands and outputs that surround it."""
    suffix = PurePosixPath(target).suffix[1:].lower()
    fitting = _SHELLS if suffix in _SHELLS else (suffix,)
    wanted = set(_DEFINITION.findall(target_text))

    def kind(block: _Block) -> tuple[bool, set[str]]:
        defined = {name for name in _DEFINITION.findall(block.code) if not name.lower().startswith("test")}
        return block.language in fitting or block.language not in _NOT_CODE, defined

    def rank(block: _Block) -> tuple[bool, int, bool, int]:
        is_code, defined = kind(block)
        return is_code, len(defined & wanted), bool(defined), len(block.code)

    best = max(blocks, key=rank)
    is_code, defined = kind(best)
    # A model that writes the same definitions again is correcting itself.
    return next(block for block in reversed(blocks) if kind(block) == (is_code, defined)) if defined else best
