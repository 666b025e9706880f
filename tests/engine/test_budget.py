"""`--dry-run` and `--max-cost`."""

import asyncio
from dataclasses import replace

import pytest
from aiohttp import web

from openprism import Request, UsageError, estimate
from tests.support.provider import Say, judged

MODELS = ("glm-5", "kimi-k3", "qwen3-max", "gpt-6")


@pytest.fixture
def priced(world):
    world.configure(models=[{"id": name, "input_price": 5, "output_price": 20} for name in MODELS])
    world.set(max_tokens=1000)
    return world


def greedy(then="end"):
    """A model that writes up to its cap, and whose tokenizer gets only three characters to a token."""

    def reply(seen):
        cap = seen.body["max_tokens"]
        usage = {"prompt_tokens": len(seen.text) // 3, "completion_tokens": cap}
        return Say(judged() if seen.is_judge else "word " * (cap * 4 // 5), usage=usage, then=then)

    return reply


def billed(provider):
    return sum(len(seen.text) // 3 * 5 + seen.body["max_tokens"] * 20 for seen in provider.requests) / 1e6


def test_a_dry_run_shows_the_outlook_and_calls_no_model(priced):
    priced.set(max_tokens=16000)
    priced.write({"big.txt": "word " * 8000})
    done = priced.cli("Q", "-f", "big.txt", "--dry-run")
    assert "judge: hub/gpt-6 (openai, $5 in, $20 out per 1M)" in done.stdout
    assert "Families: glm, kimi, qwen. Best possible grade: full." in done.stdout
    outlook = priced.json("Q", "-f", "big.txt", "--dry-run")
    assert 10_000 < outlook["input_tokens"] < 11_000
    assert 0.2 < outlook["low_usd"] < 0.3 < 1.4 < outlook["high_usd"] < 2
    assert not priced.provider.requests
    assert not (priced.home / "history.db").exists()


@pytest.mark.parametrize("ceiling", [3.8, 5, 20])
def test_the_ceiling_holds_when_every_model_writes_all_it_may(priced, ceiling):
    priced.set(max_tokens=None)
    priced.provider.script("*", greedy())
    run = priced.run(max_cost=ceiling)
    assert (run.status, run.grade, run.judge.model) == ("answered", "full", "hub/gpt-6")
    assert run.cost_usd == pytest.approx(billed(priced.provider))
    assert run.cost_usd <= ceiling
    assert any("cost ceiling" in note for note in run.notes) == (ceiling < 20)


@pytest.mark.parametrize(
    "options",
    [{"mode": "bakeoff", "panel": "hub/glm-5,hub/kimi-k3"}, {"mode": "code"}],
    ids=["bake-off", "repair"],
)
def test_a_judge_that_is_called_twice_is_budgeted_twice(priced, options):
    def verbose(seen):
        said = greedy()(seen)
        return replace(said, text=judged("Winner: tie") if seen.is_judge else f"{seen.model} {said.text}")

    async def high_usd(**fields):
        async with priced.prism() as prism:
            return estimate(await prism.plan(Request("Is it safe?", cwd=priced.project, **fields))).high_usd

    once = {"panel": options.get("panel"), "mode": "research"}
    panel_alone = asyncio.run(high_usd(**once, judged=False))
    judge_once = asyncio.run(high_usd(**once)) - panel_alone
    assert 1.95 < (asyncio.run(high_usd(**options)) - panel_alone) / judge_once < 2.3

    priced.provider.script("*", verbose)
    priced.run(max_cost=0.5, **options)
    panel_cap = priced.provider.seen("glm-5")[0].body["max_tokens"]
    assert [seen.body["max_tokens"] >= panel_cap for seen in priced.provider.seen("gpt-6")] == [True, True]
    assert billed(priced.provider) <= 0.5


@pytest.mark.parametrize("dropping", ["glm-5", "gpt-6"])
def test_the_ceiling_covers_retries_and_a_stand_in_judge(priced, dropping):
    priced.provider.script("*", greedy())
    priced.provider.script(dropping, greedy(then="drop"))
    run = priced.run(max_cost=0.2)
    assert billed(priced.provider) <= 0.2
    assert sum(reply.ok for reply in run.panel) >= 2


def test_the_ceiling_covers_tool_turns(priced):
    def reader(seen):
        usage = {"prompt_tokens": len(seen.text) // 3, "completion_tokens": seen.body["max_tokens"]}
        if seen.is_judge or seen.body.get("tool_choice") == "none":
            return Say(judged(), usage=usage)
        return Say(calls=((next(name for name in seen.tools if "read" in name), {"path": "a.txt"}),), usage=usage)

    priced.write({"a.txt": "word " * 2000})
    priced.provider.script("*", reader)
    run = priced.run(max_cost=0.85, dir=priced.project)
    assert billed(priced.provider) <= 0.85
    assert run.status == "answered"


def test_an_input_that_alone_passes_the_ceiling_is_refused(priced):
    done = priced.cli("Q", "--max-cost", "0.10", stdin="word " * 100_000)
    assert done.returncode == 2
    assert "too low" in done.stderr
    assert not priced.provider.requests


def test_an_unpriced_seat_is_refused_and_a_free_one_costs_nothing(world):
    with pytest.raises(UsageError, match="no price is known for hub/glm-5"):
        world.run(max_cost=1)
    assert not world.provider.requests
    world.configure(free=True)
    world.set(max_cost=0)
    run = world.run()
    assert (run.grade, run.cost_usd) == ("full", 0)
    assert {seen.body["max_tokens"] for seen in world.provider.requests} == {64000}


@pytest.mark.parametrize("long_lived", [False, True])
def test_a_connection_lost_before_any_reply_counts_as_spent(priced, long_lived):
    async def lost(request):
        request.transport.abort()
        return web.Response()

    async def go():
        async with priced.prism(long_lived=long_lived) as prism:
            return await prism.run(Request("Q", max_cost=0.2))

    priced.provider.script("*", greedy())
    priced.provider.script("glm-5", lost)
    assert asyncio.run(go()).cost_usd is None
    assert billed(priced.provider) <= 0.2


def test_a_judge_keeps_enough_for_a_second_try(priced):
    priced.provider.script("gpt-6", Say("<analysis>", then="drop"), judged())
    run = priced.run(max_cost=0.15)
    assert (run.status, run.judge.model) == ("answered", "hub/gpt-6")


def test_answers_too_dear_to_judge_whole_are_shortened_openly(priced):
    def chinese(seen):
        cap = seen.body["max_tokens"]
        return Say("字" * (cap * 7 // 5), usage={"prompt_tokens": 200, "completion_tokens": cap})

    priced.set(max_tokens=6000)
    priced.provider.script("*", chinese)
    priced.provider.script("gpt-6", judged())
    run = priced.run(max_cost=0.7)
    assert run.judge.model == "hub/gpt-6"
    assert any("to fit the cost ceiling" in note for note in run.notes)


def test_a_ceiling_waits_for_a_slow_catalogue(world):
    async def slow(request):
        await asyncio.sleep(2)
        models = {name: {"cost": {"input": 1, "output": 1}} for name in MODELS}
        return web.json_response({"hub": {"api": world.provider.url, "models": models}})

    world.provider.routes["/api.json"] = slow
    world.set(catalogue=f"{world.provider.origin}/api.json", panel=None)
    assert world.run(max_cost=1).cost_usd == pytest.approx(0.0005)
