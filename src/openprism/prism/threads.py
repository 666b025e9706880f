"""Finding the earlier turns that a request continues or judges again."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from openprism.config.config import Config
from openprism.core.request import Request
from openprism.errors import UsageError
from openprism.evidence.files.ignore_rules import repository_of
from openprism.history.runs import History, Turn


class Thread(NamedTuple):
    """Earlier turns, oldest first."""

    turns: tuple[Turn, ...] = ()
    notes: tuple[str, ...] = ()


async def find_thread(request: Request, history: History, config: Config) -> Thread:
    name = request.rejudge or request.continue_from
    if not name:
        return Thread()
    if request.continue_from in (".", "last") and not config.settings.history:
        raise UsageError("OPENPRISM_HISTORY is off, so your last question was not kept. Turn it on to follow up.")
    if name == ".":
        name = await _last_run_here(request.cwd or Path.cwd(), history, config)
    turns, whole = await history.thread(name)
    notes = []
    if not whole:
        notes.append("Earlier turns of this thread were forgotten, so the models did not see them.")
    if request.rejudge:
        return Thread(tuple(turns), tuple(notes))
    if request.continue_from == "." and _can_be_passed_over(turns):
        notes.append(f"The last turn ({turns.pop().run.id}) got no answer, so this follows the one before it.")
    _check_answered(turns[-1])
    if turns[-1].run.verified is not None and not request.verify and request.mode != "research":
        notes.append("The last turn had --verify, which a follow-up needs again. This answer is not checked.")
    return Thread(tuple(turns), tuple(notes))


async def _last_run_here(cwd: Path, history: History, config: Config) -> str:
    def project_of(folder: Path) -> Path:
        top = repository_of(folder)
        # A home folder that is kept in git is not one project.
        home = config.real_env.get("HOME")
        return folder if top is None or (home and top == Path(home).resolve()) else top

    project = project_of(cwd.resolve())
    for folder, run_id in await history.last_runs_under(project):
        if project_of(folder) == project:
            return run_id
    raise UsageError(f"No run has been made in {project}. See `openprism runs`, and name one with --continue-from.")


def _can_be_passed_over(turns: list[Turn]) -> bool:
    """A follow-up that got nothing can be asked again, if it was meant for the same models as the turn before it."""
    *earlier, last = turns
    if not earlier or last.run.status == "running" or any(reply.ok for reply in last.run.panel):
        return False
    before = earlier[-1].inputs.settings
    return replace(last.inputs.settings, private=before.private) == before


def _check_answered(turn: Turn) -> None:
    run = turn.run
    if run.status == "answered":
        return
    can_be_judged = turn.inputs.settings.judge and any(reply.ok for reply in run.panel)
    step = f"Run `openprism rejudge {run.id}` first" if can_be_judged else "Ask it again"
    other = f"the turn before it with --continue-from {run.parent}" if run.parent else "another with --continue-from"
    raise UsageError(f"Run {run.id} has no judged answer to continue from. {step}, or continue {other}.")
