"""Whether a failed attempt is made again, and after how long."""

import random

from openprism.core.backend import CallError

_ATTEMPTS = 4
_WAITS = (0.4, 0.8, 1.6, 4, 8, 16, 32)
"""Seconds. Together they outlast a limit that is counted by the minute."""


def wait_after(error: CallError, attempt: int) -> float | None:
    """None if it should not be tried again."""
    if not error.transient or attempt >= _attempts(error):
        return None
    if error.retry_after is not None:
        return error.retry_after
    return _WAITS[attempt - 1] * random.uniform(1, 1.25)


def _attempts(error: CallError) -> int:
    limited_for_unknown_time = error.reason == "rate_limited" and error.retry_after is None
    if error.crowded or limited_for_unknown_time:
        return len(_WAITS) + 1
    return _ATTEMPTS
