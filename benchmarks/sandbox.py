"""What `--verify` adds to each candidate: copying the project, starting the sandbox, and cleaning up.

Run: python benchmarks/sandbox.py
"""

import asyncio
import os
import statistics
import tempfile
import time
from pathlib import Path

from openprism import load_config
from openprism.verify.verifier import open_verifier

ANSWER = "```python path=solution.py\nanswer = 42\n```"
SOURCE = "value = 'a line of ordinary length in a source file'\n" * 40
PROJECTS = ((10, 50), (10_000, 9))
"""Files, and checks to time."""


async def measure(folder: Path, files: int, rounds: int) -> None:
    project = folder / f"project-{files}"
    for number in range(files):
        path = project / f"package{number // 50}" / f"module{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(SOURCE)
    (project / ".gitignore").write_text("*.pyc\n__pycache__/\n.venv/\nbuild/\ndist/\n")
    home = str(folder / "home")
    config = load_config({"HOME": home, "OPENPRISM_HOME": home, "PATH": os.environ["PATH"]})

    started = time.perf_counter()
    verifier = await open_verifier(config, project, "true", None)
    opening = time.perf_counter() - started
    times = []
    for _ in range(rounds):
        started = time.perf_counter()
        check = await verifier.check(ANSWER)
        times.append(time.perf_counter() - started)
        assert check.passed, check
    print(
        f"{files:>6,} files of {len(SOURCE):,} bytes: {statistics.median(times) * 1000:.0f} ms a candidate "
        f"(median of {rounds}, slowest {max(times) * 1000:.0f} ms), and {opening * 1000:.0f} ms once for the run"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for size, count in PROJECTS:
            asyncio.run(measure(Path(scratch), size, count))
