"""One request for a completion, from its body to the last byte of its reply."""

import asyncio
import time
from dataclasses import replace
from urllib.parse import quote

from starlette.requests import Request as HttpRequest
from starlette.types import Receive, Scope, Send

from openprism.core.presets import Preset
from openprism.core.request import Request
from openprism.gateway.answers import Answer, Source, Writer
from openprism.gateway.flights import Flight, estimate
from openprism.gateway.guard import onward_via
from openprism.gateway.http_errors import HttpError, failure_of, http_error_for
from openprism.gateway.json_body import json_response
from openprism.gateway.protocols.anthropic import MessagesAsk
from openprism.gateway.protocols.openai_chat import ChatAsk
from openprism.gateway.protocols.request import MIB, invalid, read
from openprism.gateway.service import Service
from openprism.gateway.state import Gateway
from openprism.gateway.telemetry.logs import log

BODY_LIMIT = 10 * MIB
_HOLD_SECONDS = 1.5
"""A stream's headers wait this long, so that a panel that fails at once gets a true error status."""
_PING_SECONDS = 3.0
_AT_A_TIME = 2
"""New requests in each turn of the event loop."""
_STREAM_HEADERS = {"content-type": "text/event-stream; charset=utf-8", "cache-control": "no-cache"} | {
    "x-accel-buffering": "no"  # nginx would hold the stream back.
}


class Completions:
    """The ASGI endpoint. Starlette's streaming response cannot delay its headers, or see a client go before them."""

    def __init__(self, gateway: Gateway, shape: type[ChatAsk] | type[MessagesAsk]) -> None:
        self._gateway = gateway
        self._shape = shape
        # The loop is breadth-first: of a burst let in at once, no call would go out until all had been prepared.
        self._turnstile = asyncio.Semaphore(_AT_A_TIME)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        service: Service = scope["service"]
        metrics, most = self._gateway.metrics, service.file.server.max_requests
        if metrics.in_flight >= most:
            message = f"{most} requests are running or queued, which is the limit (server.max_requests). Try again."
            raise HttpError(503, "overloaded", message, {"retry-after": "1"})
        metrics.in_flight += 1
        try:
            http = HttpRequest(scope, receive)
            ask: ChatAsk | MessagesAsk = await read(http, self._shape, BODY_LIMIT)
            async with self._turnstile:
                await asyncio.sleep(0)
            await _Relay(self._gateway, service, http, send, ask).serve()
        finally:
            metrics.in_flight -= 1


