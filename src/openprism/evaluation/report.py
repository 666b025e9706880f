"""What an evaluation found. These fields are the JSON contract, and every figure of accuracy runs from 0 to 1."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from statistics import fmean
from typing import Literal, NamedTuple

from openprism.core.backend import Seat
from openprism.evaluation.scores import Attempt, Scored, total_cost
from openprism.evaluation.spender import Spender
from openprism.evaluation.statistics import Difference, paired_difference, percentile, smallest_cover
from openprism.evaluation.tasks import Kind, Task

Role = Literal["panelist", "fused", "self", "ceiling"]
Verdict = Literal["gain", "loss", "no measurable gain", "none"]
FUSED = "fused"
CEILING = "any panelist (ceiling)"


class Results(NamedTuple):
    """One stage's outcomes, by task id."""

    scored: Mapping[str, Attempt]
    unscored: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Row:
    name: str
    role: Role
    tasks: int
    accuracy: float
    cost_usd: float | None
    """Over all of its tasks, whenever they were paid for."""
    cost_per_task_usd: float | None
    p50_seconds: float | None
    p95_seconds: float | None
    difference: Difference | None
    """From the best single model, whose own row has none."""
    failed: int
    """Tasks on which one of its own calls failed."""
    truncated: int
    unmarked: int
    not_run: int


@dataclass(frozen=True, slots=True)
class TaskResult:
    id: str
    line: int
    kind: Kind
    prompt: str
    expected: tuple[str, ...]
    answers: dict[str, Scored]
    """By the name of the row. Empty if the task was not scored."""
    unscored: str | None
    notes: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Cover:
    """The smallest panel that had the top answer on every task."""

    panel: tuple[str, ...]
    accuracy: float
    cost_per_task_usd: float | None


@dataclass(frozen=True, slots=True)
class Failure:
    error: str
    tasks: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Report:
    file: str
    created: str
    panel: tuple[str, ...]
    judge: str
    grader: str | None
    complete: bool
    stopped: str | None
    spent_usd: float | None
    """By this evaluation, grading included. None unless the cost of every call is known."""
    known_spent_usd: float
    notes: tuple[str, ...]
    failures: tuple[Failure, ...]
    tasks: tuple[TaskResult, ...]
    verdict: Verdict = "none"
    best: str | None = None
    rows: tuple[Row, ...] = ()
    without_failures: Difference | None = None
    """If calls failed: the fused answer's difference on the other tasks, from the model that is best on those."""
    fused_against_self: Difference | None = None
    smallest_panel: Cover | None = None

    def row(self, role: Role) -> Row | None:
        return next((row for row in self.rows if row.role == role), None)

    def swings(self, direction: int) -> list[TaskResult]:
        """The tasks where the fused answer beat the best single model (1), or lost to it (-1)."""
        return [
            task
            for task in self.tasks
            if task.answers and (task.answers[FUSED].score - task.answers[self.best or ""].score) * direction > 0
        ]


def verdict_of(difference: Difference) -> Verdict:
    return "gain" if difference.low > 0 else "loss" if difference.high < 0 else "no measurable gain"


def _ranked(attempts: Sequence[Attempt]) -> list[int]:
    """The seats from best to worst. Of equals, the cheaper comes first."""

    def merit(seat: int) -> tuple[float, float]:
        cost = total_cost(attempt.panel[seat].cost_usd for attempt in attempts)
        return -round(sum(attempt.panel[seat].score for attempt in attempts), 6), float("inf") if cost is None else cost

    return sorted(range(len(attempts[0].panel)), key=merit)


def best_seat(attempts: Sequence[Attempt]) -> int:
    return _ranked(attempts)[0]


