"""What an evaluation still has to buy, and what that may cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from openprism.engine.budget import estimate
from openprism.engine.plan import Plan
from openprism.evaluation.calls import Caller, Job, panel_alone
from openprism.evaluation.grader import Grader
from openprism.evaluation.jobs import self_ensemble


@dataclass(frozen=True, slots=True)
class Outlook:
    tasks: int
    saved_tasks: int
    """Those that need no more calls."""
    calls: int
    """Before retries, repairs and tool turns, as are the costs."""
    low_usd: float | None
    """With short answers. None if a seat has no known price, as is `high_usd`."""
    high_usd: float | None
    """With every answer at its output cap."""
    unpriced: tuple[str, ...]


class Forecast:
    def __init__(self, caller: Caller, grader: Grader | None, ceiling: float | None) -> None:
        self._caller = caller
        self._grader = grader
        self._ceiling = ceiling
        self._unpriced: dict[str, None] = {}
        self._checked: set[tuple[str, ...]] = set()

    def over(self, jobs: Sequence[Job], self_baseline: bool) -> Outlook:
        """Raises UsageError if the ceiling cannot be kept, or is too low for one task."""
        seats = jobs[0].plan.panel if self_baseline else ()
        # Which model is best is not known yet, unless an earlier evaluation has already sampled it.
        seats = tuple(seat for seat in seats if self._caller.saved_panel(self_ensemble(jobs[0], seat))) or seats
        saved = calls = 0
        low = high = 0.0
        for job in jobs:
            needs = [self._needs(job)]
            if options := [self._needs(self_ensemble(job, seat)) for seat in seats]:
                counts, lows, highs = zip(*options, strict=True)
                needs.append((max(counts), min(lows), max(highs)))
            saved += not any(count for count, _, _ in needs)
            for count, least, most in needs:
                calls, low, high = calls + count, low + least, high + most
        known = not self._unpriced
        return Outlook(len(jobs), saved, calls, low if known else None, high if known else None, tuple(self._unpriced))

    def _needs(self, job: Job) -> tuple[int, float, float]:
        """The calls that the journal cannot answer, and their least and greatest cost."""
        rows = [(0, 0.0, 0.0), *self._purchases(job)]
        return sum(row[0] for row in rows), sum(row[1] for row in rows), sum(row[2] for row in rows)

    def _purchases(self, job: Job) -> Iterator[tuple[int, float, float]]:
        plan, panel = job.plan, self._caller.saved_panel(job)
        missing = tuple(seat for at, seat in enumerate(plan.panel) if at not in panel)
        fused = None if missing else self._caller.saved_fusion(job, panel)
        if not panel:
            yield self._purchase(plan)
        elif not fused:
            yield self._purchase(replace(plan, answers=tuple(panel.values())))
            if missing:
                yield self._purchase(panel_alone(plan, missing))
        if self._grader and job.task.kind == "rubric":
            answers = {reply.text for reply in panel.values() if reply.ok} | {fused.answer if fused else None}
            for answer in filter(None, answers):
                if not self._grader.has_graded(job, answer):
                    yield self._purchase(self._grader.plan(job, answer))
            if unwritten := len(missing) + (fused is None):
                least, most = self._cost(self._grader.plan(job, ""))
                reading = self._grader.seat.model.cost(plan.max_tokens, 0) or 0
                yield unwritten, unwritten * least, unwritten * (most + reading)

    def _purchase(self, plan: Plan) -> tuple[int, float, float]:
        return sum(call.certain for call in plan.calls()), *self._cost(plan)

    def _cost(self, plan: Plan) -> tuple[float, float]:
        seats = tuple(seat.ref for seat in (*plan.panel, plan.judge) if seat)
        if self._ceiling is not None and seats not in self._checked:
            self._checked.add(seats)
            estimate(replace(plan, max_cost=self._ceiling))
        found = estimate(plan)
        self._unpriced |= dict.fromkeys(found.unpriced)
        return found.low_usd or 0, found.high_usd or 0
