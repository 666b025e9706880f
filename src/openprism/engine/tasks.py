"""The kinds of work that a panel is asked for."""

from collections.abc import Sequence
from dataclasses import replace
from string import Template

from openprism.core.backend import Seat
from openprism.core.events import SeatChecked
from openprism.core.messages import Message
from openprism.core.request import Verifier
from openprism.core.results import Mode, Reply
from openprism.engine.plan import Plan, Task
from openprism.engine.prompts import panel_instructions, prompt, with_system, without_tool_turns
from openprism.engine.state import RunState


class Research(Task):
    """A question, answered in prose."""

    preset = "research"
    uses_web = True
    uses_folder = True

    def panel_messages(
        self, plan: Plan, seat: Seat, conversation: Sequence[Message], *, tools: bool
    ) -> Sequence[Message]:
        instructions = panel_instructions("panel_research", seat, tools=tools)
        return with_system(without_tool_turns(conversation), *instructions, seat.params.system)

    def judge_instructions(self, plan: Plan, seat: Seat) -> list[str]:
        return [] if seat.model.tiny else [prompt("judge_research")]


class Code(Task):
    """A piece of code, which is run if the plan has a command for that."""

    preset = "code"
    prefers_coders = True

    def panel_messages(
        self, plan: Plan, seat: Seat, conversation: Sequence[Message], *, tools: bool
    ) -> Sequence[Message]:
        instructions = panel_instructions("panel_code", seat, tools=tools)
        if plan.verifier:
            instructions.append(_verify_instructions(plan.verifier))
        return with_system(without_tool_turns(conversation), *instructions, seat.params.system)

    def judge_instructions(self, plan: Plan, seat: Seat) -> list[str]:
        instructions = [] if seat.model.tiny else [prompt("judge_code")]
        if plan.verifier:
            instructions += [_verify_instructions(plan.verifier), prompt("judge_verified")]
        return instructions

    async def read(self, state: RunState, index: int, reply: Reply) -> Reply:
        if not state.plan.verifier:
            return reply
        return await checked(state, index, reply, reply.text)


def _verify_instructions(verifier: Verifier) -> str:
    text = Template(prompt("verify")).substitute(command=verifier.command)
    return f"{text} The solution belongs in {verifier.target}." if verifier.target else text


async def checked(state: RunState, seat: int | None, reply: Reply, answer: str) -> Reply:
    """The reply with the result of running the code in `answer`."""
    assert state.plan.verifier
    check = await state.plan.verifier.check(answer)
    check = replace(check, output=state.redactor.text(check.output))
    reply = replace(reply, verified=check.passed, check=check)
    state.emit(SeatChecked(seat, reply))
    return reply


TASKS: dict[Mode, Task] = {"research": Research(), "code": Code(), "bakeoff": Research()}
