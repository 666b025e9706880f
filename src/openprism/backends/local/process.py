"""One model in a child process.

A thread could not be stopped in the middle of a download or a prompt, and the libraries would share our terminal.
"""

import asyncio
from asyncio.subprocess import Process
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import suppress

from openprism.backends.local.protocol import Failure, Generation, Line, Share, decode, encode
from openprism.base.process import kill_and_wait, start_python
from openprism.base.tasks import BackgroundTasks
from openprism.config.config import Config
from openprism.core.backend import CallError, Chunk, End, Status

_IDLE_SECONDS = 300
"""A server gives a model's memory back after this long without a call."""
_GRACE_SECONDS = 1
_DEFAULTS = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_XET": "1",  # Plain HTTP stays in Python, where a signal is handled at once.
    "GOMP_SPINCOUNT": "3000",  # Threads that spin for long starve one another on a busy machine.
}


def environment(config: Config) -> dict[str, str]:
    """The user's own, less every key but Hugging Face's."""
    secrets = set(config.secrets())
    own = {name: value for name, value in config.real_env.items() if value not in secrets and name != "HF_ENDPOINT"}
    hub = {name: value for name, value in config.env.items() if name.startswith("HF_") and name != "HF_ENDPOINT"}
    if endpoint := config.env.address("HF_ENDPOINT", config.env.get("HF_TOKEN"), ["HF_TOKEN"]):
        hub["HF_ENDPOINT"] = endpoint
    # A model's config.json can name a kernel, which transformers would fetch from the hub and run.
    return _DEFAULTS | own | hub | {"USE_HUB_KERNELS": "NO"}


class ModelProcess:
    """Starts on the first generation and stays for the next, so that a panelist that judges is loaded once."""

    def __init__(self, model_id: str, env: Mapping[str, str], on_change: Callable[[], None]) -> None:
        self._model_id = model_id
        self._env = env
        self._on_change = on_change
        self._turn = asyncio.Lock()
        self._child: Process | None = None
        self._idle: asyncio.TimerHandle | None = None
        self._stopping = BackgroundTasks()
        self.busy = False

    async def run(self, generation: Generation) -> AsyncGenerator[Chunk, None]:
        if queued := self._turn.locked():
            yield Status("queued", queued=True)
        async with self._turn:
            if queued:
                yield Status("sent")
            try:
                child = await self._started()
                self.busy = True
                self._on_change()
                self._send(generation)
                while not isinstance(line := await self._receive(child), End | Failure):
                    assert not isinstance(line, Generation | Share)
                    yield line
            except BaseException:
                self.stop()
                raise
            finally:
                self.busy = False
                self._on_change()
            self._idle = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self.stop)
        if isinstance(line, Failure):
            raise CallError(line.reason, line.cause, hint=line.hint)
        yield line

    def share_with(self, models: int) -> None:
        self._send(Share(models))

    def stop(self) -> None:
        if self._idle:
            self._idle.cancel()
        child, self._child = self._child, None
        if child:
            with suppress(ProcessLookupError):
                child.terminate()
            self._stopping.add(_reap(child))

    async def stopped(self) -> None:
        await self._stopping.wait()

    async def _started(self) -> Process:
        if self._idle:
            self._idle.cancel()
        if not self._child or self._child.returncode is not None:
            worker = f"{__package__}.worker"
            try:
                # In its own session, since Ctrl-C is ours to act on.
                self._child = await start_python("-m", worker, self._model_id, env=self._env, own_session=True)
            except OSError as error:
                raise CallError("upstream", f"Its process could not start: {error}.", hint="Try again.") from None
        return self._child

    def _send(self, line: Line) -> None:
        if self._child and self._child.stdin and not self._child.stdin.is_closing():
            self._child.stdin.write(encode(line))

    async def _receive(self, child: Process) -> Line:
        assert child.stdout
        data = await child.stdout.readline()
        if not data.endswith(b"\n"):
            raise CallError(
                "upstream",
                f"Its process ended with code {await child.wait()}, most likely for lack of memory.",
                hint="Close other programs, or choose a smaller model.",
            )
        return decode(data)


async def _reap(child: Process) -> None:
    try:
        await asyncio.wait_for(child.communicate(), _GRACE_SECONDS)
    except TimeoutError:
        await kill_and_wait(child)
