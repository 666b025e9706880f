"""What a caller asks for, in the terms that both protocols share."""

import asyncio
import json
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from starlette.requests import Request as HttpRequest

from openprism.config.openfusion.preset_files import SeatEntry
from openprism.core.messages import Image, Message, Params, ToolSpec
from openprism.core.request import Request
from openprism.gateway.http_errors import HttpError

MIB = 1 << 20
_UPLOAD_SECONDS = 60
_MOST_TOKENS = 131_072
MOST_MESSAGES = 10_000
"""A body full of tiny ones would hold up every other request for seconds."""
MOST_SEATS = 64
"""Only spares the reading of an absurd list. OPENPRISM_MAX_PANEL is the real limit."""


def _named(seat: SeatEntry) -> SeatEntry:
    if not seat.model.strip():
        raise ValueError("each seat needs a provider and a model")
    return seat


NamedSeat = Annotated[SeatEntry, AfterValidator(_named)]


class RequestModel(BaseModel):
    """Part of a request. Unknown keys are ignored, because every client sends some."""

    model_config = ConfigDict(allow_inf_nan=False)


class Ask(RequestModel):
    """A request for a completion. Each protocol adds its own conversation and tools."""

    model: str = Field(min_length=1, max_length=200)
    stream: bool | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    think: bool | None = None
    think_budget: int | None = Field(default=None, ge=0)
    panel: list[NamedSeat] | None = Field(default=None, max_length=MOST_SEATS)
    judge: NamedSeat | None = None
    no_judge: bool | None = None
    codex: bool | None = None
    panel_events: bool | None = None

    def conversation(self) -> Iterable[Message]:
        raise NotImplementedError

    def client_tools(self) -> tuple[tuple[ToolSpec, ...], str | None]:
        """The caller's functions, and its choice among them."""
        raise NotImplementedError

    def params(self) -> Params:
        # The two ranges are treated as OpenFusion treats them, for its clients.
        temperature = self.temperature if self.temperature is None or 0 <= self.temperature <= 2 else 1.0
        cap = min(max(self.max_tokens or 0, 0), _MOST_TOKENS) or None
        return Params(None, temperature, cap, think=self.think, think_budget=self.think_budget or None)

    def request(self, messages: tuple[Message, ...], *, save: bool, via: str) -> Request:
        tools, choice = self.client_tools()
        if choice not in (None, "none", "required", *(tool.name for tool in tools)):
            raise invalid("tool_choice names no tool in tools.")
        return Request(
            messages=messages,
            # Seats, never a string: a string could name another preset and so escape its rate limit.
            panel=tuple(seat.spec() for seat in self.panel or ()),
            judge=self.judge.spec() if self.judge else None,
            judged=not self.no_judge,
            params=self.params(),
            streamed=bool(self.stream),
            save=save,
            remote=True,
            client_tools=tools,
            tool_choice=choice,
            via=via,
        )


def invalid(message: str) -> HttpError:
    return HttpError(400, "invalid_request", message)


def image_at(url: str) -> Image:
    # A model server given a file: URL or a path may read that file.
    if not url.startswith(("data:image/", "https://", "http://")):
        raise invalid("An image must be a data:image/... URL or a web address.")
    return Image("an image", url)


def unsupported(kind: str) -> HttpError:
    return invalid(f"Content of type {kind[:40]!r} is not supported. Send text and images.")


def tool_spec(name: str, description: str | None, schema: Mapping[str, Any] | None) -> ToolSpec:
    return ToolSpec(name, description or "", schema or {"type": "object", "properties": {}})


RequestModelT = TypeVar("RequestModelT", bound=RequestModel)


async def read(request: HttpRequest, shape: type[RequestModelT], limit: int) -> RequestModelT:
    # A web page can send the other types to any address without the browser asking first.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HttpError(415, "unsupported_media_type", "Send JSON, with the header Content-Type: application/json.")
    body = bytearray()
    try:
        if int(request.headers.get("content-length", 0)) > limit:
            raise _too_large(limit)
        async with asyncio.timeout(_UPLOAD_SECONDS):
            async for piece in request.stream():
                body += piece
                if len(body) > limit:
                    raise _too_large(limit)
        return shape.model_validate(json.loads(body))
    except TimeoutError:
        raise HttpError(408, "upload_timeout", f"The body did not arrive within {_UPLOAD_SECONDS} s.") from None
    except ValidationError as error:
        raise invalid(problem_in(error)) from None
    except (ValueError, RecursionError) as error:
        raise invalid(f"The body is not valid JSON: {error}.") from None


def problem_in(error: ValidationError) -> str:
    # Of a union's branches, the one that got deepest is the one that was meant.
    problem = max(error.errors(include_input=False, include_url=False), key=lambda found: len(found["loc"]))
    place = ".".join(str(part) for part in problem["loc"] if "[" not in str(part) and part != "str")
    message = "it should be an object" if problem["type"] == "model_type" else problem["msg"]
    return f"{place or 'The body'}: {message.removeprefix('Value error, ')}."


def _too_large(limit: int) -> HttpError:
    return HttpError(413, "request_too_large", f"The body is over the limit of {limit // MIB} MiB. Send less.")
