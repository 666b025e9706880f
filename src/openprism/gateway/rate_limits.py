"""Token buckets, by preset. They outlast a reload, so that touching a file refills none."""

import math
import time
from collections.abc import Mapping

from openprism.config.openfusion.config_file import Rate
from openprism.gateway.http_errors import HttpError


class Buckets:
    """The level of each rate limit."""

    def __init__(self) -> None:
        self._levels: dict[str, tuple[float, float]] = {}
        """Tokens left, and when."""

    def take(self, rates: Mapping[str, Rate]) -> None:
        """Take one token from each of these buckets, or none from any."""
        now = time.monotonic()
        left = {}
        for name, rate in rates.items():
            tokens, then = self._levels.get(name, (rate.burst, now))
            tokens = min(rate.burst, tokens + (now - then) * rate.rate)
            if tokens < 1:
                wait = math.ceil((1 - tokens) / rate.rate)
                message = f"The rate limit for {name} is {rate.rate:g} a second. Try again in {wait} s."
                raise HttpError(
                    429, "rate_limit_exceeded", message, {"retry-after": str(wait)}, retry_after_seconds=wait
                )
            left[name] = tokens - 1, now
        self._levels |= left
