"""`--mode code --verify` from the command line: judging, repair, fallback and `--apply`."""

import asyncio
import stat
import sys
from contextlib import aclosing
from dataclasses import replace

import pytest

from openprism import Request
from openprism.cli.apply import apply_run
from openprism.core.events import AnswerText, SeatChecked
from openprism.core.results import SolutionFile
from openprism.errors import OpenPrismError
from tests.support.checking import answer, snapshot
from tests.support.editing import block, picks
from tests.support.provider import HANG, Fail, judged
from tests.support.world import KEY

COMMAND = "sh check.sh"
VERIFY = ("--mode", "code", "--verify", COMMAND, "-f", "value.txt", "Make it right")
RIGHT = answer({"value.txt": "right"})
WRONG = answer({"value.txt": "wrong"})
CHECK = 'grep -q right value.txt || { echo "got $(cat value.txt)"; exit 3; }\n'
CHEAT = answer({"value.txt": "cheat"}) + "\n\n" + block("check.sh", CHECK, "true\n")
PICK_RIGHT, PICK_WRONG, PICK_CHEAT = picks("+right"), picks("+wrong"), picks("+cheat")


def fixes(new):
    return picks("+wrong", block("value.txt", "wrong\n", f"{new}\n"))


def value(done):
    return next(file.content for file in done.files if file.path == "value.txt").strip()


@pytest.fixture(autouse=True)
def project(world):
    world.write({"value.txt": "old\n", "check.sh": CHECK})


def script(world, panel, *judge):
    for model, text in zip(("glm-5", "kimi-k3", "qwen3-max"), panel, strict=True):
        world.provider.script(model, text)
    world.provider.script("gpt-6", *(judged(one) if isinstance(one, str) else one for one in judge))


def agree(world, text):
    script(world, (text,) * 3, "Pick: A")


def run(world, listener=None):
    return world.run("Make it right", listener, mode="code", verify=COMMAND, files=["value.txt"])


def test_the_judge_sees_real_results_and_its_own_code_is_run(world):
    script(world, (RIGHT, WRONG, CHEAT), picks("+right", block("value.txt", "right\n", "right too\n") + "Better."))
    before = snapshot(world.project)
    done = world.json(*VERIFY)
    assert [seat["verified"] for seat in done["panel"]] == [True, False, True]
    assert (done["verified"], done["project"]) == (True, str(world.project))
    assert done["patch"].endswith("-old\n+right too\n")
    assert done["answer"] == f"Better.\n\n```diff\n{done['patch']}```\n\nVerify by: `{COMMAND}`"
    assert {file["content"] for seat in done["panel"] for file in seat["check"]["files"]} == {""}
    assert [(file["path"], file["content"]) for file in done["files"]] == [("value.txt", "right too\n")]
    [brief] = world.provider.seen("gpt-6")
    for fact in (
        "FAILED: exit code 3",
        "got wrong",
        "-old\n+wrong",
        "got old",
        "changed the tests: check.sh",
    ):
        assert fact in brief.text
    system, user = (message["content"] for message in world.provider.seen("glm-5")[0].body["messages"])
    assert "<<<<<<< SEARCH" in system
    assert COMMAND in system
    assert ("got old" in system, "got old" in user) == (False, True)
    assert snapshot(world.project) == before


def test_a_failure_gets_one_repair_and_nothing_streams_unchecked(world):
    script(world, (WRONG,) * 3, fixes("first try"), fixes("right"))
    events = []
    done = run(world, events.append)
    assert (done.verified, value(done)) == (True, "right")
    assert [reply.verified for reply in (*done.other_judges, done.judge)] == [False, True]
    assert done.analysis
    assert "got first try" in world.provider.seen("gpt-6")[1].text
    order = [event for event in events if isinstance(event, AnswerText | SeatChecked)]
    assert [type(event) for event in order] == [SeatChecked] * 5 + [AnswerText]
    assert order[-1].text == done.answer


@pytest.mark.parametrize(
    "judge",
    [
        (PICK_WRONG,),
        (PICK_WRONG, PICK_CHEAT),
        (PICK_CHEAT,),
        (PICK_CHEAT, PICK_WRONG),
        (PICK_WRONG, Fail(400)),
        ("No letter.",),
        ("Pick: Z",),
        (RIGHT,),
        (picks("+right", block("value.txt", "absent\n", "x\n")),),
    ],
)
def test_a_judge_that_stays_wrong_gives_way_to_a_clean_pass(world, judge):
    script(world, (CHEAT, RIGHT, WRONG), *judge)
    done = run(world)
    assert (done.status, done.verified, value(done)) == ("answered", True, "right")
    assert len(world.provider.seen("gpt-6")) == 2
    assert any("the answer is hub/kimi-k3's" in note for note in done.notes)


