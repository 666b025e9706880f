"""Verify and repair: the judge's code is run too, and only code that passed is called verified."""

from string import Template
from typing import Any, NamedTuple

from openprism.core.events import AnswerText
from openprism.core.messages import Message
from openprism.core.presets import Preset
from openprism.core.ranking import strength
from openprism.core.request import Request
from openprism.core.results import Check, Run
from openprism.engine.judge.brief import Brief
from openprism.engine.judge.judge import judge, unjudged
from openprism.engine.judge.writer import AnswerWriter, cut_off
from openprism.engine.panel import ask_panel
from openprism.engine.plan import Plan, PlannedCall, Strategy
from openprism.engine.prompts import fence, new_marker, prompt
from openprism.engine.state import RunState
from openprism.engine.tasks import checked


class _Solution(NamedTuple):
    model: str
    text: str
    check: Check
    truncated: bool

    @property
    def merit(self) -> tuple[bool, bool, bool]:
        """A pass beats a failure, then a pass that leaves the tests alone, then one that was not cut off."""
        return self.check.passed, self.check.sound, not self.truncated


class Verified(Strategy):
    """A panel and a judge whose code is run, with one repair."""

    def fits(self, request: Request, preset: Preset) -> bool:
        return bool(request.verify)

    def calls(self, plan: Plan) -> list[PlannedCall]:
        return [*plan.panel_calls(), plan.judge_call(), plan.judge_call(certain=False)]

    async def run(self, state: RunState) -> Run:
        return await ask_panel(state) or await _judge_and_verify(state)


async def _judge_and_verify(state: RunState) -> Run:
    brief = Brief.shuffled(state)
    writer = await judge(state, brief, held=True)
    if writer is None:
        if not (best := _best_candidate(state)):
            return unjudged(state)
        error = f"No judge finished, so the answer is the candidate of {best.model}, which passed."
        return _conclude(state, best, status="unjudged", error=error)

    writer.note_analysis()
    solution = await _checked(state, writer)
    best = _best_candidate(state, solution.check.changed_tests)
    # A task may ask for changes to the tests, so such a pass is questioned only when a cleaner one exists.
    if not solution.check.passed or (best and best.check.sound and not solution.check.sound):
        solution = await _repaired(state, brief, writer, solution)
    if best and best.merit > solution.merit:
        fault = "was cut off at its output limit" if solution.truncated else _fault(solution.check)
        state.note(f"The judge's code {fault}, so the answer is {best.model}'s, which passed.")
        solution = best
    return _conclude(state, solution, status="answered", analysis=writer.split.analysis)


async def _checked(state: RunState, writer: AnswerWriter) -> _Solution:
    state.judges[-1] = reply = await checked(state, None, writer.reply, writer.split.answer)
    assert reply.check
    return _Solution(reply.model, writer.split.answer, reply.check, reply.truncated)


async def _repaired(state: RunState, brief: Brief, writer: AnswerWriter, first: _Solution) -> _Solution:
    output = fence("the end of the command's output", first.check.output, new_marker())
    ask = Template(prompt("repair")).substitute(fault=_fault(first.check), output=output)
    turns = (*brief.messages(writer.seat), Message("assistant", first.text), Message("user", ask))
    repair = AnswerWriter(state, writer.seat, brief.names, analysed=True, held=True)
    reply = await repair.run(turns, state.judge_budget(), round=2)
    if reply.ok:
        return await _checked(state, repair)
    state.note(f"The judge could not repair its code ({reply.reason}): {reply.error}")
    return first


def _fault(check: Check) -> str:
    if check.passed:
        return f"passes only with its own changes to {', '.join(check.changed_tests)}"
    return f"did not pass ({check.summary})"


def _best_candidate(state: RunState, may_change: tuple[str, ...] = ()) -> _Solution | None:
    """One that changed tests counts only if the judge saw a need to change them too."""
    strengths = {seat.ref: strength(seat.model) for seat in state.plan.panel}
    passing = (
        _Solution(reply.model, reply.text, reply.check, reply.truncated)
        for reply in state.panel
        if reply.check and reply.check.passed and set(reply.check.changed_tests) <= set(may_change)
    )
    return max(passing, key=lambda one: (one.merit, strengths[one.model]), default=None)


def _conclude(state: RunState, solution: _Solution, **outcome: Any) -> Run:
    check = solution.check
    if not check.passed:
        state.note(f"This answer is not verified: its code {_fault(check)}.")
        if rewrote := ", ".join(reply.model for reply in state.panel if reply.verified):
            state.note(f"The code of {rewrote} passed, but it changed the tests, so it was not taken.")
    elif check.changed_tests:
        state.note(f"The solution passes with its own changes to {', '.join(check.changed_tests)}. Review them.")
    if unseen := ", ".join(file.path for file in check.files if file.blind):
        state.note(f"The solution replaces {unseen}, which the models were not shown. Merge it, do not copy it.")
    state.emit(AnswerText(solution.text))
    run = state.run(answer=solution.text, answer_kind="whole", verified=check.passed, files=check.files, **outcome)
    return cut_off(state, run, solution.model) if solution.truncated else run
