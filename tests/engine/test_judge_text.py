"""The judge's words reach the user unchanged, less the analysis and with the panelists' names."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from openprism import events
from openprism.engine.judge.names import Names
from openprism.engine.judge.splitter import Splitter
from tests.support.provider import ANALYSIS, Say, judged
from tests.support.streams import CUTS, made_of, pieces

NAMES = Names({letter: f"m/{number}" for number, letter in enumerate("ABCD", 1)})
GOOD, PRETTY = json.dumps(ANALYSIS), json.dumps(ANALYSIS, indent=2)


def splitter(seen):
    return Splitter(seen.append, NAMES, expect_analysis=True, rename_answer=True)


def split(parts):
    reader = splitter([])
    for part in parts:
        reader.feed(part)
    reader.finish(broke_off=False)
    return reader


PASSAGES = st.lists(
    st.sampled_from(
        [
            "It is 42.",
            "I weigh this at length. " * 20,
            "答案是四十二。",
            '"Quoted" words, [a link](b) and {braces}.',
            r"$\frac{a}{b}$",
            "Wrap it in `<analysis>` and `</analysis>`.",
            "The <analysis> tag is ours.",
            "```python\nx = {1: [2]}\n```",
            '```json\n{"consensus": ["mine"]}\n```',
            '```xml\n<analysis>\n{"consensus": ["mine"]}\n</analysis>\n```',
            "~~~\n</analysis>\n~~~",
        ]
    ),
    max_size=3,
).map("\n\n".join)
FORMS = [
    "{before}\n<analysis>\n{json}\n</analysis>\n{after}",
    "{before}\n<analysis>{json}</analysis>{after}",
    "{before}\n```xml\n<analysis>\n{json}\n</analysis>\n```\n{after}",
    "{before}\n<analysis>\n```json\n{json}\n```\n</analysis>\n{after}",
    "{before}\n```json\n{json}\n```\n{after}",
    "{before}\n\n{json}\n\n{after}",
    "{before}\n<analysis>\n{json}\n\n{after}",
    "{before}\n<analysis>\n{json}\n\n{after}\n</analysis>",
    "{before}\n{json}\n</analysis>\n{after}",
]


@pytest.mark.parametrize("form", FORMS)
@given(before=PASSAGES, after=PASSAGES, body=st.sampled_from([GOOD, PRETTY, GOOD[:-1] + ",}"]), cuts=CUTS)
def test_no_word_is_lost_or_added_wherever_the_block_stands(form, before, after, body, cuts):
    text = form.format(before=before, json=body, after=after)
    for parts in (pieces(text, cuts), text):
        found = split(parts)
        assert found.answer.split() == f"{before} {after}".split()
        assert found.analysis["blind_spots"] == ["Cost."]


@given(PASSAGES, CUTS)
def test_a_reply_with_no_analysis_is_all_answer(text, cuts):
    assert split(pieces(text, cuts)).answer == text.strip()


@pytest.mark.parametrize(
    "reply",
    [
        f"<analysis>\n{GOOD[:-1]}\nUse {{x}}.\n</analysis>",
        f"<analysis>\n{GOOD}}}\n</analysis>\nUse {{x}}.",
        f"<analysis>\nUse {{x}}.\n{GOOD}\n</analysis>",
        f"```xml\n<analysis>\n{GOOD}\n</analysis>\nUse {{x}}.\n```",
        judged("Use {x}.").replace("Cost.", 'The "cost".'),
        "<analysis>\n" + PRETTY.replace("Speed", 'The "speed"') + "\n\nUse {x}.",
        judged("Use {x}.").replace('"', "'"),
    ],
)
def test_a_damaged_block_neither_swallows_the_answer_nor_leaks_into_it(reply):
    assert split([reply]).answer == split(reply).answer == "Use {x}."


@pytest.mark.parametrize("body", [GOOD, PRETTY, GOOD.replace("], ", "],\n")])
def test_a_block_that_breaks_off_anywhere_gives_no_answer(body):
    block = f"<analysis>\n{body}\n</analysis>"
    for end in range(len(block)):
        reader = splitter([])
        reader.feed(block[:end])
        reader.finish(broke_off=True)
        assert reader.answer == ""


@pytest.mark.parametrize("form", FORMS[:6])
def test_the_answer_streams_once_a_leading_block_has_ended(form):
    seen = []
    reader = splitter(seen)
    for character in form.format(before="", json=GOOD, after="It is so, and here are the reasons for it."):
        reader.feed(character)
    assert "".join(event.text for event in seen if isinstance(event, events.AnswerText)).endswith("reasons for it.")


@pytest.mark.parametrize("escaped", [False, True])
def test_latex_in_a_point_stays_as_written(world, escaped):
    point = r"\frac{\theta}{\beta} \neq \rho \times \nabla \underline{\nu}"
    written = point.replace("\\", "\\\\") if escaped else point
    world.provider.script("gpt-6", judged().replace("Cost.", written).replace("All say yes.", r"One\nTwo \u00e9"))
    analysis = world.run().analysis
    assert (analysis["blind_spots"], analysis["consensus"]) == ([point], ["One\nTwo é"])


def test_long_thinking_before_the_block_puts_no_json_in_a_pipe(world):
    thinking = "I compare them with care. " * 30
    world.provider.script("gpt-6", Say(f"{thinking}\n{judged()}", chunks=50))
    done = world.cli("Is it safe?")
    assert (done.returncode, done.stdout) == (0, f"{thinking.strip()}\n\nThe fused answer.\n")
    assert "Note:" not in done.stderr


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("Panelist A最详细", "m/1最详细"),
        ("只有Panelist A和B对", "只有m/1和m/2对"),
        ("Panelists D and A agree", "m/4 and m/1 agree"),
        ("Panelists A, B, and D agree", "m/1, m/2, and m/4 agree"),
        ("panelists a/b", "m/1/m/2"),
        ("Panelists A-C or Panelists B through D", "m/1, m/2, m/3 or m/2, m/3, m/4"),
        ("Panelist A's and B's code", "m/1's and m/2's code"),
        ("**Panelist A**, Panelist **B**, _panelist c_", "**m/1**, **m/2**, _m/3_"),
        ("**Panelists A** and **B**", "**m/1** and **m/2**"),
        ("For Panelist A, B is the right option", "For m/1, B is the right option"),
        ("For Panelists A and B, C is right", "For m/1 and m/2, C is right"),
        ("Panelist B and a friend", "m/2 and a friend"),
        ("Give each panelist a turn, Panelist Bob, Panelist Z", "Give each panelist a turn, Panelist Bob, Panelist Z"),
    ],
)
def test_every_way_to_name_panelists_gets_their_refs(written, shown):
    found = split(judged(written, {"consensus": [written]}))
    assert (found.answer, found.analysis["consensus"]) == (shown, [shown])


def test_a_field_may_name_several_panelists():
    rows = [{"models": "Panelists D and A", "point": "x"}, {"models": ["**b**", "all"], "point": "y"}]
    found = split([judged("Yes.", {"partial_coverage": rows})]).analysis["partial_coverage"]
    assert [row["models"] for row in found] == [["m/4", "m/1"], ["m/2", "all"]]


@given(made_of("Panelist", "panelists ", " ", "A", "b", "I", ", ", " and ", "-", " to ", "**", "'s", "\n", "最"), CUTS)
def test_names_are_restored_the_same_however_the_stream_is_split(text, cuts):
    restored = NAMES.restore(text).strip()
    assert split([judged(""), *pieces(text, cuts)]).answer == restored
    assert not re.search(r"Panelist A(?!\w)", restored)
