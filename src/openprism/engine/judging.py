"""Getting one answer out of a judge, or out of a panelist that stands in for one."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import replace

from openprism.engine.backend import End, Seat
from openprism.engine.briefing import Brief
from openprism.engine.budget import Purse
from openprism.engine.calling import Sitting
from openprism.engine.context import Context
from openprism.engine.events import AnswerText, Event, JudgeStarted
from openprism.engine.messages import Message, Params
from openprism.engine.names import Names
from openprism.engine.prompting import prompt, with_system
from openprism.engine.results import Reply, Run
from openprism.engine.seating import strength
from openprism.engine.splitting import Splitter
from openprism.engine.summary import unjudged_text


class Writing:
    """One seat writing the final answer, streamed as it comes unless `held`."""

    def __init__(self, context: Context, seat: Seat, names: Names, *, analysed: bool, held: bool = False) -> None:
        self._context = context
        self._names = names
        self._analysed = analysed
        self._held = held
        self.seat = seat
        self.split = self._new_splitter()
        self.reply = Reply(seat.ref, seat.model.family)
        self.end = End()

    def _new_splitter(self) -> Splitter:
        # A user who writes of "Panelist A" means their own.
        texts = (message.text for message in self._context.conversation)
        rename = not any("Panelist " in text or self._names.mentioned_in(text) for text in texts)
        return Splitter(
            self._emit_held if self._held else self._context.emit,
            self._names,
            expect_analysis=self._analysed,
            rename_answer=rename,
        )

    def _emit_held(self, event: Event) -> None:
        if not isinstance(event, AnswerText):
            self._context.emit(event)

    def begin(self) -> None:
        self.split = self._new_splitter()
        self._context.emit(JudgeStarted(self.seat.ref))

    def feed(self, text: str) -> None:
        self.split.feed(text)

    @property
    def committed(self) -> bool:
        return self._context.plan.request.streamed and not self._held and bool(self.split.answer)

    async def run(self, messages: Sequence[Message], purse: Purse | None, index: int | None = None) -> Reply:
        context, plan = self._context, self._context.plan
        if (shape := self.seat.params.response_format) and shape.get("type") != "text":
            # Not every backend can enforce a format, and some that can insist that the prompt asks for it.
            messages = with_system(messages, f"{prompt('json_only')} {json.dumps(shape)}")
        sitting = Sitting(context, self.seat, index, purse=purse, holds_client_tools=True, reader=self)
        try:
            reply = await sitting.run(messages, plan.judge_timeout)
        except asyncio.CancelledError:
            context.record(index, sitting.cut())
            raise
        if reply.ok or self.committed:
            self.split.finish(broke_off=reply.truncated or not reply.ok)
        self.end = sitting.end
        # A few words that end at the analysis are an answer only if the judge chose to stop there.
        unanswered = not self.split.answer or (self.split.only_preamble and reply.truncated)
        if reply.ok and unanswered and not self.end.tool_calls:
            advice = cap_advice(context) if reply.truncated else "Try another judge."
            reply = replace(reply, ok=False, reason="empty", error=f"It wrote an analysis but no answer. {advice}")
        self.reply = reply
        context.record(index, reply)
        return reply

    def outcome(self) -> Run:
        context, reply = self._context, self.reply
        written = {"answer": self.split.answer, "analysis": self.split.analysis}
        if not reply.ok:
            error = f"{reply.model} failed after its answer began, so the answer is incomplete: {reply.error}"
            return context.run(status="unjudged", answer_kind="broken_off", error=error, **written)
        self.note_analysis()
        calls = tuple(replace(call, arguments=context.redactor.text(call.arguments)) for call in self.end.tool_calls)
        echo = self.end.echo if calls else None
        run = context.run(status="answered", answer_kind="whole", tool_calls=calls, echo=echo, **written)
        return cut_off(context, run, reply.model) if reply.truncated else run

    def note_analysis(self) -> None:
        if not self._analysed:
            return
        if not self.split.analysis:
            self._context.note("The judge gave no usable analysis.")
        elif not self.split.whole:
            self._context.note("Part of the judge's analysis is missing.")
        if self.split.only_preamble:
            self._context.note(
                "The judge wrote nothing after its analysis, so this may not be a whole answer. Try `rejudge`."
            )


def cut_off(context: Context, run: Run, model: str) -> Run:
    """The run as unfinished, because its answer ends at the output cap of the model that wrote it."""
    again = "ask again" if context.plan.solo or context.plan.verifier else "ask again or run `openprism rejudge`"
    error = f"{model} was cut off at its output limit, so the answer is incomplete. {cap_advice(context)} Then {again}."
    return replace(run, status="unjudged", answer_kind="cut_off", error=error)


def cap_advice(context: Context) -> str:
    if context.plan.max_cost is None:
        return "Raise OPENPRISM_MAX_TOKENS."
    return "Raise the cost ceiling or OPENPRISM_MAX_TOKENS."


async def judge(context: Context, brief: Brief, *, held: bool = False) -> Writing | None:
    """The writing that finished, or that got too far to be replaced. None if no judge managed either."""
    assert context.plan.judge
    seat = context.plan.judge
    stand_ins = _stand_ins(context)
    if not brief.fits(seat) and (roomy := next(filter(brief.fits, stand_ins), None)):
        context.note(f"The answers do not fit the window of {seat.ref}, so {roomy.ref} judged instead.")
        seat = roomy
    writing = await _try(context, brief, seat, held)
    if writing.reply.ok or writing.committed:
        return writing
    failure = f"The judge, {seat.ref}, failed ({writing.reply.reason}): {writing.reply.error}"
    others = [other for other in stand_ins if other.model != seat.model]
    if not others or not context.allowed(1):
        context.note(failure)
        return None
    seat = next(filter(brief.fits, others), others[0])
    context.note(f"{failure} The panelist {seat.ref} judged instead.")
    writing = await _try(context, brief, seat, held)
    if writing.reply.ok or writing.committed:
        return writing
    context.note(f"{seat.ref} also failed as judge ({writing.reply.reason}): {writing.reply.error}")
    return None


async def _try(context: Context, brief: Brief, seat: Seat, held: bool) -> Writing:
    writing = Writing(context, seat, brief.names, analysed=brief.expects_analysis(seat), held=held)
    purse = context.judge_purse()
    await writing.run(brief.messages(seat, purse), purse)
    return writing


def _stand_ins(context: Context) -> list[Seat]:
    """The panelists that answered, best first, with the judge's instructions in place of their own."""
    plan = context.plan
    assert plan.judge
    answered = {reply.model: reply for reply in context.panel if reply.ok}
    params = Params(system=plan.judge.params.system, response_format=plan.judge.params.response_format)
    seats = [
        replace(seat, params=params)
        for seat in plan.panel
        if seat.ref in answered and (seat.backend.abilities.function_calls or not plan.request.client_tools)
    ]
    return sorted(seats, key=lambda seat: (not answered[seat.ref].truncated, strength(seat.model)), reverse=True)


def unjudged(context: Context, error: str = "No judge finished, so these are the panel's own answers.") -> Run:
    """The paid answers, marked so that nobody takes them for a verdict."""
    answer = unjudged_text(error, context.panel)
    context.emit(AnswerText(answer))
    verified = False if context.plan.verifier else None
    return context.run(status="unjudged", answer=answer, answer_kind="drafts", error=error, verified=verified)
