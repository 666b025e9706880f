"""Checking a solution by running the user's command on it, in a sandboxed copy of the project."""

import asyncio
import os
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import TypeVar

from openprism.base.options import option
from openprism.base.secret_files import is_secret
from openprism.config.config import Config
from openprism.core.results import Check
from openprism.errors import ConfigError, UsageError
from openprism.verify.changed_tests import changed_tests
from openprism.verify.code_blocks import SolutionError, files_in
from openprism.verify.limits import Limits
from openprism.verify.project import Project, shared_secrets, survey
from openprism.verify.project_copy import copy_files
from openprism.verify.sandbox import WAIVER, Sandbox, find_sandbox
from openprism.verify.sandbox_command import View
from openprism.verify.shown_text import ShownText
from openprism.verify.solution import destination, lay_over
from openprism.verify.toolchain import find_toolchain, home_of

T = TypeVar("T")

AT_ONCE = min(max(os.cpu_count() or 1, 3), 8)
# One queue for the whole process. A check's clock starts when it leaves the queue.
_WORKERS = ThreadPoolExecutor(AT_ONCE, "openprism-check")
_PROGRAM = re.compile(r"\s*(?:\w+=[\w./:-]*\s+)*([\w./+-]+)(?:\s|$)")
_PROBE_LIMITS = Limits(seconds=30, memory_mb=1024)
_MISSING = 97


async def open_verifier(config: Config, project: Path, command: str, target: str | None) -> "SandboxVerifier":
    """Raises UsageError for whatever would stop every check, so that it is known before any spending."""
    return await asyncio.to_thread(_open, config, project.resolve(), command, target)


async def sandbox_problem(config: Config) -> str | None:
    """Why `--verify` cannot run on this machine, with the next step."""

    def probe() -> None:
        empty = Project(Path("/openprism-probe"))
        _probe(_sandbox(config, find_sandbox(config, empty.root), empty), None)

    try:
        await asyncio.to_thread(probe)
    except UsageError as error:
        return str(error)
    return None


@dataclass(frozen=True, slots=True)
class SandboxVerifier:
    """Runs one command on each solution."""

    command: str
    target: str | None
    sandbox: Sandbox
    shown: ShownText | None = None

    def having_shown(self, shown: ShownText) -> "SandboxVerifier":
        return replace(self, shown=shown)

    async def check(self, answer: str) -> Check:
        return await _in_turn(partial(self._timed, answer))

    async def check_untouched(self) -> Check:
        def run(stop: Event) -> Check:
            with self.sandbox.scratch() as scratch:
                copy_files(self.sandbox.view.project, scratch.copy, stop)
                outcome = self.sandbox.run(self.command, scratch, stop)
            passed = outcome.code == 0 and not outcome.stopped
            return Check(passed, outcome.stopped or f"exit code {outcome.code}", outcome.output)

        try:
            return await _in_turn(run)
        except OSError as error:
            raise UsageError(f"The project could not be copied or the --verify command started: {error}") from None

    def _timed(self, answer: str, stop: Event) -> Check:
        started = time.monotonic()
        try:
            check = self._check(answer, stop)
        except SolutionError as error:
            check = Check(False, f"not run: {error}")
        except OSError as error:
            check = Check(False, f"not run: the project could not be copied or the command started: {error}")
        return replace(check, seconds=round(time.monotonic() - started, 3))

    def _check(self, answer: str, stop: Event) -> Check:
        project = self.sandbox.view.project
        now = (project.root / self.target).read_text("utf-8", "replace") if self.target in project.files else ""
        contents = {destination(project, path): text for path, text in files_in(answer, self.target, now).items()}
        with self.sandbox.scratch() as scratch:
            copy_files(project, scratch.copy, stop)
            files = lay_over(project, scratch.copy, contents, self.shown)
            if stop.is_set():
                return Check(False, "cancelled")
            outcome = self.sandbox.run(self.command, scratch, stop)
        summary = outcome.stopped or f"exit code {outcome.code}"
        return Check(
            passed=outcome.code == 0 and not outcome.stopped,
            summary=summary if self.sandbox.program else f"{summary}, run unsandboxed",
            output=outcome.output,
            files=files,
            changed_tests=changed_tests(files, self.command, self.target),
        )


