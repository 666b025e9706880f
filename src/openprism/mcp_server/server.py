"""The protocol side: listing tools, checking arguments, finding the project, and ending cleanly."""

import asyncio
import logging
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from mcp.server.mcpserver import Context, MCPServer
from mcp_types import CallToolResult, InputRequiredResult, TextContent, Tool
from pydantic import ValidationError

from openprism._version import __version__
from openprism.config.paths import home
from openprism.errors import OpenPrismError, UsageError
from openprism.mcp_server.roots import Roots
from openprism.mcp_server.tools import ARGUMENTS, INSTRUCTIONS, tool_list

if TYPE_CHECKING:
    from openprism.mcp_server.service import Service

_READING_ARGUMENTS = ("files", "dir", "verify")


class Server(MCPServer[Any]):
    def __init__(self) -> None:
        super().__init__("openprism", instructions=INSTRUCTIONS, version=__version__, log_level=None)
        self._service: asyncio.Task[Service] | None = None
        self._roots = Roots()
        self.middleware.append(self._roots.intercept)

    def _start_service(self, after: float = 0) -> "asyncio.Task[Service]":
        async def start() -> "Service":
            await asyncio.sleep(after)
            module = await asyncio.to_thread(import_module, "openprism.mcp_server.service")
            service: Service = module.Service()
            return service

        self._service = self._service or asyncio.create_task(start())
        return self._service

    async def list_tools(self) -> list[Tool]:
        tools = tool_list(_writing_tools())
        self._start_service(after=0.02)  # The engine loads once this reply is out, while the host's model thinks.
        return tools

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None = None
    ) -> CallToolResult | InputRequiredResult:
        assert context
        try:
            if name not in ARGUMENTS:
                raise UsageError(f"There is no tool {name!r}. The tools are {', '.join(ARGUMENTS)}.")
            parsed = ARGUMENTS[name].model_validate(arguments)
            given = parsed.model_dump(exclude_none=True)
            reads = any(argument in given for argument in _READING_ARGUMENTS)
            # A follow-up may read its thread's files again. Other calls make do with the roots last heard.
            if (reads or "continue_from" in given) and (repeat := await self._roots.ask(context)):
                return repeat
            project = self._roots.project()
            if reads and not project.roots:
                raise UsageError(
                    "This host names no project folder on this machine, so no file can be read. "
                    "Paste the text into the question."
                )
            service = await asyncio.shield(self._start_service())
            text, failed = await service.call(parsed, project, context.report_progress)
        except ValidationError as error:
            problems = {
                problem["loc"][0]: "unknown argument" if problem["type"] == "extra_forbidden" else problem["msg"]
                for problem in error.errors()
            }
            listed = "; ".join(f"{argument}: {problem}" for argument, problem in problems.items())
            text, failed = (
                f"{listed}. {name} takes: {', '.join(ARGUMENTS[name].model_fields)}. Nothing was spent.",
                True,
            )
        except OpenPrismError as error:
            text, failed = str(error), True
        return CallToolResult(content=[TextContent(type="text", text=text)], is_error=failed)

    async def aclose(self) -> None:
        if self._service and not self._service.cancel():
            await self._service.result().aclose()


def _writing_tools() -> set[str]:
    """Read without the settings' machinery, which would delay the tool list."""
    env = {name: value for name, value in os.environ.items() if value.strip()}
    with suppress(OpenPrismError):  # The first call reports it.
        if (path := home(env) / ".env").is_file():
            from openprism.config.env_file import read_env_file

            env = read_env_file(path) | env
    waived = env.get("OPENPRISM_SANDBOX", "1").strip().lower() not in ("1", "true", "yes", "on", "y", "t")
    unrestricted = env.get("OPENPRISM_PANEL_TOOLS", "").strip().lower() == "all"
    return {name for name, writes in (("research", unrestricted), ("code", waived)) if writes}


def serve() -> None:
    logging.basicConfig(level=logging.WARNING)

    async def session() -> None:
        server = Server()
        stop = asyncio.Event()
        if sys.platform != "win32":
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, stop.set)
        serving = asyncio.create_task(server.run_stdio_async())
        serving.add_done_callback(lambda _: stop.set())
        await stop.wait()
        await server.aclose()
        if serving.done() and (error := serving.exception()):
            print(f"openprism-mcp: the connection to the host failed: {error!r}", file=sys.stderr, flush=True)
        # The SDK's thread may still be blocked on stdin, and would keep the process alive.
        os._exit(0)

    asyncio.run(session())
