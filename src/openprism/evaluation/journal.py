"""Answers that were paid for, kept as they arrive so that an evaluation can resume."""

import hashlib
import os
import sqlite3
from pathlib import Path

from pydantic_core import to_json

from openprism.config.config import Config
from openprism.errors import UsageError


def digest(*parts: object) -> str:
    return hashlib.sha256(to_json(parts)).hexdigest()[:32]


def journal_file(config: Config, task_file: Path) -> Path:
    return config.history_file.parent / "evals" / f"{digest(os.fsencode(task_file.resolve()).hex())}.db"


class Journal:
    """One task file's records. It stays locked while open, since two evaluations of a file would buy the same."""

    def __init__(self, path: Path | None, *, hidden: bool = False) -> None:
        """With no path, nothing reaches the disk. `hidden` keeps the records out of sight until `clear`."""
        self._hidden = hidden
        self.path = path
        self.problem: str | None = None
        """Why a record could not be kept."""
        self._db = sqlite3.connect(":memory:")
        try:
            if path:
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))  # SQLite gives its side file the same mode.
                self._db.close()
                self._db = sqlite3.connect(path, timeout=0.2)
            self._db.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "PRAGMA secure_delete = ON;"
                "BEGIN EXCLUSIVE; CREATE TABLE IF NOT EXISTS records (key TEXT PRIMARY KEY, value BLOB); COMMIT;"
            )
        except (sqlite3.Error, OSError) as error:
            self._db.close()
            if getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY":
                raise UsageError(
                    "This task file is being evaluated by another process.", hint="Wait for it to end."
                ) from None
            raise self._error(error) from None

    def _error(self, cause: Exception) -> UsageError:
        hint = "Check the disk's space and the file's permissions, or move the file away to start again."
        return UsageError(f"Cannot keep answers in {self.path}: {cause}.", hint=hint)

    def get(self, key: str) -> bytes | None:
        try:
            row = self._db.execute("SELECT value FROM records WHERE key = ?", (key,)).fetchone()
        except sqlite3.Error as error:
            self.problem = str(self._error(error))
            return None
        if row is None or self._hidden:
            return None
        value: bytes = row[0]
        return value

    def put(self, key: str, record: object) -> None:
        self._write("INSERT OR REPLACE INTO records VALUES (?, ?)", key, to_json(record))

    def clear(self) -> None:
        self._write("DELETE FROM records")
        self._hidden = self.problem is not None

    def _write(self, statement: str, *values: object) -> None:
        try:
            with self._db:
                self._db.execute(statement, values)
        except sqlite3.Error as error:  # Raising would cancel calls that are half paid for.
            self.problem = str(self._error(error))

    def close(self) -> None:
        self._db.close()
