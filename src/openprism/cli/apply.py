"""`--apply`: show the verified solution as a diff, and write it."""

import difflib
import os
from pathlib import Path

from openprism.base.text import plain_text
from openprism.cli.output import say
from openprism.core.results import Run
from openprism.errors import OpenPrismError
from openprism.verify.apply import Change, changes_for, write


def apply_run(run: Run, project: Path) -> None:
    if not run.verified:
        raise OpenPrismError(
            "Nothing was written, because no solution passed and --apply writes only verified code. "
            "Read the failures with `openprism show last`, then ask again."
        )
    changes = changes_for(run.files, project, os.environ)
    if not changes:
        say("Nothing to write: the solution is the same as your files.")
        return
    for change in changes:
        say(_diff(change))
    write(changes)
    say(f"Wrote {', '.join(change.name for change in changes)}.")


def _diff(change: Change) -> str:
    old, new = (plain_text(data).splitlines() for data in (change.old or b"", change.new))
    before = "/dev/null" if change.old is None else f"a/{change.name}"
    lines = difflib.unified_diff(old, new, before, f"b/{change.name}", lineterm="")
    return "\n".join(lines) or f"--- {before}\n+++ b/{change.name}"
