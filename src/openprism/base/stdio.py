"""The standard streams of our commands. One that is closed, full or abandoned never stops work that was paid for."""

import errno
import io
import os
import select
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_STDOUT, _STDERR = 1, 2
_failures: dict[int, OSError] = {}
"""The first failed write, by file descriptor."""


class _Output(io.FileIO):
    """Remembers a failed write, in place of raising it in the middle of a run."""

    def write(self, data: "ReadableBuffer") -> int:
        try:
            written: int | None
            while (written := super().write(data)) is None:  # Another program has made it non-blocking.
                select.select([], [self], [])
        except OSError as error:
            _failures.setdefault(self.fileno(), error)
            return memoryview(data).nbytes
        return written


def prepare_streams() -> None:
    """A closed stream becomes the null device, or else the next file or socket would take its number."""
    while (null := os.open(os.devnull, os.O_RDWR)) <= _STDERR:
        os.set_inheritable(null, True)
    os.close(null)
    sys.stdin = sys.stdin or io.TextIOWrapper(io.FileIO(0, closefd=False), encoding="utf-8")
    sys.stderr = _text_output(_STDERR)


def guard_stdout() -> None:
    """From here on, `reader_left` and `stdout_failure` tell what became of the output."""
    sys.stdout = _text_output(_STDOUT)


def _text_output(number: int) -> io.TextIOWrapper:
    terminal = os.isatty(number)
    if terminal and sys.platform == "win32":  # Its console takes text through calls of its own.
        return open(number, "w", encoding="utf-8", errors="replace", closefd=False)
    buffer = io.BufferedWriter(_Output(number, "w", closefd=False))
    return io.TextIOWrapper(buffer, encoding="utf-8", errors="replace", line_buffering=terminal or number == _STDERR)


def reader_left() -> bool:
    """Whether the program or terminal that read stdout has gone, as `head` does."""
    if sys.platform == "win32":
        failure = _failures.get(_STDOUT)
        return failure is not None and failure.errno in (errno.EPIPE, errno.EINVAL)
    watch = select.poll()
    watch.register(_STDOUT, select.POLLOUT)
    hung_up = any(state & (select.POLLERR | select.POLLHUP) for _, state in watch.poll(0))
    return hung_up or getattr(_failures.get(_STDOUT), "errno", None) in (errno.EPIPE, errno.ECONNRESET)


def stdout_failure() -> str | None:
    """Why output that someone still wants is missing, as on a full disk."""
    sys.stdout.flush()
    if _STDOUT in _failures and not reader_left():
        return _failures[_STDOUT].strerror
    return None
