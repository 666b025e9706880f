"""A panelist's tool loop on each wire, and what each provider wants back."""

import asyncio
import json
from dataclasses import replace
from itertools import pairwise

import pytest

from openprism import Request
from openprism.core.messages import Image, Params
from openprism.engine.seat_call.call import MAX_TOOL_TURNS
from tests.support.prompt_cache import unmarked
from tests.support.provider import Fail, Raw, Say
from tests.support.tools import BRAVE_KEY, Brave, Internet, article, page, toolbox
from tests.support.world import KEY

FOLDER_TOOLS = ["list_files", "read_file", "search_files"]
READ = ("read_file", {"path": "notes.txt"})
CALL = {"id": "call_1", "type": "function", "function": {"name": "read_file", "arguments": '{"path": "notes.txt"}'}}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
FUNCTION_CALL = {"type": "function_call", "id": "fc_1", "call_id": "call_1", **CALL["function"]}
SEATS = {"chat": "hub/glm-5", "anthropic": "anthropic/claude-x", "responses": "openai/gpt-6.1"}


def stream(*events):
    return Raw("".join(f"data: {json.dumps(event)}\n\n" for event in events))


def deltas(*parts):
    return stream(*({"choices": [{"delta": part}]} for part in parts), {"choices": [{"finish_reason": "stop"}]})


def said(text, kind="output_text"):
    return {"type": "message", "role": "assistant", "content": [{"type": kind, "text": text, "refusal": text}]}


def response(*items, ending="completed", **more):
    usage = {"input_tokens": 10, "output_tokens": 90, "input_tokens_details": {"cached_tokens": 4}}
    events = [{"type": "response.created", "response": {"object": "response", "error": None, "output": []}}]
    for index, item in enumerate(items):
        for part in item.get("content", ()):
            pieces = (part["text"][:2], part["text"][2:])
            events += [{"type": f"response.{part['type']}.delta", "output_index": index, "delta": p} for p in pieces]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    whole = {"object": "response", "status": ending, "output": list(items), "usage": usage, **more}
    return stream(*events, {"type": f"response.{ending}", "response": whole})


def reading(wire):
    return response(REASONING, FUNCTION_CALL) if wire == "responses" else Say("Let me look.", calls=[READ])


def answering(wire):
    return response(said("Found it.")) if wire == "responses" else "Found it."


@pytest.fixture(autouse=True)
def _providers(world):
    entry = {"base_url": world.provider.url, "api_key": KEY}
    world.configure(dict.fromkeys(["anthropic", "openai", "deepseek", "cerebras"], entry))
    world.set(judge_model="hub/judge")
    world.write({"notes.txt": "The port is 4242."})


def ask(world, ref, *replies, **fields):
    """The run, and the requests that this seat made."""
    model = ref.partition("/")[2]
    world.provider.script(model, *replies)
    return world.run(panel=[ref, "hub/other"], **{"dir": "."} | fields), world.provider.seen(model)


def test_three_wires_in_one_panel_and_the_judge_sees_who_opened_what(world, provider):
    for wire, ref in SEATS.items():
        provider.script(ref.partition("/")[2], reading(wire), answering(wire))
    done = world.cli("--panel", ",".join([*SEATS.values(), "hub/kimi-k3"]), "--dir", ".", "--json", "Which port?")
    run = json.loads(done.stdout)
    assert [(r["text"], r["sources"], r["output_tokens"]) for r in run["panel"]] == [
        *[("Found it.", ["notes.txt"], 180)] * 3,
        ("Answer from kimi-k3.", [], 90),
    ]
    assert run["sources"] == ["notes.txt"]
    assert "Source: notes.txt" in done.stderr
    for model, path in (("glm-5", "/chat/completions"), ("claude-x", "/messages"), ("gpt-6.1", "/responses")):
        first, second = provider.seen(model)
        assert (first.path, first.tools) == (second.path, second.tools) == (f"/v1{path}", FOLDER_TOOLS)
        assert "read_file result (data)\n1\tThe port is 4242.\n" in second.text
    (judge,) = provider.seen("judge")
    assert (judge.text.count("sources opened: notes.txt"), judge.text.count("sources opened: none")) == (3, 1)
    assert not judge.tools


