"""Standard streams that are closed, full or abandoned, and a user with no home."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.checking import answer
from tests.support.mcp import Host
from tests.support.provider import Fail, Say, judged
from tests.support.world import KEY

pytest_plugins = ["tests.support.gateway"]

ANSWER = "The fused answer.\n"
needs_full = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


def bash(world, script):
    pipes = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
    done = subprocess.run(["bash", "-c", script], env=world.env, cwd=world.project, timeout=60, **pipes)
    assert "Traceback" not in done.stderr, done.stderr
    assert "Exception ignored" not in done.stderr, done.stderr
    return done


@pytest.mark.parametrize("redirect", ["2>&-", "<&-", pytest.param("2>/dev/full", marks=needs_full)])
def test_a_broken_stderr_or_stdin_costs_no_answer_and_no_exit_code(world, redirect):
    done = bash(world, f"openprism Q {redirect}")
    assert (done.returncode, done.stdout) == (0, ANSWER)
    done = bash(world, f"openprism Q --nonsense {redirect}")
    assert (done.returncode, done.stdout) == (2, "")


def test_a_closed_stdout_is_the_null_device(world):
    for command in ("Q", "runs", "show", "models", "doctor", "--help", "init --host cursor"):
        assert bash(world, f"openprism {command} >&-").returncode == 0
    assert bash(world, "openprism rejudge last <&- >&- 2>&-").returncode == 0
    assert [run["answer"] for run in world.json("runs")] == [ANSWER.strip()] * 2


@needs_full
def test_a_full_disk_under_stdout_is_named_and_the_answer_is_kept(world):
    done = bash(world, "openprism Q >/dev/full")
    assert "No space left on device. See `openprism show" in done.stderr
    assert (done.returncode, world.cli("show", "last").stdout) == (1, ANSWER)
    for command in ("runs", "--version"):
        done = bash(world, f"openprism {command} >/dev/full")
        assert (done.returncode, "No space left" in done.stderr) == (1, True)
    assert ANSWER in bash(world, "OPENPRISM_HISTORY=0 openprism Q >/dev/full").stderr


def test_the_answer_streams_into_head_and_is_saved_whole(world):
    text = "\n".join(f"Line {number}." for number in range(200))
    world.provider.script("gpt-6", Say(judged(text), chunks=50, gap=0.02))
    done = bash(world, "set -o pipefail; openprism Q | head -1")
    assert (done.returncode, done.stdout) == (0, "Line 0.\n")
    assert world.json("show", "last")["answer"] == text


def test_with_no_history_a_reader_that_leaves_stops_the_judge(world):
    world.set(history=0)
    world.provider.script("gpt-6", Say(judged("Line.\n" * 2000), chunks=5000, gap=0.05))
    assert bash(world, "set -o pipefail; openprism Q | head -1").returncode == 130


def test_no_panel_is_bought_for_a_reader_that_has_gone(world):
    world.write({"tasks.jsonl": '{"prompt": "Two and two?", "gold": "4"}\n'})
    reading, writing = os.pipe()
    os.close(reading)
    for arguments in (["Q"], ["Q", "--panel", "hub/glm-5"], ["eval", "tasks.jsonl"]):
        with world.start(*arguments, stdout=writing) as process:
            assert "Interrupted" in process.stderr.read()
    os.close(writing)
    assert not world.provider.requests


@pytest.mark.parametrize("seats", [[], ["--bakeoff", "hub/glm-5", "hub/kimi-k3"]])
def test_the_panel_is_kept_but_no_judge_is_bought_for_a_reader_that_has_gone(world, seats):
    def reply(seen):
        process.stdout.close()
        return "Paid for."

    world.provider.script("glm-5", reply)
    with world.start("Q", *seats) as process:
        process.stderr.read()
    assert all(reply["ok"] for reply in world.json("show", "last")["panel"])
    assert not world.provider.seen("gpt-6")


@pytest.mark.parametrize("first", [Fail(503), judged(answer({"a.txt": "wrong"}))], ids=["retry", "repair"])
def test_no_second_judge_call_is_bought_for_a_reader_that_has_gone(world, first):
    def reply(seen):
        process.stdout.close()
        return first

    world.set(sandbox=0)
    world.provider.script("gpt-6", reply)
    with world.start("Q", "--mode", "code", "--verify", "grep right a.txt") as process:
        process.stderr.read()
    assert len(world.provider.seen("gpt-6")) == 1


def test_the_servers_and_python_with_closed_streams(world, serve):
    assert bash(world, "openprism-mcp <&- 2>&-").returncode == 0
    assert "stdout is closed" in bash(world, "openprism-mcp >&-").stderr
    program = "import asyncio, openprism; assert asyncio.run(openprism.ask('Q')).answer"
    assert bash(world, f'{sys.executable} -c "{program}" <&- >&- 2>&-').returncode == 0
    assert serve(command=("bash", "-c", 'exec openprism "$@" <&- >&-', "-")).post().status_code == 200


@pytest.fixture
def homeless(world, tmp_path):
    """No HOME and no passwd entry, keys in the environment, and a `~` folder planted in the project."""
    no_entry = "import pwd\ndef missing(uid): raise KeyError(uid)\npwd.getpwuid = missing\n"
    world.write({"sitecustomize.py": no_entry}, tmp_path / "site")
    world.write({"~/.config/openprism/.env": "OPENPRISM_TIMEOUT=broken"})
    del world.env["HOME"]
    world.set(home=None, panel="groq/glm-5,groq/kimi-k3", judge_model="groq/gpt-6")
    world.env |= {"PYTHONPATH": str(tmp_path / "site"), "GROQ_API_KEY": KEY, "GROQ_BASE_URL": world.provider.url}
    before = set(world.project.rglob("*"))
    yield world
    assert set(world.project.rglob("*")) == before


def test_with_no_home_the_commands_still_work(homeless):
    done = homeless.cli("Q")
    assert (done.returncode, done.stdout) == (0, ANSWER)
    assert "not saved. There is no home folder. Set HOME or OPENPRISM_HOME." in done.stderr
    assert "HOME-is-not-set" not in done.stderr
    for command in (["runs"], ["models"], ["forget", "--all"], ["init", "--host", "cursor"]):
        assert homeless.cli(*command).returncode == 0
    assert "Set HOME or OPENPRISM_HOME" in homeless.cli("doctor").stdout
    verify = ["--mode", "code", "--verify", "test -f a.txt"]
    assert (homeless.cli("Q", *verify).returncode, homeless.cli("Q", *verify, "--dry-run").returncode) in (
        (5, 0),
        (2, 2),
    )
    assert "HOME" in homeless.cli("init", "--host", "cursor", "--write").stderr
    homeless.set(home="~/mine")
    assert "Give the full path" in homeless.cli("Q").stderr


def test_with_no_home_the_servers_and_python_still_answer(homeless, serve):
    with Host(homeless) as host:
        assert host.result(host.request("tools/list"))["tools"]
        assert ANSWER in host.call("research", question="Q")[0]
    assert serve().post().status_code == 200
    program = "import asyncio, openprism; print(asyncio.run(openprism.ask('Q')).answer)"
    assert bash(homeless, f'{sys.executable} -c "{program}"').stdout == ANSWER
