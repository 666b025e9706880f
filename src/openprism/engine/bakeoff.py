"""Two answers compared in both orders at once. A verdict that flips with the order is a tie."""

import asyncio
import re
from typing import NamedTuple

from openprism.engine.briefing import Brief
from openprism.engine.budget import Purse
from openprism.engine.context import Context
from openprism.engine.events import AnswerText
from openprism.engine.judging import Writing, cap_advice, unjudged
from openprism.engine.results import Reply, Run
from openprism.engine.summary import drafts, usd

# Only a line that is the verdict counts, never a word in the reasons.
_VERDICT = re.compile(r"^[\W_]*winner[\W_]*(?:panelist )?(a|b|tie)[\W_]*?$", re.IGNORECASE | re.MULTILINE)


class _Verdict(NamedTuple):
    winner: Reply | None
    reasons: str


async def bake_off(context: Context) -> Run:
    first, second = context.panel
    if not (first.ok and second.ok):
        return unjudged(context, "Only one model answered, so there was nothing to compare.")
    purse = context.judge_purse()
    async with asyncio.TaskGroup() as group:
        tasks = [
            group.create_task(_compare(context, Brief(context, order), Purse(purse.usd / 2) if purse else None))
            for order in ((first, second), (second, first))
        ]
    one, other = (task.result() for task in tasks)
    if one is None or other is None:
        return unjudged(context, "The judge did not give a verdict in both orders, so there is no winner.")

    winner = one.winner if one.winner is other.winner else None
    if winner:
        headline = f"Winner: {winner.model}, in both orders."
    elif one.winner is other.winner:
        headline = "Tie, in both orders."
    else:
        headline = "Tie: the verdict changed with the order of the answers."
    sections = [
        headline,
        "\n".join(f"- {reply.model}: {reply.seconds:.1f} s, {usd(reply.cost_usd)}" for reply in context.panel),
        f"With {first.model} first: {one.reasons}",
        f"With {second.model} first: {other.reasons}",
        drafts(context.panel),
    ]
    answer = "\n\n".join(sections)
    context.emit(AnswerText(answer))
    return context.run(
        status="answered", answer=answer, answer_kind="comparison", winner=winner.model if winner else None
    )


async def _compare(context: Context, brief: Brief, purse: Purse | None) -> _Verdict | None:
    seat = context.plan.judge
    assert seat
    reply = await Writing(context, seat, brief.names, analysed=False, held=True).run(brief.messages(seat, purse), purse)
    if not reply.ok:
        context.note(f"The judge, {seat.ref}, failed ({reply.reason}): {reply.error}")
        return None
    verdicts = list(_VERDICT.finditer(reply.text))
    if not verdicts:
        advice = cap_advice(context) if reply.truncated else "Try a stronger judge."
        context.note(f"The judge, {seat.ref}, did not end with a verdict line. {advice}")
        return None
    line = verdicts[-1]
    reasons = (reply.text[: line.start()] + reply.text[line.end() :]).strip() or "no reasons given."
    return _Verdict(brief.answers.get(line[1].upper()), brief.names.restore(reasons))
