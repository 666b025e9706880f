"""The arithmetic of a report. A score runs from 0 (wrong) to 1 (right)."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean, pstdev

_Z = 1.959964
_SEARCHABLE = 12
"""Seats. Every subset of this many can be tried at once."""


@dataclass(frozen=True, slots=True)
class Difference:
    """A mean difference in score on the same tasks, and its 95% interval."""

    mean: float
    low: float
    high: float


def paired_difference(pairs: Iterable[tuple[float, float]]) -> Difference:
    """Bonett and Price's adjusted Wald interval, widened from the normal to Student's t.

    It adds one imagined win and one imagined loss, so that a few tasks, or tasks that all tie, never look certain.
    """
    differences = [ours - theirs for ours, theirs in pairs]
    padded = [*differences, 1.0, -1.0]
    centre, margin = fmean(padded), _t(len(differences) - 1) * pstdev(padded) / math.sqrt(len(padded))
    return Difference(round(fmean(differences), 12), max(-1.0, centre - margin), min(1.0, centre + margin))


def _t(freedom: int) -> float:
    """The 97.5th percentile of Student's t: from the table at first, then by the Cornish-Fisher series."""
    if freedom < 5:
        return (math.inf, 12.706, 4.303, 3.182, 2.776)[freedom]
    return _Z + 2.3723 / freedom + 2.8225 / freedom**2 + 2.5558 / freedom**3


def percentile(values: Iterable[float], share: float) -> float | None:
    """By nearest rank, so it is a value that was seen."""
    ordered = sorted(values)
    return ordered[math.ceil(share * len(ordered)) - 1] if ordered else None


def smallest_cover(scores: Iterable[Sequence[float]], preferred: Sequence[int]) -> list[int]:
    """The fewest seats that hold the top score of every task. Of equally few, those early in `preferred`."""
    needs = {frozenset(seat for seat in preferred if row[seat] == max(row)) for row in scores if max(row)}

    def covers(seats: Sequence[int]) -> bool:
        return not any(need.isdisjoint(seats) for need in needs)

    pool = list(preferred)
    for seat in reversed(preferred):
        if len(pool) > _SEARCHABLE and covers([other for other in pool if other != seat]):
            pool.remove(seat)
    if len(pool) > _SEARCHABLE:
        return sorted(pool)
    return sorted(next(seats for size in range(len(pool) + 1) for seats in combinations(pool, size) if covers(seats)))
