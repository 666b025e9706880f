"""The database of runs. Rows are plain JSON here, so that listing them needs no heavy import."""

import json
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from openprism.errors import OpenPrismError, UsageError

FORMAT = 1
_BUSY_SECONDS = 5.0


class HistoryError(OpenPrismError):
    """The database cannot be used."""


class Store:
    """For one thread at a time. Any number of processes may share the file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._connection: sqlite3.Connection | None = None

    @contextmanager
    def _open(self, *, create: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            if self._connection is None and not create and not self.path.exists():
                empty = _prepared(sqlite3.connect(":memory:"))
                try:
                    yield empty
                finally:
                    empty.close()
                return
            self._connection = self._connection or self._connect()
            with self._connection:
                yield self._connection
        except (sqlite3.Error, OSError, json.JSONDecodeError) as error:
            self.close()
            passing = isinstance(error, sqlite3.OperationalError | OSError)
            step = "Check the disk's space and the file's permissions" if passing else "Move it away to start a new one"
            raise HistoryError(f"Cannot use the history in {self.path}: {error}. {step}.") from None

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self.path.exists():  # SQLite gives its side files the same mode.
            os.close(os.open(self.path, os.O_CREAT | os.O_RDWR, 0o600))
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            connection = sqlite3.connect(self.path, timeout=_BUSY_SECONDS, check_same_thread=False)
            try:
                return _prepared(connection)
            except BaseException as error:
                connection.close()
                # Turning WAL on does not wait for a lock, so processes that create the file together collide.
                if getattr(error, "sqlite_errorname", "") != "SQLITE_BUSY" or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def save(self, run: dict[str, Any], cwd: str, inputs: str | None = None) -> None:
        """With `inputs`, add the run. Without, update it, unless it has been forgotten meanwhile."""
        with self._open(create=True) as db:
            body = json.dumps(run, ensure_ascii=False)
            if inputs is None:
                db.execute("UPDATE runs SET answer = ?, run = ? WHERE id = ?", (run["answer"], body, run["id"]))
                return
            row = (run["id"], run["created"], cwd, run["question"], run["answer"], body)
            db.execute("INSERT INTO runs (id, created, cwd, question, answer, run) VALUES (?, ?, ?, ?, ?, ?)", row)
            db.execute("INSERT INTO inputs VALUES (?, ?)", (run["id"], inputs))

    def find(self, name: str, cwd: str = "") -> dict[str, Any]:
        """The run with this id or unique prefix, the `last` one, or with `.` the last answered one in `cwd`."""
        name = name.strip().lower()
        with self._open() as db:
            if name == "last":
                rows = db.execute("SELECT run FROM runs ORDER BY seq DESC LIMIT 1").fetchall()
            elif name == ".":
                query = "SELECT run FROM runs WHERE cwd = ? AND answer != '' ORDER BY seq DESC LIMIT 1"
                rows = db.execute(query, (cwd,)).fetchall()
            elif name.isalnum():
                rows = db.execute(
                    "SELECT run FROM runs WHERE id >= ? AND id < ? LIMIT 2", (name, f"{name}~")
                ).fetchall()
            else:
                rows = []
            if len(rows) > 1:
                raise UsageError(f'More than one run starts with "{name}". Give more of its id; see `openprism runs`.')
            if not rows:
                missing = {"last": "No run is saved", ".": f"No run has been answered in {cwd}"}
                raise UsageError(f"{missing.get(name, f'No saved run has the id {name!r}')}. See `openprism runs`.")
            found: dict[str, Any] = json.loads(rows[0][0])
            return found

    def inputs(self, run_id: str) -> str:
        with self._open() as db:
            row = db.execute("SELECT inputs FROM inputs WHERE id = ?", (run_id,)).fetchone()
            return str(row[0]) if row else "{}"

    def recent(self, limit: int, search: str = "") -> list[dict[str, Any]]:
        """Newest first. Each word of `search` must start a word of the question or the answer."""
        terms = search.encode(errors="replace").decode().split()
        # The index knows only words between spaces and punctuation, which leaves out Chinese, or "c++".
        indexed = [term for term in terms if term.isascii() and any(map(str.isalnum, term))]
        literal = [term.lower() for term in terms if not (term.isascii() and term.isalnum())]
        source, order, conditions, values = "runs", "seq", ["1"], []
        if indexed:
            source, order = "words JOIN runs ON seq = words.rowid", "words.rowid"
            conditions.append("words MATCH ?")
            values.append(" ".join('"{}"*'.format(term.replace('"', '""')) for term in indexed))
        conditions += ["instr(lower(runs.question || ' ' || runs.answer), ?)"] * len(literal)
        query = f"SELECT run FROM {source} WHERE {' AND '.join(conditions)} ORDER BY {order} DESC LIMIT ?"
        with self._open() as db:
            return [json.loads(row[0]) for row in db.execute(query, (*values, *literal, limit))]

    def forget(self, *, run_id: str | None = None, before: str | None = None) -> int:
        """Delete one run, those created before an ISO time, or with neither all of them."""
        with self._open() as db:
            query = "DELETE FROM runs WHERE id = coalesce(?, id) AND created < coalesce(?, '~')"
            deleted = db.execute(query, (run_id, before)).rowcount
            # The search index, free pages and the write-ahead log each keep old text until they are rewritten.
            db.execute("INSERT INTO words (words) VALUES ('optimize')")
            db.commit()
            db.execute("VACUUM")
            if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise HistoryError(
                    "Deleted, but another process is reading the history, so traces remain. Run it again."
                )
            return deleted

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None


def _prepared(db: sqlite3.Connection) -> sqlite3.Connection:
    version = db.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT:
        raise HistoryError(f"The history has format {version}, from a newer OpenPrism. Upgrade this one to use it.")
    # In WAL mode this setting survives a killed process, and spares each write a wait for the disk.
    db.executescript("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;")
    if version < FORMAT:
        db.execute("PRAGMA journal_mode = WAL")
        db.executescript(f"BEGIN IMMEDIATE; {(Path(__file__).parent / 'schema.sql').read_text('utf-8')} COMMIT;")
    return db
