"""Panelists ask for the same things at the same moment, so each is done once."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from cachetools import TTLCache

T = TypeVar("T")
_KEPT_SECONDS = 600


@dataclass(slots=True)
class _Flight(Generic[T]):
    task: asyncio.Task[T]
    waiters: int = 0


class Shared(Generic[T]):
    """Keeps recent results, and joins identical work in flight. A failure is never kept."""

    def __init__(self, room: int, size_of: Callable[[T], int]) -> None:
        self._kept: TTLCache[Hashable, T] = TTLCache(room, _KEPT_SECONDS, getsizeof=size_of)
        self._flights: dict[Hashable, _Flight[T]] = {}
        self._tasks: set[asyncio.Task[T]] = set()

    async def get(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """The work goes on for as long as any caller waits for it."""
        if (kept := self._kept.get(key)) is not None:
            return kept
        flight = self._flights.get(key)
        if flight is None:
            flight = self._flights[key] = _Flight(asyncio.create_task(self._keep(key, work)))
            self._tasks.add(flight.task)
            flight.task.add_done_callback(self._ended)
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

    def _ended(self, task: asyncio.Task[T]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # With nobody left to read it, asyncio would print it.

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
