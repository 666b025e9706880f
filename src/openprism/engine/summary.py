"""The few lines about a run that every front reports in the same words."""

from collections.abc import Sequence

from openprism.engine.backend import Model
from openprism.engine.results import Reply, Run


def usd(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    if 0 < cost < 0.0001:
        return "under $0.0001"
    return f"${cost:.4f}" if 0 < cost < 1 else f"${cost:.2f}"


def cost_of(run: Run) -> str:
    if run.cost_usd is None and run.known_cost_usd:
        return f"at least {usd(run.known_cost_usd).removeprefix('under ')} (some calls have no known cost)"
    return usd(run.cost_usd)


def grade_line(run: Run) -> str:
    answered = sum(reply.ok for reply in run.panel)
    count = len(run.families)
    families = f"{count} {'family' if count == 1 else 'families'}" + (f" ({', '.join(run.families)})" if count else "")
    checked = {None: "", True: "; verified", False: "; NOT verified"}[run.verified]
    return f"Grade: {run.grade}. {answered} of {len(run.panel)} answered, {families}{checked}."


def author(reply: Reply) -> str:
    """The ref, with the model that really answered where that says more."""
    real = reply.answered_by
    return f"{reply.model} ({real})" if real and not reply.model.endswith(real) else reply.model


def footer(run: Run) -> str:
    parts = [f"Judge: {author(run.judge)}"] if run.judge and run.judge.ok else ["Not judged"]
    if run.seconds is not None:
        parts.append(f"{run.seconds:.1f} s")
    return ", ".join([*parts, cost_of(run), f"run {run.id}"])


def failure_line(reply: Reply) -> str:
    return f"{reply.model}: {_failure(reply)}"


def _failure(reply: Reply) -> str:
    return f"{reply.reason or 'unfinished'}: {reply.error or 'The run ended before it answered.'}"


def price_of(model: Model) -> str:
    if model.input_price is None or model.output_price is None:
        return "price unknown"
    if not (model.input_price or model.output_price):
        return "free"
    return f"${model.input_price:.4g} in, ${model.output_price:.4g} out per 1M"


def reply_line(reply: Reply) -> str:
    """A panelist's outcome, as one line."""
    if not reply.ok:
        return failure_line(reply)
    counted = reply.input_tokens is not None and reply.output_tokens is not None
    parts = [
        f"{reply.seconds or 0:.1f} s",
        f"{reply.input_tokens:,} tokens in, {reply.output_tokens:,} out" if counted else "tokens unknown",
        usd(reply.cost_usd),
        *["truncated"] * reply.truncated,
    ]
    return f"{reply.model} ({reply.family}): {', '.join(parts)}"


def check_line(reply: Reply) -> str:
    assert reply.check
    return f"{reply.model}: {'passed' if reply.check.passed else 'failed'} the check ({reply.check.summary})"


def drafts(panel: Sequence[Reply]) -> str:
    """Every panelist's answer under its name."""
    return "\n\n".join(
        f"=== {reply.model} ===\n{reply.text if reply.ok else f'[ERROR: {_failure(reply)}]'}" for reply in panel
    )
