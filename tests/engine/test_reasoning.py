"""Reasoning that a model writes into its text is not its answer."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from openprism.core.backend import Text
from openprism.engine.seat_call.reasoning import ReasoningFilter, Retraction
from tests.support.provider import Say, judged
from tests.support.streams import CALL, CUTS, made_of, pieces
from tests.support.world import solo

MUSING = "Okay, the user wants a number."
FORMS = [
    f"{MUSING}\n</think>\n\n",
    f"{MUSING}</think>",
    f"{MUSING} </think> ",
    f"{MUSING}◁/think▷",
    f"{MUSING}\n</seed:think>",
    "</think>\n",
    "嗯，用户要一个数。</think>",
    f" <think>{MUSING} It ends at `</think>` here.</think>",
    f"<thinking>{MUSING}</thinking>",
    f"<thought>{MUSING}</thought>",
    f"<reasoning>\n{MUSING}\n</reasoning>\n",
    f"◁think▷{MUSING}◁/think▷",
    f"[THINK]{MUSING}[/THINK]",
    f"<seed:think>{MUSING}</seed:think>",
    f"<|channel|>analysis<|message|>{MUSING}<|end|><|start|>assistant<|channel|>final<|message|>",
    f"analysis{MUSING}assistantfinal",
]
MENTIONS = [
    "The reasoning ends at </think> and the answer follows.",
    "It ends with </think>.",
    "Split on `</think>` first.",
    "It ends with </think>\nand then goes on.",
    "The closing tag is:\n</think>\nNothing follows it.",
    "Like so.\n```\nhmm\n</think>\nYes\n```",
    "Like so.\n\n    </think>\n\nDone.",
    "A reply looks like <think>this.</think>\nAnswer",
    'text.split("</think>")[-1]',
    '{"text": "Done.</think>Yes"}',
    "推理以</think>结尾。",
    "</think> is the closing tag.",
    "<think> and </think> are the tags.",
    "analysis shows it.",
]


def answer_of(parts):
    tags, answer = ReasoningFilter(CALL), ""
    for part in [*(part for text in parts for part in tags.feed(text)), *tags.feed("", last=True)]:
        if isinstance(part, Retraction):
            answer = ""
        elif isinstance(part, Text):
            answer += part.text
    return answer.strip()


@pytest.mark.parametrize("form", FORMS)
def test_reasoning_is_dropped_in_every_form(form):
    for answer in ("Yes.", "```\n42\n```", "Yes.\n</think>\nOnly the first tag counts."):
        assert answer_of([form + answer]) == answer_of(form + answer) == answer


@pytest.mark.parametrize("text", MENTIONS)
def test_an_answer_that_mentions_a_tag_stays_whole(text):
    assert answer_of([text]) == answer_of(text) == text


@given(made_of("<think>", "</think>", "<", "[/THINK]", " ", "\n", "`", "Yes.", " and ", "analysis", *FORMS), CUTS)
def test_a_reply_reads_the_same_however_it_is_split(text, cuts):
    assert answer_of(pieces(text, cuts)) == answer_of([text]) == answer_of(text)


@given(st.text(), CUTS)
def test_text_without_tags_is_untouched(text, cuts):
    assert answer_of(pieces(text, cuts)) == text.strip()


@pytest.mark.parametrize("api", ["chat", "anthropic"])
def test_neither_a_panelists_nor_the_judges_reasoning_is_passed_on(world, api):
    world.configure(api=api)
    world.provider.script("glm-5", Say("Private musing.\n</think>\n\nYes.", chunks=20))
    world.provider.script("gpt-6", Say(f"A draft.\n{judged('Not this.')}\n</think>\n{judged()}", chunks=90))
    done = world.cli("Is it safe?")
    assert (done.returncode, done.stdout) == (0, "The fused answer.\n")
    assert "musing" not in world.provider.seen("gpt-6")[0].text


@pytest.mark.parametrize(("model", "reasoning"), [("glm-5", MUSING), ("deepseek-r1", "Six sevens.")])
def test_a_solo_seats_reasoning_stays_out_of_a_pipe(world, model, reasoning):
    world.provider.models.append({"id": "deepseek-r1"})
    world.provider.script(model, Say(f"{reasoning}\n</think>\n\n42", chunks=20, gap=0.005))
    done = world.cli("--panel", solo(world, model), "Which number?")
    assert (done.returncode, done.stdout) == (0, "42\n")


def test_reasoning_that_was_streamed_before_it_showed_is_reported_and_not_saved(world):
    world.provider.script("glm-5", Say("Six sevens.\n</think>\n\n42", chunks=20, gap=0.005))
    run = world.run(panel=solo(world, "glm-5"), streamed=True)
    assert run.answer == "42"
    assert "reasoning parser" in run.notes[-1]


def test_tags_that_the_user_asked_for_are_the_answer(world):
    world.provider.script("glm-5", "<reasoning>Six sevens.</reasoning> 42")
    assert world.run("Explain in <reasoning> tags.").panel[0].text == "<reasoning>Six sevens.</reasoning> 42"
