"""An option's name in a message, as the user of this front would write it: a flag, an argument or a field."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Spelling = Callable[[str], str]
_SPELLING: ContextVar[Spelling] = ContextVar("spelling", default=str)


def option(name: str) -> str:
    """`name` is a field of `Request`, which is also how Python and MCP spell it."""
    return _SPELLING.get()(name)


def option_set_to(name: str, value: str) -> str:
    spelt = option(name)
    is_flag = spelt.startswith("-")
    return f"{spelt} {value}" if is_flag else f"{spelt}={value}"


@contextmanager
def options_spelt(spelling: Spelling) -> Iterator[None]:
    """Holds for this task, and for the tasks and threads that it starts."""
    token = _SPELLING.set(spelling)
    try:
        yield
    finally:
        _SPELLING.reset(token)
