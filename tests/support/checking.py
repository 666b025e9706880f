"""Answers that hold files, and checks of them."""

import asyncio
from contextlib import closing

from openprism import load_config
from openprism.base.redaction import Redactor
from openprism.core.changes import EditError
from openprism.core.results import Check
from openprism.verify.verifier import open_verifier
from openprism.verify.workspace import ProjectWorkspace


def answer(files):
    return "\n\n".join(f"```text path={path}\n{text.rstrip()}\n```" for path, text in files.items())


class _Everything:
    def includes(self, text):
        return True


def checks(world, command, *answers, target=None):
    """Each answer is a text, or contents by path."""

    async def go():
        verifier = await open_verifier(load_config(world.env), world.project, command, target)
        space = ProjectWorkspace(
            world.project, world.env, Redactor([]), _Everything(), target=verifier.target, snapshot=verifier.snapshot
        )
        with closing(verifier):
            return await asyncio.gather(*(check(verifier, space, one) for one in answers))

    async def check(verifier, space, one):
        try:
            change = space.change_from(one if isinstance(one, str) else answer(one))
        except EditError as error:
            return Check(False, f"not run: {error}")
        return await verifier.check(change)

    return asyncio.run(go())


def run_python(world, code):
    return checks(world, "python -S solution.py", {"solution.py": code})[0]


def snapshot(folder):
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}
