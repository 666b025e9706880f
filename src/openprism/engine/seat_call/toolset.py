"""The function tools that one panelist holds."""

import asyncio
import json
from collections.abc import Sequence
from typing import Any

from openprism.core.events import SeatTool
from openprism.core.messages import Message, ToolCall, ToolSpec
from openprism.core.request import Tool
from openprism.engine.prompts import fence
from openprism.engine.state import RunState
from openprism.errors import ConfigError, OpenPrismError

_CALLS_PER_TURN = 8


class Toolset:
    """Runs a panelist's tool calls. Whatever goes wrong becomes the call's result."""

    def __init__(self, state: RunState, index: int | None, tools: Sequence[Tool]) -> None:
        self._state = state
        self._index = index
        self._tools = {tool.spec.name: tool for tool in tools}
        self.used: dict[str, None] = {}
        self.sources: list[str] = []

    @property
    def specs(self) -> tuple[ToolSpec, ...]:
        return tuple(tool.spec for tool in self._tools.values())

    def take_away(self) -> None:
        self._tools = {}

    async def results(self, calls: Sequence[ToolCall]) -> list[Message]:
        return await asyncio.gather(*(self._result(call, position) for position, call in enumerate(calls)))

    async def _result(self, call: ToolCall, position: int) -> Message:
        try:
            text = await self._run(call, self._arguments(call, position))
        except OpenPrismError as error:
            if isinstance(error, ConfigError):  # The user can fix this one, and would not otherwise hear of it.
                self._state.note(f"{call.name} failed: {error}")
            text = f"The tool failed: {error}"
        return Message("tool", self._state.redactor.text(text), tool_call_id=call.id)

    def _arguments(self, call: ToolCall, position: int) -> dict[str, Any]:
        try:
            arguments = json.loads(self._state.redactor.text(call.arguments))
        except (ValueError, RecursionError):
            arguments = None
        if position < _CALLS_PER_TURN and call.name in self._tools and isinstance(arguments, dict):
            return arguments
        offered = ", ".join(self._tools)
        raise OpenPrismError(f"Make up to {_CALLS_PER_TURN} calls a turn, each with a JSON object, to: {offered}.")

    async def _run(self, call: ToolCall, arguments: dict[str, Any]) -> str:
        redactor = self._state.redactor
        detail = " ".join(map(str, arguments.values()))
        self._state.emit(SeatTool(self._index, call.name, redactor.text(detail)))
        result = await self._tools[call.name].run(arguments)
        self.used[call.name] = None
        self.sources += map(redactor.text, result.sources)
        return fence(f"{call.name} result (data)", result.text)