def test_search_then_fetch(world, provider):
    brave = Brave(provider)
    provider.routes["/a"] = page(article("Locks need lockd."))
    for model in ("glm-5", "kimi-k3"):
        search, fetch = ("web_search", {"query": "nfs"}), ("web_fetch", {"url": "http://docs.test/a"})
        provider.script(model, Say(calls=[search]), Say(calls=[fetch]), "Done.")

    async def go():
        async with world.prism() as prism, toolbox(brave.env, guard=Internet(provider.port).guard()) as tools:
            return await prism.run(replace(await prism.plan(Request("NFS?")), tools=tuple(tools.values())))

    assert asyncio.run(go()).sources == ("http://docs.test/a",)
    assert "Locks need lockd." in provider.seen("kimi-k3")[2].text
    assert provider.seen("judge")[0].text.count("sources opened: http://docs.test/a") == 2
    assert [path for path, _ in provider.gets if not path.endswith("/models")] == [Brave.PATH, "/a"]


@pytest.mark.parametrize(
    ("level", "question", "search", "folder", "tools"),
    [
        ("research", "Why?", False, None, []),
        ("all", "Why?", False, None, []),
        ("research", "Is https://docs.test/a right?", False, None, ["web_fetch"]),
        ("research", "Is HTTPS://docs.test/a right?", False, None, ["web_fetch"]),
        ("research", "Why?", True, None, ["web_search", "web_fetch"]),
        ("all", "Why?", True, ".", ["web_search", "web_fetch", *FOLDER_TOOLS]),
        ("none", "Is https://docs.test/a right?", True, ".", []),
    ],
)
def test_tools_are_offered_only_when_there_is_something_to_use_them_on(world, level, question, search, folder, tools):
    world.set(panel_tools=level)
    world.env |= Brave(world.provider).env if search else {}
    world.write({"links.txt": "https://docs.test/in-a-file"})
    world.run(question, dir=folder, files=["links.txt"])
    (seen,) = world.provider.seen("glm-5")
    assert (seen.tools, "tools" in seen.body) == (tools, bool(tools))


def test_the_real_guard_refuses_this_tests_own_server_even_when_the_user_names_it(world, provider):
    url = f"{provider.origin}/private"
    run, seen = ask(world, "hub/glm-5", Say(calls=[("web_fetch", {"url": url})]), "Done.", question=f"Read {url}")
    assert "not on the public internet" in seen[1].text
    assert not run.sources
    assert "/private" not in [path for path, _ in provider.gets]


@pytest.mark.parametrize("wire", SEATS)
def test_the_last_turn_keeps_the_tools_and_forbids_their_use(world, wire):
    run, seen = ask(world, SEATS[wire], lambda seen: answering(wire) if "tool_choice" in seen.body else reading(wire))
    assert run.panel[0].text == "Found it."
    assert len(seen) == MAX_TOOL_TURNS + 1
    assert seen[-1].body["tool_choice"] == ({"type": "none"} if wire == "anthropic" else "none")
    history = "input" if wire == "responses" else "messages"
    for before, after in pairwise(seen):
        earlier = unmarked(before.body[history])
        assert unmarked(after.body[history])[: len(earlier)] == earlier
        assert after.body["tools"] == before.body["tools"]
        assert after.text.startswith(before.text)


def test_a_model_that_never_stops_calling_has_not_answered(world):
    run, seen = ask(world, "hub/glm-5", Say("Let me look.", calls=[READ]))
    assert len(seen) <= MAX_TOOL_TURNS + 2
    assert (run.panel[0].ok, run.status) == (False, "answered")


@pytest.mark.parametrize("wire", SEATS)
def test_a_model_that_refuses_tools_answers_without_them(world, wire):
    refusal = Fail(400, "This model does not support tools")
    run, seen = ask(world, SEATS[wire], lambda seen: refusal if seen.tools else "Plain.")
    assert (run.panel[0].text, run.panel[0].tools, len(seen)) == ("Plain.", (), 2)
    assert f"{SEATS[wire]} does not take tools, so it answered without them." in run.notes
    assert "Use your tools" not in seen[1].text


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("bash", "{}"), ("read_file", '{"path": '), ("read_file", "[1]"), ("read_file", "{}"), ("read_file", "[" * 5000)],
    ids=["unknown tool", "cut off", "not an object", "no path", "nested"],
)
def test_a_bad_call_is_told_to_the_model(world, name, arguments):
    call = CALL | {"function": {"name": name, "arguments": arguments}}
    run, seen = ask(world, "hub/glm-5", deltas({"tool_calls": [call]}), "Sorry.")
    assert seen[1].body["messages"][-1]["content"].startswith("The tool failed: ")
    assert run.panel[0].text == "Sorry."


def test_a_key_in_a_file_does_not_reach_a_model(world):
    world.write({"notes.txt": f"key = {KEY}"})
    _, seen = ask(world, "hub/glm-5", Say(calls=[READ, ("search_files", {"pattern": "key"})]), "Done.")
    assert seen[1].text.count("key = ") == 2
    assert KEY not in seen[1].text


