"""Material: files, folders, globs, stdin and images."""

import base64
import os
import re

import pytest

from openprism import UsageError
from tests.support.provider import Fail

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
PRIVATE_KEY = "-----BEGIN " + "RSA PRIVATE KEY-----\n" + "hunter2A" * 8


def attached(seen):
    return re.findall(r"(?m)^<<<\w+ (?!Panelist)(.*)$", seen.text)


def test_panel_and_judge_get_the_whole_file_labelled_and_fenced(world):
    world.write({"docs/big.md": "\ufeff" + "filler\r\n" * 9000 + "The key fact."})
    world.run(files=["docs/big.md", "./docs/big.md"])
    for seen in world.provider.requests:
        assert attached(seen) == ["docs/big.md"]
        assert re.search(r"<<<(\w+) docs/big.md\n(filler\n){9000}The key fact.\n\1>>>", seen.text)


def test_stdin_is_material_or_else_the_question(world):
    done = world.cli("Review this", stdin="+ a change\n")
    assert "Reading stdin" in done.stderr
    assert attached(world.provider.requests[0]) == ["stdin"]
    assert world.json(stdin="\ufeffIs it safe?\r\n")["question"] == "Is it safe?"
    assert "stdin was empty" in world.cli("Review this", stdin="").stderr
    assert "Reading stdin" not in world.cli("Review this", "--no-stdin", stdin="+ a change\n").stderr
    assert not attached(world.provider.requests[-1])


def test_a_folder_is_read_as_git_sees_it_and_what_is_left_out_is_named(world, tmp_path):
    world.write({"outside.txt": "hunter2"}, tmp_path)
    world.write(
        {
            ".git/config": "hunter2",
            ".git/info/exclude": "mine.txt",
            ".gitignore": "\ufeff*.log\r\n/src/build/\r\n!\r\n",
            "src/.gitignore": "!keep.log\n",
            "src/a.py": "a",
            "src/keep.log": "kept",
            "src/deep/build/b.py": "b",
            **dict.fromkeys(["src/mine.txt", "src/deep/x.log", "src/build/out.py"], "hunter2"),
            **dict.fromkeys(["src/.ENV.local", "src/.ssh/config", "src/server.pem"], "hunter2"),
            "src/notes.txt": PRIVATE_KEY,
            "src/data.bin": b"\0hunter2",
        }
    )
    (world.project / "src/link.txt").symlink_to(tmp_path / "outside.txt")
    (world.project / "src/loop").symlink_to(world.project / "src")
    os.mkfifo(world.project / "src/pipe")
    (world.project / "src/deep/.gitignore").symlink_to(world.project / "src/pipe")
    notes = " ".join(world.run(files=["src"]).notes)
    assert attached(world.provider.requests[0]) == ["src/.gitignore", "src/a.py", "src/deep/build/b.py", "src/keep.log"]
    assert all("hunter2" not in seen.text for seen in world.provider.requests)
    for name in (".ENV.local", ".ssh", "server.pem", "notes.txt", "data.bin", "link.txt", "loop", "pipe"):
        assert f"src/{name}" in notes
    world.run(files=["src/build"])
    assert attached(world.provider.requests[-1]) == ["src/build/out.py"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.py", ["a.py"]),
        ("**/*.py", ["[id]/c.py", "a.py", "src/b.py"]),
        ("src/?.*", ["src/b.py"]),
        ("[id]/*.py", ["[id]/c.py"]),
    ],
)
def test_globs(world, pattern, expected):
    world.write(dict.fromkeys(["a.py", "src/b.py", "[id]/c.py", "venv/d.py"], "x") | {".gitignore": "venv"})
    world.run(files=[pattern])
    assert attached(world.provider.requests[0]) == expected


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("*.rs", "matches no file"),
        ("wide.txt", "save it as UTF-8"),
        ("huge.txt", "limit of 20 MB"),
        ("many", "limit of 20 MB"),
    ],
)
def test_what_cannot_be_sent_is_refused_before_spending(world, name, said):
    world.write(
        {"wide.txt": "text".encode("utf-16"), "huge.txt": "x" * 9000, "many/a": "x" * 9000, "many/b": "x" * 9000}
    )
    os.truncate(world.project / "huge.txt", 50 << 30)
    for half in "ab":
        os.truncate(world.project / "many" / half, 11_000_000)
    with pytest.raises(UsageError, match=said):
        world.run(files=[name])
    assert not world.provider.requests


def test_endless_stdin_is_refused(world):
    with world.start("q", stdin=-1, encoding=None, bufsize=0) as process:
        with pytest.raises(BrokenPipeError):  # noqa: PT012
            for _ in range(100):
                process.stdin.write(b"y\n" * 500_000)
        assert b"limit of 20 MB" in process.stderr.read()
    assert process.returncode == 2


def test_text_in_another_encoding_is_sent_with_a_note(world):
    world.write({"old.c": "/* café */".encode("latin-1")})
    assert "Bytes that are not UTF-8 were replaced in: old.c." in world.run(files=["old.c"]).notes


def test_images_go_to_the_models_that_take_them_and_the_others_are_named(world):
    def blind(seen):
        return Fail(400, "This model does not support image input") if "image_url" in str(seen.body) else "Blind."

    world.write({"chart.PNG": PNG})
    world.configure(
        {"claude": {"base_url": world.provider.url, "api": "anthropic"}}, models=[{"id": "kimi-k3", "images": False}]
    )
    world.provider.script("qwen3-max", blind)
    run = world.run(files=["chart.PNG"], panel="hub/glm-5,hub/kimi-k3,hub/qwen3-max,claude/claude-opus-6")
    data = base64.b64encode(PNG).decode()
    assert run.grade == "full"
    for model in ("glm-5", "gpt-6"):
        assert (
            world.provider.seen(model)[0].body["messages"][1]["content"][1]["image_url"]["url"]
            == f"data:image/png;base64,{data}"
        )
    assert world.provider.seen("claude-opus-6")[0].body["messages"][0]["content"][0]["source"]["data"] == data
    assert data not in str(world.provider.seen("kimi-k3")[0].body)
    assert sorted(note.split()[0] for note in run.notes if "without chart.PNG" in note) == [
        "hub/kimi-k3",
        "hub/qwen3-max",
    ]


def test_a_window_that_is_too_small_is_reported_before_the_call(world):
    world.provider.models[0]["context_length"] = 4096
    world.write({"big.txt": "word " * 10_000})
    done = world.cli("q", "-f", "big.txt")
    assert done.stderr.index("hub/glm-5 will not be called") < done.stderr.index("hub/kimi-k3 (kimi)")
    assert "too_long" in done.stderr
    assert not world.provider.seen("glm-5")
    world.set(strict=1, min_families=3)
    world.provider.requests.clear()
    assert world.run(files=["big.txt"]).status == "refused"
    assert not world.provider.requests
