"""The one deadline of all a seat's turns and attempts."""

import asyncio
import math

from openprism.core.backend import Status
from openprism.engine.state import RunState


class Deadline:
    """A clock that stops in a queue, and starts afresh for as long as a download is getting on."""

    def __init__(self, state: RunState, seconds: float) -> None:
        self._state = state
        self._left_when_paused: float | None = None
        self.seconds = state.allowed(seconds)
        self.timeout = asyncio.timeout(self.seconds)

    def left(self) -> float:
        return (self.timeout.when() or 0) - self._state.now()

    def follow(self, status: Status) -> None:
        if status.queued:
            self._left_when_paused = max(0.001, self.left())
            self._restart(math.inf)
        else:
            self._restart(self._left_when_paused or self.seconds)
            self._left_when_paused = None

    def _restart(self, seconds: float) -> None:
        seconds = self._state.allowed(seconds)
        self.timeout.reschedule(self._state.now() + seconds if seconds < math.inf else None)
