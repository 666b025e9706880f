"""Models see and write bare line feeds. What they did not change keeps the bytes that it had."""

import re

from openprism.verify.edits.buffer import Buffer, Line

_BOM = "\ufeff"
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def split_lines(text: str) -> list[str]:
    """With their endings. As for git, only a line feed ends a line."""
    return _LINE.findall(text)


def buffer_of(text: str, shown: str) -> Buffer:
    """`shown` is the same text with its keys hidden. Raises ValueError if that has other lines."""
    pairs = zip(split_lines(shown.removeprefix(_BOM)), split_lines(text.removeprefix(_BOM)), strict=True)
    lines = tuple(Line(_bare(line), raw) for line, raw in pairs)
    return Buffer(lines=lines, final_newline=not lines or text.endswith("\n"))


def text_of(buffer: Buffer, old: str) -> str:
    """With the byte order mark of `old`. A changed line takes its commoner ending."""
    usual = "\r\n" if old.count("\r\n") * 2 > old.count("\n") else "\n"
    lines = [line.raw or line.text for line in buffer.lines]
    lines = [line if line.endswith("\n") else line + usual for line in lines]
    if lines and not buffer.final_newline:
        lines[-1] = _bare(lines[-1])
    text = "".join(lines)
    return _BOM + text.removeprefix(_BOM) if old.startswith(_BOM) else text


def _bare(line: str) -> str:
    return line.removesuffix("\r\n").removesuffix("\n")
