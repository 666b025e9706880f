"""One line of the doctor's report."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    check: str
    status: Literal["ok", "warn", "fail"]
    detail: str
    fix: str | None = None
    """The next step. Every failure has one."""
