"""Two answers compared in both orders at once. A verdict that flips with the order is a tie."""

import asyncio
import re
from collections.abc import Sequence
from typing import NamedTuple

from openprism.core.backend import Seat
from openprism.core.events import AnswerText
from openprism.core.presets import Preset
from openprism.core.request import Request
from openprism.core.results import Reply, Run
from openprism.core.wording import drafts, usd
from openprism.engine.ceiling import Budget
from openprism.engine.judge.brief import Brief
from openprism.engine.judge.judge import unjudged
from openprism.engine.judge.writer import AnswerWriter, cap_advice
from openprism.engine.panel import ask_panel
from openprism.engine.plan import Plan, PlannedCall, Strategy
from openprism.engine.prompts import prompt
from openprism.engine.reseating import Reseating
from openprism.engine.state import RunState
from openprism.engine.windows import overflow
from openprism.errors import UsageError

# Only a line that is the verdict counts, never a word in the reasons.
_VERDICT = re.compile(r"^[\W_]*winner[\W_]*(?:panelist )?(a|b|tie)[\W_]*?$", re.IGNORECASE | re.MULTILINE)


class _Verdict(NamedTuple):
    winner: Reply | None
    reasons: str


class _Comparison(Brief):
    def expects_analysis(self, seat: Seat) -> bool:
        return False

    def is_short_for(self, seat: Seat) -> bool:
        return False

    def instructions(self, seat: Seat) -> list[str]:
        return [prompt("judge_rules"), prompt("judge_bakeoff")]


class Bakeoff(Strategy):
    """Two panelists, and a judge that names a winner."""

    needs_families = False
    gives_tools = False

    def fits(self, request: Request, preset: Preset) -> bool:
        return request.mode == "bakeoff"

    def check(self, plan: Plan) -> Sequence[str]:
        assert plan.judge
        if len(plan.answers or plan.panel) != 2:
            raise UsageError("A bake-off compares exactly two models.", hint="Name both, as provider/model.")
        for call in self.calls(plan):
            if why := overflow(plan, call.seat):
                raise UsageError(f"{call.seat.ref} cannot take this bake-off. {why}")
        if any(seat.model == plan.judge.model for seat in plan.panel):
            return [f"The judge, {plan.judge.ref}, is one of the two. It sees no names, but may favour itself."]
        return ()

    def calls(self, plan: Plan) -> list[PlannedCall]:
        return [*plan.panel_calls(), plan.judge_call(), plan.judge_call()]

    async def run(self, state: RunState) -> Run:
        if ended := await ask_panel(state, waits_for_all=True):
            return ended
        first, second = state.panel
        if not (first.ok and second.ok):
            return unjudged(state, "Only one model answered, so there was nothing to compare.")
        budget = state.judge_budget()
        async with asyncio.TaskGroup() as group:
            tasks = [
                group.create_task(_compare(state, _Comparison(state, order), budget and Budget(budget.usd / 2)))
                for order in ((first, second), (second, first))
            ]
        one, other = (task.result() for task in tasks)
        if one is None or other is None:
            return unjudged(state, "The judge did not give a verdict in both orders, so there is no winner.")
        return _announce(state, one, other)


def _announce(state: RunState, one: _Verdict, other: _Verdict) -> Run:
    winner = None
    if one.winner is not other.winner:
        headline = "Tie: the verdict changed with the order of the answers."
    elif one.winner is None:
        headline = "Tie, in both orders."
    else:
        winner = one.winner.model
        headline = f"Winner: {winner}, in both orders."
    first, second = state.panel
    sections = [
        headline,
        "\n".join(f"- {reply.model}: {reply.seconds:.1f} s, {usd(reply.cost_usd)}" for reply in state.panel),
        f"With {first.model} first: {one.reasons}",
        f"With {second.model} first: {other.reasons}",
        drafts(state.panel),
    ]
    answer = "\n\n".join(sections)
    state.emit(AnswerText(answer))
    return state.run(status="answered", answer=answer, answer_kind="comparison", winner=winner)


async def _compare(state: RunState, brief: Brief, budget: Budget | None) -> _Verdict | None:
    assert state.plan.judge
    seating = Reseating(state, state.plan.judge, None)
    while True:
        seat = seating.seat
        writer = AnswerWriter(state, seat, brief.names, analysed=False, held=True)
        reply = await writer.run(brief.messages(seat, budget), budget)
        if not await seating.moves_on(reply, budget):
            break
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
