"""OpenAI's Chat Completions, as each provider really speaks it."""

import secrets
from collections.abc import Iterator
from typing import Any, ClassVar

from openprism.backends.direct.wires.wire import Json, echoed, refused, text_of, tool_images_apart
from openprism.backends.facts import count, dig, number
from openprism.config.provider_table import ProviderProfile, Thinking
from openprism.core.backend import Call, CallError, Chunk, End, Text, Thought, Usage
from openprism.core.messages import Echo, Message, Params, ToolCall

_TRUNCATED = ("length", "model_length", "max_tokens", "model_context_window_exceeded")
_FILTERED = ("content_filter", "sensitive")
_FAILED = ("error", "network_error", "insufficient_system_resource", "aborted", "malformed_function_call")
_THINKING_ON: dict[Thinking, Json] = {
    "reasoning_effort": {"reasoning_effort": "high"},
    "reasoning": {"reasoning": {"effort": "high"}},
    "thinking": {"thinking": {"type": "enabled"}},
    "enable_thinking": {"enable_thinking": True},
    "chat_template_kwargs": {"chat_template_kwargs": {"enable_thinking": True}},
}
_THINKING_OFF: dict[Thinking, Json] = {
    "reasoning_effort": {"reasoning_effort": "none"},
    "reasoning": {"reasoning": {"effort": "none"}},
    "thinking": {"thinking": {"type": "disabled"}},
    "enable_thinking": {"enable_thinking": False},
    "chat_template_kwargs": {"chat_template_kwargs": {"enable_thinking": False}},
}


