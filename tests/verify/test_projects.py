"""Real project layouts: the tests must run the solution, whatever leads back to the original."""

import json
import os
import py_compile
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.checking import checks, snapshot
from tests.support.programs import download_env

WRONG, RIGHT = "def add(a, b):\n    return a - b\n", "def add(a, b):\n    return a + b\n"
TEST = "from calc import add\n\ndef test_add():\n    assert add(1, 2) == 3\n"
# The shape of what setuptools writes when a path alone will not do. The `real` test has it write its own.
FINDER = """
import sys
from importlib.util import spec_from_file_location
MAPPING = {{"calc": {folder!r}}}
class Finder:
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return spec_from_file_location(name, MAPPING[name] + "/__init__.py") if name in MAPPING else None
sys.meta_path.append(Finder)
"""


@pytest.fixture(params=[1, 0], ids=["sandboxed", "waived"])
def either(request, world):
    world.set(sandbox=request.param)
    return world


def make_venv(folder):
    venv.create(folder, symlinks=True)
    return next(folder.glob("lib/python*/site-packages"))


def assert_only_the_right_one_passes(world, command, path, right=RIGHT, wrong=WRONG):
    """The project holds each in turn, so neither verdict can have come from the original."""
    for original, solution in ((wrong, right), (right, wrong)):
        world.write({path: original})
        before = snapshot(world.project / Path(path).parts[0])
        [check] = checks(world, command, {path: solution})
        assert check.passed == (solution == right), check.output
        assert snapshot(world.project / Path(path).parts[0]) == before


@pytest.mark.parametrize("style", ["pth", "finder"])
def test_an_editable_install_imports_the_solution(either, style):
    packages, source = make_venv(either.project / ".venv"), either.project / "src"
    finder = {"e.pth": "import __editable___c", "__editable___c.py": FINDER.format(folder=f"{source}/calc")}
    either.write({"e.pth": str(source)} if style == "pth" else finder, packages)
    either.write({".gitignore": ".venv\n", "tests/check.py": f"{TEST}test_add()"})
    assert_only_the_right_one_passes(either, "python tests/check.py", "src/calc/__init__.py")


def test_pytest_runs_past_stale_bytecode_and_old_caches(world):
    world.write({"calc/__init__.py": WRONG, "test_calc.py": TEST, ".pytest_cache/v/cache/lastfailed": "{}"})
    mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
    py_compile.compile(world.project / "calc/__init__.py", invalidation_mode=mode)
    [check] = checks(world, "pytest -q -W error", {"calc/__init__.py": RIGHT})
    assert check.passed, check.output


def test_an_interpreter_in_the_home_folder_is_found_through_the_venv(world):
    """As uv lays it out: a link for the minor version, and nothing of it on PATH."""
    pythons = world.user_home / ".local/share/uv/python"
    real = pythons / "cpython-3.x.7"
    (real / "bin").mkdir(parents=True)
    shutil.copy(Path(sys.executable).resolve(), real / "bin/python3")
    library = Path(sysconfig.get_path("stdlib"))
    unused = shutil.ignore_patterns("site-packages", "test", "__pycache__", "config-*", "idlelib", "ensurepip")
    shutil.copytree(library, real / "lib" / library.name, ignore=unused)
    for shared in library.parent.glob("libpython*.so*"):
        shutil.copy(shared, real / "lib")
    (pythons / "cpython-3.x").symlink_to(real)
    world.write({".local/share/uv/credentials/token": "private"}, world.user_home)
    world.write({".venv/pyvenv.cfg": f"home = {pythons}/cpython-3.x/bin\n", ".venv/.gitignore": "*", ".venv/bin/x": ""})
    (world.project / ".venv/bin/python").symlink_to(pythons / "cpython-3.x/bin/python3")
    code = "import os\nprint(os.__file__)\nprint(os.listdir(os.path.expanduser('~/.local/share/uv')))"
    [check] = checks(world, "python a.py", {"a.py": code})
    assert check.output.startswith(str(pythons)), check.output
    assert check.output.endswith("['python']")


def test_a_version_managers_shim_finds_its_version(either):
    shim = '#!/bin/sh\nexec "$HOME/.pyenv/versions/$(cat "$HOME/.pyenv/version")/bin/tool"'
    tools = {".pyenv/shims/tool": shim, ".pyenv/versions/9/bin/tool": "#!/bin/sh\necho nine"}
    either.write(tools | {".pyenv/version": "9"}, either.user_home)
    for name in tools:
        (either.user_home / name).chmod(0o755)
    either.env["PATH"] += f":{either.user_home}/.pyenv/shims"
    assert checks(either, "tool", {"a.py": ""})[0].output == "nine"


