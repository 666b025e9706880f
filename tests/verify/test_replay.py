"""Recorded HumanEval answers through the real product. This checks the machinery: the judge is a script."""

import asyncio
import json
import re

import pytest

from openprism import Request
from tests.support.provider import judged

SEATS = ("glm-5", "kimi-k3", "qwen3-max", "deepseek-v4")
# The recorded program is the task's prompt, then the code, then the tests.
COMMAND = "cat prompt.txt solution.py visible.txt > program.py && python -S program.py"


@pytest.mark.timeout(900)
def test_recorded_answers_get_their_recorded_verdicts_and_a_bad_judge_is_overruled(world, data):
    tasks = [json.loads(line) for line in (data / "replay" / "code-humaneval.jsonl").read_text().splitlines()]
    by_question = {f"Task <{task['id']}>": task for task in tasks}

    def reply(seen):
        task = next(task for question, task in by_question.items() if question in seen.text)
        if seen.is_judge:
            failing = re.search(r"Panelist (\w) \([^\n]*FAILED", seen.text)
            return judged(f"Pick: {failing[1] if failing else 'A'}")
        return list(task["answers"].values())[SEATS.index(seen.model)]

    world.provider.script("*", reply)
    world.set(panel=",".join(f"hub/{seat}" for seat in SEATS), verify_timeout=5, history=0)

    async def replay(prism, turns, question, task):
        folder = world.project / task["id"]
        files = {"prompt.txt": task["prompt"] + "\n", "solution.py": task["prompt"]}
        world.write(files | {"visible.txt": "\n" + task["visible_tests"]}, folder)
        async with turns:
            return await prism.run(Request(question, mode="code", verify=COMMAND, target="solution.py", cwd=folder))

    async def replay_all():
        turns = asyncio.Semaphore(4)
        async with world.prism() as prism:
            return await asyncio.gather(*(replay(prism, turns, *item) for item in by_question.items()))

    runs = asyncio.run(replay_all())
    differing = [
        (task["id"], model, seat.check and seat.check.output[-200:])
        for task, run in zip(tasks, runs, strict=True)
        for model, seat in zip(task["answers"], run.panel, strict=True)
        if bool(seat.verified) != task["passes_visible"][model]
    ]
    solvable = [run for task, run in zip(tasks, runs, strict=True) if any(task["passes_visible"].values())]
    overruled = sum(not run.judge.verified for run in solvable)
    print(f"{len(differing)} of 656 differ: {differing}. {len(solvable)} solvable, {overruled} with a failing judge.")
    assert sum(len(run.panel) for run in runs) == 656
    assert len(differing) <= 6, differing
    assert overruled
    assert [run.question for run in solvable if not run.verified] == []
