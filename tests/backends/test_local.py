"""What the local backend does before any model runs. None of this needs the `local` extra."""

import json
import shlex
import sys

import pytest

from openprism import load_config
from openprism.backends.local.process import environment
from tests.support.world import ROOT

GRANITE = "local/ibm-granite/granite-4.0-350m"


@pytest.fixture
def local(world, tmp_path):
    """Importing the extra is an error here, and the hub is a server that records any request."""
    world.set(backend="local", judge_backend=None, panel=None, judge_model=None)
    extra = tmp_path / "extra"
    world.write({f"{name}.py": "raise SystemError" for name in ("torch", "transformers", "huggingface_hub")}, extra)
    world.env |= {"PYTHONPATH": str(extra), "HF_ENDPOINT": world.provider.origin}
    yield world
    assert not world.provider.gets


def seats(world, *arguments):
    return world.json("Why?", "--dry-run", *arguments)["seats"]


def test_three_free_models_of_three_makers_are_listed(local):
    models = local.json("models")
    assert {model["family"] for model in models} == {"ibm", "allenai", "huggingface"}
    assert all(model["tiny"] and model["context"] and model["output_price"] == 0 for model in models)


def test_the_default_judge_is_a_panelist_and_the_run_warns_of_weak_answers(local):
    plan = local.json("Why?", "--dry-run")
    assert [seat["role"] for seat in plan["seats"]] == ["panel"] * 3 + ["judge"]
    assert plan["seats"][-1]["ref"] == GRANITE
    assert (plan["best_grade"], plan["high_usd"]) == ("full", 0)
    assert any("weak answers" in note for note in plan["notes"])


@pytest.mark.parametrize("arguments", [(), ("--backend", "direct", "--panel", f"hub/glm-5,{GRANITE}")])
def test_a_missing_extra_is_one_error_with_a_command_that_installs_by_path(local, tmp_path, arguments):
    local.write({"sitecustomize.py": "import sys; sys.modules['torch'] = None"}, tmp_path / "extra")
    done = local.cli("Why?", *arguments)
    assert done.returncode == 2
    assert shlex.split(done.stderr.partition("Install it with: ")[2])[1:] == [
        *("-m", "pip", "install", "-e"),
        f"{ROOT}[local]",
    ]
    assert sys.prefix in done.stderr
    assert not local.provider.requests


def test_a_hub_id_is_tiny_when_its_name_says_so(local):
    names = {"Qwen/Qwen3-0.6B": True, "a/b-135M": True, "Qwen/Qwen2.5-7B-Instruct-1M": False, "microsoft/phi-4": False}
    panel = seats(local, "--panel", ",".join(f"local/{name}" for name in names))[:-1]
    assert {seat["id"]: seat["tiny"] for seat in panel} == names


def test_another_letter_case_names_the_same_download(local):
    assert seats(local, "--panel", GRANITE.upper())[0]["id"] == GRANITE.removeprefix("local/")


def test_a_folder_gives_its_window_and_its_family_but_never_shadows_a_hub_id(local):
    config = "\ufeff" + json.dumps({"max_position_embeddings": 777})
    local.write({"meta/my qwen3/config.json": config, "meta/my qwen3/model.safetensors": "x", "meta/b/any": ""})
    folder = local.project / "meta" / "my qwen3"
    panel = seats(local, "--panel", f"local/./meta/my qwen3,local/{folder},local/meta/b")
    assert [(seat["id"], seat["family"], seat["context"]) for seat in panel[:3]] == [
        (str(folder), "qwen", 777),
        (str(folder), "qwen", 777),
        ("meta/b", "meta", None),
    ]


@pytest.mark.parametrize(
    ("name", "files", "error_body"),
    [
        ("./gone", {}, "There is no folder"),
        ("./m", {"m/config.json": "{}", "m/pytorch_model.bin": "x"}, ".safetensors weights"),
        ("./m", {"m/config.json": "[", "m/model.safetensors": "x"}, "is damaged"),
        ("~no-such-user/m", {}, "Cannot read"),
        ("gpt2", {}, "local/OWNER/NAME"),
        ("a/../b", {}, "local/OWNER/NAME"),
    ],
)
def test_a_ref_that_cannot_work_is_refused_before_the_run(local, name, files, error_body):
    local.write(files)
    done = local.cli("Why?", "--panel", f"local/{name}")
    assert done.returncode == 2
    assert error_body in done.stderr


def test_a_broken_extra_fails_the_seat_with_its_cause(local):
    reply = local.json("Why?", "--panel", GRANITE)["panel"][0]
    assert reply["reason"] == "upstream"
    assert "SystemError" in reply["error"]


def test_a_token_from_our_files_does_not_go_to_the_shells_hub(world):
    world.env["HF_ENDPOINT"] = world.provider.origin
    assert environment(load_config(world.env))["HF_ENDPOINT"] == world.provider.origin
    world.write({".env": "HF_TOKEN=hf_made_up_0123456789"}, world.home)
    assert "HF_ENDPOINT" not in environment(load_config(world.env))
