"""A run's patch on the screen, or in a pipe."""

import os
import sys
from pathlib import Path
from typing import TextIO

import typer

from openprism.cli.output import safe
from openprism.core.results import Run
from openprism.errors import OpenPrismError
from openprism.evidence.files.ignore_rules import repository_of
from openprism.verify.patch import parse_patch, patch_size

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def patch_of(run: Run) -> str:
    if run.patch:
        return run.patch
    if run.files:
        raise OpenPrismError(
            f"Run {run.id} was saved by an earlier version, with no patch. "
            f"Merge its answer yourself (`openprism show {run.id}`), or ask again."
        )
    raise OpenPrismError(f"Run {run.id} changes no file. `openprism runs` lists the others.")


def draw_patch(patch: str, stream: TextIO) -> None:
    """For reading: control characters made visible, colours on a terminal, and the size last."""
    coloured = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    lines = safe(patch).removesuffix("\n").split("\n")
    print(*(_coloured(lines) if coloured else lines), patch_size(patch), sep="\n", file=stream, flush=True)


def print_patch(run: Run) -> None:
    """A pipe or a file gets the exact bytes."""
    patch = _patch_for_git(run)
    if sys.stdout.isatty():
        draw_patch(patch, sys.stdout)
    else:
        sys.stdout.buffer.write(patch.encode())


def _patch_for_git(run: Run) -> str:
    """Git reads paths from the top of the repository. In a subfolder it skips the others, and still exits with 0."""
    patch = patch_of(run)
    if run.project is None:
        return patch
    project = Path(run.project)
    top = repository_of(project)
    if top is None or top == project or not project.is_dir():
        return patch
    folder = project.relative_to(top).as_posix()
    return "".join(str(part.under(folder)) for part in parse_patch(patch, run.files))


def _coloured(lines: list[str]) -> list[str]:
    styled, in_header = [], False
    for line in lines:
        if line.startswith(("diff ", "@@")):
            in_header = line.startswith("diff ")
        if in_header:
            styled.append(typer.style(line, bold=True))
        elif colour := _COLOURS.get(line[:1]):
            styled.append(typer.style(line, fg=colour))
        else:
            styled.append(line)
    return styled
