"""What a call is billed: long prompts, caches, reasoning, peak hours, and whose price wins."""

import asyncio
import json
import subprocess
import sys
import time
from datetime import UTC, datetime

import pytest
from aiohttp import web

from openprism import Request, estimate
from tests.support.provider import Say
from tests.support.world import KEY

LONG = {"input": 20, "output": 75, "cache_read": 2, "cache_write": 25, "tier": {"type": "context", "size": 272_000}}
TIERED = {"input": 10, "output": 50, "cache_read": 1, "cache_write": 12.5, "tiers": [LONG]}


def set_up(world, provider, rows, **entry):
    """One provider, whose models have these rows in the catalogue."""
    providers = {provider: {"base_url": world.provider.url, "api_key": KEY, **entry}}
    (world.home / "providers.json").write_text(json.dumps(providers))
    world.provider.routes["/api.json"] = {provider: {"api": world.provider.url, "models": rows}}
    world.set(catalogue=f"{world.provider.origin}/api.json", panel=None, judge_model=None)


def outlook(world, ref, question="Q"):
    async def go():
        async with world.prism() as prism:
            return estimate(await prism.plan(Request(question, panel=ref, judged=False), priced=True))

    return asyncio.run(go())


def cost(world, ref, read, written, *, cached=0, stored=0, thought=0, **more):
    outlook(world, ref)  # So that the catalogue is there.
    usage = {
        "prompt_tokens": read,
        "completion_tokens": written,
        "prompt_tokens_details": {"cached_tokens": cached, "cache_write_tokens": stored},
        "completion_tokens_details": {"reasoning_tokens": thought},
    }
    world.provider.script("*", Say("Yes.", usage=usage | more))
    return world.run(panel=ref, judged=False).cost_usd


@pytest.mark.parametrize(
    ("read", "parts", "usd"),
    [
        (300_000, {"stored": 300_000}, 8.25),
        (300_000, {}, 6.75),
        (272_000, {}, 3.22),
        (300_000, {"cached": 200_000, "stored": 50_000}, 3.4),
        (100_000, {"cached": 50_000, "stored": 40_000}, 1.15),
        (300_000, {"cost": 1.5}, 1.5),
    ],
)
def test_long_prompts_and_caches_have_their_own_prices(world, read, parts, usd):
    set_up(world, "hub", {"gpt-6": {"cost": TIERED}})
    assert cost(world, "hub/gpt-6", read, 10_000, **parts) == pytest.approx(usd)


def test_the_dry_run_counts_a_long_prompt_as_the_bill_does(world):
    set_up(world, "hub", {"gpt-6": {"cost": TIERED}})
    world.set(max_tokens=10_000)
    found = outlook(world, "hub/gpt-6", "word" * 300_000)
    assert (found.low_usd, found.high_usd) == pytest.approx((6.02, 8.25), abs=0.02)


def test_reasoning_may_have_its_own_price(world):
    set_up(world, "hub", {"qwen-plus": {"cost": {"input": 0.4, "output": 1.2, "reasoning": 4}}})
    assert cost(world, "hub/qwen-plus", 0, 1_000_000, thought=500_000) == pytest.approx(2.6)


@pytest.mark.parametrize(
    ("entry", "usd"),
    [
        ({"models": [{"id": "deepseek-v4-pro", "input_price": 1, "output_price": 2, "cached_price": 0.5}]}, 0.27),
        ({"free": True}, 0),
    ],
)
def test_what_the_user_wrote_wins(world, entry, usd, monkeypatch):
    monkeypatch.setattr(time, "time", datetime(2027, 1, 4, 7, tzinfo=UTC).timestamp)
    set_up(world, "deepseek", {"deepseek-v4-pro": {"cost": TIERED}}, **entry)
    assert cost(world, "deepseek/deepseek-v4-pro", 300_000, 10_000, cached=100_000) == pytest.approx(usd)


@pytest.mark.parametrize(("day", "hour", "times"), [(4, 7, 2), (4, 12, 1), (2, 7, 1)], ids=["peak", "noon", "Saturday"])
def test_peak_hours_count(world, monkeypatch, day, hour, times):
    monkeypatch.setattr(time, "time", datetime(2027, 1, day, hour, tzinfo=UTC).timestamp)
    set_up(world, "deepseek", {"deepseek-v4-pro": {"cost": {"input": 0.66, "output": 1.98}}})
    assert cost(world, "deepseek/deepseek-v4-pro", 1_000_000, 1_000_000) == pytest.approx(2.64 * times)
    # A run may go on into the peak hours.
    assert outlook(world, "deepseek/deepseek-v4-pro").high_usd == pytest.approx(0.064 * 3.96, abs=0.002)


def test_the_library_prices_what_the_catalogue_lacks(world):
    set_up(world, "openai", {})
    assert cost(world, "openai/gpt-6-astra", 300_000, 10_000, stored=300_000) == pytest.approx(8.25)
    assert cost(world, "openai/unheard-of", 1000, 1000) is None


def test_the_library_is_loaded_only_when_it_is_needed_and_once_a_day(world):
    set_up(world, "openai", {"gpt-6": {"cost": TIERED}})

    def loads_it(ref):
        script = (
            "import asyncio, sys, openprism\n"
            "async def go():\n"
            "    async with openprism.Prism() as prism:\n"
            f"        assert (await prism.run(openprism.Request('Q', panel='{ref}', judged=False))).cost_usd\n"
            "asyncio.run(go())\n"
            "print('genai_prices' in sys.modules)"
        )
        done = subprocess.run([sys.executable, "-c", script], env=world.env, capture_output=True, check=True)
        return done.stdout.strip() == b"True"

    assert [loads_it(f"openai/{name}") for name in ("gpt-6", "gpt-4o", "gpt-4o")] == [False, True, False]


@pytest.mark.parametrize(("name", "waits"), [("deepseek", True), ("hub", False)])
def test_a_first_run_asks_a_named_model_to_reason_where_it_would_not_otherwise(world, name, waits):
    set_up(world, name, {"deepseek-v3.2": {"reasoning": True}}, free=True)
    catalogue = world.provider.routes["/api.json"]

    async def slow(request):
        await asyncio.sleep(0.2 if waits else 3600)
        return web.json_response(catalogue)

    world.provider.routes["/api.json"] = slow
    world.run(panel=f"{name}/deepseek-v3.2", judged=False)
    assert world.provider.requests[0].body.get("thinking") == ({"type": "enabled"} if waits else None)
