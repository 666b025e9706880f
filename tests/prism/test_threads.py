"""Follow-ups: who gets them, and what they hold."""

import asyncio

import pytest

from openprism import Request, UsageError
from tests.support.fake_programs import fake_claude, printing
from tests.support.provider import Fail
from tests.support.world import git

LOCAL = ("--panel", "ollama/llama4,ollama/gemma4")


@pytest.fixture
def ollama(world):
    """A local server beside the cloud provider `hub`, with a signed-in claude and no judge named."""
    world.configure({"ollama": {"base_url": f"{world.provider.origin}/ollama"}})
    listed = ("llama4", "gemma4", "gpt-oss:120b-cloud")
    world.provider.routes["/ollama/models"] = {"data": [{"id": name} for name in listed]}
    world.set(judge_backend=None, judge_model=None)
    fake_claude(world, printing({"type": "result", "result": "From claude."}))


def seats(run):
    return [seat["model"] for seat in run["panel"]], run["judge"] and run["judge"]["model"]


def test_a_follow_up_keeps_its_threads_panel_judge_and_mode(world, ollama):
    world.write({"plan.md": "private"})
    first = world.json(*LOCAL, "--judge", "ollama/llama4", "--mode", "code", "-f", "plan.md", "Check the plan")
    second = world.json("-c", "Expand")
    assert (seats(second), second["mode"]) == (seats(first), "code")
    assert seats(world.json("rejudge", "last")) == seats(first)
    assert seats(world.json("-c", "And then?")) == seats(first)
    assert {seen.path for seen in world.provider.requests} == {"/ollama/chat/completions"}


def test_what_the_call_names_wins_and_is_kept_in_turn(world):
    world.json("--judge", "hub/grok-5", "--mode", "code", "Is it safe?")
    run = world.json("-c", "--panel", "hub/llama4,hub/gemma4", "--mode", "research", "Expand")
    assert (seats(run), run["mode"]) == ((["hub/llama4", "hub/gemma4"], "hub/grok-5"), "research")
    world.json("-c", "--judge", "hub/glm-5", "Expand")
    assert seats(world.json("-c", "Expand")) == (["hub/llama4", "hub/gemma4"], "hub/glm-5")


def test_a_thread_keeps_its_models_when_settings_and_presets_change(world, ollama):
    preset = "panel: [{model: llama4, system: Be brief.}, gemma4]\njudge: {model: ollama/llama4, system: Be fair.}"
    world.write({"presets/duo.yaml": preset}, world.home)
    world.set(default_provider="ollama")
    first = world.json("--panel", "duo", "Is it safe?")
    world.write({"presets/duo.yaml": preset.replace("gemma4", "glm-5").replace("ollama/", "hub/")}, world.home)
    world.set(default_provider="hub", backend="opencode")
    world.provider.requests.clear()
    assert seats(world.json("-c", "Expand")) == seats(first)
    assert {seen.path for seen in world.provider.requests} == {"/ollama/chat/completions"}
    assert "Be brief." in world.provider.seen("llama4")[0].text
    assert "Be fair." in world.provider.requests[-1].text


def test_a_judge_that_failed_is_still_the_threads_judge(world):
    world.provider.script("grok-5", Fail(401), None)
    assert world.run(judge="hub/grok-5").judge.model != "hub/grok-5"
    assert world.run(continue_from=".").judge.model == "hub/grok-5"


def test_one_model_with_no_judge_stays_one_call(world):
    world.write({"presets/one.yaml": "mode: direct\npanel: [hub/glm-5]"}, world.home)
    world.run(panel="one")
    world.run(continue_from=".")
    assert [seen.model for seen in world.provider.requests] == ["glm-5", "glm-5"]


def test_the_default_judge_of_a_local_panel_is_local(world, ollama):
    assert seats(world.json("Is it safe?"))[1] == "claude-code/opus"
    assert seats(world.json("-c", *LOCAL, "Expand"))[1] in LOCAL[1].split(",")
    assert seats(world.json(*LOCAL, "Is it safe?"))[1] in LOCAL[1].split(",")
    assert seats(world.json("--panel", "ollama/llama4,hub/glm-5", "Is it safe?"))[1] == "claude-code/opus"


