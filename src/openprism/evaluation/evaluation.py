"""One evaluation, from its task file to its report."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass

from openprism.core.backend import Seat
from openprism.errors import OpenPrismError
from openprism.evaluation.calls import Caller, Job
from openprism.evaluation.forecast import Forecast, Outlook
from openprism.evaluation.grader import Grader, seat_grader
from openprism.evaluation.jobs import prepare, self_ensemble
from openprism.evaluation.journal import Journal, journal_file
from openprism.evaluation.options import Options
from openprism.evaluation.report import Report, Results, best_seat, build_report
from openprism.evaluation.scores import Attempt, UnscorableError, attempt
from openprism.evaluation.spender import Spender, StoppedError
from openprism.evaluation.tasks import read_tasks
from openprism.prism import Prism


@dataclass(frozen=True, slots=True)
class Progress:
    stage: str
    done: int
    total: int
    spent_usd: float | None
    failed_calls: int


@dataclass(frozen=True, slots=True)
class Evaluation:
    """Ready to run, with nothing spent yet."""

    options: Options
    jobs: Sequence[Job]
    grader: Grader | None
    outlook: Outlook
    ceiling: float | None
    notes: tuple[str, ...]
    _journal: Journal
    _caller: Caller
    _spender: Spender

    @property
    def seats(self) -> list[tuple[str, Seat]]:
        """Each seat with its role."""
        plan = self.jobs[0].plan
        others = [("judge", plan.judge), ("grader", self.grader and self.grader.seat)]
        return [*(("panel", seat) for seat in plan.panel), *((role, seat) for role, seat in others if seat)]

    @property
    def resumable(self) -> bool:
        return self._journal.path is not None

    async def run(self, tell: Callable[[Progress], None] = lambda progress: None) -> Report:
        spender = self._spender
        results = await self._stage("Tasks", self.jobs, tell)
        baseline = None
        if self.options.self_baseline and results.scored and not spender.stopped:
            best = self.jobs[0].plan.panel[best_seat(list(results.scored.values()))]
            again = [self_ensemble(job, best) for job in self.jobs if job.task.id in results.scored]
            baseline = await self._stage("Baseline", again, tell)
        tasks = [job.task for job in self.jobs]
        return build_report(self.options.file.name, tasks, self.seats, results, baseline, spender, self.notes)

    async def _stage(self, name: str, jobs: Sequence[Job], tell: Callable[[Progress], None]) -> Results:
        scored: dict[str, Attempt] = {}
        unscored: dict[str, str] = {}
        queue, spender = iter(jobs), self._spender

        def report_progress() -> None:
            tell(Progress(name, len(scored) + len(unscored), len(jobs), spender.spent_usd, spender.failed_calls))

        async def work() -> None:
            for job in queue:
                try:
                    scored[job.task.id] = await attempt(job, self._caller, self.grader)
                except UnscorableError as error:
                    unscored[job.task.id] = str(error)
                except StoppedError:
                    continue  # Later tasks may be whole in the journal.
                except OpenPrismError as error:  # As when the sandbox breaks. The other tasks' calls may finish.
                    spender.stop(f"Task {job.task.id} could not be run: {error}")
                report_progress()
                await asyncio.sleep(0)  # Saved tasks never wait, and Ctrl-C needs a turn.

        report_progress()
        async with asyncio.TaskGroup() as group:
            for _ in range(min(self.options.jobs, len(jobs))):
                group.create_task(work())
        return Results(scored, unscored)


@asynccontextmanager
async def open_evaluation(prism: Prism, options: Options, *, dry_run: bool = False) -> AsyncIterator[Evaluation]:
    """Raises UsageError for whatever can be known to be wrong without calling a model."""
    config = prism.config
    tasks, notes = read_tasks(options.file, prism.redactor)
    ceiling = config.settings.max_cost if options.max_cost is None else options.max_cost
    jobs = await prepare(prism, options, tasks[: options.limit], ceiling)
    notes += dict.fromkeys(note for job in jobs for note in job.plan.notes)
    if not config.settings.history:
        notes.append("OPENPRISM_HISTORY is off, so no answer is saved and this evaluation cannot be resumed.")
    path = journal_file(config, options.file)
    kept = config.settings.history and not (dry_run and (options.fresh or not path.exists()))
    with closing(Journal(path if kept else None, hidden=options.fresh)) as journal:
        spender = Spender(prism, ceiling)
        caller = Caller(journal, spender, prism.redactor)
        grader = None
        if any(job.task.kind == "rubric" for job in jobs):
            grader, doubts = await seat_grader(prism, options, jobs[0].plan, caller)
            notes += doubts
        elif options.grader:
            notes.append("No task has a rubric, so --grader is not used.")
        outlook = Forecast(caller, grader, ceiling).over(jobs, options.self_baseline)
        if options.fresh:  # Only now, so that a mistake in the command costs no saved answer.
            journal.clear()
        yield Evaluation(options, jobs, grader, outlook, ceiling, tuple(notes), journal, caller, spender)
