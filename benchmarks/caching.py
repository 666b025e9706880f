"""The input bill of whole runs, on a simulator that bills prompt caches as Anthropic does.

Run: benchmarks/run caching [OTHER]

OTHER is the path of another `openprism` program to compare with. Without it, the comparison is with the same requests
billed with no cache.
"""

import sys
from operator import methodcaller
from pathlib import Path

from benchmarks.harness import print_row, scratch_world
from tests.support.workloads import Workloads

WORKLOADS = {
    "One question with a file": methodcaller("one_off"),
    "Six tool turns": methodcaller("tool_loop"),
    "Six tool turns, with a file": methodcaller("tool_loop", attach=("-f", "notes.md")),
    "One tool turn, with a file": methodcaller("tool_loop", 1, attach=("-f", "notes.md")),
    "30 agent turns, Chat Completions": methodcaller("agent", "chat"),
    "30 agent turns, Messages": methodcaller("agent", "messages"),
    "30 agent turns over three user messages": methodcaller("agent", "messages", user_turns=3),
    "A question and one follow-up": methodcaller("thread", 1),
    "A question and four follow-ups": methodcaller("thread", 4),
    "A code run with a repair": methodcaller("repair"),
}


def billed(workload, **options):
    with scratch_world() as world:
        return workload(Workloads(world, **options))


def main(other=None):
    print_row("Workload", "The other program" if other else "With no cache", "This one", "Share")
    print_row(*["---"] * 4)
    for name, workload in WORKLOADS.items():
        ours = billed(workload)
        theirs = billed(workload, program=Path(other).absolute()).cost if other else ours.tokens
        print_row(name, f"{theirs:,.0f}", f"{ours.cost:,.0f}", f"{ours.cost / theirs:.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
