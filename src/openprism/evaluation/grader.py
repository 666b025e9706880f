"""Scoring an answer against a rubric, by a grader that sees one answer at a time and no names."""

import json
import re
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from openprism.base.redaction import Replacements
from openprism.core.messages import Message
from openprism.core.presets import Preset, SeatSpec
from openprism.core.ranking import strength
from openprism.core.request import Request
from openprism.core.results import Reply
from openprism.core.wording import failure_line
from openprism.engine.judge.analysis import load
from openprism.engine.plan import Plan
from openprism.engine.prompts import fence
from openprism.evaluation.calls import Job, JournaledCalls, identity
from openprism.evaluation.journal import digest
from openprism.evaluation.options import Options
from openprism.prism import Prism
from openprism.prism.refs import placed

_TOP = 10
_SCORE = re.compile(rf"(\d+(?:\.\d+)?) ?(?:(?:/|out of) ?{_TOP})?")
_OBJECT = re.compile(r'\{\s*"')
_AGAIN = '\n\nAn earlier reply could not be read. Reply with the JSON object alone, with "score" as a number.'


class Grade(NamedTuple):
    """The grader's opinion of one answer."""

    score: float | None
    """From 0 to 1. None if the grader gave none, and `reason` then says why."""
    reason: str


class Grader:
    """The seat that scores rubric tasks."""

    def __init__(self, plan: Plan, caller: JournaledCalls) -> None:
        self.seat = plan.panel[0]
        self._plan = replace(plan, strict=False, max_cost=None, effort=None)
        self._caller = caller

    def plan(self, job: Job, answer: str, closing: str = "") -> Plan:
        # A judge's answer can name the panelists, which would give it away.
        names = Replacements(dict.fromkeys((seat.ref for seat in job.plan.panel), "a source"))
        text = (
            f"The request:\n{job.task.prompt}\n\nThe rubric:\n{job.task.expected[0]}\n\n"
            f"{fence('the answer to score', names.apply(answer))}{closing}"
        )
        messages = (Message("system", _instructions()), Message("user", text))
        return replace(self._plan, messages=messages, material=job.plan.material, images=job.plan.images)

    def _key(self, job: Job, answer: str, closing: str = "") -> str:
        return digest(job.inputs, job.task.expected, identity(self.seat), answer, closing)

    def has_graded(self, job: Job, answer: str) -> bool:
        return self._caller.saved_reply(self._key(job, answer), self._plan) is not None

    async def grade(self, job: Job, answer: str) -> Grade:
        for closing in ("", _AGAIN):
            plan = self.plan(job, answer, closing)
            reply = await self._caller.alone(self._key(job, answer, closing), plan, job.task.line)
            if not reply.ok:
                return Grade(None, f"The grader failed. {failure_line(reply)}")
            if grade := read_grade(reply):
                return grade
        return Grade(None, f"The grader, {self.seat.ref}, twice gave no score from 0 to {_TOP} as JSON. Try another.")


@cache
def _instructions() -> str:
    return (files("openprism.evaluation") / "grader.txt").read_text("utf-8").strip()


def read_grade(reply: Reply) -> Grade | None:
    """Only a `score` field counts, never prose. A reply that was cut off may have lost the 0 of its 10."""
    if reply.truncated:
        return None
    data = _last_object(reply.text) or {}
    found = _SCORE.fullmatch(str(data.get("score")).strip())
    if not found or float(found[1]) > _TOP:
        return None
    return Grade(float(found[1]) / _TOP, str(data.get("reasoning") or ""))


def _last_object(text: str) -> dict[str, Any] | None:
    """The last, because a grader may first quote an answer that scored itself."""
    start = end = 0
    while found := _OBJECT.search(text, end):
        start = found.start()
        try:
            end = json.JSONDecoder(strict=False).raw_decode(text, start)[1]
        except (ValueError, RecursionError):
            end = len(text)  # `load` repairs what it can of the rest.
    return load(text[start:end])


async def seat_grader(prism: Prism, options: Options, like: Plan, caller: JournaledCalls) -> tuple[Grader, list[str]]:
    """The grader, and what the reader should know about its independence."""
    assert like.judge
    seats = (*like.panel, like.judge)
    request = Request("Grade.", backend=options.backend, save=False)
    notice = ""
    if options.grader:
        spec = SeatSpec(options.grader)
    elif outsider := await (await prism.seats(request)).outsider(seats):
        spec = placed(outsider)
    else:
        # A panelist's taste for its own answer at least counts against fusion, not for it.
        judges_family = like.judge.model.family
        spec = placed(max(like.panel, key=lambda seat: (seat.model.family != judges_family, strength(seat.model))))
        notice = "The providers in use have no model from a family outside the panel and judge. "
    plan = await prism.plan(replace(request, preset=Preset("", panel=(spec,), mode="direct")), priced=True)
    grader = Grader(plan, caller)
    related = [seat.ref for seat in seats if seat.model.family == grader.seat.model.family]
    if not related:
        return grader, []
    return grader, [
        f"{notice}The grader, {grader.seat.ref}, is of the same family as {', '.join(dict.fromkeys(related))} and may "
        "favour those answers. Name an outsider with --grader."
    ]
