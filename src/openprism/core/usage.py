"""What a provider counts for one call."""

from typing import NamedTuple


class Usage(NamedTuple):
    """Totals for this call so far; a later one replaces an earlier one. Output includes reasoning."""

    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None = None
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    """Like `cached_tokens`, a part of `input_tokens`."""
    reasoning_tokens: int = 0
    """A part of `output_tokens`."""
