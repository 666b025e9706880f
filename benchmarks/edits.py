"""Output tokens of a code run, as whole files and as edits: a replay of real changes between patch releases.

Run: benchmarks/run edits
"""

import statistics
from difflib import SequenceMatcher
from itertools import count, pairwise

from benchmarks.harness import print_row, scratch_world
from tests.support.editing import block
from tests.support.provider import Say, judged
from tests.support.releases import from_npm, from_pypi

# Each series has every release from x.y.0 to x.y.LAST.
PACKAGES = {
    "arrow": (from_pypi, "arrow/**/*.py", {"0.15": 8, "1.0": 3, "1.1": 1, "1.2": 3}),
    "express": (from_npm, "lib/**/*.js", {"4.15": 5, "4.16": 4, "4.17": 3, "4.18": 3, "4.19": 2, "4.21": 2}),
}
PANEL = "hub/glm-5,hub/kimi-k3,hub/qwen3-max,hub/deepseek-v4"
PROSE = "This makes the change that was asked for, and keeps the names and conventions of the code around it."
CONTEXT = 3
DEFAULT_CAP = 16_000


def tokens(text):
    return -(-len(text) // 4)


def sources(folder, pattern):
    return {path.relative_to(folder).as_posix(): path.read_text(encoding="utf-8") for path in folder.glob(pattern)}


def as_whole_file(path, old, new):
    return f"````path={path}\n{new}````\n"


def as_edits(path, old, new):
    """SEARCH/REPLACE blocks with three lines of context, or more where that is needed to match in one place."""
    if not old:
        return block(path, "", new)
    before, after = old.splitlines(keepends=True), new.splitlines(keepends=True)
    blocks = []
    groups = list(SequenceMatcher(None, before, after, autojunk=False).get_grouped_opcodes(CONTEXT))
    for group in groups:
        (_, old_start, _, start, _), (_, _, old_end, _, new_end) = group[0], group[-1]
        now = after[:start] + before[old_start:]  # The earlier blocks have been applied.
        end = start + old_end - old_start
        for more in count():
            above, below = now[max(0, start - more) : start], now[end : end + more]
            search = above + now[start:end] + below
            if sum(now[at : at + len(search)] == search for at in range(len(now))) == 1:
                break
        blocks.append(block(path, "".join(search), "".join(above + after[start:new_end] + below)))
    return "\n".join(blocks)


def say(text):
    return Say(text, usage={"prompt_tokens": 0, "completion_tokens": tokens(text)})


def replay(old, new, write):
    """The run's output tokens, and one panelist's. The applied patch must give the next release exactly."""
    changed = [path for path in sorted(old.keys() | new.keys()) if old.get(path) != new.get(path)]
    parts = [write(path, old.get(path), new[path]) if path in new else f"*** Delete File: {path}" for path in changed]
    with scratch_world() as world:
        world.write(old)
        world.provider.script("*", say("\n".join([*parts, PROSE])))
        world.provider.script("gpt-6", say(judged(f"Pick: A\n{PROSE}\nVerify by: running the tests")))
        files = [word for path in changed if path in old for word in ("-f", path)]
        run = world.json("--mode", "code", "--panel", PANEL, "--dir", ".", *files, "Make the next release's changes")
        assert len(world.provider.requests) == 5, run["notes"]
        assert world.cli("apply").returncode == 0
        assert sources(world.project, "**/*.*") == new
    return sum(seat["output_tokens"] for seat in [*run["panel"], run["judge"]]), run["panel"][0]["output_tokens"]


def measure(name):
    """For each change: the run's tokens as whole files and as edits, then one panelist's."""
    fetch, pattern, series = PACKAGES[name]
    for minor, last in series.items():
        releases = [sources(fetch(name, f"{minor}.{patch}"), pattern) for patch in range(last + 1)]
        for old, new in pairwise(releases):
            if old != new:
                (whole, whole_seat), (edits, edits_seat) = (replay(old, new, way) for way in (as_whole_file, as_edits))
                yield whole, edits, whole_seat, edits_seat


def report(name, runs):
    whole, edits, whole_seat, edits_seat = zip(*runs, strict=True)
    ratios = [one / other for one, other in zip(whole, edits, strict=True)]
    over_cap = [sum(size > DEFAULT_CAP for size in sizes) for sizes in (whole_seat, edits_seat)]
    print_row(
        name,
        len(runs),
        f"{statistics.median(whole):,.0f}",
        f"{statistics.median(edits):,.0f}",
        f"{statistics.median(ratios):.1f}x",
        f"{min(ratios):.1f}x to {max(ratios):.0f}x",
        "{} / {}".format(*over_cap),
    )
    return statistics.median(ratios)


if __name__ == "__main__":
    print_row("Package", "Changes", "Whole files", "Edits", "Median ratio", "Range", "Over the cap, whole / edits")
    measured = []
    for package in PACKAGES:
        rows = list(measure(package))
        report(package, rows)
        measured += rows
    assert report("Both", measured) >= 10, "The median run must need at most a tenth of the output tokens."
