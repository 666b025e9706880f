"""Learning from a 400 which optional parameters a model rejects, so that it is asked the right way from then on."""

import re
from collections.abc import Iterator

from openprism.backends.direct.wires.wire import Json
from openprism.core.backend import Call, Note
from openprism.core.tokens import likely_tokens
from openprism.engine.budget import SMALLEST_ANSWER

_OTHER_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_CAPS = (*_OTHER_NAME, "max_output_tokens")
_OURS = ("stream_options", "include")
_THE_USERS = (
    "temperature",
    "frequency_penalty",
    "reasoning_effort",
    "thinking_budget",
    "enable_thinking",
    "chat_template_kwargs",
    "thinking",
    "reasoning",
    "response_format",
    "output_config",
    "tool_choice",
)
_FIGURE = re.compile(r"(?<![\w.-])\d{3,7}(?![\w-])")
_WRONG_NAME = re.compile(r"unsupported|not supported|instead|extra|unknown|unrecognized|not permitted|not allowed")


class Adaptations:
    """What one model has been found to need."""

    def __init__(self) -> None:
        self._dropped: list[str] = []
        self._renamed = False
        self._cap: int | None = None
        self._window: int | None = None
        self.needs_responses = False

    def apply(self, body: Json, call: Call) -> Iterator[Note]:
        for name in self._dropped:
            if body.pop(name, None) is not None and name in _THE_USERS:
                yield Note(f"{call.model.ref} refuses the parameter {name}, so it was asked without it.")
        name = next(name for name in _CAPS if name in body)
        room = self._window and max(SMALLEST_ANSWER, self._window - likely_tokens(call.messages) * 3 // 2)
        cap = min(filter(None, (body.pop(name), self._cap, room)))
        if self._renamed:
            name = _OTHER_NAME.get(name, name)
        body[name] = cap

    def learn(self, error_body: str, body: Json) -> None:
        name = next(name for name in _CAPS if name in body)
        figures = [int(figure) for figure in _FIGURE.findall(error_body)]
        if "context length" in error_body and body[name] in figures:
            if window := re.search(r"context length (?:is|of) (\d+)", error_body):
                self._window = int(window[1])
        elif name in error_body or "max tokens" in error_body:
            lower = [figure for figure in figures if 512 <= figure < body[name]]
            if lower:
                self._cap = max(lower)
            elif _WRONG_NAME.search(error_body):
                self._renamed = True
        elif "/responses" in error_body:
            self.needs_responses = True
        else:
            self._drop_first_named(error_body, body)

    def _drop_first_named(self, error_body: str, body: Json) -> None:
        for name in (*_OURS, *_THE_USERS):
            if name in body and re.search(rf"\b{name}\b", error_body):
                if name not in self._dropped:
                    self._dropped.append(name)
                return