def test_a_refused_search_key_is_told_to_the_user(world, provider):
    world.env |= Brave(provider, Fail(422, BRAVE_KEY, "SUBSCRIPTION_TOKEN_INVALID")).env
    run, _ = ask(world, "hub/glm-5", Say(calls=[("web_search", {"query": "nfs"})]), "Done.")
    assert any("Check BRAVE_API_KEY" in note for note in run.notes)


SIGNED = {"extra_content": {"google": {"thought_signature": "signed"}}}
DETAIL = {"type": "reasoning.text", "index": 0}
SEALED = {"type": "reasoning.encrypted", "index": 1, "data": "sealed"}
CALLS = {"tool_calls": [CALL]}
ECHOES = {
    "nothing": ("hub/m", [CALLS], {}),
    "reasoning_content": (
        "hub/m",
        [{"reasoning_content": "a"}, {"reasoning_content": "b"}, CALLS],
        {"reasoning_content": "ab"},
    ),
    "deepseek's empty field": ("deepseek/m", [CALLS], {"reasoning_content": ""}),
    "reasoning": ("cerebras/gpt-oss", [{"reasoning": "a"}, {"reasoning": "b"}, CALLS], {"reasoning": "ab"}),
    "glm on cerebras": ("cerebras/zai-glm-5", [{"reasoning": "a"}, CALLS], {"content": "<think>\na\n</think>\n\n"}),
    "reasoning_details": (
        "hub/m",
        [
            {"reasoning_details": [DETAIL | {"text": "a"}]},
            {"reasoning_details": [DETAIL | {"text": "b"}, DETAIL | {"signature": "signed"}, SEALED]},
            CALLS,
        ],
        {"reasoning_details": [DETAIL | {"text": "ab", "signature": "signed"}, SEALED]},
    ),
    "think tags": ("hub/m", [{"content": "<thi"}, {"content": "nk>a</think>"}, CALLS], {"content": "<think>a</think>"}),
    "signature on the call": ("hub/m", [{"tool_calls": [CALL | SIGNED]}], {"tool_calls": [CALL | SIGNED]}),
    "signature in its own delta": ("hub/m", [CALLS, {"tool_calls": [SIGNED]}], {"tool_calls": [CALL | SIGNED]}),
    "signature on the message": ("hub/m", [SIGNED, CALLS], SIGNED),
}


@pytest.mark.parametrize(("ref", "parts", "echo"), ECHOES.values(), ids=ECHOES)
def test_chat_sends_back_what_came_and_only_to_its_sender(world, ref, parts, echo):
    run, seen = ask(world, ref, deltas(*parts), "Done.")
    assistant, result = seen[1].body["messages"][-2:]
    assert assistant == {"role": "assistant", "content": None, **CALLS} | echo
    assert (result["role"], result["tool_call_id"], run.panel[0].text) == ("tool", "call_1", "Done.")
    to_judge = json.dumps(world.provider.seen("judge")[0].body["messages"][1:])
    assert not any(private in to_judge for private in ("signed", "sealed", "<think>", "reasoning_"))


def test_a_call_with_no_id_gets_one_that_mistral_takes(world):
    thinking = {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}]}
    _, seen = ask(world, "hub/m", deltas(thinking, {"tool_calls": [CALL | {"id": ""}] * 2}), "Done.")
    assistant, *results = seen[1].body["messages"][-3:]
    ids = [call["id"] for call in assistant["tool_calls"]]
    assert ids == [result["tool_call_id"] for result in results]
    assert len(set(ids)) == 2
    assert all(len(one) == 9 and one.isalnum() for one in ids)


def test_anthropic_gets_its_thinking_back_untouched(world):
    blocks = [
        {"type": "thinking", "thinking": "", "signature": "signed"},
        {"type": "redacted_thinking", "data": "sealed"},
        {"type": "tool_use", "id": "toolu_a", "name": "list_files", "input": {}},
    ]
    whole = Raw(json.dumps({"type": "message", "content": blocks, "stop_reason": "tool_use"}), "application/json")
    _, seen = ask(world, SEATS["anthropic"], whole, Say(reasoning="hm", calls=[READ, READ]), "Done.")
    _, first, _, second, results = seen[2].body["messages"]
    assert first == {"role": "assistant", "content": blocks}
    thinking, *calls = second["content"]
    assert thinking == {"type": "thinking", "thinking": "hm", "signature": "signed"}
    assert [call["input"] for call in calls] == [READ[1]] * 2
    assert [result["tool_use_id"] for result in results["content"]] == [call["id"] for call in calls]


