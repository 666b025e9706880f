"""Stopping a task."""

import asyncio
from typing import Any


def cancel_once(task: "asyncio.Task[Any] | None") -> None:
    """A second cancel would interrupt the clean-up that stops the upstream calls."""
    if task and not task.cancelling():
        task.cancel()


async def cancel_and_wait(task: "asyncio.Future[Any] | None") -> None:
    if task and task.cancel():
        await asyncio.wait([task])
