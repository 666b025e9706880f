"""OpenPrism beside the original (PyPI's openprism 0.3.0, someone else's program), in turn, on one loopback provider.

benchmarks/run compare [CASE]... [--chart FILE]
"""

import argparse
import csv
import json
import os
import random
import re
import socket
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

from benchmarks.chart import chart
from benchmarks.harness import percentile, print_row, scratch_world, timed
from tests.support.mcp import Host
from tests.support.programs import download_env, install_into
from tests.support.provider import Say, judged
from tests.support.world import BIN, KEY, ROOT

PEER = ROOT / ".cache" / "peer"
SIDES = {"original": PEER / "bin", "ours": BIN}
PANEL = ("qwen3.7-plus", "glm-5", "kimi-k2.5", "MiniMax-M2.5")
JUDGE = "claude-opus-5-6"
ANSWER = "Verdict: " + "It is safe, within limits. " * 37
ROWS = []


def install_peer():
    if not (PEER / "bin" / "openprism").exists():
        subprocess.run([sys.executable, "-m", "venv", PEER], check=True)
        subprocess.run([PEER / "bin" / "pip", "install", "-q", "openprism==0.3.0"], env=download_env(PEER), check=True)


@contextmanager
def worlds():
    """One for each side, with the same settings: the four Alibaba panelists and an Anthropic API judge."""
    with ExitStack() as stack:
        both = {side: stack.enter_context(scratch_world()) for side in SIDES}
        for world in both.values():
            (world.home / "providers.json").unlink()
            world.env |= {"ALIBABA_API_KEY": KEY, "ALIBABA_BASE_URL": world.provider.url}
            world.env |= {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": world.provider.origin}
            world.set(panel=None, judge_backend="anthropic-api", judge_model=JUDGE)
            world.provider.models = [{"id": name} for name in PANEL]
            world.provider.script("*", Say(ANSWER, chunks=20))
            world.provider.script(JUDGE, Say(judged(ANSWER), chunks=20))
        yield both


def alternately(both, measure, rounds, pause=0):
    """Each side's results, after one round that warms the caches."""
    results = defaultdict(list)
    for _ in range(rounds + 1):
        for side, world in both.items():
            results[side].append(measure(side, world))
            time.sleep(pause)
    return {side: values[1:] for side, values in results.items()}


def report(case, results, pick=lambda value: value, unit="s", floor=None):
    theirs, ours = (median(map(pick, results[side])) for side in SIDES)
    ROWS.append((case, theirs, ours, unit))
    print_row(
        case, f"{theirs:.3g} {unit}", f"{ours:.3g} {unit}", f"{theirs / ours:.2f}x", f"{floor:.3g} s" if floor else ""
    )


def ask(side, world, **options):
    return timed(world, "Is it safe?", program=SIDES[side] / "openprism", **options)


def host(side, world):
    return Host(world, program=SIDES[side] / "openprism-mcp")


def called(server, question="Is it safe?"):
    started = time.perf_counter()
    text, failed = server.call("research", question=question)
    assert not failed, text
    assert "Verdict:" in text, text
    return time.perf_counter() - started


def cli():
    with worlds() as both:
        results = alternately(both, ask, 15)
    report("Whole CLI run, no model delay", results, lambda run: run.seconds)
    report("Its peak memory", results, lambda run: run.megabytes, "MB")


def first():
    text = judged(ANSWER)
    with worlds() as both:
        for world in both.values():
            world.provider.script("*", Say(ANSWER, delay=1))
            world.provider.script(JUDGE, Say(text, chunks=33, gap=0.05))
        results = alternately(both, lambda side, world: ask(side, world, watch=("All say yes.", "Verdict:")), 5)
    for case, word in (("First judged output", "All say yes."), ("First word of the answer", "Verdict:")):
        floor = 1 + 0.05 * ((text.index(word) + len(word)) // -(-len(text) // 33))
        report(f"{case} (1 s panel, 1.6 s judge)", results, lambda run, word=word: run.seen[word], floor=floor)


def mcp():
    def start(side, world):
        started = time.perf_counter()
        with host(side, world) as server:
            assert len(server.result(server.request("tools/list"))["tools"]) == 4
            return time.perf_counter() - started

    def fifty(side, world):
        with host(side, world) as server:
            server.result(server.request("tools/list"))
            started = time.perf_counter()
            numbers = [server.begin("research", question=f"Question {number}") for number in range(50)]
            assert all("Verdict:" in server.text(number)[0] for number in numbers)
            return time.perf_counter() - started

    with worlds() as both, ExitStack() as stack:
        report("MCP start to tool list", alternately(both, start, 11))
        servers = {side: stack.enter_context(host(side, world)) for side, world in both.items()}
        report("A warm MCP call, no model delay", alternately(both, lambda side, _: called(servers[side]), 30))
        for world in both.values():
            world.provider.script("*", Say(ANSWER, delay=1, chunks=20))
            world.provider.script(JUDGE, Say(judged(ANSWER), delay=1, chunks=20))
        report("50 concurrent MCP calls of 2 s, just after start", alternately(both, fifty, 1), floor=2)


def through_opencode(side, world):
    install_into(world, "opencode1")
    options = {"baseURL": world.provider.url, "apiKey": KEY}
    mock = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {name: {} for name in PANEL}}
    world.env["OPENCODE_CONFIG_CONTENT"] = json.dumps({"enabled_providers": ["mock"], "provider": {"mock": mock}})
    world.set(backend="opencode")
    if side == "original":  # It would otherwise take port 4096, where the user's own server may be.
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            world.set(opencode_port=free.getsockname()[1])


def opencode():
    def cold(side, world):
        through_opencode(side, world)
        return ask(side, world).seconds

    with worlds() as both:
        report("Whole CLI run through opencode 1, no server running", alternately(both, cold, 7))
    with worlds() as both, ExitStack() as stack:
        for side, world in both.items():
            through_opencode(side, world)
        servers = {side: stack.enter_context(host(side, world)) for side, world in both.items()}
        # The pause lets each side finish tidying its sessions before the other is timed.
        results = alternately(both, lambda side, _: called(servers[side]), 31, pause=0.5)
        report("A warm MCP call through opencode 1, default panel", results)


def sizes():
    sent = {}
    with worlds() as both:
        for side, world in both.items():
            through_opencode(side, world)
            install_into(world, "claude")
            del world.env["ANTHROPIC_API_KEY"]
            world.env["ANTHROPIC_AUTH_TOKEN"] = KEY
            world.set(panel_tools="none", judge_backend="claude-code")
            world.provider.script("*", "Yes.")
            ask(side, world)
            sent[side] = [world.provider]
    for case, model in (
        ("Sent for a panelist through opencode, no tools", PANEL[1]),
        ("Sent for the claude judge", JUDGE),
    ):
        report(case, sent, lambda provider, model=model: provider.seen(model)[-1].size / 1000, "KB")


def recorded_panels(count):
    """For each source, panels of four different models' times on the same task, where tasks were recorded."""
    times = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    with (Path(os.environ["OPENPRISM_TEST_DATA"]) / "replay" / "latency.csv").open() as file:
        for row in csv.DictReader(file):
            if row["total_s"] and not row["error"] and (row["source"] != "llmperf" or row["model"].endswith("70b")):
                times[row["source"]][row["task"]][row["provider"], row["model"]].append(float(row["total_s"]))
    chance = random.Random(0)
    for source, tasks in sorted(times.items()):
        usable = [list(models.values()) for models in tasks.values() if len(models) >= 4]
        yield (
            source,
            [[chance.choice(model) for model in chance.sample(chance.choice(usable), 4)] for _ in range(count)],
        )


def fast_waits(side, world, panels):
    """Seconds from each panel's first request to its judge's, and the share of answers that the judge was given."""

    def number(seen):
        return int(re.search(r"Question (\d+)", seen.text)[1])

    world.set(fast=1)
    world.provider.script("*", lambda seen: Say("Draft.", delay=panels[number(seen)][PANEL.index(seen.model)]))
    world.provider.requests.clear()
    with host(side, world) as server, ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda at: called(server, f"Question {at}"), range(len(panels))))
    began = {number(seen): seen.at for seen in reversed(world.provider.requests)}
    judges = world.provider.seen(JUDGE)
    kept = sum(seen.text.count("Draft.") for seen in judges) / (4 * len(panels))
    return [seen.at - began[number(seen)] for seen in judges], kept


