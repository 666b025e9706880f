"""A task's `verify` command is tried once before any model is paid."""

import json
import shutil

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")

PROJECT = {
    "check_slug.py": "from slug import slug\nassert slug('A') == 'a'\n",
    "tests/test_slug.py": "from slug import slug\n\ndef test_it():\n    assert slug('A') == 'a'\n",
    "tests/test_late.py": "def test_it():\n    import slug\n",
    "check.sh": "python check_slug.py\n",
}


def evaluate(world, command, *options, **fields):
    task = {"prompt": "Write the function.", "verify": command, "target": "slug.py"} | fields
    world.write(PROJECT | {"tasks.jsonl": '{"prompt": "Two?", "gold": 2}\n' + json.dumps(task)})
    return world.cli("eval", "tasks.jsonl", *options)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("pyhton check_slug.py", "pyhton"),
        ("cd tests && pytset", "pytset"),
        ("cd test && pytest", "cd"),
        ("python chek_slug.py slug.py", "chek_slug.py"),
        ("sh chek.sh", "chek.sh"),
        ("./chek.sh", "chek.sh"),
        ("./check.sh", "Permission denied"),
        ("python -m pytset", "pytset"),
        ("python -m unittest tests.test_slgu", "test_slgu"),
        ("pytest tests/test_slgu.py", "test_slgu.py"),
        ("pytest tests/test_late.py::test_ti", "test_ti"),
        ("pytest --quite", "--quite"),
        ("pytest tests/test_late.py -k nothing", "deselected"),
        ("python check_slug.py 'open", "sh: "),
    ],
)
def test_a_command_that_cannot_run_stops_the_evaluation(world, command, said):
    done = evaluate(world, command)
    assert (done.returncode, world.provider.requests) == (2, [])
    assert said in done.stderr.partition('tasks.jsonl, line 2: The "verify" command cannot')[2]


@pytest.mark.parametrize(
    ("command", "fields"),
    [
        ("python check_slug.py", {}),
        ("python check_slug.py", {"target": None}),
        ("python slug.py", {}),
        ("python -m slug", {}),
        ("python -m pkg.slug", {"target": "pkg/slug.py"}),
        ("python -c 'import slug'", {"target": None}),
        ("python slug.py", {"target": None, "prompt": "Write slug.py."}),
        ("pytest tests/test_slug.py::test_it", {}),
        ("pytest tests/test_new.py", {"target": "tests/test_new.py"}),
        ("sh build.sh && ./made", {"target": "build.sh"}),
    ],
)
def test_a_command_that_only_lacks_the_answer_is_fine(world, command, fields):
    done = evaluate(world, command, "--dry-run", **fields)
    assert done.returncode == 0, done.stderr