class _Relay:
    def __init__(
        self, gateway: Gateway, service: Service, http: HttpRequest, send: Send, ask: ChatAsk | MessagesAsk
    ) -> None:
        self._gateway = gateway
        self._service = service
        self._http = http
        self._send = send
        self._ask = ask
        self._source: Source = "miss"
        self._flight: Flight | None = None
        self._headers: dict[str, str] = {}
        self._timer: asyncio.TimerHandle | None = None

    async def serve(self) -> None:
        ask, service, started = self._ask, self._service, time.monotonic()
        messages = tuple(ask.conversation())
        if not any(message.role == "user" and (message.text.strip() or message.images) for message in messages):
            raise invalid("messages needs a user message that is not empty.")
        via = onward_via(self._http.headers, messages)
        request = ask.request(messages, save=service.file.server.store_text, via=via)
        preset = service.choose(ask.model, request)
        request = replace(request, preset=preset)
        result = "interrupted"
        me = asyncio.current_task()
        assert me
        # With the body read, the only message left is that the client has gone.
        gone = asyncio.create_task(_cancel_on_disconnect(self._http.receive, me))
        try:
            result = await self._answer(preset, request)
        except asyncio.CancelledError:
            if not gone.done() or me.uncancel():
                raise
        except Exception as error:
            result = http_error_for(error, service.prism.redactor).code
            raise
        finally:
            gone.cancel()
            self._count(preset, result, time.monotonic() - started)

    async def _answer(self, preset: Preset, request: Request) -> str:
        ask, service, gateway = self._ask, self._service, self._gateway
        gateway.buckets.take(service.rates(ask.model, preset))
        if request.client_tools:
            request = gateway.turns.resume(request)
        plan = await service.prism.plan(request)
        model = ask.model.strip().lower()
        if preset.by_auto:
            model = f"{'openprism' if model.startswith('openprism/') else 'openfusion'}/{preset.name}"
        writer = ask.writer(plan.id, model, estimate(plan.messages, request.client_tools))
        flight, self._source = gateway.flight(
            service, request, plan, self._http.headers, watched=bool(ask.panel_events)
        )
        self._flight = flight
        self._headers = {"x-openprism-run": flight.id, "x-openprism-preset": quote(preset.name)}
        if service.file.cache.enabled:
            self._headers["x-openprism-cache"] = self._source
        news = flight.follow()
        try:
            if ask.stream:
                return await self._stream(flight, news, writer)
            await news.wait()
            answer = self._ending(flight)
            response = json_response(writer.whole(answer), 200, self._all_headers(flight))
            await response(self._http.scope, self._http.receive, self._send)
            return answer.run.status
        finally:
            flight.leave(news)
            if self._timer:
                self._timer.cancel()

    async def _stream(self, flight: Flight, news: asyncio.Event, writer: Writer) -> str:
        self._tick(news, _HOLD_SECONDS)
        await news.wait()
        if flight.ended and not any(piece.kind == "text" for piece in flight.pieces):
            self._ending(flight)
        headers = _STREAM_HEADERS | self._all_headers(flight)
        raw = [(name.encode(), value.encode()) for name, value in headers.items()]
        await self._send({"type": "http.response.start", "status": 200, "headers": raw})
        head, sent = writer.opening(), 0
        while True:
            news.clear()
            text, sent = "".join(map(writer.piece, flight.pieces[sent:])), len(flight.pieces)
            if flight.ended:
                break
            body = (head + (text or writer.ping)).encode()
            await self._send({"type": "http.response.body", "body": body, "more_body": True})
            head = ""
            await news.wait()
        try:
            answer = self._ending(flight)
            result, tail = str(answer.run.status), writer.closing(answer)
        except HttpError as refusal:
            self._gateway.metrics.refusals[refusal.code] += 1
            result, tail = refusal.code, writer.error(refusal)
        await self._send({"type": "http.response.body", "body": (head + text + tail).encode()})
        return result

    def _tick(self, news: asyncio.Event, seconds: float) -> None:
        def ring() -> None:
            news.set()
            self._tick(news, _PING_SECONDS)

        self._timer = asyncio.get_running_loop().call_later(seconds, ring)

    def _ending(self, flight: Flight) -> Answer:
        """Raises for a run without an answer. Drafts and text cut at a cap count; broken-off text does not."""
        if flight.error or not flight.outcome:
            raise http_error_for(flight.error, self._service.prism.redactor)
        answer = Answer(flight.outcome, self._source, bool(self._ask.codex))
        run = answer.run
        if run.status == "answered" or run.answer_kind in ("drafts", "cut_off"):
            return answer
        raise failure_of(run, self._all_headers(flight), answer.extensions())

    def _all_headers(self, flight: Flight) -> dict[str, str]:
        if flight.outcome:
            run = flight.outcome.run
            return self._headers | {"x-openprism-grade": run.grade, "x-openprism-status": run.status}
        return self._headers | ({"x-openprism-grade": flight.grade} if flight.grade else {})

    def _count(self, preset: Preset, result: str, seconds: float) -> None:
        flight = self._flight
        run = flight.outcome.run if flight and flight.outcome else None
        grade = run.grade if run and run.status != "interrupted" else None
        self._gateway.metrics.request(preset.name, result, seconds, self._source, grade)
        fields = {
            "run": flight and flight.id,
            "preset": preset.name,
            "result": result,
            "grade": grade,
            "cache": self._source,
            "seconds": round(seconds, 3),
            "cost_usd": run and (run.cost_usd if self._source == "miss" else 0.0),
            "failed": {reply.model: reply.reason for reply in (run.replies() if run else ()) if not reply.ok},
        }
        log.info("request", extra={"fields": fields})


async def _cancel_on_disconnect(receive: Receive, task: "asyncio.Task[object]") -> None:
    await receive()
    task.cancel()
