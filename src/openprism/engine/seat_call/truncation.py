"""Noticing that a server cut the prompt to fit its window. Ollama and others do so without a word."""

from openprism.core.backend import Call, CallError
from openprism.core.tokens import fewest_tokens, likely_tokens
from openprism.core.usage import Usage

_USUAL_WINDOWS = tuple(2**power for power in range(10, 21))
_SLACK = 8
"""A server keeps or reserves a few tokens of its own."""
_SMALLEST_CHOSEN = 2000
_SMALLEST_REAL = 100
"""Our own instructions are longer, so a smaller count is made up."""


def require_whole_prompt(call: Call, usage: Usage | None) -> None:
    """A low count alone proves nothing, since a server may leave out what it had cached."""
    read = usage.input_tokens if usage else None
    if not (usage and read) or usage.cached_tokens >= read:
        return
    if _cut_at_window(call, read) or _lost_earlier_turns(call, usage):
        raise CallError(
            "too_long",
            f"Its server read only {read:,} of about {likely_tokens(call.messages):,} input tokens. Raise that "
            "server's context window (for Ollama, restart it with a larger OLLAMA_CONTEXT_LENGTH), or attach less.",
        )


def _cut_at_window(call: Call, read: int) -> bool:
    return _at_window(read, call.model.context) and read < fewest_tokens(call.messages)


def _lost_earlier_turns(call: Call, usage: Usage) -> bool:
    """Ollama drops whole messages, the oldest first, so what is left has no telling size."""
    read = usage.input_tokens or 0
    if usage.cached_tokens or read < _SMALLEST_REAL or not any(one.role == "assistant" for one in call.messages):
        return False
    return 2 * read < likely_tokens(call.messages) and 2 * read < fewest_tokens(call.messages)


def _at_window(read: int, window: int | None) -> bool:
    """Whether the count is a window's size, or half of one, which is what some servers keep."""
    sizes = (*_USUAL_WINDOWS, window, window // 2) if window else _USUAL_WINDOWS
    if any(abs(read - size) <= _SLACK for size in sizes):
        return True
    # A size that someone chose is a round number.
    return read >= _SMALLEST_CHOSEN and any(read % unit in (0, unit - 1) for unit in (1000, 1024))
