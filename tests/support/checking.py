"""Answers that hold files, and checks of them."""

import asyncio

from openprism import load_config
from openprism.verify.verifier import open_verifier


def answer(files):
    return "\n\n".join(f"```text path={path}\n{text.rstrip()}\n```" for path, text in files.items())


def checks(world, command, *answers, target=None):
    """Each answer is a text, or contents by path."""

    async def go():
        verifier = await open_verifier(load_config(world.env), world.project, command, target)
        return await asyncio.gather(*(verifier.check(one if isinstance(one, str) else answer(one)) for one in answers))

    return asyncio.run(go())


def run_python(world, code):
    return checks(world, "python -S solution.py", {"solution.py": code})[0]


def snapshot(folder):
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}
