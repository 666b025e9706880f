"""What `--verify` adds to a run: the snapshot, and for each check the copy, the sandbox and the cleaning up.

Run: benchmarks/run sandbox
"""

import asyncio
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from openprism import load_config
from openprism.verify.verifier import open_verifier

SOURCE = "value = 'a line of ordinary length in a source file'\n" * 40
PROJECTS = ((10, 50), (10_000, 9))
"""Files, and checks to time."""


async def measure(folder: Path, files: int, rounds: int, *, git: bool) -> None:
    project = folder / f"project-{files}-{git}"
    for number in range(files):
        path = project / f"package{number // 50}" / f"module{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"# {number:05}\n{SOURCE}")
    (project / ".gitignore").write_text("*.pyc\n__pycache__/\n.venv/\nbuild/\ndist/\n")
    home = str(folder / "home")
    env = {"HOME": home, "OPENPRISM_HOME": home, "PATH": os.environ["PATH"]}
    if git:
        commit(project, env)
    config = load_config(env)

    started = time.perf_counter()
    verifier = await open_verifier(config, project, "test -f solution.py", None)
    opening = time.perf_counter() - started
    await verifier.baseline()
    baseline = time.perf_counter() - started - opening
    times = []
    for number in range(rounds):  # Each is different, since equal candidates are checked once.
        started = time.perf_counter()
        check = await verifier.check_files({"solution.py": f"answer = {number}\n".encode()})
        times.append(time.perf_counter() - started)
        assert check.passed, check
    verifier.close()
    print(
        f"{files:>6,} files of 2 KB, {'in git' if git else 'no git'}: {statistics.median(times) * 1000:.0f} ms a "
        f"candidate (median of {rounds}, slowest {max(times) * 1000:.0f} ms). Once for the run: "
        f"{opening * 1000:.0f} ms to open, {baseline * 1000:.0f} ms for the baseline"
    )


def commit(project: Path, env: dict[str, str]) -> None:
    git = ["git", "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.test", "-c", "gc.auto=0"]
    for step in ("init -q", "add .", "commit -qm First"):
        subprocess.run([*git, *step.split()], cwd=project, env=env, check=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for size, count in PROJECTS:
            for in_git in (False, True):
                asyncio.run(measure(Path(scratch), size, count, git=in_git))
