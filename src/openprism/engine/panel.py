"""Asking every panelist at once, and deciding when to stop waiting."""

import asyncio
from dataclasses import replace

from openprism.engine.calling import Sitting
from openprism.engine.context import Context
from openprism.engine.events import SeatChecked
from openprism.engine.families import distinct
from openprism.engine.prompting import panel_messages
from openprism.engine.results import Reply

_FAST_GRACE = 0.1
"""The share of the time so far that the last panelist still gets."""
_HOPELESS_GRACE = 1.0
"""Seconds. An answer that is all but done is worth keeping even in a run that will be refused."""


class Panel:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._waiting: dict[int, tuple[Sitting, asyncio.Task[None]]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._hurried = False
        self._started = context.now()

    async def ask(self, hurry: asyncio.Event | None) -> None:
        context, plan = self._context, self._context.plan
        watcher = asyncio.create_task(self._watch(hurry)) if hurry else None
        try:
            async with asyncio.TaskGroup() as group:
                for index, seat in enumerate(plan.panel):
                    purse = context.purses[index] if context.purses else None
                    sitting = Sitting(context, seat, index, purse=purse, tools=plan.tools, access=plan.access)
                    self._waiting[index] = sitting, group.create_task(self._sit(index, sitting))
        finally:
            if watcher:
                watcher.cancel()
            if self._timer:
                self._timer.cancel()

    async def _sit(self, index: int, sitting: Sitting) -> None:
        context, plan = self._context, self._context.plan
        messages = panel_messages(plan, plan.panel[index], context.conversation, bool(sitting.offered))
        try:
            reply = await sitting.run(messages, plan.timeout)
        except asyncio.CancelledError:
            context.record(index, sitting.cut())
            raise
        finally:
            del self._waiting[index]
        context.record(index, reply)
        self._review()
        if plan.verifier and reply.ok:
            context.panel[index] = await checked(context, index, reply)

    async def _watch(self, hurry: asyncio.Event) -> None:
        await hurry.wait()
        self._hurried = True
        self._review()

    def _review(self) -> None:
        context, plan = self._context, self._context.plan
        answered = [reply.family for reply in context.panel if reply.ok]
        possible = distinct([*answered, *(context.panel[index].family for index in self._waiting)])
        holds = len(distinct(answered)) >= plan.floor
        # Enter should also work on a panel that can no longer reach the floor.
        if self._hurried and answered and (holds or len(possible) < plan.floor):
            self._cut("Stopped at your request, so that the judge could start.")
        elif plan.strict and len(possible) < plan.floor:
            self._cut_after(_HOPELESS_GRACE, "Stopped, because the family floor could no longer be reached.")
        elif plan.fast and holds and len(answered) == len(plan.panel) - 1:
            grace = (context.now() - self._started) * _FAST_GRACE
            self._cut_after(grace, "It was the last one left. Leave out --fast to wait for every panelist.")

    def _cut_after(self, seconds: float, why: str) -> None:
        self._timer = self._timer or asyncio.get_running_loop().call_later(seconds, self._cut, why)

    def _cut(self, why: str) -> None:
        for sitting, task in self._waiting.values():
            # A second cancel would interrupt the clean-up that stops the upstream call.
            if not task.cancelling():
                sitting.cut_because = why
                task.cancel()


async def checked(context: Context, seat: int | None, reply: Reply, answer: str | None = None) -> Reply:
    """The reply with the result of running its code."""
    assert context.plan.verifier
    check = await context.plan.verifier.check(reply.text if answer is None else answer)
    check = replace(check, output=context.redactor.text(check.output))
    reply = replace(reply, verified=check.passed, check=check)
    context.emit(SeatChecked(seat, reply))
    return reply
