"""scripts/try and the set-up behind it."""

import shutil
import subprocess

import pytest

from tests.support.programs import download_env
from tests.support.world import BIN, ROOT


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "a clone"
    for name in ("scripts", "src"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "constraints.txt", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture
def ready(checkout, world, tmp_path):
    """A checkout whose set-up only says what it was asked for, on a machine without the `local` extra."""
    (checkout / ".venv").mkdir()
    (checkout / ".venv" / "bin").symlink_to(BIN)
    (checkout / "scripts" / "_setup").write_text('#!/bin/sh\necho "set-up [$*]" >&2\n')
    world.write({"sitecustomize.py": "import sys; sys.modules['torch'] = None"}, tmp_path / "bare")
    world.env["PYTHONPATH"] = str(tmp_path / "bare")
    return checkout


def attempt(checkout, world, *arguments, stdin=""):
    command = [checkout / "scripts" / "try", *arguments]
    return subprocess.run(command, env=world.env, cwd=world.project, input=stdin, capture_output=True, text=True)


def unconfigure(world):
    (world.home / "providers.json").unlink()
    world.set(backend=None, judge_backend=None, panel=None, judge_model=None)


def test_configured_models_get_the_arguments_the_input_and_the_directory(ready, world):
    world.write({"my notes.txt": "from a file"})
    done = attempt(ready, world, "Is $HOME * safe?", "-f", "my notes.txt", stdin="from a pipe")
    assert (done.returncode, done.stdout) == (0, "The fused answer.\n")
    assert all(text in world.provider.requests[0].text for text in ("Is $HOME * safe?", "from a file", "from a pipe"))
    assert len(world.provider.requests) == 4
    assert "[local]" not in done.stderr


def test_a_provider_that_is_called_local_needs_no_extra(ready, world):
    world.configure({"local": {"base_url": world.provider.url}})
    done = attempt(ready, world, "Why?", "--panel", "local/glm-5,local/kimi-k3")
    assert done.returncode == 0
    assert "[local]" not in done.stderr


@pytest.mark.parametrize(("arguments", "stdin"), [(["Why?"], ""), ([], "Why?")])
def test_with_nothing_set_up_the_size_is_stated_and_then_the_extra_installed(ready, world, arguments, stdin):
    unconfigure(world)
    said = attempt(ready, world, *arguments, stdin=stdin).stderr
    assert said.index("small ones will run") < said.index("4.4 GB") < said.index("set-up [local]")
    assert "Error: Local models need" in said.partition("set-up [local]")[2]


def test_asking_for_local_models_installs_the_extra_although_others_are_set_up(ready, world):
    world.set(panel=None)
    assert "set-up [local]" in attempt(ready, world, "Why?", "--backend", "local").stderr


def test_a_broken_configuration_is_shown_and_installs_nothing(ready, world):
    unconfigure(world)
    (world.home / "providers.json").write_text("{")
    done = attempt(ready, world, "Why?")
    assert done.returncode == 2
    assert "providers.json" in done.stderr
    assert "[local]" not in done.stderr


@pytest.mark.parametrize("arguments", [["--help"], ["doctr"], ["Why?", "--backend", "direct"]])
def test_what_will_run_no_local_model_installs_none(ready, world, arguments):
    unconfigure(world)
    said = attempt(ready, world, *arguments).stderr
    assert "set-up [local]" not in said
    assert "small ones will run" not in said


def test_an_old_python_gets_a_clear_message(checkout, world):
    world.write({"python3": "#!/bin/sh\nexit 1\n"}, world.bin)
    (world.bin / "python3").chmod(0o755)
    (world.bin / "cksum").symlink_to(shutil.which("cksum"))
    world.env["PATH"] = str(world.bin)
    done = attempt(checkout, world, "Why?")
    assert done.returncode == 2
    assert "needs Python 3.11 or later" in done.stderr


@pytest.mark.real
def test_a_fresh_checkout_installs_itself_once(checkout, world):
    (world.bin / "cksum").symlink_to(shutil.which("cksum"))
    world.env = download_env(world.user_home) | world.env
    first, second = (attempt(checkout, world, "Why?") for _ in range(2))
    assert first.stdout == second.stdout == "The fused answer.\n", first.stderr
    assert "Installing" in first.stderr
    assert "Installing" not in second.stderr
