"""What the protocols have in common."""

from collections.abc import Iterator
from typing import Any, ClassVar, Protocol

from openprism.config.provider_table import Habits
from openprism.engine.backend import Call, CallError, Chunk
from openprism.engine.messages import Message

Json = dict[str, Any]


class Wire(Protocol):
    """One call: its request, and the reading of its reply, streamed or whole."""

    name: ClassVar[str]
    path: ClassVar[str]

    def __init__(self, call: Call, habits: Habits) -> None: ...

    def body(self) -> Json: ...

    def feed(self, event: Json) -> Iterator[Chunk]: ...

    def finish(self, closed: bool) -> Iterator[Chunk]:
        """`closed` says that the provider marked the end. Without an `End` from here, the reply has dropped."""


def echoed(message: Message, call: Call, wire: str) -> Any:
    """What this very provider sent with the message, if it did."""
    echo = message.echo
    return echo.data if echo and (echo.provider, echo.wire) == (call.model.provider, wire) else None


def text_of(value: Any) -> str:
    if not isinstance(value, str | None):
        raise TypeError("text is not a string")
    return value or ""


def refused(detail: str) -> CallError:
    message = f"The model or its provider declined to answer ({detail}). Reword the question, or choose another model."
    return CallError("refused", message, rejected=False)
