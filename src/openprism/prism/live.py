"""What the servers share: runs in tasks of their own, and a configuration that can be replaced while they run."""

import asyncio
from collections.abc import Collection, Coroutine, Iterator
from contextlib import contextmanager

from openprism.base.options import Spelling
from openprism.base.tasks import cancel_once
from openprism.config.config import Config
from openprism.config.settings import PREFIX, Settings
from openprism.core.results import Run
from openprism.prism import Prism


def server_spelling(own_options: Collection[str]) -> Spelling:
    """An option that a server's callers cannot give is named by the operator's variable, if it has one."""

    def spell(name: str) -> str:
        if name in own_options or name not in Settings.model_fields:
            return name
        return PREFIX + name.upper()

    return spell


class LivePrism(Prism):
    """A server's Prism for one reading of the configuration, which knows the requests and runs that use it."""

    def __init__(self, config: Config) -> None:
        super().__init__(config, long_lived=True)
        self._requests = 0
        self._waits_for_requests = True
        self._runs: set[asyncio.Task[Run]] = set()
        self._released = asyncio.Event()

    @property
    def busy(self) -> bool:
        return bool(self._runs or (self._requests and self._waits_for_requests))

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keeps it open for one request."""
        self._requests += 1
        try:
            yield
        finally:
            self._requests -= 1
            self._released.set()

    def start(self, run: Coroutine[None, None, Run]) -> "asyncio.Task[Run]":
        """Give the run a task of its own, which may outlast the request that started it."""
        task = asyncio.create_task(run)
        self._runs.add(task)
        task.add_done_callback(self._run_ended)
        return task

    def _run_ended(self, task: "asyncio.Task[Run]") -> None:
        self._runs.discard(task)
        self._released.set()

    def cancel_runs(self) -> None:
        for task in self._runs:
            cancel_once(task)

    def abandon_requests(self) -> None:
        """From now on, only runs keep it open."""
        self._waits_for_requests = False
        self._released.set()

    async def close_when_idle(self) -> None:
        while self.busy:
            self._released.clear()
            await self._released.wait()
        await self.aclose()


class LivePrisms:
    """The Prism in force, and the older ones, each of which is closed once its last request and run have ended."""

    def __init__(self) -> None:
        self.current: LivePrism | None = None
        self._retired: dict[LivePrism, asyncio.Task[None]] = {}

    def adopt(self, prism: LivePrism) -> None:
        self._retire_current()
        self.current = prism

    def _retire_current(self) -> None:
        old, self.current = self.current, None
        if old:
            self._retired[old] = asyncio.create_task(old.close_when_idle())
            self._retired[old].add_done_callback(lambda _: self._retired.pop(old))

    async def wait_for_closing(self) -> None:
        """For the old ones that are idle, so that their programs have ended before new ones start."""
        if closing := [task for prism, task in self._retired.items() if not prism.busy]:
            await asyncio.wait(closing)

    def cancel_runs(self) -> None:
        if self.current:
            self.current.cancel_runs()
        for prism in self._retired:
            prism.cancel_runs()

    async def aclose(self, *, wait_for_requests: bool) -> None:
        """Cancel every run, and close everything once they have stopped."""
        self.cancel_runs()
        self._retire_current()
        if not wait_for_requests:
            for prism in self._retired:
                prism.abandon_requests()
        await asyncio.gather(*self._retired.values())
