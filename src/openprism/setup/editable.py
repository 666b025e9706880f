"""What `init` needs from a config file's syntax."""

import json
from collections.abc import Sequence
from typing import Any, Protocol, Self

Keys = Sequence[str]


class Unreadable(Exception):
    """The text is not in the syntax. The reason never quotes it, since a line may hold a key."""

    def __init__(self, line: int, reason: str) -> None:
        super().__init__(f"line {line}: {reason}")


class Editable(Protocol):
    """A parsed text. An edit gives a new one, in which all other text is as it was."""

    text: str
    data: dict[str, Any]
    extras: frozenset[str]
    """What it uses beyond the strict syntax."""

    def __init__(self, text: str) -> None: ...

    def put(self, keys: Keys, value: Any) -> Self:
        """Set a value, making any tables on the way to it."""

    def drop(self, keys: Keys) -> Self: ...


def lookup(data: Any, keys: Keys) -> Any:
    for key in keys:
        if not isinstance(data, dict):
            return None
        data = data.get(key)
    return data


def nested(keys: Keys, value: Any) -> Any:
    for key in reversed(keys):
        value = {key: value}
    return value


def same(one: Any, other: Any) -> bool:
    """Unlike ==, it tells 1 from true, and takes nan for itself."""
    return json.dumps(one, sort_keys=True, default=str) == json.dumps(other, sort_keys=True, default=str)


def line_end(text: str) -> str:
    return "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"
