"""OpenAI's Responses API, for the models that answer, or take tools, nowhere else."""

from collections.abc import Iterator
from typing import ClassVar

from openprism.backends.facts import count, dig
from openprism.backends.wires.wire import Json, echoed, refused, text_of
from openprism.config.provider_table import Habits
from openprism.engine.backend import Call, Chunk, End, Text, Thought, Usage
from openprism.engine.messages import Echo, Message, ToolCall


class ResponsesWire:
    name: ClassVar[str] = "responses"
    path: ClassVar[str] = "/responses"

    def __init__(self, call: Call, habits: Habits) -> None:
        self._call = call
        self._streamed = False
        self._items: list[Json] = []
        self._response: Json | None = None

    def body(self) -> Json:
        call, params = self._call, self._call.params
        body: Json = {
            "model": call.model.id,
            "input": [item for message in call.messages for item in self._input(message)],
            "max_output_tokens": call.max_tokens,
            "stream": True,
            # Nothing is kept at the provider, so reasoning has to travel with the conversation.
            "store": False,
        }
        if params.temperature is not None:
            body["temperature"] = params.temperature
        if params.think is not None:
            body["reasoning"] = {"effort": "high" if params.think else "none"}
        if shape := params.response_format:
            body["text"] = {"format": {"type": shape.get("type"), **shape.get("json_schema", {})}}
        if call.tools:
            body["include"] = ["reasoning.encrypted_content"]
            body["tools"] = [
                {
                    "type": "function",
                    "name": t.name,
                    "description": t.description,
                    "parameters": t.parameters,
                    "strict": False,
                }
                for t in call.tools
            ]
            if choice := call.tool_choice:
                body["tool_choice"] = choice if choice in ("none", "required") else {"type": "function", "name": choice}
        return body

    def _input(self, message: Message) -> Iterator[Json]:
        if items := echoed(message, self._call, self.name):
            yield from items
        elif message.role == "tool":
            yield {"type": "function_call_output", "call_id": message.tool_call_id, "output": message.text}
        else:
            if message.images:
                images = ({"type": "input_image", "image_url": image.url} for image in message.images)
                yield {"role": message.role, "content": [{"type": "input_text", "text": message.text}, *images]}
            elif message.text or not message.tool_calls:
                yield {"role": message.role, "content": message.text}
            for call in message.tool_calls:
                yield {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}

    def feed(self, event: Json) -> Iterator[Chunk]:
        kind = text_of(event.get("type"))
        if kind == "response.output_text.delta":
            self._streamed = True
            yield Text(text_of(event["delta"]))
        elif kind.endswith(".delta"):
            yield Thought(text_of(event.get("delta")) if "reasoning" in kind else "")
        elif kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in ("response.completed", "response.incomplete") or event.get("object") == "response":
            self._response = response = event.get("response", event)
            self._items = response.get("output") or self._items
            if not self._streamed:
                yield from (Text(text_of(part["text"])) for part in self._parts("output_text"))
            if usage := response.get("usage"):
                cached = count(dig(usage, "input_tokens_details.cached_tokens")) or 0
                yield Usage(count(usage.get("input_tokens")), count(usage.get("output_tokens")), cached_tokens=cached)

    def _parts(self, kind: str) -> list[Json]:
        return [part for item in self._items for part in item.get("content") or () if part.get("type") == kind]

    def finish(self, closed: bool) -> Iterator[Chunk]:
        if self._response is None:
            return
        why = dig(self._response, "incomplete_details.reason")
        if (refusals := self._parts("refusal")) or why == "content_filter":
            raise refused(refusals[0]["refusal"] if refusals else why)
        calls = tuple(
            ToolCall(text_of(item["call_id"]), text_of(item["name"]), text_of(item.get("arguments")) or "{}")
            for item in self._items
            if item.get("type") == "function_call"
        )
        echo = Echo(self._call.model.provider, self.name, self._items) if calls else None
        yield End(why is not None, calls, echo, text_of(self._response.get("model")) or None)
