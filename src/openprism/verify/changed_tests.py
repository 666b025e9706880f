"""Which of a solution's files change what the command tests, rather than the code under test."""

import fnmatch
import re
import sys
from collections.abc import Iterable
from pathlib import PurePosixPath

from openprism.core.results import SolutionFile

_TEST_FOLDERS = frozenset({"test", "tests", "testing", "spec", "specs", "__tests__", "__snapshots__", "testdata"})
_TEST_NAME = re.compile(r"(?i:(^|[._-])(tests?|spec)[._-])|[a-z](Tests?|Spec)\.")
_HARNESS = (
    "conftest.py sitecustomize* usercustomize* *.pth *.pyc entry_points.txt pytest.ini .pytest.ini pytest.toml "
    ".pytest.toml tox.ini tox.toml setup.cfg pyproject.toml noxfile.py .coveragerc package.json jest.config.* "
    "jest.setup.* vitest.config.* vitest.setup.* vitest.workspace.* vite.config.* .mocharc* karma.conf.* makefile "
    "gnumakefile justfile cargo.toml build.rs pom.xml build.gradle* cmakelists.txt .rspec phpunit.xml*"
)
_HARNESS_NAME = re.compile("|".join(map(fnmatch.translate, _HARNESS.split())), re.IGNORECASE)
_RUNNER_MODULES = sys.stdlib_module_names | {"pytest", "_pytest", "pluggy", "iniconfig", "py", "coverage"}
_SCRIPT = re.compile(
    r"""(?:^|[;&|(]|\b(?:python[\d.]*|node|tsx|(?:ba|z)?sh|ruby|perl|php|pytest|run)\s)(?=\s*(?:-\S+\s+)*["']?([\w./-]+))"""
)


def changed_tests(files: Iterable[SolutionFile], command: str, target: str | None) -> tuple[str, ...]:
    """New tests are not among them, and nor is the target, which the user asked to have written."""
    scripts = {PurePosixPath(word) for word in _SCRIPT.findall(command)}
    return tuple(file.path for file in files if file.path != target and _steers_tests(file, scripts))


def _steers_tests(file: SolutionFile, scripts: set[PurePosixPath]) -> bool:
    path = PurePosixPath(file.path)
    among_tests = not _TEST_FOLDERS.isdisjoint(part.lower() for part in path.parent.parts)
    if any(map(_HARNESS_NAME.match, (path.name, *(part for part in path.parts if "customize" in part)))):
        return True
    if file.replaces:
        return among_tests or path in scripts or bool(_TEST_NAME.search(path.name))
    if "__mocks__" in path.parts or (among_tests and path.name == "__init__.py" and file.content.strip()):
        return True
    # A new module at the top, or beside the tests, is imported in place of the runner's own.
    module = path.parent if path.name == "__init__.py" else path.with_suffix("")
    return path.suffix == ".py" and module.name in _RUNNER_MODULES and (among_tests or len(module.parts) == 1)
