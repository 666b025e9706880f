"""The child process that holds one model: `python -m openprism.backends.local.worker HUB_ID_OR_FOLDER`."""

import os
import signal
import sys
import threading
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING

from openprism.backends.local.protocol import Failure, Generation, Line, Share, decode, encode
from openprism.core.backend import CallError, Status

if TYPE_CHECKING:
    from openprism.backends.local.generator import Generator


class Worker:
    """Loads one model, and answers requests from stdin in turn."""

    def __init__(self, model_id: str) -> None:
        self._model_id = model_id
        self._generations: SimpleQueue[Generation] = SimpleQueue()
        self._models_at_work = 1
        # Whatever a library prints goes with stderr, and cannot break a line of ours.
        self._out = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)

    def serve(self) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        generator = None
        while True:
            generation = self._generations.get()
            try:
                generator = generator or self._load()
                generator.answer(generation, self._send, lambda: self._models_at_work)
            except CallError as error:
                self._send(Failure(error.reason, error.cause, error.hint))
            except Exception as error:
                advice = "Check the model's files and the `local` extra, or choose another model."
                self._send(Failure("upstream", f"It could not run ({type(error).__name__}: {error}).", advice))

    def _load(self) -> "Generator":
        from openprism.backends.local.download import fetched

        folder = Path(self._model_id)
        if not folder.is_absolute():
            folder = fetched(self._model_id, self._send, _check_before_weights)
        self._send(Status("loading"))
        from openprism.backends.local.generator import Generator

        return Generator(self._model_id, folder)

    def _listen(self) -> None:
        try:
            # Not sys.stdin: an exit would wait for the lock that this thread holds on it.
            for data in os.fdopen(os.dup(0), "rb"):
                line = decode(data)
                if isinstance(line, Share):
                    self._models_at_work = line.models
                elif isinstance(line, Generation):
                    self._generations.put(line)
        finally:  # The parent has gone, perhaps in the middle of a line.
            os.kill(os.getpid(), signal.SIGTERM)

    def _send(self, line: Line) -> None:
        self._out.write(encode(line))
        self._out.flush()


def _check_before_weights(folder: Path) -> None:
    from openprism.backends.local.generator import chat_tokenizer

    chat_tokenizer(folder)


if __name__ == "__main__":
    Worker(sys.argv[1]).serve()
