"""One run, from its plan to its `Run`."""

import asyncio
from dataclasses import replace

from openprism.base.redaction import Redactor
from openprism.core.events import AnswerText, Finished, Graded, Listener, Started
from openprism.core.families import distinct, grade
from openprism.core.messages import Material
from openprism.core.request import Plan, Source
from openprism.core.results import Run
from openprism.core.wording import drafts, failure_line
from openprism.engine.budget import output_cap, share_out
from openprism.engine.judge.brief import Brief
from openprism.engine.judge.names import Names
from openprism.engine.judge.writer import Writing, judge, unjudged
from openprism.engine.panel import Panel
from openprism.engine.prompts import with_material, with_system
from openprism.engine.state import RunState
from openprism.engine.strategies.bakeoff import bake_off
from openprism.engine.strategies.verify import judge_and_verify
from openprism.engine.windows import reachable
from openprism.errors import OpenPrismError, UsageError

_SOURCE_SECONDS = 20.0
_STRICT_ADVICE = "Seat models of more makers, lower OPENPRISM_MIN_FAMILIES, or turn OPENPRISM_STRICT off."


async def fuse(plan: Plan, emit: Listener, redactor: Redactor, hurry: asyncio.Event | None = None) -> Run:
    """Run the plan. Once `Started` is out, `Finished` always follows, even on a cancel.

    Setting `hurry` stops the wait for the rest of the panel as soon as the family floor holds.
    """
    state = RunState(plan, emit, redactor)
    _keep_ceiling(state)
    emit(Started(state.run(), plan.judge.ref if plan.judge else None))
    try:
        run = await _stages(state, hurry)
    except BaseException:
        emit(Finished(state.run(status="interrupted", error="The run was interrupted.")))
        raise
    emit(Finished(run))
    return run


def _keep_ceiling(state: RunState) -> None:
    if state.plan.max_cost is not None:
        state.cap, state.budgets = share_out(state.plan, state.conversation)


async def _stages(state: RunState, hurry: asyncio.Event | None) -> Run:
    plan = state.plan
    if not plan.answers:
        if refusal := _refusal_before_spending(state):
            return refusal
        if plan.sources:
            await _gather_evidence(state)
            try:
                _keep_ceiling(state)
            except UsageError as error:
                return state.run(status="failed", error=str(error))
        if state.cap and any(state.cap < output_cap(plan, seat) for seat in plan.panel if seat.model.output_price):
            state.note(f"To stay under the cost ceiling, each panelist may write {state.cap:,} tokens at most.")
        if plan.solo:
            return await _solo(state)
        await Panel(state).ask(hurry)

    graded, families = grade(state.panel, plan.floor)
    state.emit(Graded(graded, families))
    if not families:
        return _nobody_answered(state)
    if graded == "stop":
        shortfall = f"Only {len(families)} of the {plan.floor} families required answered ({', '.join(families)})"
        if plan.strict:
            return state.run(status="refused", error=f"{shortfall}, so strict mode refused to judge. {_STRICT_ADVICE}")
        state.note(f"{shortfall}, so this answer was not checked across makers.")
    if plan.judge is None:
        answer = drafts(state.panel)
        state.emit(AnswerText(answer))
        return state.run(status="answered", answer=answer, answer_kind="drafts")
    if plan.request.mode == "bakeoff":
        return await bake_off(state)
    if plan.verifier:
        return await judge_and_verify(state)
    writing = await judge(state, Brief.shuffled(state))
    return writing.outcome() if writing else unjudged(state)


def _refusal_before_spending(state: RunState) -> Run | None:
    plan = state.plan
    if not plan.strict or len(families := distinct(able := reachable(plan))) >= plan.floor:
        return None
    fit = "" if len(able) == len(plan.panel) else " whose windows fit the input"
    error = (
        f"Strict mode needs {plan.floor} families, and this panel has {len(families)}{fit} "
        f"({', '.join(families) or 'none'}). Nothing was spent. {_STRICT_ADVICE}"
    )
    state.panel = [replace(reply, reason="cut", error="Not called: the run was refused.") for reply in state.panel]
    return state.run(status="refused", error=error)


def _nobody_answered(state: RunState) -> Run:
    reasons = "".join(f"\n- {failure_line(reply)}" for reply in state.panel)
    return state.run(status="failed", error=f"No panelist answered, so no judge ran.{reasons}")


async def _gather_evidence(state: RunState) -> None:
    async def gather(source: Source) -> Material | None:
        try:
            async with asyncio.timeout(state.allowed(_SOURCE_SECONDS)):
                text = await source.gather(state.plan.question)
        except (OpenPrismError, TimeoutError) as error:
            state.note(f"The panel worked without {source.name}: {str(error) or 'it did not reply in time.'}")
            return None
        state.sources.append(source.name)
        return Material(source.name, state.redactor.text(text)) if text.strip() else None

    found = await asyncio.gather(*map(gather, state.plan.sources))
    state.conversation = with_material(state.conversation, list(filter(None, found)), (), state.seed)


async def _solo(state: RunState) -> Run:
    """One model, with no panel prompt and no judge."""
    seat = state.plan.panel[0]
    writing = Writing(state, seat, Names({}), analysed=False)
    reply = await writing.run(with_system(state.conversation, seat.params.system), state.judge_budget(), index=0)
    return writing.outcome() if reply.ok or writing.committed else _nobody_answered(state)
