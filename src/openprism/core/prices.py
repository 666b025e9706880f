"""What tokens cost."""

from datetime import datetime
from typing import NamedTuple

_USUAL_WRITE = 1.25
"""Times the input price: what the providers that bill for writing to their cache ask."""


class Rates(NamedTuple):
    """USD per million tokens of each kind. A rate that is not known is None."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    reasoning: float | None = None

    @property
    def read(self) -> float:
        return self.input if self.cache_read is None else self.cache_read

    @property
    def write(self) -> float:
        """A figure below the input price is only for the storage."""
        if self.cache_write is None:
            return self.input * _USUAL_WRITE
        return max(self.input, self.cache_write)

    @property
    def thought(self) -> float:
        return self.reasoning or self.output


class LongPrompt(NamedTuple):
    """The rates of a whole call whose input is over so many tokens."""

    above: int
    rates: Rates


class Peak(NamedTuple):
    """The rates between two times of day, in minutes after midnight UTC."""

    start: int
    end: int
    weekdays: tuple[int, ...]
    """Monday is 0."""
    rates: Rates

    def holds(self, moment: datetime) -> bool:
        minute = moment.hour * 60 + moment.minute
        return moment.weekday() in self.weekdays and (minute - self.start) % 1440 < (self.end - self.start) % 1440
