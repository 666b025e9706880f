"""Asking every panelist at once, and deciding when to stop waiting."""

import asyncio
from dataclasses import replace

from openprism.core.events import SeatChecked
from openprism.core.families import distinct
from openprism.core.results import Reply
from openprism.engine.prompts import panel_messages
from openprism.engine.seat_call.call import Sitting
from openprism.engine.state import RunState

_FAST_GRACE = 0.1
"""The share of the time so far that the last panelist still gets."""
_HOPELESS_GRACE = 1.0
"""Seconds. An answer that is all but done is worth keeping even in a run that will be refused."""


class Panel:
    def __init__(self, state: RunState) -> None:
        self._state = state
        self._waiting: dict[int, tuple[Sitting, asyncio.Task[None]]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._hurried = False
        self._started = state.now()

    async def ask(self, hurry: asyncio.Event | None) -> None:
        state, plan = self._state, self._state.plan
        watcher = asyncio.create_task(self._watch(hurry)) if hurry else None
        try:
            async with asyncio.TaskGroup() as group:
                for index, seat in enumerate(plan.panel):
                    budget = state.budgets[index] if state.budgets else None
                    sitting = Sitting(state, seat, index, budget=budget, tools=plan.tools, access=plan.access)
                    self._waiting[index] = sitting, group.create_task(self._sit(index, sitting))
        finally:
            if watcher:
                watcher.cancel()
            if self._timer:
                self._timer.cancel()

    async def _sit(self, index: int, sitting: Sitting) -> None:
        state, plan = self._state, self._state.plan
        messages = panel_messages(plan, plan.panel[index], state.conversation, bool(sitting.offered))
        try:
            reply = await sitting.run(messages, plan.timeout)
        except asyncio.CancelledError:
            state.record(index, sitting.cut())
            raise
        finally:
            del self._waiting[index]
        state.record(index, reply)
        self._review()
        if plan.verifier and reply.ok:
            state.panel[index] = await checked(state, index, reply)

    async def _watch(self, hurry: asyncio.Event) -> None:
        await hurry.wait()
        self._hurried = True
        self._review()

    def _review(self) -> None:
        state, plan = self._state, self._state.plan
        answered = [reply.family for reply in state.panel if reply.ok]
        possible = distinct([*answered, *(state.panel[index].family for index in self._waiting)])
        holds = len(distinct(answered)) >= plan.floor
        # Enter should also work on a panel that can no longer reach the floor.
        if self._hurried and answered and (holds or len(possible) < plan.floor):
            self._cut("Stopped at your request, so that the judge could start.")
        elif plan.strict and len(possible) < plan.floor:
            self._cut_after(_HOPELESS_GRACE, "Stopped, because the family floor could no longer be reached.")
        elif plan.fast and holds and len(answered) == len(plan.panel) - 1:
            grace = (state.now() - self._started) * _FAST_GRACE
            self._cut_after(grace, "It was the last one left. Leave out --fast to wait for every panelist.")

    def _cut_after(self, seconds: float, why: str) -> None:
        self._timer = self._timer or asyncio.get_running_loop().call_later(seconds, self._cut, why)

    def _cut(self, why: str) -> None:
        for sitting, task in self._waiting.values():
            # A second cancel would interrupt the clean-up that stops the upstream call.
            if not task.cancelling():
                sitting.cut_because = why
                task.cancel()


async def checked(state: RunState, seat: int | None, reply: Reply, answer: str | None = None) -> Reply:
    """The reply with the result of running its code."""
    assert state.plan.verifier
    check = await state.plan.verifier.check(reply.text if answer is None else answer)
    check = replace(check, output=state.redactor.text(check.output))
    reply = replace(reply, verified=check.passed, check=check)
    state.emit(SeatChecked(seat, reply))
    return reply
