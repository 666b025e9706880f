"""How many calls one provider gets at once. The rest queue, the oldest run first."""

import asyncio
import heapq
import itertools
import math
from contextvars import ContextVar

_CALM_SECONDS = 15.0
ARRIVED = ContextVar("arrived", default=0.0)
"""When the run that makes this call began. Its judge and its retries do not queue behind later runs' panels."""


class Gate:
    """Limits one provider's calls in flight, and lowers the limit while the provider is crowded."""

    def __init__(self, limit: int | None) -> None:
        self._ceiling = self._limit = float(limit or math.inf)
        self._waiting: list[tuple[float, int, asyncio.Future[None]]] = []
        self._tickets = itertools.count()
        self._calm_at = 0.0
        self.active = 0

    def full(self) -> bool:
        """A call that came now would queue."""
        self._admit()
        return self.active + 1 > self._limit or bool(self._waiting)

    async def __aenter__(self) -> None:
        if not self.full():
            self.active += 1
            return
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (ARRIVED.get(), next(self._tickets), turn))
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # Admitted and cancelled in the same moment.
                await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        self.active -= 1
        self._admit()

    def crowded(self) -> None:
        """A call that is inside got a 429, so the provider takes no more than the others."""
        self._limit = max(1.0, min(self._limit, self.active - 1))
        self._calm_at = asyncio.get_running_loop().time() + _CALM_SECONDS

    def accepted(self) -> None:
        self._limit = min(self._ceiling, self._limit + 1 / self._limit)

    def _admit(self) -> None:
        if self._limit < self._ceiling and asyncio.get_running_loop().time() > self._calm_at:
            self._limit = self._ceiling
        while self._waiting and (self._waiting[0][2].cancelled() or self.active + 1 <= self._limit):
            turn = heapq.heappop(self._waiting)[2]
            if not turn.cancelled():
                self.active += 1
                turn.set_result(None)