def test_a_candidate_that_rewrote_the_tests_is_no_fallback(world):
    script(world, (CHEAT, WRONG, WRONG), PICK_WRONG)
    done = run(world)
    assert (done.verified, value(done)) == (False, "wrong")
    assert any("hub/glm-5 passed, but it changed the tests" in note for note in done.notes)


def test_a_change_to_the_tests_stands_with_a_warning_when_nothing_else_passes(world):
    script(world, (WRONG, WRONG, CHEAT), PICK_CHEAT)
    done = run(world)
    assert done.verified
    assert len(world.provider.seen("gpt-6")) == 1
    assert any("own changes to check.sh" in note for note in done.notes)


@pytest.mark.parametrize(("best", "verified"), [(RIGHT, True), (WRONG, False), (CHEAT, False)])
def test_with_no_judge_only_a_clean_pass_is_the_answer(world, best, verified):
    world.provider.script("*", lambda seen: Fail(400) if seen.is_judge else best if seen.model == "glm-5" else WRONG)
    done = run(world)
    assert (done.status, done.verified) == ("unjudged", verified)
    assert value(done) == "right" if verified else done.answer.startswith("UNJUDGED")


def test_a_candidate_is_checked_while_others_are_still_writing(world):
    script(world, (RIGHT, RIGHT, HANG), PICK_RIGHT)

    async def first_check():
        request = Request("Make it right", mode="code", verify=COMMAND, target="value.txt", cwd=world.project)
        async with asyncio.timeout(30), world.prism() as prism, aclosing(prism.events(request)) as events:
            return await anext(event async for event in events if isinstance(event, SeatChecked))

    assert asyncio.run(first_check()).reply.verified


def test_a_key_in_the_output_reaches_no_model(world):
    world.write({"check.sh": f"echo {KEY}; exit 1"})
    script(world, (WRONG,) * 3, PICK_WRONG)
    assert KEY not in world.cli(*VERIFY, "--json").stdout
    assert all(KEY not in seen.text for seen in world.provider.requests)


def test_apply_shows_the_diff_and_keeps_modes_and_line_ends(world):
    world.write({"value.txt": b"\xef\xbb\xbfold\r\nkept\r\n"})
    (world.project / "value.txt").chmod(0o751)
    agree(world, answer({"value.txt": "right\nkept", "new/deep/é.txt": "\x1b[2Jnew"}))
    done = world.cli(*VERIFY, "--apply")
    assert done.returncode == 0, done.stderr
    assert (done.stdout + done.stderr).count("right\n kept\n") == 1
    assert "--- /dev/null\n+++ b/new/deep/é.txt" in done.stdout
    assert "Change: +2 -1 in 2 files" in done.stderr
    assert "\x1b" not in done.stdout + done.stderr
    assert (world.project / "value.txt").read_bytes() == b"\xef\xbb\xbfright\r\nkept\r\n"
    assert stat.S_IMODE((world.project / "value.txt").stat().st_mode) == 0o751
    assert (world.project / "new/deep/é.txt").read_text() == "\x1b[2Jnew\n"
    assert not list(world.project.rglob(".openprism*"))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"a\r\nb\nold\r\nc\nd\r\n", b"a\r\nb\nright\r\nc\nd\r\n"),
        (b"a\nb\nold\nc\nd", b"a\nb\nright\nc\nd"),
        ("a\r\nb\r\nold\r\nc\r\nd\r\n".encode("utf-16"), "a\r\nb\r\nright\r\nc\r\nd\r\n".encode("utf-16")),
    ],
)
def test_bytes_that_the_change_does_not_touch_survive(world, before, after):
    world.write({"value.txt": before, "check.sh": "grep -aq g value.txt"})
    agree(world, answer({"value.txt": "a\nb\nright\nc\nd"}))
    assert world.cli(*VERIFY, "--apply").returncode == 0
    assert (world.project / "value.txt").read_bytes() == after


def test_a_latin_1_file_is_never_written(world):
    world.write({"old.c": "/* café */\nx = 1;\n".encode("latin-1")})
    before = snapshot(world.project)
    assert world.cli(*VERIFY, "-f", "old.c", "--apply").returncode == 2
    assert not world.provider.requests
    agree(world, answer({"value.txt": "right", "old.c": "/* caf\ufffd */\nx = 2;"}))
    assert "old.c is not UTF-8" in world.cli(*VERIFY, "--apply").stderr
    assert snapshot(world.project) == before


@pytest.mark.parametrize(("shown", "written"), [([], False), (["-f", "util.py:1-1"], False), (["-f", "*.py"], True)])
def test_apply_replaces_only_what_the_models_saw_in_full(world, shown, written):
    world.write({"util.py": "def mine():\n    pass\n"})
    agree(world, answer({"value.txt": "right", "util.py": "def theirs(): ..."}))
    done = world.cli(*VERIFY, *shown, "--apply")
    assert done.returncode == (0 if written else 4)
    assert ("mine" not in (world.project / "util.py").read_text()) == written
    assert ("util.py cannot be replaced" not in done.stderr) == written
    assert (world.project / "value.txt").read_text() == ("right\n" if written else "old\n")


