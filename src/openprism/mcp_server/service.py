"""What each tool does: arguments into a `Request`, and a `Run` into text."""

import asyncio
import os
import time
from collections import deque
from typing import Any

import httpx_aiohttp  # noqa: F401 - loaded with this module, off the event loop, rather than in the first call

from openprism.config.config import load_config, modified
from openprism.core.request import Request
from openprism.core.results import Run
from openprism.errors import OpenPrismError, UsageError
from openprism.mcp_server.jobs import Job, Progress, Report
from openprism.mcp_server.results import model_list, panelist_result, run_result
from openprism.mcp_server.roots import Project
from openprism.mcp_server.tools import Bakeoff, Code, Models, Research
from openprism.prism import Prism
from openprism.prism.model_list import list_models
from openprism.report.summary import plan_lines

_KEPT_IN_MEMORY = 64
"""Finished runs, so that `run_id` works without history too."""


class Service:
    def __init__(self) -> None:
        self._prism: Prism | None = None
        self._retired: list[Prism] = []
        self._stamp: object = None
        self._calls = 0
        self._jobs: dict[str, Job] = {}
        self._finished: deque[Run] = deque(maxlen=_KEPT_IN_MEMORY)

    async def _current(self) -> Prism:
        """The settings are read at the first call and after each edit, so that a fix needs no restart."""
        if self._prism is None or self._stamp != modified(self._prism.config):
            fresh = Prism(load_config(os.environ), long_lived=True)
            self._retired += filter(None, [self._prism])
            self._prism, self._stamp = fresh, modified(fresh.config)
        prism = self._prism
        while self._retired and self._calls == 1 and not self._jobs:
            await asyncio.shield(self._retired.pop().aclose())
        return prism

    async def call(
        self, arguments: Research | Code | Bakeoff | Models, project: Project, report: Report
    ) -> tuple[str, bool]:
        """The result's text, and whether it is an error."""
        started, progress = time.monotonic(), Progress(report)
        self._calls += 1
        try:
            prism = await self._current()
            if isinstance(arguments, Models):
                return model_list(await list_models(prism, arguments.filter or ""), prism.config.warnings), False
            return await self._run(prism, arguments, project, progress, started)
        except OpenPrismError as error:
            return self._prism.redactor.error(str(error)) if self._prism else str(error), True
        finally:
            self._calls -= 1
            progress.close()

    async def _run(
        self, prism: Prism, arguments: Research | Code | Bakeoff, project: Project, progress: Progress, started: float
    ) -> tuple[str, bool]:
        name = (arguments.run_id or "").strip().lower()
        if name and not arguments.rejudge:
            job = next((job for job in self._jobs.values() if job.id.startswith(name)), None)
        else:
            plan = await prism.plan(_request(arguments, project, prism), priced=bool(arguments.dry_run))
            if arguments.dry_run:
                return "\n".join([*plan_lines(plan), *(f"Note: {note}" for note in plan.notes)]), False
            job = self._start(Job(prism, plan))
        if job:
            limit = prism.config.settings.mcp_wait
            await job.wait(progress, limit and max(0.0, started + limit - time.monotonic()))
            if not job.task.done():
                again = f'Call this tool again with only run_id="{job.id}" to collect it. Asking anew pays twice.'
                return f"Still running (run {job.id}). Latest: {job.status}\n{again}", False
            if job.task.cancelled():
                raise UsageError(f"Run {job.id} was cancelled. Its run_id fetches whatever had been answered.")
            run = job.task.result()
        else:
            kept = [run for run in self._finished if run.id.startswith(name)]
            run = kept[0] if len(kept) == 1 else await prism.history.run(name)
        asked = (arguments.task if isinstance(arguments, Code) else arguments.question) or ""
        if name and not arguments.rejudge and prism.redactor.text(asked).strip() not in ("", run.question):
            raise UsageError(
                f"Run {run.id} had another question. Give run_id alone to read it, or continue_from to follow it up."
            )
        if arguments.panelist:
            return panelist_result(run, arguments.panelist, arguments.page or 1), False
        return run_result(run, arguments.page or 1, prism.config.warnings), not run.answer

    def _start(self, job: Job) -> Job:
        def ended(task: "asyncio.Task[Run]") -> None:
            del self._jobs[job.id]
            if not task.cancelled() and not task.exception():
                self._finished.append(task.result())

        self._jobs[job.id] = job
        job.task.add_done_callback(ended)
        return job

    async def aclose(self) -> None:
        jobs = list(self._jobs.values())
        for job in jobs:
            job.stop()
        await asyncio.gather(*(job.task for job in jobs), return_exceptions=True)
        await asyncio.gather(*(prism.aclose() for prism in (*self._retired, self._prism) if prism))


def _request(arguments: Research | Code | Bakeoff, project: Project, prism: Prism) -> Request:
    # The user's own ceiling can be lowered by their agent, never raised.
    ceiling = min(
        (cost for cost in (arguments.max_cost, prism.config.settings.max_cost) if cost is not None), default=None
    )
    shared: dict[str, Any] = {"judge": arguments.judge, "max_cost": ceiling, "cwd": project.cwd, "roots": project.roots}
    if arguments.rejudge and arguments.run_id and not arguments.panelist and arguments.page in (None, 1):
        return Request(rejudge=arguments.run_id, **shared)
    if arguments.panelist or arguments.rejudge or arguments.page not in (None, 1):
        raise UsageError("panelist and page go with run_id, and rejudge with run_id alone. Nothing was spent.")
    own: dict[str, Any]
    if isinstance(arguments, Bakeoff):
        if not (arguments.model_a and arguments.model_b):
            raise UsageError("Give model_a and model_b, each as provider/model. The models tool lists them.")
        own = {"question": arguments.question, "mode": "bakeoff", "panel": [arguments.model_a, arguments.model_b]}
    else:
        names = {"question", "panel", "continue_from", "fast", "dir", "verify", "target"}
        own = arguments.model_dump(include=names, exclude_none=True)
        own |= {"question": arguments.task, "mode": "code"} if isinstance(arguments, Code) else {"mode": "research"}
    if not own.get("question"):
        raise UsageError(f"Give the {'task' if isinstance(arguments, Code) else 'question'}, or a run_id to collect.")
    return Request(files=arguments.files or (), exclude=arguments.exclude or (), **shared, **own)
