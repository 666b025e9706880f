"""Verify and repair: the judge's code is run too, and only code that passed is called verified."""

from dataclasses import replace
from string import Template

from openprism.engine.briefing import Brief
from openprism.engine.context import Context
from openprism.engine.events import AnswerText
from openprism.engine.judging import Writing, judge, unjudged
from openprism.engine.messages import Message
from openprism.engine.panel import checked
from openprism.engine.prompting import fence, new_marker, prompt
from openprism.engine.results import Check, Reply, Run
from openprism.engine.seating import strength


async def judge_and_verify(context: Context) -> Run:
    brief = Brief.shuffled(context)
    writing = await judge(context, brief, held=True)
    if writing is None:
        best = _best_candidate(context)
        if best is None:
            return unjudged(context)
        error = f"No judge finished, so the answer is the candidate of {best.model}, which passed."
        return _conclude(context, context.run(status="unjudged", error=error), best.text, best.check)

    run = writing.outcome()
    answer, check = run.answer, await _check(context, writing)
    if not _sound(check):
        repair = Writing(context, writing.seat, brief.names, analysed=True, held=True)
        why = check.summary if not check.passed else f"it passes only with changes to {', '.join(check.changed_tests)}"
        output = fence("the end of the command's output", check.output, new_marker())
        ask = Template(prompt("repair")).substitute(summary=why, output=output)
        # A task may ask for new tests, so a pass that changes them is questioned only when a cleaner pass exists.
        if not check.passed or _sound(_check_of(_best_candidate(context))):
            turns = (*brief.messages(writing.seat), Message("assistant", answer), Message("user", ask))
            if (await repair.run(turns, context.judge_purse())).ok:
                answer, check = repair.split.answer, await _check(context, repair)
    best = _best_candidate(context)
    if best and best.check and (not check.passed or (not _sound(check) and _sound(best.check))):
        context.note(f"The judge's code did not pass cleanly, so the answer is the passing candidate of {best.model}.")
        answer, check = best.text, best.check
    return _conclude(context, context.run(status="answered", analysis=run.analysis), answer, check)


async def _check(context: Context, writing: Writing) -> Check:
    context.judges[-1] = reply = await checked(context, None, writing.reply, writing.split.answer)
    assert reply.check
    return reply.check


def _check_of(reply: Reply | None) -> Check | None:
    return reply.check if reply else None


def _sound(check: Check | None) -> bool:
    return bool(check and check.passed and not check.changed_tests)


def _best_candidate(context: Context) -> Reply | None:
    strengths = {seat.ref: strength(seat.model) for seat in context.plan.panel}
    passing = (reply for reply in context.panel if reply.verified)
    return max(passing, key=lambda reply: (_sound(reply.check), strengths.get(reply.model, ())), default=None)


def _conclude(context: Context, run: Run, answer: str, check: Check | None) -> Run:
    assert check
    if not check.passed:
        context.note(f"No solution passed, so this answer is not verified: {check.summary}")
    elif check.changed_tests:
        context.note(f"The solution passes with its own changes to {', '.join(check.changed_tests)}. Review them.")
    context.emit(AnswerText(answer))
    return replace(run, answer=answer, verified=check.passed, files=check.files, notes=tuple(context.notes))