async def _in_turn(work: Callable[[Event], T]) -> T:
    """A cancel sets the event, and waits until the work has cleaned up."""
    stop = Event()
    job = _WORKERS.submit(work, stop)
    try:
        return await asyncio.wrap_future(job)
    except asyncio.CancelledError:
        stop.set()
        if not job.cancel():
            await asyncio.wait([asyncio.wrap_future(job)])
        raise


def _open(config: Config, root: Path, command: str, target: str | None) -> SandboxVerifier:
    if "\0" in command:
        raise UsageError("The --verify command holds a NUL character. Give it as plain text.")
    if not root.is_dir():
        raise UsageError(f"{root} is not a folder. Give --dir the project's folder.")
    if home_of(config.real_env).resolve().is_relative_to(root) or root == Path(root.anchor):
        raise UsageError(
            f"--verify copies the project for each solution, and {root} holds your whole home folder. "
            "Run it in the project's own folder, or name that with --dir."
        )
    if is_secret(root / "any"):
        raise UsageError(f"{root} is a folder of secrets, so no model's code may run on it. Name another with --dir.")
    program = find_sandbox(config, root)
    project = survey(root, config.real_env, _private(config))
    if target is not None:
        if Path(target).is_absolute() and Path(target).resolve().is_relative_to(root):
            target = str(Path(target).resolve().relative_to(root))  # The user, unlike a model, may give it in full.
        try:
            target = destination(project, target)
        except SolutionError as error:
            raise UsageError(f"--target {error}. Name a source file, by its path from {root}.") from None
    sandbox = _sandbox(config, program, project)
    _probe(sandbox, _program_of(command, project))
    return SandboxVerifier(command, target, sandbox)


def _private(config: Config) -> list[Path]:
    """OpenPrism's own files, which hold keys and past runs under names that do not say so."""
    history = (Path(f"{config.history_file}{suffix}") for suffix in ("", "-wal", "-shm"))
    return [path.resolve() for path in (*config.files, *history)]


def _sandbox(config: Config, program: str | None, project: Project) -> Sandbox:
    tools = find_toolchain(config.real_env, project)
    visible = [*tools.visible, *(project.root / shared for shared in project.shared)]
    own = [path for path in _private(config) if any(map(path.is_relative_to, visible))]
    view = View(project, tools, tuple(dict.fromkeys([*tools.secrets, *shared_secrets(project), *own])))
    return Sandbox(program, view, Limits(config.settings.verify_timeout, config.settings.verify_memory_mb))


def _program_of(command: str, project: Project) -> str | None:
    """The command's first word, unless a solution could supply it or the command changes where it is looked for."""
    match = _PROGRAM.match(command)
    if not match or "PATH=" in match[0].replace("PYTHONPATH=", "") or sys.platform == "win32":
        return None
    path = project.root / match[1]
    if "/" in match[1]:
        ours = path.is_relative_to(project.root)
        return match[1] if not ours or any(path.is_relative_to(project.root / one) for one in project.shared) else None
    return match[1]


def _probe(sandbox: Sandbox, program: str | None) -> None:
    """Start the sandbox as a check would, but on an empty copy, and look for the program in it."""
    command = f"command -v -- {program} || exit {_MISSING}" if program else "exit 0"
    try:
        with sandbox.scratch() as scratch:
            outcome = replace(sandbox, limits=_PROBE_LIMITS).run(command, scratch, Event())
        code, reason = outcome.code, outcome.stopped or outcome.output or f"exit code {outcome.code}"
    except OSError as error:
        code, reason = 1, str(error)
    if code == _MISSING:
        raise UsageError(
            f'The {option("verify")} command cannot start: "{program}" was not found in the sandbox, '
            "which sees the project, its .venv and the programs on PATH. Install it, or put its folder on PATH."
        )
    if code and not sandbox.program:
        raise ConfigError(f"--verify cannot run commands here ({reason}). Check that the temporary folder is usable.")
    if code:
        advice = (
            "It cannot start inside another sandbox."
            if sys.platform == "darwin"
            else "bubblewrap needs user namespaces: on Ubuntu 24.04 and later give it an AppArmor profile, in a "
            "container allow them, and on Windows use WSL 2 (see docs/verify.md)."
        )
        raise ConfigError(f"--verify needs a sandbox, and it did not start ({reason}). {advice} {WAIVER}")
