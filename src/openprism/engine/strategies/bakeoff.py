"""Two answers compared in both orders at once. A verdict that flips with the order is a tie."""

import asyncio
import re
from typing import NamedTuple

from openprism.core.events import AnswerText
from openprism.core.results import Reply, Run
from openprism.core.wording import drafts, usd
from openprism.engine.budget import Budget
from openprism.engine.judge.brief import Brief
from openprism.engine.judge.writer import Writing, cap_advice, unjudged
from openprism.engine.state import RunState

# Only a line that is the verdict counts, never a word in the reasons.
_VERDICT = re.compile(r"^[\W_]*winner[\W_]*(?:panelist )?(a|b|tie)[\W_]*?$", re.IGNORECASE | re.MULTILINE)


class _Verdict(NamedTuple):
    winner: Reply | None
    reasons: str


async def bake_off(state: RunState) -> Run:
    first, second = state.panel
    if not (first.ok and second.ok):
        return unjudged(state, "Only one model answered, so there was nothing to compare.")
    budget = state.judge_budget()
    async with asyncio.TaskGroup() as group:
        tasks = [
            group.create_task(_compare(state, Brief(state, order), Budget(budget.usd / 2) if budget else None))
            for order in ((first, second), (second, first))
        ]
    one, other = (task.result() for task in tasks)
    if one is None or other is None:
        return unjudged(state, "The judge did not give a verdict in both orders, so there is no winner.")

    winner = one.winner if one.winner is other.winner else None
    if winner:
        headline = f"Winner: {winner.model}, in both orders."
    elif one.winner is other.winner:
        headline = "Tie, in both orders."
    else:
        headline = "Tie: the verdict changed with the order of the answers."
    sections = [
        headline,
        "\n".join(f"- {reply.model}: {reply.seconds:.1f} s, {usd(reply.cost_usd)}" for reply in state.panel),
        f"With {first.model} first: {one.reasons}",
        f"With {second.model} first: {other.reasons}",
        drafts(state.panel),
    ]
    answer = "\n\n".join(sections)
    state.emit(AnswerText(answer))
    return state.run(
        status="answered", answer=answer, answer_kind="comparison", winner=winner.model if winner else None
    )


async def _compare(state: RunState, brief: Brief, budget: Budget | None) -> _Verdict | None:
    seat = state.plan.judge
    assert seat
    reply = await Writing(state, seat, brief.names, analysed=False, held=True).run(brief.messages(seat, budget), budget)
    if not reply.ok:
        state.note(f"The judge, {seat.ref}, failed ({reply.reason}): {reply.error}")
        return None
    verdicts = list(_VERDICT.finditer(reply.text))
    if not verdicts:
        advice = cap_advice(state) if reply.truncated else "Try a stronger judge."
        state.note(f"The judge, {seat.ref}, did not end with a verdict line. {advice}")
        return None
    line = verdicts[-1]
    reasons = (reply.text[: line.start()] + reply.text[line.end() :]).strip() or "no reasons given."
    return _Verdict(brief.answers.get(line[1].upper()), brief.names.restore(reasons))
