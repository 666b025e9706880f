"""Panelists ask for the same things at the same moment, so each is done once."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from cachetools import TTLCache

from openprism.base.tasks import BackgroundTasks

T = TypeVar("T")
_KEPT_SECONDS = 600


@dataclass(slots=True)
class _Flight(Generic[T]):
    task: asyncio.Task[T]
    waiters: int = 0


class ResultCache(Generic[T]):
    """Keeps recent results, and joins identical work in flight. A failure is never kept."""

    def __init__(self, room: int, size_of: Callable[[T], int]) -> None:
        self._kept: TTLCache[Hashable, T] = TTLCache(room, _KEPT_SECONDS, getsizeof=size_of)
        self._flights: dict[Hashable, _Flight[T]] = {}
        self._tasks = BackgroundTasks()

    async def get(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """The work goes on for as long as any caller waits for it."""
        if (kept := self._kept.get(key)) is not None:
            return kept
        flight = self._flights.get(key)
        if flight is None:
            flight = self._flights[key] = _Flight(self._tasks.add(self._keep(key, work)))
            flight.task.add_done_callback(_mark_failure_seen)
        flight.waiters += 1
        try:
            await asyncio.wait([flight.task])  # Unlike a plain await, this does not pass a cancel on.
            return flight.task.result()
        finally:
            flight.waiters -= 1
            if not flight.waiters:
                del self._flights[key]
                flight.task.cancel()

    async def _keep(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        value = await work()
        if self._kept.getsizeof(value) <= self._kept.maxsize:
            self._kept[key] = value
        return value

    async def aclose(self) -> None:
        await self._tasks.finish()


def _mark_failure_seen(task: "asyncio.Task[Any]") -> None:
    """With nobody left to read it, asyncio would print it."""
    if not task.cancelled():
        task.exception()
