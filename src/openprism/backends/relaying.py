"""What the backends that go through another program have in common."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, Generic, TypeVar

from openprism.base.tasks import cancel_and_wait
from openprism.core.backend import Call, Note

T = TypeVar("T")
_PARAMETERS = ("temperature", "frequency_penalty", "think", "think_budget", "response_format")


def unapplied(call: Call, program: str, *applied: str) -> Iterator[Note]:
    lost = [name for name in _PARAMETERS if name not in applied and getattr(call.params, name) is not None]
    if lost:
        yield Note(f"{call.model.ref} ran without its {', '.join(lost)}, which {program} cannot pass on.")


class Shared(Generic[T]):
    """One piece of work for any number of callers, done again when its result or its failure has grown old."""

    def __init__(self, work: Callable[[], Coroutine[Any, Any, T]], keep: float, keep_failure: float) -> None:
        self._work = work
        self._keep = keep
        self._keep_failure = keep_failure
        self._task: asyncio.Task[T] | None = None
        self._until = 0.0

    def start(self) -> "asyncio.Task[T]":
        if self._task is None or time.monotonic() > self._until:
            self._task, self._until = asyncio.create_task(self._work()), float("inf")
            self._task.add_done_callback(self._finished)
        return self._task

    def _finished(self, task: "asyncio.Task[T]") -> None:
        failed = task.cancelled() or task.exception()
        self._until = time.monotonic() + (self._keep_failure if failed else self._keep)

    async def get(self) -> T:
        """A caller that is cancelled leaves the work running for the others."""
        return await asyncio.shield(self.start())

    def forget(self) -> None:
        if self._task and self._task.done():
            self._task = None

    async def aclose(self) -> None:
        await cancel_and_wait(self._task)


class BackgroundTasks:
    """Tidying that goes on behind an answer, and that closing waits for."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    def add(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def finish(self, patience: float) -> None:
        if self._tasks and patience:
            await asyncio.wait(self._tasks, timeout=patience)
        if unfinished := [task for task in self._tasks if task.cancel()]:
            await asyncio.wait(unfinished)
