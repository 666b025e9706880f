"""list_files, read_file and search_files."""

import asyncio
import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from openprism.errors import OpenPrismError
from tests.support.tools import toolbox, use

PRIVATE_KEY = "-----BEGIN " + "PRIVATE KEY-----\n" + "CANARY" * 10
HIDDEN = [".env", "sub/.ENV.local", "ID_RSA", ".SSH/config", ".git/config", "build/out.txt", "sub/debug.log"]


@pytest.fixture
def project(world):
    world.write(dict.fromkeys([*HIDDEN, "values.txt", "dotfiles/aws/config"], "CANARY"))
    world.write({"outside.txt": "CANARY"}, world.project.parent)
    world.write(
        {
            ".gitignore": "build/\n*.log\n",
            "app.py": "\ufeffimport os\r\n\r\ndef Main():\r\n    return 'é'\r\n",
            "sub/notes.md": "main ideas\n",
            "deploy.txt": PRIVATE_KEY,
            "image.bin": b"\0CANARY",
        }
    )
    links = {
        "to-secret.txt": ".env",
        "to-ignored.txt": "build/out.txt",
        "to-outside.txt": "../outside.txt",
        "to-parent": "..",
        "to-git": ".git",
        "loop": "loop",
        "prod.env": "values.txt",
        ".aws": "dotfiles/aws",
        "alias.md": "sub/notes.md",
    }
    for name, target in links.items():
        (world.project / name).symlink_to(target)
    os.mkfifo(world.project / "pipe")
    return world.project


def test_the_listing_holds_only_what_may_be_read(world, project):
    listed = use(world, "list_files").text.split()
    assert listed == [".gitignore", "alias.md", "app.py", "deploy.txt", "image.bin", "sub/notes.md"]
    assert use(world, "list_files", path="./sub/").text == "sub/notes.md"
    assert use(world, "list_files", glob="**/*.md").text.split() == ["alias.md", "sub/notes.md"]
    assert use(world, "list_files", glob="notes.md", path=None).text == "sub/notes.md"
    assert use(world, "list_files", glob="*.rs").text == "No files."


def test_a_file_is_read_with_line_numbers_and_counts_as_a_source(world, project):
    for path in ("app.py", "./sub/../app.py", "/app.py", str(project / "app.py")):
        result = use(world, "read_file", path=path)
        assert result == ("1\timport os\n2\t\n3\tdef Main():\n4\t    return 'é'", ("app.py",))
    assert use(world, "read_file", path="app.py", start_line="4").text == "4\t    return 'é'"
    with pytest.raises(OpenPrismError, match="ends at line 4"):
        use(world, "read_file", path="app.py", start_line=5)
    with pytest.raises(OpenPrismError, match="not text"):
        use(world, "read_file", path="image.bin")


def test_no_tool_and_no_spelling_reaches_a_hidden_file(project):
    paths = [
        *HIDDEN,
        *(
            ".ENV",
            ".env/",
            ".env.",
            ".env::$DATA",
            "sub/../.env",
            "app.py\0",
            "~/.env",
            "sub\\..\\.env",
            ".git",
            "pipe",
        ),
        *("../outside.txt", str(project.parent / "outside.txt"), f"{project}/../outside.txt", "..", "missing.txt"),
        *("to-secret.txt", "to-ignored.txt", "to-outside.txt", "to-parent/outside.txt", "to-git/config", "loop"),
        *("prod.env", "values.txt", ".aws/config", "dotfiles/aws/config"),
    ]

    async def go():
        async with toolbox({}, folder=project) as tools:
            for path in paths:
                for tool in tools.values():
                    with pytest.raises(OpenPrismError, match="is not in the folder, or is not open to you"):
                        await tool.run({"path": path, "pattern": "."})
            with pytest.raises(OpenPrismError, match="not open to you"):
                await tools["read_file"].run({"path": "deploy.txt"})
            for glob in ("*", ".env", "../*"):
                assert (await tools["search_files"].run({"pattern": "canary", "glob": glob})).text == "No matches."

    asyncio.run(go())


