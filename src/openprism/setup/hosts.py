"""Every MCP host's files, entry shape and limits. Adding a host is adding a row."""

import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from string import Template
from typing import Literal, NamedTuple

from openprism.config.paths import user_home
from openprism.errors import UsageError

NAME = "openprism"
"""What our entry is called in every host."""


class RequestModel(NamedTuple):
    """Where in the file the servers are, and how one is written."""

    section: tuple[str, ...] = ("mcpServers",)
    type: str | None = None
    one_list: bool = False
    """`command` holds the arguments too."""
    env: str = "env"
    timeout: str | None = None
    """The key that lifts the host's limit on a call."""
    per_second: int = 1000

    @property
    def keys(self) -> tuple[str, ...]:
        return (*self.section, NAME)


class Host(NamedTuple):
    name: str
    title: str
    program: str
    files: tuple[str, ...]
    """Its user-level config, the usual place first. Of `A | B`, the first whose variable is set applies."""
    shapes: tuple[RequestModel, ...] = (RequestModel(),)
    """A new entry gets the first."""
    refuses: tuple[str, ...] = ()
    """What it is known not to accept in its JSON."""
    wait: int | None = None
    """OPENPRISM_MCP_WAIT, where the host ends a call at a limit that cannot be raised."""
    passes: Literal["all", "no secrets", "basics"] = "all"
    """How much of its environment the server can count on."""
    reference: str | None = None
    """How `env` names one of the host's own variables."""
    name_list: str | None = None
    """The key that lists variables to pass on."""
    desktop: bool = False
    """It is not started from a shell, so it may lack the shell's variables itself."""
    commands: str | None = None
    """The folder for our slash commands, beside the config."""
    check: str | None = None

    def paths(self, env: Mapping[str, str]) -> list[Path]:
        places = _places(env)
        paths = []
        for file in self.files:
            usable = [one for one in map(Template, file.split(" | ")) if one.get_identifiers()[0] in places]
            paths += [Path(one.substitute(places)).absolute() for one in usable[:1]]
        return list(dict.fromkeys(paths))

    def is_found(self, env: Mapping[str, str]) -> bool:
        home = Path(_places(env)["HOME"])
        traces = (path if path.parent == home else path.parent for path in self.paths(env))
        return any(map(Path.exists, traces)) or bool(shutil.which(self.program, path=env.get("PATH")))


_STRICT = ("comments", "trailing commas")
_OPENCODE = RequestModel(("mcp",), "local", one_list=True, env="environment", timeout="timeout")
_EDITOR_REFERENCE = "${env:%s}"
TABLE = (
    # A timeout could only shorten Claude Code's own limit.
    Host(
        "claude-code",
        "Claude Code",
        "claude",
        ("$CLAUDE_CONFIG_DIR/.claude.json | $HOME/.claude.json",),
        (RequestModel(type="stdio"),),
        refuses=_STRICT,
        check="claude mcp list",
    ),
    Host(
        "opencode",
        "opencode",
        "opencode",
        tuple(f"$OPENCODE_CONFIG_DIR/opencode.{end} | $CONFIG/opencode/opencode.{end}" for end in ("json", "jsonc")),
        # Both versions read the first. The second is 2.x's own, where a call may take 12 hours.
        (_OPENCODE, _OPENCODE._replace(section=("mcp", "servers"), timeout=None)),
        commands="commands",
        check="opencode mcp list",
    ),
    Host(
        "cursor",
        "Cursor",
        "cursor",
        ("$HOME/.cursor/mcp.json",),
        wait=50,
        passes="basics",
        reference=_EDITOR_REFERENCE,
        desktop=True,
    ),
    Host(
        "windsurf",
        "Windsurf",
        "windsurf",
        ("$HOME/.codeium/windsurf/mcp_config.json", "$CONFIG/devin/mcp_config.json", "$APPDATA/devin/mcp_config.json"),
        wait=50,
        passes="basics",
        reference=_EDITOR_REFERENCE,
        desktop=True,
    ),
    Host(
        "gemini",
        "Gemini CLI",
        "gemini",
        ("$GEMINI_CLI_HOME/.gemini/settings.json | $HOME/.gemini/settings.json",),
        (RequestModel(timeout="timeout"),),
        refuses=("trailing commas",),
        passes="no secrets",
        reference="${%s:-}",
        check="gemini mcp list",
    ),
    Host(
        "codex",
        "Codex",
        "codex",
        ("$CODEX_HOME/config.toml | $HOME/.codex/config.toml",),
        (RequestModel(("mcp_servers",), timeout="tool_timeout_sec", per_second=1),),
        passes="basics",
        name_list="env_vars",
        check="codex mcp get openprism",
    ),
    # VS Code puts no limit on a call.
    Host(
        "vscode",
        "VS Code",
        "code",
        ("$APPS/Code/User/mcp.json",),
        (RequestModel(("servers",), "stdio"),),
        passes="basics",
        reference=_EDITOR_REFERENCE,
        desktop=True,
    ),
    Host(
        "claude-desktop",
        "Claude Desktop",
        "claude-desktop",
        (
            "$APPS/Claude/claude_desktop_config.json",
            "$LOCALAPPDATA/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude/claude_desktop_config.json",
        ),
        refuses=_STRICT,
        wait=50,
        passes="basics",
        desktop=True,
    ),
)
NAMES = ", ".join(host.name for host in TABLE)


def host_named(name: str) -> Host:
    for host in TABLE:
        if name.strip().lower() in (host.name, host.title.lower()):
            return host
    raise UsageError(f'"{name}" is not a host. Choose one of: {NAMES}.')


def _places(env: Mapping[str, str]) -> dict[str, str]:
    places = {name: value for name, value in env.items() if value}
    places["HOME"] = home = places.get("USERPROFILE" if sys.platform == "win32" else "HOME") or str(user_home())
    places["CONFIG"] = places.get("XDG_CONFIG_HOME", f"{home}/.config")
    apps = {"win32": places.get("APPDATA", f"{home}/AppData/Roaming"), "darwin": f"{home}/Library/Application Support"}
    return places | {"APPS": apps.get(sys.platform, places["CONFIG"])}
