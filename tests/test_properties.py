"""Property tests for the core's parsers. `--hypothesis-profile fuzz` runs them for minutes."""

import json
import re

from hypothesis import given
from hypothesis import strategies as st

from openprism.backends.direct.wires.anthropic import AnthropicWire
from openprism.backends.direct.wires.chat import ChatWire
from openprism.backends.direct.wires.responses import ResponsesWire
from openprism.backends.facts import from_catalogue, from_listing
from openprism.backends.failures import MALFORMED, classify, read_error_body
from openprism.base.redaction import Redactor
from openprism.cli.output import safe
from openprism.config.provider_table import GENERIC
from openprism.core.backend import CallError, End, Text, Thought
from openprism.engine.judge.names import Names
from openprism.engine.judge.splitter import Splitter
from tests.support.provider import ANALYSIS, judged
from tests.support.streams import CALL, CUTS, made_of, pieces

FIELDS = [
    "choices",
    "delta",
    "message",
    "content",
    "text",
    "type",
    "thinking",
    "reasoning",
    "reasoning_details",
    "tool_calls",
    "function",
    "name",
    "id",
    "index",
    "arguments",
    "usage",
    "prompt_tokens",
    "total_tokens",
    "cost",
    "finish_reason",
    "error",
    "code",
    "metadata",
    "raw",
    "model",
    "content_block",
    "stop_reason",
    "response",
    "output",
    "item",
    "pricing",
    "prompt",
    "created",
    "context_length",
    "capabilities",
    "limit",
    "release_date",
]
KINDS = (
    "content_block_delta content_block_start message_delta tool_use text response.completed response.output_text.delta"
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.sampled_from(KINDS.split()),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(FIELDS), inner, max_size=4),
    max_leaves=12,
)
OBJECTS = st.dictionaries(st.sampled_from(FIELDS), JSON, max_size=4)


def split(parts):
    seen = []
    splitter = Splitter(seen.append, Names({"A": "hub/a", "B": "hub/b"}), expect_analysis=True, rename_answer=True)
    for part in parts:
        splitter.feed(part)
    splitter.finish(broke_off=False)
    return splitter.answer, splitter.analysis


JUDGE_TEXT = made_of(
    "<analysis>", "</analysis>", "\n", " ", "```", "```json", "{", "}", '{"consensus"', ':["a"]', ",", '"', "\\", "[",
    json.dumps(ANALYSIS), "Panelist A", "Panelist ", "Yes.", '"contradictions":[{"topic":1,"stances":',
)  # fmt: skip


@given(JUDGE_TEXT, CUTS)
def test_a_judges_reply_reads_the_same_however_it_is_split(text, cuts):
    assert split(pieces(text, cuts)) == split([text]) == split(text)


@given(JUDGE_TEXT.filter(lambda text: "Panelist" not in text), CUTS)
def test_whatever_follows_a_whole_analysis_is_the_answer(answer, cuts):
    found, analysis = split(pieces(judged(answer), cuts))
    assert found == answer.strip()
    assert analysis["blind_spots"] == ["Cost."]


@given(st.dictionaries(st.sampled_from(list(ANALYSIS)), JSON))
def test_any_json_as_the_analysis_keeps_the_answer(analysis):
    assert split([judged("Yes.", analysis)])[0] == "Yes."


@given(made_of("sk-abcdefs", "sk-abcdefs-longer", "sk-abc", "s", "k-abcdefs", "\ud83d", "\ude00"), CUTS)
def test_a_key_is_hidden_however_it_is_split(text, cuts):
    redactor = Redactor(["sk-abcdefs", "sk-abcdefs-longer"])
    stream = redactor.stream()
    shown = "".join(map(stream.feed, pieces(text, cuts))) + stream.flush()
    assert shown == redactor.text(text)
    assert b"sk-abcdefs" not in shown.encode()


@given(st.sampled_from([ChatWire, AnthropicWire, ResponsesWire]), st.lists(OBJECTS, max_size=4))
def test_any_events_give_typed_chunks_or_an_error_that_is_handled(kind, events):
    wire = kind(CALL, GENERIC)
    try:
        chunks = [*(chunk for event in events for chunk in wire.feed(event)), *wire.finish(True)]
    except (CallError, *MALFORMED):
        return
    assert all(isinstance(chunk.text, str) for chunk in chunks if isinstance(chunk, Text | Thought))
    assert all(isinstance(chunk.answered_by, str | None) for chunk in chunks if isinstance(chunk, End))


@given(st.sampled_from([None, 400, 402, 429, 500]), JSON | JSON.map(json.dumps), st.text() | st.floats().map(str))
def test_any_error_body_and_header_is_classified(status, body, retry_after):
    error = classify("hub", status, read_error_body(body), {"retry-after": retry_after})
    assert str(error).startswith("hub answered")
    assert error.retry_after is None or error.retry_after >= 0


@given(OBJECTS)
def test_any_row_of_a_model_list_gives_sound_facts(row):
    for facts in (from_listing(row), from_catalogue(row)):
        assert all(facts.get(name, 0) >= 0 for name in ("input_price", "output_price", "context"))


@given(st.text())
def test_safe_text_holds_no_control_character(text):
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f]", safe(text))
