"""`import openprism`."""

import asyncio
import os
from contextlib import aclosing

import pytest

import openprism
from tests.support.provider import HANG, Fail
from tests.support.world import wait_until


@pytest.fixture(autouse=True)
def _environment(world, monkeypatch):
    monkeypatch.setattr(os, "environ", world.env)
    monkeypatch.chdir(world.project)


def test_every_public_name_exists():
    assert all(getattr(openprism, name) for name in openprism.__all__)


def test_ask_returns_a_run_and_raises_when_there_is_no_answer(world):
    world.write({"a.txt": "the material"})
    run = asyncio.run(openprism.ask("Is it safe?", panel=["hub/glm-5", "hub/kimi-k3"], files=["a.txt"]))
    assert (run.answer, run.grade, run.families) == ("The fused answer.", "full", ("glm", "kimi"))
    world.provider.script("*", Fail(401))
    with pytest.raises(openprism.RunFailedError) as caught:
        asyncio.run(openprism.ask("And then?", continue_from=run.id))
    assert [reply.reason for reply in caught.value.run.panel] == ["auth"] * 2
    assert "the material" in world.provider.requests[-1].text


def test_stream_yields_events_that_end_in_the_run():
    async def collect(question):
        return [event async for event in openprism.stream(question)]

    seen = asyncio.run(collect("Is it safe?"))
    kinds = list(dict.fromkeys(type(event).__name__ for event in seen))
    assert kinds == [
        "Started",
        "SeatText",
        "SeatFinished",
        "Graded",
        "JudgeStarted",
        "AnalysisPoint",
        "AnswerText",
        "Finished",
    ]
    assert (
        "".join(event.text for event in seen if isinstance(event, openprism.events.AnswerText)) == seen[-1].run.answer
    )
    with pytest.raises(openprism.UsageError):
        asyncio.run(collect(""))


def test_closing_the_stream_stops_the_spending(world):
    world.provider.script("glm-5", HANG)

    async def leave_early():
        async with aclosing(openprism.stream("q")) as events:
            async for event in events:
                if isinstance(event, openprism.events.SeatFinished):
                    break
        assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(leave_early())
    wait_until(lambda: all(request.ended for request in world.provider.requests))
    assert not world.provider.seen("gpt-6")
