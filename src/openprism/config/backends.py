"""The backends, by the names that settings and refs use. Adding one is adding a row."""

from typing import NamedTuple


class BackendRow(NamedTuple):
    adapter: str
    """`module:Class`. It is imported when it is first used, and is built from (config, http, redactor)."""
    panel: bool = True
    """It can be `OPENPRISM_BACKEND`."""
    everywhere: bool = False
    """Its name is also a provider, whose refs work whichever backend is chosen."""


BACKENDS = {
    "opencode": BackendRow("openprism.backends.opencode:OpencodeBackend"),
    "direct": BackendRow("openprism.backends.direct.backend:DirectBackend"),
    "local": BackendRow("openprism.backends.local:LocalBackend", everywhere=True),
    "claude-code": BackendRow(
        "openprism.backends.programs.claude_code:ClaudeCodeBackend", panel=False, everywhere=True
    ),
}
PANEL_BACKENDS = tuple(name for name, row in BACKENDS.items() if row.panel)
JUDGE_BACKENDS = (*BACKENDS, "anthropic-api")
"""The last is the direct backend's `anthropic` provider."""
