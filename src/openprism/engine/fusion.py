"""One run, from its plan to its `Run`."""

import asyncio
from dataclasses import replace

from openprism.engine.bakeoff import bake_off
from openprism.engine.briefing import Brief
from openprism.engine.budget import output_cap, share_out
from openprism.engine.context import Context
from openprism.engine.events import AnswerText, Finished, Graded, Listener, Started
from openprism.engine.families import distinct, grade
from openprism.engine.fitting import reachable
from openprism.engine.judging import Writing, judge, unjudged
from openprism.engine.messages import Material
from openprism.engine.names import Names
from openprism.engine.panel import Panel
from openprism.engine.prompting import with_material, with_system
from openprism.engine.replacing import Redactor
from openprism.engine.request import Plan, Source
from openprism.engine.results import Run
from openprism.engine.summary import drafts, failure_line
from openprism.engine.verifying import judge_and_verify
from openprism.errors import OpenPrismError, UsageError

_SOURCE_SECONDS = 20.0
_STRICT_ADVICE = "Seat models of more makers, lower OPENPRISM_MIN_FAMILIES, or turn OPENPRISM_STRICT off."


async def fuse(plan: Plan, emit: Listener, redactor: Redactor, hurry: asyncio.Event | None = None) -> Run:
    """Run the plan. Once `Started` is out, `Finished` always follows, even on a cancel.

    Setting `hurry` stops the wait for the rest of the panel as soon as the family floor holds.
    """
    context = Context(plan, emit, redactor)
    _keep_ceiling(context)
    emit(Started(context.run(), plan.judge.ref if plan.judge else None))
    try:
        run = await _stages(context, hurry)
    except BaseException:
        emit(Finished(context.run(status="interrupted", error="The run was interrupted.")))
        raise
    emit(Finished(run))
    return run


def _keep_ceiling(context: Context) -> None:
    if context.plan.max_cost is not None:
        context.cap, context.purses = share_out(context.plan, context.conversation)


async def _stages(context: Context, hurry: asyncio.Event | None) -> Run:
    plan = context.plan
    if not plan.answers:
        if refusal := _refusal_before_spending(context):
            return refusal
        if plan.sources:
            await _gather_evidence(context)
            try:
                _keep_ceiling(context)
            except UsageError as error:
                return context.run(status="failed", error=str(error))
        if context.cap and any(context.cap < output_cap(plan, seat) for seat in plan.panel if seat.model.output_price):
            context.note(f"To stay under the cost ceiling, each panelist may write {context.cap:,} tokens at most.")
        if plan.solo:
            return await _solo(context)
        await Panel(context).ask(hurry)

    graded, families = grade(context.panel, plan.floor)
    context.emit(Graded(graded, families))
    if not families:
        return _nobody_answered(context)
    if graded == "stop":
        shortfall = f"Only {len(families)} of the {plan.floor} families required answered ({', '.join(families)})"
        if plan.strict:
            return context.run(
                status="refused", error=f"{shortfall}, so strict mode refused to judge. {_STRICT_ADVICE}"
            )
        context.note(f"{shortfall}, so this answer was not checked across makers.")
    if plan.judge is None:
        answer = drafts(context.panel)
        context.emit(AnswerText(answer))
        return context.run(status="answered", answer=answer, answer_kind="drafts")
    if plan.request.mode == "bakeoff":
        return await bake_off(context)
    if plan.verifier:
        return await judge_and_verify(context)
    writing = await judge(context, Brief.shuffled(context))
    return writing.outcome() if writing else unjudged(context)


def _refusal_before_spending(context: Context) -> Run | None:
    plan = context.plan
    if not plan.strict or len(families := distinct(able := reachable(plan))) >= plan.floor:
        return None
    fit = "" if len(able) == len(plan.panel) else " whose windows fit the input"
    error = (
        f"Strict mode needs {plan.floor} families, and this panel has {len(families)}{fit} "
        f"({', '.join(families) or 'none'}). Nothing was spent. {_STRICT_ADVICE}"
    )
    context.panel = [replace(reply, reason="cut", error="Not called: the run was refused.") for reply in context.panel]
    return context.run(status="refused", error=error)


def _nobody_answered(context: Context) -> Run:
    reasons = "".join(f"\n- {failure_line(reply)}" for reply in context.panel)
    return context.run(status="failed", error=f"No panelist answered, so no judge ran.{reasons}")


async def _gather_evidence(context: Context) -> None:
    async def gather(source: Source) -> Material | None:
        try:
            async with asyncio.timeout(context.allowed(_SOURCE_SECONDS)):
                text = await source.gather(context.plan.question)
        except (OpenPrismError, TimeoutError) as error:
            context.note(f"The panel worked without {source.name}: {str(error) or 'it did not reply in time.'}")
            return None
        context.sources.append(source.name)
        return Material(source.name, context.redactor.text(text)) if text.strip() else None

    found = await asyncio.gather(*map(gather, context.plan.sources))
    context.conversation = with_material(context.conversation, list(filter(None, found)), (), context.seed)


async def _solo(context: Context) -> Run:
    """One model, with no panel prompt and no judge."""
    seat = context.plan.panel[0]
    writing = Writing(context, seat, Names({}), analysed=False)
    reply = await writing.run(with_system(context.conversation, seat.params.system), context.judge_purse(), index=0)
    return writing.outcome() if reply.ok or writing.committed else _nobody_answered(context)
