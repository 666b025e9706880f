"""A prompt that a server cut, or an answer that a cap cut, never looks like a good result."""

import pytest

from tests.support.checking import answer
from tests.support.provider import Say, judged
from tests.support.world import solo

LONG = "Is the lock held while the file is read? " * 680


def read(count, text="Yes.", **more):
    return Say(text, usage={"prompt_tokens": count, "completion_tokens": 2, **more})


@pytest.mark.parametrize("count", [4096, 4095, 2050, 5000])
def test_a_panelist_whose_server_cut_the_prompt_fails(world, count):
    world.provider.script("glm-5", read(count))
    run = world.run(LONG)
    assert (run.grade, run.panel[0].reason, run.notes) == ("degraded", "too_long", ())
    assert f"read only {count:,} of" in run.panel[0].error
    assert "OLLAMA_CONTEXT_LENGTH" in run.panel[0].error
    assert len(world.provider.seen("glm-5")) == 1


@pytest.mark.parametrize(
    ("question", "reply"),
    [
        (LONG, read(10)),
        (LONG, read(1733)),
        (LONG, read(4096, prompt_tokens_details={"cached_tokens": 5120})),
        ("锁是否一直被持有" * 900, read(4096)),
        (("x" + " " * 60 + "-" * 60 + "\n") * 1000, read(4096)),
        ("word " * 3700, read(4096)),
    ],
    ids=["a made-up count", "a prompt cache", "cached apart", "Chinese", "white space", "a coincidence"],
)
def test_a_low_count_with_another_cause_is_no_failure(world, question, reply):
    world.provider.script("glm-5", reply)
    assert world.run(question).grade == "full"


def test_a_server_that_dropped_the_earlier_turns_has_not_answered(world):
    world.run(LONG)
    world.provider.script("glm-5", read(317))
    assert world.run("Expand", continue_from=".").panel[0].reason == "too_long"


def test_a_judge_whose_server_cut_the_prompt_gives_no_verdict(world):
    world.provider.script("gpt-6", read(4096, judged("Half read.")))
    run = world.run(LONG)
    assert (run.answer, run.other_judges[0].reason) == ("The fused answer.", "too_long")
    piped = world.cli(stdin=LONG)
    assert piped.returncode == 4
    assert "OLLAMA_CONTEXT_LENGTH" in piped.stderr


@pytest.mark.parametrize("arguments", [(), ("--panel", "solo")], ids=["judge", "solo"])
def test_an_answer_that_the_cap_cut_off_is_kept_but_unfinished(world, arguments):
    solo(world, "gpt-6")
    world.provider.script("gpt-6", lambda seen: Say(judged("It is") if seen.is_judge else "It is", finish="length"))
    done = world.cli(*arguments, "Is it safe?")
    assert (done.returncode, done.stdout) == (4, "It is\n")
    assert done.stderr.count("cut off") == done.stderr.count("Raise OPENPRISM_MAX_TOKENS") == 1
    run = world.json("show", "last")
    assert (run["status"], run["answer_kind"]) == ("unjudged", "cut_off")


@pytest.mark.parametrize(("draft", "status"), [("wrong", "unjudged"), ("right too", "answered")])
def test_a_cut_off_solution_is_unfinished_unless_a_whole_one_passed(world, draft, status):
    world.write({"value.txt": "old\n"})
    drafted, cut = answer({"value.txt": draft}), "Pick: A\nNote that"
    world.provider.script("*", drafted)
    world.provider.script("gpt-6", Say(judged(cut), finish="length"))
    run = world.run("Make it right", mode="code", verify="grep -q right value.txt", files=["value.txt"])
    assert (run.status, run.files[0].content) == (status, f"{draft}\n")
    assert len(world.provider.seen("gpt-6")) == 1