def test_every_recorded_tool_call_goes_back_with_its_signatures(world, data):
    def signatures(value):
        if isinstance(value, dict):
            own = [value[key] for key in ("signature", "thought_signature", "data") if value.get(key)]
            return own + signatures(list(value.values()))
        return [found for item in value for found in signatures(item)] if isinstance(value, list) else []

    cases = [json.loads(path.read_text()) for path in sorted((data / "wire").glob("*.json"))]
    cases = [case for case in cases if case["expect"]["tool_calls"]]
    assert len(cases) >= 15
    for number, case in enumerate(cases):
        ref = f"{'anthropic' if case['provider'] == 'anthropic' else 'hub'}/m{number}"
        run, seen = ask(world, ref, Raw(case["body"], case["content_type"]), "Done.")
        assert run.panel[0].text == "Done."
        assert seen[1].text.count("The tool failed") == len(case["expect"]["tool_calls"])
        lines = [line[5:] for line in case["body"].splitlines() if line.startswith("data: {")] or [case["body"]]
        assert set(signatures([json.loads(line) for line in lines])) == set(signatures(seen[1].body["messages"]))


def test_responses_stores_nothing_and_gets_its_reasoning_back(world):
    _, (first, second) = ask(world, SEATS["responses"], reading("responses"), answering("responses"))
    assert (first.body["store"], first.body["include"]) == (False, ["reasoning.encrypted_content"])
    *_, reasoning, call, output = second.body["input"]
    assert (reasoning, call) == (REASONING, FUNCTION_CALL)
    assert (output["type"], output["call_id"]) == ("function_call_output", "call_1")


def test_responses_never_points_at_reasoning_that_was_not_stored(world):
    bare = response(REASONING | {"encrypted_content": None}, FUNCTION_CALL)
    refusal = Fail(400, "Encrypted content is not supported with this model: include")
    _, seen = ask(world, SEATS["responses"], refusal, bare, answering("responses"))
    assert "include" not in seen[2].body
    assert [item.get("type") for item in seen[2].body["input"][2:]] == ["function_call", "function_call_output"]
    assert not any("id" in item for item in seen[2].body["input"])


def test_a_model_that_asks_for_responses_gets_it(world):
    refusal = Fail(400, "Function tools with reasoning are not supported in /v1/chat/completions. Use /v1/responses.")
    run, seen = ask(world, "hub/new", refusal, reading("responses"), answering("responses"))
    assert [request.path for request in seen] == ["/v1/chat/completions", "/v1/responses", "/v1/responses"]
    assert run.panel[0].sources == ("notes.txt",)


def test_responses_carries_parameters_and_images(world):
    params = Params(temperature=0.5, max_tokens=900, frequency_penalty=0.1, think_budget=2000)
    images = [Image("a.png", "data:image/png;base64,AAAA")]
    _, (seen,) = ask(world, "openai/gpt-6-pro", answering("responses"), dir=None, params=params, images=images)
    sent = {"temperature": 0.5, "max_output_tokens": 900, "frequency_penalty": 0.1, "reasoning": {"effort": "high"}}
    assert sent.items() <= seen.body.items()
    assert seen.body["input"][-1]["content"][1]["image_url"] == images[0].url


CUT_OFF = {"ending": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
UNSTREAMED = json.dumps({"object": "response", "error": None, "output": [said("One."), said("Two.")]})


@pytest.mark.parametrize(
    ("reply", "text", "reason", "truncated"),
    [
        (response(said("One."), said("Two.")), "One.\n\nTwo.", None, False),
        (Raw(UNSTREAMED, "application/json"), "One.\n\nTwo.", None, False),
        (response(said("Half"), **CUT_OFF), "Half", None, True),
        (response(said("Half"), ending="incomplete"), "Half", None, True),
        (response(REASONING, **CUT_OFF), "", "empty", True),
        (response(said("I cannot.", "refusal")), "", "refused", False),
        (response(ending="incomplete", incomplete_details={"reason": "content_filter"}), "", "refused", False),
        (response(ending="failed", error={"code": "insufficient_quota", "message": "no"}), "", "no_credit", False),
        (stream({"type": "error", "code": "context_length_exceeded", "message": "no"}), "", "too_long", False),
        (stream({"type": "response.output_text.delta", "delta": "Dropped"}), "Found it.", None, False),
    ],
)
def test_how_a_response_ends(world, reply, text, reason, truncated):
    run, _ = ask(world, SEATS["responses"], reply, answering("responses"))
    assert (run.panel[0].text, run.panel[0].reason, run.panel[0].truncated) == (text, reason, truncated)
