"""Writing runs as they happen, off the event loop, and reading them back as values."""

import asyncio
import json
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from openprism.engine.events import Event, Finished, SeatChecked, SeatFinished, Started
from openprism.engine.families import grade
from openprism.engine.messages import Image, Material
from openprism.engine.request import Plan
from openprism.engine.results import Run
from openprism.errors import UsageError
from openprism.history.store import HistoryError, Store

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")


class Turn(NamedTuple):
    run: Run
    material: tuple[Material, ...]
    images: tuple[Image, ...]


@cache
def _adapter() -> "TypeAdapter[Run]":
    from pydantic import TypeAdapter

    return TypeAdapter(Run)


def as_run(stored: dict[str, Any]) -> Run:
    try:
        return _adapter().validate_python(stored)
    except ValueError:
        raise HistoryError(f"The saved run {stored.get('id')} is damaged. Remove it with `openprism forget`.") from None


def folder_key(cwd: Path | None) -> str:
    return ascii(str((cwd or Path.cwd()).resolve()))[1:-1]


class History:
    def __init__(self, path: Path) -> None:
        self._store = Store(path)
        self._thread = ThreadPoolExecutor(1, "openprism-history")

    def submit(self, work: Callable[[Store], T]) -> Future[T]:
        return self._thread.submit(work, self._store)

    async def _do(self, work: Callable[[Store], T]) -> T:
        return await asyncio.wrap_future(self.submit(work))

    async def run(self, name: str) -> Run:
        """The run with this id or unique prefix, or the `last` one."""
        return await self._do(lambda store: as_run(store.find(name)))

    async def recent(self, limit: int = 20, search: str = "") -> list[Run]:
        return await self._do(lambda store: list(map(as_run, store.recent(limit, search))))

    async def forget(self, name: str) -> None:
        await self._do(lambda store: store.forget(run_id=store.find(name)["id"]))

    async def thread(self, name: str, cwd: Path | None) -> tuple[list[Turn], bool]:
        """A run after those that it continues, and whether all of those are still saved."""

        def read(store: Store) -> tuple[list[Turn], bool]:
            turns = [_turn(store, store.find(name, folder_key(cwd)))]
            try:
                while parent := turns[-1].run.parent:
                    turns.append(_turn(store, store.find(parent)))
            except UsageError:
                return turns[::-1], False
            return turns[::-1], True

        return await self._do(read)

    async def aclose(self) -> None:
        await self._do(Store.close)
        self._thread.shutdown()


def _turn(store: Store, stored: dict[str, Any]) -> Turn:
    inputs = json.loads(store.inputs(stored["id"]))
    material = tuple(Material(**item) for item in inputs.get("material", ()))
    return Turn(as_run(stored), material, tuple(Image(**item) for item in inputs.get("images", ())))


class Recorder:
    """Saves one run each time that something paid for arrives."""

    def __init__(self, history: History, plan: Plan) -> None:
        self._history = history
        self._plan = plan
        self._cwd = folder_key(plan.request.cwd)
        self._added = False
        self._run: Run | None = None
        self._last: Future[None] | None = None

    def __call__(self, event: Event) -> None:
        if isinstance(event, Started | Finished):
            self._run = event.run
        elif isinstance(event, SeatFinished | SeatChecked) and self._run:
            if event.seat is None:
                self._run = replace(self._run, judge=event.reply)
            else:
                panel = (*self._run.panel[: event.seat], event.reply, *self._run.panel[event.seat + 1 :])
                graded, families = grade(panel, self._plan.floor)
                self._run = replace(self._run, panel=panel, grade=graded, families=families)
        else:
            return
        run = self._run
        self._last = self._history.submit(lambda store: self._save(store, run))

    def _save(self, store: Store, run: Run) -> None:
        inputs = None
        if not self._added:
            plan = self._plan
            inputs = json.dumps(
                {"material": list(map(asdict, plan.material)), "images": list(map(asdict, plan.images))}
            )
        store.save(run.to_dict(), self._cwd, inputs)
        self._added = True

    async def problem(self) -> str | None:
        """Wait for the last write, and say what went wrong with it."""
        try:
            if self._last:
                await asyncio.shield(asyncio.wrap_future(self._last))
        except HistoryError as error:
            return f"This run was not saved. {error}"
        return None