def test_each_file_is_sent_once_as_it_is_now(world):
    world.write({"same.py": "unchanged text", "edited.py": "first text", "gone.py": "last copy"})
    world.run(files=["*.py"])
    opening = world.provider.requests[0]
    world.write({"edited.py": "second text"})
    (world.project / "gone.py").unlink()
    run = world.run("Expand", continue_from=".", files=["same.py"])
    assert [note.rpartition(": ")[2] for note in run.notes] == ["edited.py.", "gone.py."]
    assert run.notes[0].startswith("Changed")
    assert sorted(item["path"] for item in run.attached) == ["edited.py", "gone.py", "same.py"]
    world.write({"edited.py": "third text"})
    for fields, newest in (({"rejudge": run.id}, "second text"), ({"continue_from": run.id}, "third text")):
        world.run("More", **fields)
        text = world.provider.requests[-1].text
        counts = {part: text.count(part) for part in ("unchanged text", "last copy", "first text", "second text")}
        assert counts | {newest: text.count(newest)} == {"first text": 0, "second text": 0} | dict.fromkeys(
            ("unchanged text", "last copy", newest), 1
        )
    assert "first text" in opening.text


def test_a_file_that_was_excluded_stays_out_of_the_thread(world):
    world.write({"a.py": "wanted", "plan.md": "hunter2"})
    world.run(files=["."])
    world.provider.requests.clear()
    world.run("Expand", continue_from=".", exclude=["*.md"])
    assert [item["path"] for item in world.run("More", continue_from=".").attached] == ["a.py"]
    assert all("hunter2" not in seen.text for seen in world.provider.requests)


def test_reading_again_reaches_no_further_than_attaching_did(world, tmp_path):
    world.write({"a.txt": "plain", "b.txt": "plain", "../outside.txt": "plain"})
    world.run(files=["*.txt", "../outside.txt"])
    world.write({".env": "hunter2", "../outside.txt": "hunter2"})
    world.write({"b.txt": "-----BEGIN " + "PRIVATE KEY-----\n" + "hunter2A" * 8})
    (world.project / "a.txt").unlink()
    (world.project / "a.txt").symlink_to(".env")
    world.run("Expand", continue_from=".", roots=[world.project])
    assert all("hunter2" not in seen.text for seen in world.provider.requests)


def test_the_earlier_analysis_is_included_without_names(world):
    world.run()
    world.provider.requests.clear()
    world.run("Explain the disputed point", continue_from=".")
    for seen in world.provider.requests:
        assert "Disputed: Speed: quick (model " in seen.text
        assert "hub/" not in seen.text


def test_a_thread_is_found_from_anywhere_in_its_repository_and_nowhere_else(world):
    world.write(dict.fromkeys(["src/a", "docs/a", "vendor/lib/a", "../project-2/a"], ""))
    git(world, "init", "-q")
    git(world, "init", "-q", "vendor/lib")
    first = world.run(cwd=world.project / "src")
    for elsewhere in ("vendor/lib", "../project-2"):
        with pytest.raises(UsageError, match="No run has been made"):
            world.run(continue_from=".", cwd=world.project / elsewhere)
        world.run(cwd=world.project / elsewhere)
    assert world.run(continue_from=".", cwd=world.project / "docs").parent == first.id


def test_after_a_failed_run_no_older_thread_is_continued(world):
    def failing(**fields):
        world.provider.script("*", Fail(401))
        assert world.run(**fields).status == "failed"
        world.provider.script("*", None)

    first = world.run()
    failing(continue_from=".")
    assert world.run(continue_from=".").parent == first.id
    for fields in ({"continue_from": ".", "panel": "hub/llama4,hub/gemma4"}, {}):
        failing(**fields)
        with pytest.raises(UsageError, match="no judged answer"):
            world.run(continue_from=".")


def test_a_default_run_has_no_note(world):
    world.set(panel=None, judge_model=None)
    run = world.run()
    assert run.judge.model in [reply.model for reply in run.panel]
    assert run.notes == ()


def test_a_piped_question_keeps_web_tools_off_for_its_whole_thread(world):
    def private():
        async def follow_up():
            async with world.prism() as prism:
                return await prism.plan(Request("More", continue_from="last"))

        return asyncio.run(follow_up()).inputs.settings.private

    world.cli("Is it safe?")
    assert not private()
    world.cli(stdin="Our plan is to buy them.")
    world.cli("-c", "Expand")
    assert private()
