"""A session's permissions: deny everything, then allow a list, so that MCP and custom tools are never offered."""

from typing import NamedTuple

from openprism.core.backend import Access

_WEB = ("webfetch", "websearch")
# grep is left out: it prints lines of secret files, whatever the rules for reading say.
_FILES = ("read", "glob", "external_directory")
# Both versions' names. Subagents are left out, since they run under rules of their own, and so are questions.
_THE_REST = ("grep", "list", "bash", "shell", "edit", "write", "patch", "todowrite", "lsp")
# As much as rules can do to keep a fetch off this machine. The plugin checks properly.
_NEARBY = ("*://localhost*", "*://127.*", "*://0.0.0.0*", "*://[*", "*://169.254.*")


class Rule(NamedTuple):
    """Allows or denies one tool for the arguments that match a pattern."""

    tool: str
    pattern: str
    effect: str


def rules_for(access: Access) -> list[Rule]:
    """The last rule that matches wins. Which files may be read is for the plugin to say."""
    allowed: list[str] = []
    if access.web:
        allowed += _WEB
    if access.folder or access.everything:
        allowed += _FILES
    rules = [Rule("*", "*", "deny"), *(Rule(tool, "*", "allow") for tool in allowed)]
    if access.everything:
        rules += [*(Rule(tool, "*", "allow") for tool in _THE_REST), Rule("read", "mcp:*", "deny")]
    elif access.web:
        rules += (Rule("webfetch", pattern, "deny") for pattern in _NEARBY)
    return rules
