"""The backends, by the names that settings and refs use. Adding one is adding a row."""

from typing import NamedTuple


class BackendRow(NamedTuple):
    """What must be known of a backend without importing it."""

    adapter: str
    """`module:Class`. It is imported when it is first used, and is built from (config, http, redactor)."""
    panel: bool = True
    """It can be `OPENPRISM_BACKEND`."""
    everywhere: bool = False
    """Its name is also a provider, whose refs work whichever backend is chosen."""
    family: str | None = None
    """The one maker whose models it has."""
    default_model: str | None = None
    """It judges with this when no model is named. Without one, its best model is chosen."""
    judges_unasked: bool = False
    """It is the default judge if the user has it."""
    part_of: tuple[str, str] | None = None
    """The backend and the provider that this is only a name for."""
    remote: bool = True
    """It may be seated for a gateway's callers."""


# When the user names none, the first that is ready is taken.
BACKENDS = {
    "opencode": BackendRow("openprism.backends.opencode:OpencodeBackend"),
    "direct": BackendRow("openprism.backends.direct.backend:DirectBackend"),
    "local": BackendRow("openprism.backends.local:LocalBackend", everywhere=True),
    "claude-code": BackendRow(
        "openprism.backends.programs.claude_code:ClaudeCodeBackend",
        panel=False,
        everywhere=True,
        family="anthropic",
        default_model="opus",
        judges_unasked=True,
    ),
    "codex": BackendRow(
        "openprism.backends.programs.codex:CodexBackend",
        panel=False,
        everywhere=True,
        family="openai",
        default_model="default",  # Whichever the user's Codex would use.
        remote=False,  # OpenAI's terms keep this login out of a service for others.
    ),
    "anthropic-api": BackendRow(
        "", panel=False, everywhere=True, family="anthropic", default_model="opus", part_of=("direct", "anthropic")
    ),
}


def program_backends() -> list[str]:
    """Those that run a program of the user's, with its own login."""
    return [name for name, row in BACKENDS.items() if row.family and row.default_model and not row.part_of]


def panel_backends() -> list[str]:
    return [name for name, row in BACKENDS.items() if row.panel]
