"""What every backend has in common that runs one of the user's own programs for each call."""

import asyncio
from abc import abstractmethod
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import ClassVar, NamedTuple

from openprism.backends.unapplied import unapplied
from openprism.base.http import Http
from openprism.base.options import option
from openprism.base.process import Child, find_program
from openprism.base.redaction import Redactor
from openprism.base.tasks import BackgroundTasks, CachedTask
from openprism.config.config import Config
from openprism.core.backend import Backend, Call, CallError, Chunk, End
from openprism.errors import ConfigError, NotInstalledError

_PATIENCE = 15
"""Seconds for a command that calls no model."""


class Completed(NamedTuple):
    """What a command that calls no model gave."""

    code: int
    stdout: str
    stderr_tail: str


class ProgramBackend(Backend):
    """Finds the program, checks its login once, keeps our keys from it, and leaves none of its processes behind."""

    title: ClassVar[str]
    command: ClassVar[str]
    own_variables: ClassVar[tuple[str, ...]]
    """The starts of the names of its own settings, which pass even if they hold a key."""
    check_advice: ClassVar[str]
    """How the user can see whether the program works."""

    def __init__(self, config: Config, http: Http, redactor: Redactor) -> None:
        self.config = config
        self._login = CachedTask(self.check_login, keep=3600, keep_failure=10)
        self._background = BackgroundTasks()

    @abstractmethod
    async def check_login(self) -> None:
        """Raises ConfigError if the program cannot be used."""

    @abstractmethod
    async def send(self, child: Child, call: Call) -> None:
        """Start the program in `child`, and give it the call."""

    @abstractmethod
    def read(self, child: Child, call: Call) -> AsyncGenerator[Chunk, None]: ...

    def program(self) -> Path:
        if program := find_program(self.command, self.config.real_env):
            return program
        raise NotInstalledError(
            f"{self.title} is not installed: no `{self.command}` was found on PATH or in the usual folders.",
            hint=f"Install it, or choose another judge with {option('judge')} or OPENPRISM_JUDGE_BACKEND.",
        )

    def environment(self) -> dict[str, str]:
        keys = set(self.config.secrets())
        return {
            name: value
            for name, value in self.config.real_env.items()
            if name.startswith(self.own_variables) or not (name.startswith("OPENPRISM_") or value.strip() in keys)
        }

    async def run_command(self, arguments: Sequence[str], stdin: bytes = b"", env: Mapping[str, str] = {}) -> Completed:
        program, child = self.program(), Child()
        try:
            async with asyncio.timeout(_PATIENCE):
                await child.start(program, arguments, {**self.environment(), **env})
                child.send(stdin)
                output = (await child.stdout.read()).decode(errors="replace")
                return Completed(await child.process.wait(), output, await child.stderr_tail())
        except OSError as error:
            why = error.strerror or "it does not answer"
            raise ConfigError(f"{program} cannot be run: {why}.", hint=self.check_advice) from None
        finally:
            await child.aclose()

    def warm_up(self) -> None:
        self._login.start()

    async def require_login(self) -> None:
        await self._login.get()

    async def is_configured(self, provider: str, model_id: str) -> bool:
        return True

    async def stream(self, call: Call) -> AsyncGenerator[Chunk, None]:
        for note in unapplied(call, self.title):
            yield note
        child, whole = None, False
        try:
            child = Child()
            await self.send(child, call)
            async with aclosing(self.read(child, call)) as chunks:
                async for chunk in chunks:
                    whole = isinstance(chunk, End) and not chunk.truncated
                    yield chunk
        except (OSError, NotInstalledError) as error:
            raise CallError("upstream", f"{self.title} cannot be run: {error}") from None
        except CallError as error:
            if error.reason == "auth":
                self._login.forget()
            raise
        finally:
            if child and whole:
                self._background.add(child.aclose(patience=1))
            elif child:
                await child.aclose()

    async def aclose(self) -> None:
        await asyncio.gather(self._login.aclose(), self._background.finish(0.1))
