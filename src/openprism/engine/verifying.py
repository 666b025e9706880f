"""Verify and repair: the judge's code is run too, and only code that passed is called verified."""

from string import Template
from typing import Any, NamedTuple

from openprism.engine.briefing import Brief
from openprism.engine.context import Context
from openprism.engine.events import AnswerText
from openprism.engine.judging import Writing, cut_off, judge, unjudged
from openprism.engine.messages import Message
from openprism.engine.panel import checked
from openprism.engine.prompting import fence, new_marker, prompt
from openprism.engine.results import Check, Run
from openprism.engine.seating import strength


class _Solution(NamedTuple):
    model: str
    text: str
    check: Check
    truncated: bool

    @property
    def merit(self) -> tuple[bool, bool, bool]:
        """A pass beats a failure, then a pass that leaves the tests alone, then one that was not cut off."""
        return self.check.passed, self.check.sound, not self.truncated


async def judge_and_verify(context: Context) -> Run:
    brief = Brief.shuffled(context)
    writing = await judge(context, brief, held=True)
    if writing is None:
        if not (best := _best_candidate(context)):
            return unjudged(context)
        error = f"No judge finished, so the answer is the candidate of {best.model}, which passed."
        return _conclude(context, best, status="unjudged", error=error)

    writing.note_analysis()
    solution = await _checked(context, writing)
    best = _best_candidate(context, solution.check.changed_tests)
    # A task may ask for changes to the tests, so such a pass is questioned only when a cleaner one exists.
    if not solution.check.passed or (best and best.check.sound and not solution.check.sound):
        solution = await _repaired(context, brief, writing, solution)
    if best and best.merit > solution.merit:
        fault = "was cut off at its output limit" if solution.truncated else _fault(solution.check)
        context.note(f"The judge's code {fault}, so the answer is {best.model}'s, which passed.")
        solution = best
    return _conclude(context, solution, status="answered", analysis=writing.split.analysis)


async def _checked(context: Context, writing: Writing) -> _Solution:
    context.judges[-1] = reply = await checked(context, None, writing.reply, writing.split.answer)
    assert reply.check
    return _Solution(reply.model, writing.split.answer, reply.check, reply.truncated)


async def _repaired(context: Context, brief: Brief, writing: Writing, first: _Solution) -> _Solution:
    output = fence("the end of the command's output", first.check.output, new_marker())
    ask = Template(prompt("repair")).substitute(fault=_fault(first.check), output=output)
    turns = (*brief.messages(writing.seat), Message("assistant", first.text), Message("user", ask))
    repair = Writing(context, writing.seat, brief.names, analysed=True, held=True)
    reply = await repair.run(turns, context.judge_purse())
    if reply.ok:
        return await _checked(context, repair)
    context.note(f"The judge could not repair its code ({reply.reason}): {reply.error}")
    return first


def _fault(check: Check) -> str:
    if check.passed:
        return f"passes only with its own changes to {', '.join(check.changed_tests)}"
    return f"did not pass ({check.summary})"


def _best_candidate(context: Context, may_change: tuple[str, ...] = ()) -> _Solution | None:
    """One that changed tests counts only if the judge saw a need to change them too."""
    strengths = {seat.ref: strength(seat.model) for seat in context.plan.panel}
    passing = (
        _Solution(reply.model, reply.text, reply.check, reply.truncated)
        for reply in context.panel
        if reply.check and reply.check.passed and set(reply.check.changed_tests) <= set(may_change)
    )
    return max(passing, key=lambda one: (one.merit, strengths[one.model]), default=None)


def _conclude(context: Context, solution: _Solution, **outcome: Any) -> Run:
    check = solution.check
    if not check.passed:
        context.note(f"This answer is not verified: its code {_fault(check)}.")
        if rewrote := ", ".join(reply.model for reply in context.panel if reply.verified):
            context.note(f"The code of {rewrote} passed, but it changed the tests, so it was not taken.")
    elif check.changed_tests:
        context.note(f"The solution passes with its own changes to {', '.join(check.changed_tests)}. Review them.")
    if unseen := ", ".join(file.path for file in check.files if file.blind):
        context.note(f"The solution replaces {unseen}, which the models were not shown. Merge it, do not copy it.")
    context.emit(AnswerText(solution.text))
    run = context.run(answer=solution.text, answer_kind="whole", verified=check.passed, files=check.files, **outcome)
    return cut_off(context, run, solution.model) if solution.truncated else run
