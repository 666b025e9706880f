"""What the backend and a model's process say to each other: one JSON array to a line, its type's name first."""

import json
from collections.abc import Callable
from typing import NamedTuple

from openprism.core.backend import End, Note, Reason, Status, Text
from openprism.core.usage import Usage


class Generation(NamedTuple):
    """One reply that the model's process is asked to write."""

    messages: list[dict[str, str]]
    max_tokens: int
    temperature: float | None
    frequency_penalty: float | None
    think: bool | None


class Share(NamedTuple):
    """This many models are at work, the receiver included."""

    models: int


class Failure(NamedTuple):
    """Why the model's process could not answer."""

    reason: Reason
    cause: str
    hint: str | None = None


Line = Generation | Share | Failure | Text | Note | Status | Usage | End
Send = Callable[[Line], None]
_TYPES: dict[str, Callable[..., Line]] = {
    kind.__name__: kind for kind in (Generation, Share, Failure, Text, Note, Status, Usage, End)
}


def encode(line: Line) -> bytes:
    return json.dumps([type(line).__name__, *line]).encode() + b"\n"


def decode(data: bytes) -> Line:
    name, *fields = json.loads(data)
    line = _TYPES[name](*fields)
    if isinstance(line, End):
        return End(line.truncated)
    return line
