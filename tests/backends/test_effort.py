"""How hard a model is asked to think, in each provider's own terms."""

import asyncio

import pytest

from openprism import Request, UsageError
from openprism.core.effort import nearest_effort
from openprism.core.messages import Params
from tests.support.mcp import Host
from tests.support.provider import Fail

pytest_plugins = ["tests.support.gateway"]
FIELDS = ("reasoning_effort", "reasoning", "thinking", "enable_thinking", "thinking_budget", "output_config")
ALL = ["none", "low", "medium", "high", "xhigh", "max"]
ADAPTIVE = {"thinking": {"type": "adaptive"}}
ENABLED = {"thinking": {"type": "enabled"}}


def budget(tokens):
    return {"thinking": {"type": "enabled", "budget_tokens": tokens}}


def thinking(seen):
    return {name: seen.body[name] for name in FIELDS if name in seen.body}


def ask(world, name, facts, *params):
    """One process asks the provider's model `m` once with each of these parameters."""
    world.configure({name: {"base_url": world.provider.url, "models": [{"id": "m", **facts}]}})

    async def go():
        async with world.prism() as prism:
            return [await prism.run(Request("q", panel=f"{name}/m", judged=False, params=one)) for one in params]

    return asyncio.run(go())


@pytest.mark.parametrize(
    ("wanted", "levels", "level"),
    [
        ("medium", ["low", "high", "max"], "high"),
        ("max", ["low", "high", "xhigh"], "xhigh"),
        ("low", ["none", "high"], "high"),
        ("low", ["none", "default"], None),
        ("high", [], None),
    ],
)
def test_the_nearest_level(wanted, levels, level):
    assert nearest_effort(wanted, levels) == level


@pytest.mark.parametrize(
    ("name", "facts", "params", "sent"),
    [
        ("other", {}, Params(), {}),
        ("other", {}, Params(effort="max"), {"reasoning_effort": "high"}),
        ("other", {"reasoning": False}, Params(effort="max"), {}),
        ("openai", {"efforts": ALL}, Params(), {"reasoning_effort": "medium"}),
        ("openai", {"efforts": ALL}, Params(max_tokens=100), {}),
        ("openai", {"efforts": ALL}, Params(effort="max"), {"reasoning_effort": "xhigh"}),
        ("openai", {"efforts": ALL}, Params(effort="max", think=False), {"reasoning_effort": "none"}),
        ("mistral", {"efforts": ["none", "high"]}, Params(), {"reasoning_effort": "high"}),
        ("gemini", {"efforts": ["low", "high"]}, Params(), {}),
        ("openrouter", {"reasoning": True}, Params(), {"reasoning": {"enabled": True}}),
        ("openrouter", {}, Params(effort="low"), {"reasoning": {"effort": "low"}}),
        ("openrouter", {}, Params(effort="low", think_budget=3000), {"reasoning": {"max_tokens": 3000}}),
        ("deepseek", {"reasoning": True}, Params(), ENABLED),
        ("deepseek", {}, Params(effort="medium"), ENABLED | {"reasoning_effort": "high"}),
        ("zai", {"reasoning": True}, Params(effort="low"), ENABLED),
        ("together", {}, Params(think=False), {"reasoning": {"enabled": False}}),
        ("alibaba", {"reasoning": True}, Params(effort="low"), {"enable_thinking": True, "thinking_budget": 2048}),
        (
            "alibaba",
            {"efforts": ["low", "xhigh"]},
            Params(effort="max"),
            {"enable_thinking": True, "reasoning_effort": "xhigh"},
        ),
        ("anthropic", {}, Params(), {}),
        ("anthropic", {"efforts": ALL[1:]}, Params(), ADAPTIVE),
        ("anthropic", {"efforts": ALL[1:]}, Params(effort="max"), ADAPTIVE | {"output_config": {"effort": "max"}}),
        ("anthropic", {"reasoning": True}, Params(effort="max", max_tokens=8000), budget(6000)),
        ("anthropic", {}, Params(think_budget=3000), budget(3000)),
    ],
)
def test_each_provider_is_asked_in_its_own_terms(world, name, facts, params, sent):
    [run] = ask(world, name, facts, params)
    assert run.panel[0].ok
    assert list(map(thinking, world.provider.requests)) == [sent]


