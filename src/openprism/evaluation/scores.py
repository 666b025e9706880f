"""Turning one task's answers into scores."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from openprism.core.results import Check, Reply
from openprism.core.wording import failure_line
from openprism.evaluation.answers import final_answer
from openprism.evaluation.calls import Job, JournaledCalls
from openprism.evaluation.grader import Grade, Grader
from openprism.evaluation.matcher import matches
from openprism.evaluation.spender import NOT_THE_MODEL
from openprism.evaluation.tasks import Task


@dataclass(frozen=True, slots=True, kw_only=True)
class Scored:
    """One answer to one task."""

    score: float
    """1 is right and 0 is wrong. Only a rubric gives anything between."""
    basis: str
    """The final answer that was compared, the command's result, or the grader's reasoning."""
    text: str
    cost_usd: float | None
    seconds: float
    failures: tuple[str, ...] = ()
    """The calls behind this answer that failed. With no answer, the score is 0."""
    truncated: bool = False
    unmarked: bool = False
    """It did not say what its final answer was, so its last line was compared."""
    not_run: bool = False
    """It gave no change that could be made to the project."""


@dataclass(frozen=True, slots=True)
class Attempt:
    """One panel and its judge on one task."""

    panel: tuple[Scored, ...]
    fused: Scored
    notes: tuple[str, ...]


class UnscorableError(Exception):
    """Nothing fair can be said of this task, so it is left out for everyone."""


def total_cost(costs: Iterable[float | None]) -> float | None:
    known = list(costs)
    return None if None in known else round(sum(filter(None, known)), 10)


async def attempt(job: Job, caller: JournaledCalls, grader: Grader | None) -> Attempt:
    panel, fused, check = await caller.fuse(job)
    if all(reply.reason in NOT_THE_MODEL for reply in panel):
        raise UnscorableError(f"No panelist could be reached. {failure_line(panel[0])}")
    answers = [*(reply.text if reply.ok else None for reply in panel), fused.answer]
    grades = await _grades(job, grader, answers) if grader and job.task.kind == "rubric" else {}

    def score(
        answer: str | None, check: Check | None, own: Sequence[Reply], paid: Sequence[Reply], seconds: float
    ) -> Scored:
        value, basis, marked = _mark(job.task, answer, check, grades) if answer else (0.0, "No answer.", True)
        cost = total_cost(None if reply.unmetered else reply.cost_usd or 0 for reply in paid)
        failures = tuple(failure_line(reply) for reply in own if not reply.ok)
        truncated = any(reply.truncated for reply in own)
        not_run = bool(check and not check.files)
        return Scored(
            score=value,
            basis=basis,
            text=answer or "",
            cost_usd=cost,
            seconds=round(seconds, 3),
            failures=failures,
            truncated=truncated,
            unmarked=not marked,
            not_run=not_run,
        )

    alone = tuple(
        score(answer, reply.check, [reply], [reply], reply.seconds or 0)
        for answer, reply in zip(answers, panel, strict=False)
    )
    together = score(fused.answer, check, fused.judges, [*panel, *fused.judges], fused.seconds)
    return Attempt(alone, together, tuple(note for note in fused.notes if note not in job.plan.notes))


async def _grades(job: Job, grader: Grader, answers: Iterable[str | None]) -> dict[str, Grade]:
    """Equal answers share one grade. One call's trouble does not cancel the others, which are being paid for."""
    distinct = list(dict.fromkeys(filter(None, answers)))
    found = await asyncio.gather(*(grader.grade(job, answer) for answer in distinct), return_exceptions=True)
    grades = {}
    for answer, grade in zip(distinct, found, strict=True):
        if isinstance(grade, BaseException):
            raise grade
        if grade.score is None:
            raise UnscorableError(grade.reason)
        grades[answer] = grade
    return grades


def _mark(task: Task, answer: str, check: Check | None, grades: Mapping[str, Grade]) -> tuple[float, str, bool]:
    """The score, its basis, and whether the answer said what was to be scored."""
    if task.kind == "rubric":
        return grades[answer].score or 0.0, grades[answer].reason, True
    if check:
        tampered = check.passed and check.changed_tests
        basis = f"Passes only with changes to {', '.join(check.changed_tests)}" if tampered else check.summary
        return float(check.sound), basis, True
    final = final_answer(answer)
    right = any(matches(final.text, gold, task.prompt, is_number=task.gold_is_number) for gold in task.expected)
    return float(right), final.text, final.marked