class ChatWire:
    """One call in the Chat Completions API."""

    name: ClassVar[str] = "chat"
    path: ClassVar[str] = "/chat/completions"

    def __init__(self, call: Call, profile: ProviderProfile) -> None:
        self._call = call
        self._profile = profile
        self._content: list[str] = []
        self._reasoning: dict[str, list[str]] = {}
        self._details: list[Json] = []
        self._extra: Json = {}
        self._calls: dict[Any, Json] = {}
        self._refusal = ""
        self._finish = ""
        self._model: str | None = None

    @property
    def complete(self) -> bool:
        return bool(self._finish)

    def body(self) -> Json:
        call, profile, params = self._call, self._profile, self._call.params
        optional = {
            "temperature": params.temperature,
            "frequency_penalty": params.frequency_penalty,
            "response_format": params.response_format,
        }
        body: Json = {
            "model": call.model.id,
            "messages": [self._message(message) for message in tool_images_apart(call.messages)],
            "stream": True,
            profile.cap: call.max_tokens,
            **{name: value for name, value in optional.items() if value is not None},
            **_thinking(profile.thinking, params),
        }
        if profile.ask_for_usage:
            body["stream_options"] = {"include_usage": True}
        if call.tools:
            body["tools"] = [
                {
                    "type": "function",
                    "function": {"name": t.name, "description": t.description, "parameters": t.parameters},
                }
                for t in call.tools
            ]
            if call.tool_choice in ("none", "required"):
                body["tool_choice"] = call.tool_choice
            elif call.tool_choice:
                body["tool_choice"] = {"type": "function", "function": {"name": call.tool_choice}}
        return body

    def _message(self, message: Message) -> Json:
        sent: Json = {"role": message.role, "content": message.text}
        if message.images:
            images = ({"type": "image_url", "image_url": {"url": image.url}} for image in message.images)
            sent["content"] = [{"type": "text", "text": message.text}, *images]
        if message.tool_call_id:
            sent["tool_call_id"] = message.tool_call_id
        if message.tool_calls:
            sent["content"] = message.text or None
            sent["tool_calls"] = [_sent_call(call) for call in message.tool_calls]
            if self._profile.thinking == "thinking":  # These reject a tool turn without the field, even an empty one.
                sent["reasoning_content"] = ""
        return sent | (echoed(message, self._call, self.name) or {})

    def feed(self, event: Json) -> Iterator[Chunk]:
        choice = (event.get("choices") or [{}])[0]
        delta = choice.get("delta") or choice.get("message") or {}
        content = delta.get("content")
        if len(delta) > 1 or content is None:
            yield from self._besides_content(delta)
        if isinstance(content, list):
            yield from map(self._part, content)
        elif content:
            yield self._text(text_of(content))
        if finish := choice.get("finish_reason"):
            self._finish = finish.lower()
        if self._model is None and event.get("model"):
            self._model = text_of(event["model"])
        if usage := event.get("usage") or choice.get("usage") or ("x_groq" in event and dig(event, "x_groq.usage")):
            yield _usage(usage)

    def _part(self, part: Json) -> Chunk:
        if part.get("type") != "thinking":
            return self._text(text_of(part.get("text")))
        thinking = part["thinking"]
        if isinstance(thinking, str):
            return Thought(thinking)
        return Thought("".join(piece.get("text", "") for piece in thinking))

    def _text(self, text: str) -> Text:
        self._content.append(text)
        return Text(text)

    def _besides_content(self, delta: Json) -> Iterator[Chunk]:
        thought = ""
        for field in ("reasoning_content", "reasoning"):
            if text := text_of(delta.get(field)):
                self._reasoning.setdefault(field, []).append(text)
                thought = text
        details = delta.get("reasoning_details") or ()
        for detail in details:
            self._add_detail(detail)
        if thought or details:
            yield Thought(thought)
        self._refusal += text_of(delta.get("refusal"))
        if extra := delta.get("extra_content"):
            self._extra = {"extra_content": extra}
        for fragment in delta.get("tool_calls") or ():
            self._add_fragment(fragment)
            yield Thought("")

    def _add_detail(self, detail: Json) -> None:
        """Streamed pieces of one entry go back as that one entry, with its signature."""
        last = self._details[-1] if self._details else {}
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        if field and (last.get("type"), last.get("index")) == (detail["type"], detail.get("index")):
            text = text_of(last.get(field)) + text_of(detail.get(field))
            last |= {key: value for key, value in detail.items() if value} | {field: text}
        else:
            self._details.append(dict(detail))

    def _add_fragment(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        call = self._calls.setdefault(self._call_key(fragment, function), {"id": "", "name": "", "arguments": []})
        call["id"] = call["id"] or text_of(fragment.get("id"))
        call["name"] = call["name"] or text_of(function.get("name"))
        call["arguments"].append(text_of(function.get("arguments")))
        if extra := fragment.get("extra_content"):
            call["extra_content"] = extra

    def _call_key(self, fragment: Json, function: Json) -> Any:
        """With no index and no id, a name starts a call and anything else continues the last."""
        if fragment.get("index") is not None:
            return fragment["index"]
        if fragment.get("id"):
            return fragment["id"]
        if function.get("name"):
            return len(self._calls)
        return next(reversed(self._calls), 0)

    def finish(self, closed: bool) -> Iterator[Chunk]:
        if self._finish in _FILTERED or self._refusal:
            raise refused(self._refusal or self._finish)
        if self._finish in _FAILED:
            raise CallError(
                "upstream",
                f"The provider ended the reply early ({self._finish}).",
                hint="Try again.",
                transient=True,
                rejected=False,
            )
        if closed or self._finish:
            calls = tuple(map(_received_call, self._calls.values()))
            echo = self._echo(calls) if calls else None
            yield End(self._finish in _TRUNCATED, calls, echo, self._model)

    def _echo(self, calls: tuple[ToolCall, ...]) -> Echo:
        fields: Json = {field: "".join(parts) for field, parts in self._reasoning.items()}
        fields["content"] = "".join(self._content) or None
        if (self._profile.name, self._call.model.family) == ("cerebras", "glm") and "reasoning" in fields:
            fields["content"] = f"<think>\n{fields.pop('reasoning')}\n</think>\n\n{fields['content'] or ''}"
        fields["tool_calls"] = [
            _sent_call(call) | {key: raw[key] for key in raw.keys() & {"extra_content"}}
            for call, raw in zip(calls, self._calls.values(), strict=True)
        ]
        if self._details:
            fields["reasoning_details"] = self._details
        return Echo(self._call.model.provider, self.name, fields | self._extra)


def _sent_call(call: ToolCall) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}


def _received_call(call: Json) -> ToolCall:
    call_id = call["id"] or secrets.token_hex(5)[:9]  # Some Mistral models take only ids of nine characters.
    arguments = "".join(call["arguments"]).strip() or "{}"
    return ToolCall(call_id, call["name"], arguments)


def _thinking(style: Thinking, params: Params) -> Json:
    if params.think is False:
        return _THINKING_OFF[style]
    budget = params.think_budget
    if budget and style == "reasoning":
        return {"reasoning": {"max_tokens": budget}}
    if budget and style == "enable_thinking":
        return {"enable_thinking": True, "thinking_budget": budget}
    if budget or params.think:
        return _THINKING_ON[style]
    return {}


def _usage(usage: Json) -> Usage:
    read, written, total = (count(usage.get(f"{part}_tokens")) for part in ("prompt", "completion", "total"))
    if read is not None and total is not None:  # Gemini and xAI leave reasoning out of the completion count.
        written = max(written or 0, total - read)
    costs = (number(usage.get("cost")), number(usage.get("cost_usd")), number(usage.get("cost_in_usd_ticks"), 1e-10))
    cached = count(dig(usage, "prompt_tokens_details.cached_tokens")) or 0
    return Usage(read, written, next((cost for cost in costs if cost is not None), None), min(cached, read or 0))
