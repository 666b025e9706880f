"""Talking to `codex app-server`: JSON-RPC, one message to a line."""

import json
from typing import Any

from openprism._version import __version__
from openprism.backends.direct.wires.wire import Json
from openprism.backends.programs.base import parsed
from openprism.base.process import Child
from openprism.core.backend import CallError

ARGUMENTS = ("app-server", "--disable", "plugins")
"""It would otherwise start by fetching the user's plugins."""
CHECK = 'Check that `codex exec "hello"` works, and update Codex.'
_NO_SUCH_METHOD = -32601


class AppServer:
    """The client's side of a started server. It has one request open at a time."""

    def __init__(self, child: Child) -> None:
        self._child = child
        self._asked = 0
        self._early: list[Json] = []

    async def greet(self) -> Json:
        greeting = await self.ask("initialize", {"clientInfo": {"name": "openprism", "version": __version__}})
        self._write({"method": "initialized"})
        return greeting

    async def ask(self, method: str, params: Json) -> Json:
        self._asked += 1
        self._write({"id": self._asked, "method": method, "params": params})
        while (message := await self._read()).get("id") != self._asked:
            self._early.append(message)
        if error := message.get("error"):
            raise _rejection(method, error)
        return dict(message["result"])

    async def notification(self) -> tuple[Any, Json]:
        """The next one's method and parameters."""
        message = self._early.pop(0) if self._early else await self._read()
        return message.get("method"), message.get("params") or {}

    def hang_up(self) -> None:
        """It then exits by itself."""
        self._child.stdin.close()

    def _write(self, message: Json) -> None:
        if not self._child.stdin.is_closing():
            self._child.stdin.write(json.dumps(message).encode() + b"\n")

    async def _read(self) -> Json:
        async for line in self._child.stdout:
            message = parsed(line)
            if not isinstance(message, dict):
                continue
            if "method" not in message or "id" not in message:
                return message
            # It asks for an approval or an answer, and would wait for ever.
            self._write({"id": message["id"], "error": {"code": _NO_SUCH_METHOD, "message": "Nobody can answer."}})
        said = (await self._child.stderr_tail())[-300:].rstrip(".") or "it gave no reason"
        raise CallError("upstream", f"Codex stopped without an answer: {said}.", hint=CHECK)


def _rejection(method: str, error: Json) -> CallError:
    said = str(error.get("message")).rstrip(".")
    if "input_too_large" in json.dumps(error):
        return CallError("too_long", f"Codex does not take so long a prompt: {said}.", hint="Attach less.")
    return CallError("upstream", f"Codex rejected {method}: {said[:300]}.", hint=CHECK)
