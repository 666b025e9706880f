"""The command line, piped."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.provider import HANG, Fail, Say, judged
from tests.support.world import wait_until


def test_stdout_is_the_answer_alone_and_the_rest_is_on_stderr(world):
    done = world.cli("Is it safe?")
    assert (done.returncode, done.stdout) == (0, "The fused answer.\n")
    for part in ("Judge: hub/gpt-6", "Disputed: Speed", "Grade: full. 3 of 3 answered", "cost unknown"):
        assert part in done.stderr


def test_the_json_contract(world):
    run = world.json("Is", "it", "safe?", "--panel", "glm-5,hub/kimi-k3")
    assert run["id"]
    expected = {"mode": "research", "question": "Is it safe?", "answer": "The fused answer.", "grade": "full"}
    assert (expected | {"families": ["glm", "kimi"], "cost_usd": None, "notes": []}).items() <= run.items()
    assert list(run["analysis"]) == [
        "consensus",
        "contradictions",
        "partial_coverage",
        "unique_insights",
        "blind_spots",
    ]
    seat = {"model": "glm-5", "family": "glm", "ok": True, "text": "Answer from glm-5.", "truncated": False}
    seat |= {"reason": None, "error": None, "input_tokens": 10, "output_tokens": 90, "cost_usd": None}
    assert seat.items() <= run["panel"][0].items()
    assert run["panel"][0]["seconds"] > 0
    assert run["judge"].keys() == run["panel"][0].keys()


def test_exit_codes_and_the_grade_on_failures(world):
    world.set(strict="true")
    refused = world.cli("q", "--panel", "hub/glm-5,hub/glm-4")
    assert (refused.returncode, refused.stdout) == (3, "")
    world.provider.script("*", Fail(401))
    failed = world.cli("q")
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "Grade: stop" in refused.stderr
    assert "Grade: stop" in failed.stderr
    assert world.json("q")["status"] == "failed"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["doctr"], "openprism doctor"),
        (["modles", "--json"], "openprism models"),
        (["--json", "runs"], "openprism runs"),
        (["shwo", "last"], "openprism show"),
        (["help"], "--help"),
        (["frobnicate", "now"], "in quotes"),
        (["-f", "a.py", "b.py", "c.py", "review"], "its own -f"),
        ([""], "question is empty"),
        (["ask", " \n"], "question is empty"),
        ([], "question is empty"),
        (["q", "--mode", "poem"], "not a mode"),
        (["q", "--pannel", "x"], "--panel"),
        (["q", "--max-cost", "nan"], "US dollars"),
        (["--bakeoff", "hub/glm-5", "q"], "question is empty"),
        (["q", "-f", "missing.txt"], "Cannot read missing.txt"),
        (["q", "--dir", "~nobody9/missing"], "not a folder"),
        (["q", "-c"], "No run has been answered in"),
        (["q", "--apply"], "--verify"),
    ],
)
def test_bad_usage_never_buys_a_panel(world, arguments, said):
    done = world.cli(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert said in done.stderr
    assert not world.provider.requests


def test_with_nothing_configured_it_gives_three_ways_to_start(world):
    (world.home / "providers.json").unlink()
    world.set(panel=None, judge_model=None, backend=None, judge_backend=None)
    for arguments in (["q"], ["--list"], ["q", "--panel", "glm-5,kimi-k3"]):
        done = world.cli(*arguments)
        assert done.returncode == 2
        assert all(way in done.stderr for way in ("opencode auth login", "OPENROUTER_API_KEY", "--backend local"))


def test_help_version_and_completion(world):
    shown = world.cli("--help").stdout
    assert all(word in shown for word in ("Examples:", "doctor", "rejudge", "serve", "--install-completion"))
    assert "--max-cost" in world.cli("ask", "--help").stdout
    assert world.cli("--version").stdout.startswith("openprism 0.")
    world.env |= {"_OPENPRISM_COMPLETE": "complete_bash", "COMP_CWORD": "1"}
    for typed, offered in (("do", "doctor"), ("--pan", "--panel")):
        world.env["COMP_WORDS"] = f"openprism {typed}"
        assert world.cli().stdout.split() == [offered]


def test_models_shows_presets_families_and_prices(world):
    world.provider.models[0]["pricing"] = {"prompt": "0.0000005", "completion": "0.000002"}
    world.provider.models.append({"id": "text-embedding-4\x1b[2J"})
    listing = world.cli("--list").stdout
    assert "research-lean  hub/gpt-6, hub/kimi-k3, hub/glm-5" in listing
    assert "$0.5 in, $2 out per 1M" in listing
    rows = world.json("models")
    assert {"ref": "hub/glm-5", "family": "glm", "chat": True, "input_price": 0.5}.items() <= rows[0].items()
    assert (rows[1]["input_price"], rows[-1]["chat"]) == (None, False)
    assert [row["ref"] for row in world.json("models", "KIMI")] == ["hub/kimi-k3"]


def test_escapes_in_model_text_stay_text(world):
    attack = "\x1b]52;c;Zm9v\x07\x9b2J\r[bold red]x[/] é😀"
    world.provider.script("gpt-6", judged(attack, {"consensus": [attack]}))
    world.provider.script("glm-5", Fail(400, attack))
    for done in (world.cli("q"), world.cli("show", "last", "--full"), world.cli("q", "--json")):
        assert not set("\x1b\x07\x9b\r") & set(done.stdout + done.stderr)
        assert "[bold red]x[/]" in done.stdout
    assert json.loads(done.stdout)["answer"] == attack


def test_the_answer_streams_into_a_pipe_and_a_closed_pipe_stops_the_judge(world):
    world.provider.script("gpt-6", Say(judged("word " * 2000), chunks=500, gap=0.02))
    with world.start("q") as process:
        assert process.stdout.read(4) == "word"
        assert not world.provider.seen("gpt-6")[0].ended
        process.stdout.close()
        assert "Traceback" not in process.stderr.read()
    assert world.json("runs")[0]["status"] == "interrupted"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_closes_every_call_and_prints_what_was_paid_for(world, number):
    world.provider.script("qwen3-max", HANG)
    with world.start("q") as process:
        for _ in range(3):
            process.stderr.readline()
        wait_until(lambda: world.provider.seen("qwen3-max"))
        process.send_signal(number)
        out, err = process.communicate(timeout=10)
    assert process.returncode == 130
    assert "Answer from glm-5." in out
    assert "Traceback" not in err
    wait_until(lambda: all(request.ended for request in world.provider.requests))
    assert not world.provider.seen("gpt-6")


def test_a_piped_run_imports_nothing_heavy(world):
    watch = "import atexit, sys; from openprism.cli import main; atexit.register(lambda: print(*sys.modules)); main()"
    done = subprocess.run(
        [sys.executable, "-c", watch, "q"], env=world.env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.stdout.startswith("The fused answer.")
    assert not {"rich", "mcp", "yaml", "starlette", "torch", "aiohttp", "trafilatura"} & set(done.stdout.split())


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_under_stdout_is_named_and_the_answer_is_saved(world):
    with Path("/dev/full").open("w") as full, world.start("q", stdout=full) as process:
        assert "No space left on device. See `openprism show" in process.stderr.read()
    assert (process.returncode, world.cli("show", "last").stdout) == (1, "The fused answer.\n")