def test_the_responses_api_takes_the_highest_level(world):
    world.provider.script("m", Fail(400, "Use /v1/responses"), Fail(401))
    ask(world, "openai", {"efforts": ALL}, Params(effort="max"))
    assert thinking(world.provider.requests[-1]) == {"reasoning": {"effort": "max"}}


@pytest.mark.parametrize(
    ("name", "facts", "params", "refusal", "then", "noted"),
    [
        (
            "anthropic",
            {},
            Params(effort="max"),
            "No effort level 'max'. Supported levels: high, low.",
            ADAPTIVE | {"output_config": {"effort": "high"}},
            False,
        ),
        ("anthropic", {}, Params(think=True), "adaptive thinking is not supported on this model", budget(24000), False),
        (
            "anthropic",
            {},
            Params(think_budget=2000),
            "Use thinking.type.adaptive and output_config.effort",
            ADAPTIVE,
            True,
        ),
        ("xai", {}, Params(effort="low"), "Model m does not support parameter reasoningEffort.", {}, True),
        ("gemini", {}, Params(think=False), "Request contains an invalid argument.", {}, True),
        ("moonshot", {"reasoning": True}, Params(), "Invalid request.", {}, False),
    ],
)
def test_refused_thinking_is_changed_once(world, name, facts, params, refusal, then, noted):
    world.provider.script("m", Fail(400, refusal), "Yes.")
    for run in ask(world, name, facts, params, params):
        assert any("refuses the parameter" in note for note in run.notes) == noted
    assert list(map(thinking, world.provider.requests[1:])) == [then, then]


def test_a_model_that_cannot_stop_thinking_still_takes_a_level(world):
    world.provider.script("m", Fail(400, "Invalid argument."), "Yes.")
    ask(world, "gemini", {}, Params(think=False), Params(effort="low"))
    assert thinking(world.provider.requests[-1]) == {"reasoning_effort": "low"}


def test_default_thinking_gives_way_to_a_temperature_in_that_call_alone(world):
    world.provider.script("m", Fail(400, "`temperature` may only be set to 1 when thinking is enabled."), "Yes.")
    ask(world, "anthropic", {"efforts": ALL[1:]}, Params(temperature=0), Params())
    _, with_temperature, without = world.provider.requests
    assert (with_temperature.body["temperature"], thinking(with_temperature), thinking(without)) == (0, {}, ADAPTIVE)


def efforts(provider):
    sent = {seen.model: seen.body.get("reasoning_effort") for seen in provider.requests}
    provider.requests.clear()
    return sent


def test_every_front_sets_the_effort_of_panel_and_judge(world, serve):
    low = dict.fromkeys(["glm-5", "kimi-k3", "qwen3-max", "gpt-6"], "low")
    world.set(effort="HIGH")
    world.run()
    assert efforts(world.provider) == dict.fromkeys(low, "high")
    world.run(effort="low")
    assert efforts(world.provider) == low
    world.cli("--effort", "Low", "Is it safe?")
    assert efforts(world.provider) == low
    with Host(world) as host:
        host.call("research", question="Is it safe?", effort="low")
    assert efforts(world.provider) == low
    gateway = serve()
    for field in ({"effort": "low"}, {"reasoning_effort": "minimal"}):
        gateway.post(model="default", **field)
        assert efforts(world.provider) == low
    gateway.post("/v1/messages", model="default", max_tokens=9000, output_config={"effort": "xhigh"})
    assert set(efforts(world.provider).values()).isdisjoint({"low", None})
    assert gateway.post(model="default", effort="most").status_code == 400
    with pytest.raises(UsageError, match="not an effort"):
        world.run(effort="most")


def test_a_seats_effort_beats_the_calls_which_beats_the_presets(world):
    preset = "effort: medium\npanel: [{model: hub/glm-5, effort: High}, hub/kimi-k3]\n"
    world.write({"presets/duo.yaml": preset}, world.home)
    world.set(effort="max")
    world.run(panel="duo")
    assert efforts(world.provider) == {"glm-5": "high", "kimi-k3": "medium", "gpt-6": "medium"}
    world.run(panel="duo", effort="low")
    assert efforts(world.provider) == {"glm-5": "high", "kimi-k3": "low", "gpt-6": "low"}