def test_a_file_that_becomes_a_link_during_the_run_is_refused(project):
    async def go():
        async with toolbox({}, folder=project) as tools:
            await tools["list_files"].run({})
            (project / "app.py").unlink()
            (project / "app.py").symlink_to(".env")
            with pytest.raises(OpenPrismError, match="not open to you"):
                await tools["read_file"].run({"path": "app.py"})

    asyncio.run(go())


def test_search_gives_path_line_and_text(world, project):
    found = use(world, "search_files", pattern="main")
    assert found == ("alias.md:1: main ideas\napp.py:3: def Main():\nsub/notes.md:1: main ideas", ())
    assert use(world, "search_files", pattern=r"^def M\w+\(\):$").text == "app.py:3: def Main():"
    assert use(world, "search_files", pattern="Ideas").text == "No matches."
    assert use(world, "search_files", pattern=r"def\Wmain").text == "app.py:3: def Main():"
    assert use(world, "search_files", pattern="é|ideas", path="app.py").text == "app.py:4:     return 'é'"


def test_search_agrees_with_a_search_of_each_line(world):
    @given(st.text("ab \n", max_size=30), st.sampled_from(["a", "^$", "b$", "^a", r"a\s*b", "x*", "[^a]b"]))
    def check(text, pattern):
        world.write({"f": text})
        lines = [f"f:{n}: {line}" for n, line in enumerate(text.splitlines(), 1) if re.search(pattern, line)]
        assert use(world, "search_files", pattern=pattern).text == ("\n".join(lines) or "No matches.")

    check()


def test_any_arguments_give_text_or_an_error_that_can_be_sent(project):
    text = st.lists(st.sampled_from(["sub", "app.py", *"./\\*[](\0\ud800é "])).map("".join)
    value = text | st.integers() | st.floats() | st.none() | st.booleans() | st.lists(text)

    @given(st.dictionaries(st.sampled_from(["path", "glob", "pattern", "page", "start_line"]), value))
    def check(arguments):
        async def go():
            async with toolbox({}, folder=project) as tools:
                return await asyncio.gather(*(tool.run(arguments) for tool in tools.values()), return_exceptions=True)

        for outcome in asyncio.run(go()):
            said = str(outcome) if isinstance(outcome, OpenPrismError) else outcome.text
            assert b"CANARY" not in said.encode()

    check()


def test_no_pattern_can_hang_the_process(world, capfd):
    world.write({"a.txt": "a" * 100_000 + "!"})
    assert use(world, "search_files", pattern="(a+)+$").text == "No matches."
    assert use(world, "search_files", pattern="!", glob="*a" * 90 + "b").text == "No matches."
    for pattern in ("((a{1000}){1000}){1000}", "(", "(?<=a)b", r"\pL{100}"):
        with pytest.raises(OpenPrismError, match=r"not an RE2 pattern|too complex"):
            use(world, "search_files", pattern=pattern)
    assert capfd.readouterr() == ("", "")


def test_whatever_is_long_is_paged_or_says_that_it_was_shortened(world):
    world.write({f"many/file-with-a-long-name-{number}.txt": "hit\nhit\n" for number in range(600)})
    world.write({"wide.js": "x" * 9000 + "needle" + "y" * 30_000, "huge.txt": "needle\n" * 800_000})
    assert use(world, "list_files").text == "huge.txt\nmany/ (600 files)\nwide.js"
    assert use(world, "list_files", path="many").text.endswith("page=2 for more.]")
    assert "[Only the first 1,000 matches are shown.]" in use(world, "search_files", pattern="hit").text
    note, line = use(world, "search_files", pattern="needle").text.split("\n")
    assert note == "[Files over 5 MB were not searched: 1.]"
    assert re.fullmatch(r"wide.js:1: \[…\]x{80}needley+\[…\]", line)
    assert use(world, "read_file", path="wide.js", page=3).text.endswith("y\n[Page 3 of 3.]")
    with pytest.raises(OpenPrismError, match="larger than 5 MB"):
        use(world, "read_file", path="huge.txt")