def build_report(
    file: str,
    tasks: Sequence[Task],
    seats: Sequence[tuple[str, Seat]],
    results: Results,
    baseline: Results | None,
    spender: Spender,
    notes: tuple[str, ...],
) -> Report:
    refs = [seat.ref for role, seat in seats if role == "panel"]
    roles = {role: seat.ref for role, seat in seats}
    names = _distinct_names(refs)
    attempts = list(results.scored.values())
    best = best_seat(attempts) if attempts else 0
    own = f"{refs[best]} × {len(refs)}, fused"
    listed = tuple(_task_result(task, names, own, results, baseline) for task in tasks)
    scored = [task.answers for task in listed if task.answers]
    report = Report(
        file,
        datetime.now(UTC).isoformat(timespec="seconds"),
        tuple(refs),
        roles["judge"],
        roles.get("grader"),
        len(scored) == len(tasks) and not spender.stopped and not (baseline and baseline.unscored),
        spender.stopped,
        spender.spent_usd,
        round(spender.known_usd, 10),
        notes,
        _failures(results, baseline, listed),
        listed,
    )
    if not scored:
        return report

    ranked = _ranked(attempts)
    rows = [_row(names[seat], "panelist", scored, names[best]) for seat in ranked]
    rows.append(fused := _row(FUSED, "fused", scored, names[best]))
    if sampled := [answers for answers in scored if own in answers]:
        rows.append(_row(own, "self", sampled, names[best]))
    rows.append(_row(CEILING, "ceiling", [{**one, CEILING: _top(one, names)} for one in scored], names[best]))
    clean = [answers for answers in scored if not any(answers[name].failures for name in (*names, FUSED))]
    clean_best = max(names, key=lambda name: sum(answers[name].score for answers in clean))
    cover = smallest_cover(([answers[name].score for name in names] for answers in scored), ranked)
    cover_cost = total_cost(rows[ranked.index(seat)].cost_per_task_usd for seat in cover)
    assert fused.difference
    return replace(
        report,
        verdict=verdict_of(fused.difference),
        best=names[best],
        rows=tuple(rows),
        without_failures=_difference(clean, FUSED, clean_best) if len(clean) < len(scored) else None,
        fused_against_self=_difference(sampled, FUSED, own),
        smallest_panel=Cover(tuple(refs[seat] for seat in cover), rows[-1].accuracy, cover_cost) if cover else None,
    )


def _distinct_names(refs: Sequence[str]) -> list[str]:
    seen = Counter([FUSED])
    names = []
    for ref in refs:
        seen[ref] += 1
        names.append(ref if seen[ref] == 1 else f"{ref} #{seen[ref]}")
    return names


def _task_result(task: Task, names: Sequence[str], own: str, results: Results, baseline: Results | None) -> TaskResult:
    attempt = results.scored.get(task.id)
    answers = dict(zip((*names, FUSED), (*attempt.panel, attempt.fused), strict=True)) if attempt else {}
    if baseline and (again := baseline.scored.get(task.id)):
        failures = (*(failure for one in again.panel for failure in one.failures), *again.fused.failures)
        answers[own] = replace(again.fused, failures=failures)
    unscored = None if attempt else results.unscored.get(task.id, "The evaluation stopped before this task was done.")
    notes = attempt.notes if attempt else ()
    return TaskResult(task.id, task.line, task.kind, task.prompt, task.expected, answers, unscored, notes)


def _failures(results: Results, baseline: Results | None, tasks: Sequence[TaskResult]) -> tuple[Failure, ...]:
    """Each different error with its tasks, the most common first."""
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for task in tasks:
        errors = [failure for answer in task.answers.values() for failure in answer.failures]
        left_out = (stage.unscored.get(task.id) for stage in (results, baseline) if stage)
        for error in (*errors, *(f"Not scored: {why}" for why in left_out if why)):
            found[error][task.id] = None
    return tuple(sorted((Failure(error, tuple(ids)) for error, ids in found.items()), key=lambda one: -len(one.tasks)))


def _top(answers: Mapping[str, Scored], names: Sequence[str]) -> Scored:
    """What a judge that always picks the best answer, at once and for nothing, would give."""
    panel = [answers[name] for name in names]
    cost = total_cost(one.cost_usd for one in panel)
    return Scored(max(one.score for one in panel), "", "", cost, max(one.seconds for one in panel))


def _difference(tasks: Sequence[Mapping[str, Scored]], ours: str, theirs: str) -> Difference | None:
    if not tasks or ours == theirs:
        return None
    return paired_difference((answers[ours].score, answers[theirs].score) for answers in tasks)


def _row(name: str, role: Role, tasks: Sequence[Mapping[str, Scored]], best: str) -> Row:
    own = [answers[name] for answers in tasks]
    cost = total_cost(one.cost_usd for one in own)
    # A refusal that took no time would make a model look quick.
    seconds = [one.seconds for one in own if one.text or role == "ceiling"]
    return Row(
        name,
        role,
        len(own),
        fmean(one.score for one in own),
        cost,
        None if cost is None else cost / len(own),
        percentile(seconds, 0.5),
        percentile(seconds, 0.95),
        _difference(tasks, name, best),
        sum(bool(one.failures) for one in own),
        sum(one.truncated for one in own),
        sum(one.unmarked for one in own),
        sum(one.not_run for one in own),
    )
