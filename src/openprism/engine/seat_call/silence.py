"""Ending an attempt whose server has stopped sending anything."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from openprism.core.backend import CallError, SilenceClock


class SilenceLimit(SilenceClock):
    """Runs only during an attempt, so the seat's tool calls and its waits between attempts are not silence."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
        self._loop = asyncio.get_running_loop()
        self._heard: float | None = None
        self._timer: asyncio.TimerHandle | None = None

    def restart(self) -> None:
        self._heard = self._loop.time()

    def pause(self) -> None:
        self._heard = None

    @asynccontextmanager
    async def enforced(self) -> AsyncIterator[None]:
        self.restart()
        try:
            async with asyncio.timeout(None) as timeout:
                if self._seconds:
                    self._check(timeout, self._seconds)
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
            hint = "Try again, or set OPENPRISM_PANEL_TIMEOUT, which lets a model think in silence for that long."
            raise CallError("timeout", f"It sent nothing for {self._seconds:g} s.", hint=hint, rejected=False) from None
        finally:
            if self._timer:
                self._timer.cancel()

    def _check(self, timeout: asyncio.Timeout, seconds: float) -> None:
        """One timer looks in now and then, since moving it for every chunk would cost too much."""
        now = self._loop.time()
        due = seconds + (now if self._heard is None else self._heard)
        if due <= now:
            timeout.reschedule(now)
        else:
            self._timer = self._loop.call_at(due, self._check, timeout, seconds)
