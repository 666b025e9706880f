"""Telling a task's command that cannot run from one that fails only because the answer is not written yet."""

import re
from pathlib import PurePosixPath

from openprism.core.results import Check
from openprism.evaluation.tasks import Task

_NAME = r"""(?P<name>[^\s'"`]+?)"""
# How shells and test runners say that something on their command line is not there.
_COMPLAINTS = tuple(
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        rf"^\S*(?:sh|env|timeout): .*?['‘]?{_NAME}['’]?: (?:(?:command )?not found|No such file|Permission denied)",
        rf"^\S*sh: .*(?:cannot open|can't cd to|Can't open) {_NAME}(?::|$)",
        rf"can't open file '(?:.*/)?{_NAME}'",
        rf"python[\d.]*: No module named {_NAME}$",
        rf"Failed to import test module: {_NAME}$",
        rf"^ERROR: (?:file or directory )?not found: {_NAME}$",
        rf"error: (?:unrecognized arguments:|argument) {_NAME}(?:[: ]|$)",
        rf"^ERROR: Wrong expression passed to '{_NAME}'",
        rf"Start directory is not importable: '{_NAME}'",
        rf"(?:Cannot find module|Could not find|No rule to make target) ['`](?:.*/)?{_NAME}'(?!, needed)",
        rf"""(?:Missing script|no such command): ["`]?{_NAME}["`]?$""",
        rf"No such file or directory -- {_NAME} \(LoadError\)",
    )
)
_SHELL_SYNTAX = re.compile(r"^\S*sh: (?:-c: )?(?:line )?\d+: (?:syntax error|unexpected EOF).*", re.I | re.M)
_NO_TESTS = re.compile(r"^[= ]*(?:no tests ran|\d+ deselected) in .*|^NO TESTS RAN", re.MULTILINE)


def command_fault(task: Task, untouched: Check) -> str | None:
    """The line of output which shows that no answer could pass. `untouched` is a run on the project as it is."""
    output = untouched.output
    target = PurePosixPath(task.target or "")
    if untouched.passed or (task.target and _mentions(output, target.name)):
        return None
    if broken := _SHELL_SYNTAX.search(output):
        return broken[0]
    complaints = [
        (line, found["name"])
        for line in output.splitlines()
        for pattern in _COMPLAINTS
        if (found := pattern.search(line))
    ]
    for line, name in complaints:
        if _is_mistyped(PurePosixPath(name).name, task):
            return line.strip()
    answer_has_tests = "test" in (task.target or task.prompt).lower()
    if not complaints and not answer_has_tests and (empty := _NO_TESTS.search(output)):
        return empty[0].strip("= ")
    return None


def _is_mistyped(name: str, task: Task) -> bool:
    """A name that comes twice is one that the command makes, as in `cc a.c -o a; ./a`."""
    if _mentions(task.expected[0], name) != 1:
        return False
    if task.target:
        target = PurePosixPath(task.target)
        if {*target.parts, target.stem} & {name, *name.split(".")[-1:]}:
            return False
    return not _mentions(task.prompt, name)


def _mentions(text: str, name: str) -> int:
    return len(re.findall(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text))