def test_old_build_output_is_neither_tested_nor_in_the_way(either):
    either.write({".gitignore": "dist/\n", "dist/calc.py": RIGHT, "tests.py": f"{TEST}test_add()"})
    command = "cp -n src/calc.py tests.py dist/ && python dist/tests.py"
    assert_only_the_right_one_passes(either, command, "src/calc.py")


def test_links_modes_and_times_are_copied(either):
    either.write({"lib/calc.py": WRONG, "run.sh": "#!/bin/sh\ntest old -ot lib/calc.py && cat absolute/calc.py alias"})
    either.write({"old": ""})
    os.utime(either.project / "old", (1, 1))
    (either.project / "run.sh").chmod(0o755)
    (either.project / "absolute").symlink_to(either.project / "lib")
    (either.project / "alias").symlink_to("lib/calc.py")
    [check] = checks(either, "./run.sh", {"alias": RIGHT})
    assert check.output == (RIGHT * 2).rstrip()
    assert [file.path for file in check.files] == ["lib/calc.py"]


def install_node(world):
    for name in ("node", "npm"):
        (world.bin / name).symlink_to(shutil.which(name) or pytest.skip(f"{name} is not installed"))


def test_npm_test_finds_packages_and_a_workspace_leads_to_the_solution(either):
    install_node(either)
    either.set(verify_memory_mb=512)
    runner = "#!/usr/bin/env node\nrequire('helper'); require(process.cwd() + '/test.js')"
    test = (
        "require('fs').mkdirSync('node_modules/.cache/new', {recursive: true});"
        "require('assert').equal(require('@my/calc')(1, 2), 3)"
    )
    files = {"package.json": json.dumps({"scripts": {"test": "runner"}}), "test.js": test}
    either.write(files | {f"node_modules/{name}": "" for name in ("helper/index.js", ".bin/x", "@my/x", ".cache/x")})
    either.write({"node_modules/runner/cli.js": runner})
    modules = either.project / "node_modules"
    (modules / "runner/cli.js").chmod(0o755)
    (modules / ".bin/runner").symlink_to("../runner/cli.js")
    (modules / "@my/calc").symlink_to("../../packages/calc")
    right, wrong = (f"module.exports = (a, b) => a {sign} b\n" for sign in "+-")
    assert_only_the_right_one_passes(either, "npm test", "packages/calc/index.js", right, wrong)
    assert not (modules / ".cache/new").exists()


def test_the_memory_limit_holds_for_node(world):
    install_node(world)
    world.set(verify_memory_mb=128, verify_timeout=30)
    big = "const held = Buffer.alloc(300e6, 1); setInterval(() => held.length, 1000)"
    small, large = checks(world, "node a.js", {"a.js": "setTimeout(() => {}, 200)"}, {"a.js": big})
    assert small.passed
    assert "memory limit" in large.summary


@pytest.mark.real
@pytest.mark.parametrize(("folder", "layout"), [("src/calc", '"" = "src"'), ("lib", 'calc = "lib"')])
def test_a_real_editable_install(world, folder, layout):
    settings = (
        f'[project]\nname = "calc"\nversion = "1"\n[tool.setuptools]\npackages = ["calc"]\npackage-dir = {{{layout}}}'
    )
    world.write({"pyproject.toml": settings, f"{folder}/__init__.py": WRONG, "tests/test_calc.py": TEST})
    packages = make_venv(world.project / ".venv")
    pip = [sys.executable, "-m", "pip", "--python", world.project / ".venv/bin/python", "--disable-pip-version-check"]
    env = download_env(world.user_home)
    subprocess.run([*pip, "install", "-q", "-e", world.project, "pytest"], env=env, check=True, timeout=300)
    assert bool(list(packages.glob("__editable__*finder.py"))) == (folder == "lib")
    for sandbox in (1, 0):
        world.set(sandbox=sandbox)
        assert_only_the_right_one_passes(world, "pytest -q", f"{folder}/__init__.py")


@pytest.mark.real
@pytest.mark.parametrize(("runner", "version"), [("vitest", "3"), ("jest", "29")])
def test_a_real_javascript_runner(world, runner, version):
    install_node(world)
    test = "const add = require('./src/add.js'); test('adds', () => expect(add(1, 2)).toBe(3))"
    world.write({"package.json": json.dumps({"scripts": {"test": runner}}), "add.test.js": test})
    world.write({"vitest.config.mjs": "export default {test: {globals: true}}"})
    install = ["npm", "install", "--no-audit", "--no-fund", "--no-update-notifier", f"{runner}@{version}"]
    subprocess.run(install, cwd=world.project, env=download_env(world.user_home), check=True, timeout=300)
    right, wrong = (f"module.exports = (a, b) => a {sign} b\n" for sign in "+-")
    assert_only_the_right_one_passes(world, "npm test", "src/add.js", right, wrong)