def test_a_follow_up_works_on_the_users_own_edit(world):
    agree(world, RIGHT)
    world.cli(*VERIFY, "--apply")
    agree(world, answer({"value.txt": "right\nmy line\nmore"}))
    world.write({"value.txt": "right\nmy line\n"})
    assert world.cli("-c", "--verify", COMMAND, "--apply", "Add more").returncode == 0
    assert "value.txt\nright\nmy line\n" in world.provider.requests[-1].text
    assert "value.txt\nold" not in world.provider.requests[-1].text


def test_a_new_file_that_the_user_has_edited_since_is_not_replaced(world):
    world.write({"check.sh": "python new.py"})
    agree(world, answer({"value.txt": "right", "new.py": "a = 1"}))
    world.cli(*VERIFY, "--apply")
    agree(world, answer({"new.py": "a = 2"}))
    assert world.cli("-c", "--verify", COMMAND, "--apply", "Make it two").returncode == 0
    world.write({"new.py": "a = 2\nmine = 1\n"})
    assert world.cli("-c", "--verify", COMMAND, "--apply", "Once more").returncode == 4
    assert "mine" in (world.project / "new.py").read_text()


def test_apply_writes_nothing_unverified(world):
    script(world, (WRONG,) * 3, PICK_WRONG)
    before = snapshot(world.project)
    done = world.cli(*VERIFY, "--apply")
    assert done.returncode == 1
    assert "not verified" in done.stderr
    assert "Nothing was written" in done.stderr
    assert snapshot(world.project) == before


@pytest.mark.parametrize("edited", ["value.txt", "new.txt"])
def test_apply_refuses_if_a_file_changed_while_the_panel_was_writing(world, edited):
    def edit_then_answer(seen):
        world.write({edited: "my own edit\n"})
        return answer({"other.txt": "x", "value.txt": "right", "new.txt": "x"})

    agree(world, edit_then_answer)
    done = world.cli(*VERIFY, "--apply")
    assert done.returncode == 1
    assert f"{edited} changed after the run began" in done.stderr
    assert (world.project / edited).read_text() == "my own edit\n"
    assert not (world.project / "other.txt").exists()


@pytest.mark.parametrize(
    "path", ["../a", "out/a", ".env", ".git/hooks/pre-commit", "data/a", "value.txt/a", "n/" + "n" * 300]
)
def test_apply_checks_paths_again_and_writes_all_or_nothing(world, tmp_path, path):
    agree(world, answer({"value.txt": "right", "made/new.txt": "x"}))
    done = run(world)
    world.write({".gitignore": "data/\n", "data/b": ""})
    (world.project / "out").symlink_to(world.user_home)
    before = snapshot(tmp_path)
    with pytest.raises(OpenPrismError, match="Nothing was written"):
        apply_run(replace(done, files=(*done.files, SolutionFile(path, "x"))), shown=True)
    assert snapshot(tmp_path) == before


def test_dir_and_target_say_where_unlabelled_code_goes(world):
    agree(world, "```\nright\n```")
    options = ("--dir", "project", "--target", "value.txt", "--apply")
    done = world.cli(*VERIFY[:4], *options, "Make it right", cwd=world.project.parent)
    assert done.returncode == 0, done.stderr
    assert (world.project / "value.txt").read_text() == "right\n"


def test_when_nothing_passes_the_user_sees_why_and_later_turns_say_that_they_run_nothing(world):
    script(world, (WRONG, WRONG, WRONG), PICK_WRONG)
    done = world.cli(*VERIFY)
    stderr = done.stderr
    assert (done.returncode, "openprism apply" in stderr) == (5, False)
    assert "The judge, hub/gpt-6: failed the check" in stderr
    assert "The last check ended with:\n    got wrong" in stderr
    assert world.cli("show", "last", "--full").stderr.count("got wrong") == 5
    assert "had --verify" in world.cli("-c", "And a docstring", "--dry-run").stderr
    again = world.cli("rejudge", "last")
    assert (again.returncode, "no code is run now" in again.stderr) == (5, True)


def test_the_projects_environment_beats_openprisms_own_when_that_is_the_active_one(world):
    world.write({".gitignore": ".venv", ".venv/pyvenv.cfg": "", ".venv/bin/pytest": "#!/bin/sh\nexec sh check.sh"})
    (world.project / ".venv/bin/pytest").chmod(0o755)
    world.env["VIRTUAL_ENV"] = sys.prefix
    script(world, (RIGHT, WRONG, WRONG), PICK_RIGHT)
    assert world.run("Make it right", mode="code", verify="pytest", target="value.txt").verified
