"""Recorded provider responses, read through the real HTTP path."""

import asyncio
import json

import pytest

from openprism.core.backend import Call, CallError, End, Text, Thought
from openprism.core.families import family_of, looks_like_chat
from openprism.core.messages import Message
from openprism.core.usage import Usage
from openprism.engine.seat_call.reasoning import ReasoningFilter
from tests.support.provider import Raw


async def read(prism):
    model = await prism.backends.direct.find("hub", "m")
    call = Call(model, (Message("user", "hi"),), 16000)
    chunks, failed = [], False
    try:
        async for chunk in prism.backends.direct.stream(call):
            chunks.append(chunk)  # noqa: PERF401 - those before an error count
    except CallError:
        failed = True
    tags = ReasoningFilter(call)
    written = "".join(chunk.text for chunk in chunks if isinstance(chunk, Text))
    chunks = [*(chunk for chunk in chunks if not isinstance(chunk, Text)), *tags.feed(written, last=True)]
    usage = next((chunk for chunk in reversed(chunks) if isinstance(chunk, Usage)), Usage(None, None))
    ends = [chunk for chunk in chunks if isinstance(chunk, End)]
    return {
        "text": "".join(chunk.text for chunk in chunks if isinstance(chunk, Text)).strip(),
        "tool_calls": [{"name": c.name, "arguments": json.loads(c.arguments)} for end in ends for c in end.tool_calls],
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "error": failed or not ends,
    }, [chunk.text for chunk in chunks if isinstance(chunk, Thought)]


@pytest.mark.parametrize(("piece", "long_lived"), [(1 << 20, False), (61, False), (61, True)])
def test_every_recorded_response_is_read_right(world, data, piece, long_lived):
    recordings = sorted((data / "wire").glob("*.json"))
    assert len(recordings) == 48

    async def replay(path):
        case = json.loads(path.read_text())
        world.configure(api="anthropic" if case["provider"] == "anthropic" else "chat")
        world.provider.script("m", Raw(case["body"], case["content_type"], case["status"], piece))
        async with world.prism(long_lived=long_lived) as prism:
            got, thoughts = await read(prism)
        reasoning = case["expect"].pop("reasoning")
        assert got == case["expect"], path.name
        assert bool(thoughts) if reasoning else not any(thoughts), path.name

    for path in recordings:
        asyncio.run(replay(path))


def test_more_recorded_responses_give_their_reasons_and_costs(world, data):
    recordings = sorted((data / "wire-more").glob("*.json"))
    assert len(recordings) == 20

    async def replay(case):
        wire = "anthropic" if case["provider"] == "anthropic" else "chat"
        world.configure(api=wire)
        world.provider.script("m", Raw(case["body"], case["content_type"], case["status"]))
        async with world.prism() as prism:
            got, thoughts = await read(prism)
            got["reasoning"] = any(thoughts)
            call = Call(await prism.backends.direct.find("hub", "m"), (Message("user", "hi"),), 16000)
            try:
                [usage] = [chunk async for chunk in prism.backends.direct.stream(call) if isinstance(chunk, Usage)]
            except CallError as error:
                return got | {"reason": error.reason}
        return got | usage._asdict()

    for path in recordings:
        case = json.loads(path.read_text())
        got = asyncio.run(replay(case))
        assert {name: got[name] for name in case["expect"]} == case["expect"], path.name


def test_makers_and_kinds_of_real_refs(data):
    rows = [line.split("\t") for line in (data / "model-families.tsv").read_text().splitlines()[1:]]
    known = [row for row in rows if row[2] == "true" and row[1] not in ("router", "unknown")]
    wrong = [row[:2] for row in known if family_of(row[0].partition("/")[2]) not in (row[1], row[3])]
    print(len(known), wrong)
    assert len(wrong) <= len(known) * 0.03, wrong
    makerless = {family_of(row[0].partition("/")[2]) for row in rows if row[1] in ("router", "unknown")}
    assert makerless <= {"router", "unknown"}
    misjudged = [row[0] for row in rows if looks_like_chat(row[0].partition("/")[2]) != (row[2] == "true")]
    print(misjudged)
    assert len(misjudged) <= len(rows) * 0.02, misjudged
