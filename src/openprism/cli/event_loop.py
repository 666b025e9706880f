"""Running async work from a command, so that a signal stops it cleanly."""

import asyncio
import signal
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

import typer

from openprism.base.patches import resume_gc
from openprism.cli.output import say
from openprism.config.config import load_config
from openprism.errors import OpenPrismError
from openprism.prism import Prism

T = TypeVar("T")
INTERRUPTED = 130


def run_async(
    work: Callable[[Prism], Awaitable[T]],
    *,
    long_lived: bool = False,
    warn: bool = True,
    config_file: Path | None = None,
) -> T:
    """Give `work` a Prism. Ctrl-C, SIGTERM and a closed terminal cancel it and close every call."""

    async def session() -> T:
        task = asyncio.current_task()
        assert task
        if sys.platform != "win32":
            for number in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
                    asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        async with Prism(load_config(config_file=config_file), long_lived=long_lived) as prism:
            if warn:
                for warning in prism.config.warnings:
                    say(f"Warning: {warning}")
            resume_gc()
            try:
                return await work(prism)
            except OpenPrismError as error:
                error.rewrite(prism.redactor.error)
                raise

    try:
        return asyncio.run(session())
    except (KeyboardInterrupt, asyncio.CancelledError):
        say("Interrupted.")
        raise typer.Exit(INTERRUPTED) from None
