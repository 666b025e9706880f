"""What the benchmarks share: a scratch world, and timing a command in it."""

import os
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.support.provider import FakeProvider
from tests.support.world import World


@contextmanager
def scratch_world():
    provider = FakeProvider()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try:
            yield World(Path(folder), provider)
        finally:
            # A peer may leave a server behind. Only processes with this world's HOME are touched.
            for process in psutil.process_iter():
                with suppress(psutil.Error):
                    if process.environ().get("HOME", "").startswith(folder):
                        process.kill()
            provider.close()


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    seen: dict
    """Seconds until each watched text first appeared, on either stream."""


def timed(world, *arguments, watch=(), program="openprism"):
    started = time.perf_counter()
    process = world.start(*arguments, program=program, stderr=subprocess.STDOUT, encoding=None)
    peak = PeakMemory(process.pid)
    output, seen = bytearray(), {}
    while data := os.read(process.stdout.fileno(), 1 << 16):
        output += data
        for text in watch:
            if text not in seen and text.encode() in output:
                seen[text] = time.perf_counter() - started
    process.wait()
    seconds = time.perf_counter() - started
    process.stdout.close()
    assert process.returncode == 0, output[-2000:].decode(errors="replace")
    return Timing(seconds, peak.megabytes, seen)


class PeakMemory:
    """Linux's own high-water mark, read until the process ends. `wait4` would count the parent's memory too."""

    def __init__(self, pid):
        self.megabytes = 0.0
        threading.Thread(target=self._watch, args=(Path(f"/proc/{pid}/status"),), daemon=True).start()

    def _watch(self, status):
        with suppress(OSError, IndexError):
            while True:
                time.sleep(0.01)
                self.megabytes = int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024


def percentile(values, share):
    ordered = sorted(values)
    return ordered[min(len(ordered) - 1, int(share * len(ordered)))]


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
