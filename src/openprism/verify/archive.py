"""Many files kept end to end in one, which is far quicker to write and remove than a tree of them."""

import os
import stat
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

CHUNK = 1 << 20
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)


class Member(NamedTuple):
    """Where one file's bytes are in the archive, and what else a copy of it needs."""

    offset: int
    size: int
    mode: int
    modified_ns: int

    def chunks(self, archive: BinaryIO) -> Iterator[bytes]:
        archive.seek(self.offset)
        for start in range(0, self.size, CHUNK):
            yield archive.read(min(CHUNK, self.size - start))

    def extract(self, archive: BinaryIO, path: str) -> None:
        with open(os.open(path, _CREATE, self.mode), "wb", 1 << 13) as file:  # noqa: PTH123
            file.writelines(self.chunks(archive))
        os.utime(path, ns=(self.modified_ns, self.modified_ns))  # make goes by these.


class Archive:
    """An archive that is being written."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._size = 0
        self.members: dict[str, Member] = {}
        """By each file's full path, with forward slashes."""

    def append(self, path: str, status: os.stat_result, chunk: bytes) -> None:
        """A file's chunks must come one after another."""
        self._size += self._file.write(chunk)
        earlier = self.members.get(path)
        offset = earlier.offset if earlier else self._size - len(chunk)
        mode = status.st_mode & 0o777 | stat.S_IWUSR
        self.members[path] = Member(offset, self._size - offset, mode, status.st_mtime_ns)
