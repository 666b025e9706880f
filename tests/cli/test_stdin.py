"""Whose stdin it is, under a real bash and a real node."""

import shutil
import subprocess
import sys

import pytest

from tests.support.terminal import Terminal

NODE = shutil.which("node")


def run(world, *command):
    pipes = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
    done = subprocess.run(command, env=world.env, cwd=world.project, timeout=60, **pipes)
    assert done.returncode == 0, done.stderr
    return done.stdout


def sent(world):
    return [request.text for request in world.provider.seen("glm-5")]


def test_a_loop_over_a_file_asks_each_question_alone(world):
    world.write({"qs.txt": "Question one?\nQuestion two?\nQuestion three?\n"})
    run(world, "bash", "-c", 'while read q; do openprism "$q"; done < qs.txt')
    assert [text.count("Question ") for text in sent(world)] == [1, 1, 1]


@pytest.mark.parametrize("line", ['openprism "Is it safe?"', 'echo "$(openprism Why; true)"'])
@pytest.mark.parametrize("shell", ["bash -s < job.sh", "cat job.sh | bash", "cat job.sh | bash -es -- argument"])
def test_the_rest_of_a_script_is_run_and_not_sent(world, shell, line):
    if "|" in shell and sys.platform != "linux":
        pytest.skip("needs /proc")
    world.write({"job.sh": f"{line}\necho the-rest\n"})
    assert run(world, "bash", "-c", shell) == "The fused answer.\nthe-rest\n"
    assert "the-rest" not in sent(world)[0]


@pytest.mark.parametrize(
    "script",
    [
        "openprism Review < diff.txt",
        "(sleep 3; cat diff.txt) | openprism Review",
        "cat diff.txt | { openprism Review; true; }",
        "cat diff.txt | bash wrapper.sh -s",
        "cat diff.txt | bash -ec 'openprism Review; true'",
        "{ read -n1; cat | openprism Review; } < diff.txt",
    ],
)
def test_input_that_is_ours_is_read(world, script):
    world.write({"diff.txt": "+ a change\n", "wrapper.sh": "openprism Review; true", "job.sh": f"{script}\n"})
    run(world, "bash", "-c", "cat job.sh | bash")
    assert "a change" in sent(world)[0]


@pytest.mark.skipif(not NODE, reason="needs node")
def test_node_with_and_without_input(world):
    program = """
        const {exec, spawnSync} = require("child_process");
        spawnSync("openprism", ["Review"], {input: "+ a change"});
        exec("openprism 'Is it safe?'", (error, stdout) => process.stdout.write(stdout));
    """
    assert run(world, NODE, "-e", program) == "The fused answer.\n"
    assert ["a change" in text for text in sent(world)] == [True, False]


def test_at_a_terminal_an_empty_pipe_stops_before_spending(world):
    with Terminal(world, "Review this", stdin=subprocess.PIPE) as terminal:
        pass
    assert terminal.process.returncode == 2
    assert "stdin was empty" in terminal.text
    assert not world.provider.requests