def by_the_rule(panel):
    return min(max(panel), 1.1 * sorted(panel)[2])


def fast():
    if "OPENPRISM_TEST_DATA" not in os.environ:
        print_row("--fast: skipped, because OPENPRISM_TEST_DATA does not point at the recorded timings", "", "", "", "")
        return
    with worlds() as both:
        for source, panels in recorded_panels(200):
            scale = median(map(max, panels)) / 1.5  # Waiting for all takes 1.5 s at the median.
            scaled = [[seconds / scale for seconds in panel] for panel in panels]
            measured = {side: fast_waits(side, world, scaled) for side, world in both.items()}
            ideal = [*map(by_the_rule, panels)]
            for name, share in (("p50", 0.5), ("p95", 0.95)):
                waits = {side: [percentile(measured[side][0], share) * scale] for side in SIDES}
                case = f"Panel wait with --fast, {source}, {name} ({measured['ours'][1]:.0%} of answers kept)"
                report(case, waits, floor=percentile(ideal, share))
    for source, panels in recorded_panels(100_000):  # So few panels leave some luck in the figures above.
        waits = {"original": [*map(max, panels)], "ours": [*map(by_the_rule, panels)]}
        report(f"The rule alone, by arithmetic on 100,000 {source} panels, p50", waits)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (cli, first, mcp, opencode, sizes, fast)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(cases))
    parser.add_argument("--chart", type=Path, help="write the ratios as an SVG")
    arguments = parser.parse_args()
    install_peer()
    print_row("Case", "The original", "OpenPrism", "Ratio", "Floor")
    print_row(*["---"] * 5)
    for name in arguments.cases or cases:
        cases[name]()
    if arguments.chart:
        arguments.chart.write_text(chart([row for row in ROWS if not re.search("p95|arithmetic", row[0])]))
