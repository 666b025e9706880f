"""Editing TOML in place, through tomlkit.

It is given one table at a time. Given the whole file, it would regroup arrays of tables, and count the comments above
a table as part of the table before.
"""

import re
import textwrap
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple, Self

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Array, InlineTable

from openprism.setup.editable import Keys, Unreadable, line_end, lookup, nested

_WIDTH = 100
_HEADER = re.compile(r"^[ \t]*\[.*\n?", re.MULTILINE)
_VALUES = re.compile(r"(?:.*\n)*[ \t]*[^\s#].*\n?|")


class _Table(NamedTuple):
    """From its header to its last value."""

    keys: tuple[str, ...]
    start: int
    end: int


class TomlText:
    """An `Editable` for TOML."""

    extras: frozenset[str] = frozenset()

    def __init__(self, text: str) -> None:
        self.text = text
        self._end = line_end(text)
        try:
            self.data: dict[str, Any] = tomlkit.parse(text).unwrap()
        except TOMLKitError as error:
            raise Unreadable(_faulty_line(text, error), "not valid TOML") from None

    def put(self, keys: Keys, value: Any) -> Self:
        table = self._holder(keys)
        document = tomlkit.parse(self.text[table.start : table.end])
        if lookup(self.data, keys[:-1]) and lookup(document, keys[:-1]) is None and not isinstance(value, dict):
            return self._appended(keys[:-1], {keys[-1]: value})  # So far, only the tables below it have headers.
        if isinstance(value, dict) and len(table.keys) < 2:
            with suppress(Unreadable):  # An inline table takes no header.
                return self._appended(keys, value)
        parent: Any = document
        rest = keys
        while len(rest) > 1 and isinstance(parent.get(rest[0]), dict):
            parent, rest = parent[rest[0]], rest[1:]
        old = parent.get(rest[0])
        if isinstance(old, Array) and isinstance(value, list) and value[: len(old)] == old:
            old.extend(value[len(old) :])
        else:
            parent[rest[0]] = _item(nested(rest[1:], value), wrap=not isinstance(parent, InlineTable))
        return self._with(table, document)

    def drop(self, keys: Keys) -> Self:
        for table in self._tables():
            if table.keys[: len(keys)] == tuple(keys):
                before = re.sub(r"(?<![^\n])[ \t\r]*\n\Z", "", self.text[: table.start])  # The blank line above it.
                return type(self)(before + self.text[table.end :]).drop(keys)
        table = self._holder(keys)
        document = tomlkit.parse(self.text[table.start : table.end])
        if lookup(document, keys) is None:
            return self
        del lookup(document, keys[:-1])[keys[-1]]
        return self._with(table, document)

    def _tables(self) -> Iterator[_Table]:
        keys: tuple[str, ...] = ()
        start = 0
        for header in _HEADER.finditer(self.text):
            try:
                named = tomllib.loads(header[0])
                tomlkit.parse(self.text[start : header.start()])
            except (tomllib.TOMLDecodeError, TOMLKitError):
                continue  # The line is inside a string or an array.
            yield self._table(keys, start, header.start())
            keys, start = _path(named), header.start()
        yield self._table(keys, start, len(self.text))

    def _table(self, keys: tuple[str, ...], start: int, limit: int) -> _Table:
        values = _VALUES.match(self.text, start, limit)
        assert values
        return _Table(keys, start, values.end())

    def _holder(self, keys: Keys) -> _Table:
        above = [table for table in self._tables() if table.keys == tuple(keys[: len(table.keys)])]
        return max(above, key=lambda table: len(table.keys))

    def _appended(self, keys: Keys, value: dict[str, Any]) -> Self:
        table = tomlkit.dumps({key: _item(item) for key, item in value.items()})
        if not self.text:
            gap = ""
        elif self.text.endswith("\n"):
            gap = "\n"
        else:
            gap = "\n\n"
        added = f"{gap}[{tomlkit.key(keys).as_string()}]\n{table}"
        return type(self)(self.text + added.replace("\n", self._end))

    def _with(self, table: _Table, document: tomlkit.TOMLDocument) -> Self:
        return type(self)(
            self.text[: table.start] + re.sub(r"\r?\n", self._end, document.as_string()) + self.text[table.end :]
        )


def _path(header: Any) -> tuple[str, ...]:
    if not isinstance(header, dict) or not header:
        return ()
    key, inner = next(iter(header.items()))
    return key, *_path(inner)


def _item(value: Any, *, wrap: bool = True) -> Any:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _item(item, wrap=False) for key, item in value.items()})
        return table
    if wrap and isinstance(value, list) and len(str(value)) > _WIDTH and all(str(x).isidentifier() for x in value):
        names = textwrap.indent(textwrap.fill(" ".join(f'"{name}",' for name in value), _WIDTH), "  ")
        return tomlkit.array(f"[\n{names}\n]")
    return value


def _faulty_line(text: str, error: TOMLKitError) -> int:
    """tomlkit notices that a key is given twice only further on."""
    line: int = getattr(error, "line", text.count("\n") + 1)
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as stricter:
        if found := re.search(r"^Cannot .*at line (\d+)", str(stricter)):
            return int(found[1])
    return line
