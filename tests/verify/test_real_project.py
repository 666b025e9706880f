"""A whole fix in a real project: more-itertools, whose main module has over 4,000 lines."""

import shutil
import subprocess

import pytest

from tests.support.editing import block, picks, tree
from tests.support.releases import from_pypi

pytestmark = pytest.mark.real

MODULE = "more_itertools/more.py"
COMMAND = "python -B -m unittest tests.test_more.NthOrLastTests"
RIGHT = "    return last(islice(iterable, n + 1), default=default)\n"
BUG, WRONG = RIGHT.replace("n + 1", "n"), RIGHT.replace("n + 1", "n + 2")


def test_a_fix_is_verified_applied_and_taken_back(world):
    shutil.copytree(from_pypi("more-itertools", "10.5.0", source=True), world.project, dirs_exist_ok=True)
    released = (world.project / MODULE).read_text()
    assert released.count("\n") > 1500
    world.write({MODULE: released.replace(RIGHT, BUG)})
    before = tree(world.project)

    def tests_pass():
        return subprocess.run(COMMAND.split(), cwd=world.project, env=world.env, capture_output=True).returncode == 0

    assert not tests_pass()
    world.provider.script("*", block(MODULE, BUG, WRONG))
    world.provider.script("kimi-k3", block(MODULE, BUG, RIGHT))
    world.provider.script("gpt-6", picks(f"+{RIGHT}"))
    run = world.json("--mode", "code", "-f", MODULE, "--verify", COMMAND, "nth_or_last is off by one. Fix it.")
    assert ([seat["verified"] for seat in run["panel"]], run["verified"]) == ([False, True, False], True)
    assert "FAILED (" in world.provider.seen("glm-5")[0].text
    assert len(run["answer"]) < 1000
    assert tree(world.project) == before

    assert world.cli("apply").returncode == 0
    assert (world.project / MODULE).read_text() == released
    assert tests_pass()
    assert world.cli("apply", "--reverse").returncode == 0
    assert tree(world.project) == before
