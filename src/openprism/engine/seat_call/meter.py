"""Adding up one seat's tokens and cost over its attempts and tool turns."""

from dataclasses import dataclass

from openprism.core.backend import Model, Usage


@dataclass(slots=True)
class Meter:
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    unmetered: bool = False

    def add(self, model: Model, usage: Usage | None, *, whole: bool) -> float | None:
        """Count one billed attempt, and return its cost if all of that is known.

        An attempt that broke off (`whole` is false) may have run on past its last usage report.
        """
        usage = usage or Usage(None, None)
        if usage.input_tokens is not None:
            self.input_tokens = (self.input_tokens or 0) + usage.input_tokens
        if usage.output_tokens is not None:
            self.output_tokens = (self.output_tokens or 0) + usage.output_tokens
        free = model.input_price == model.output_price == 0
        cost = usage.cost_usd
        if cost is None and (free or None not in (usage.input_tokens, usage.output_tokens)):
            cost = model.cost(usage.input_tokens or 0, usage.output_tokens or 0, usage.cached_tokens)
        if cost is not None:
            self.cost_usd = round((self.cost_usd or 0) + cost, 10)
        if cost is None or not (whole or free):
            self.unmetered = True
            return None
        return cost
