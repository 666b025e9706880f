"""The ASGI application: the guards in front, and every route."""

import base64
import hashlib
import re
from importlib.resources import files
from typing import NamedTuple

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.metrics_core import GaugeMetricFamily, Metric
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from openprism._version import __version__
from openprism.core.presets import Preset, SeatSpec
from openprism.core.request import Request
from openprism.errors import OpenPrismError
from openprism.gateway.api_presets import ApiPreset
from openprism.gateway.flights import estimate
from openprism.gateway.http_errors import HttpError, http_error_for
from openprism.gateway.json_body import Json, json_response
from openprism.gateway.protocols.anthropic import MessagesAsk
from openprism.gateway.protocols.openai_chat import ChatAsk
from openprism.gateway.protocols.request import MIB, read
from openprism.gateway.relay import BODY_LIMIT, Completions
from openprism.gateway.service import Service
from openprism.gateway.state import Gateway
from openprism.gateway.telemetry.logs import log

_OPEN = ("/", "/v1/dashboard", "/health")
"""A browser cannot send a token with a page load, nor most probes with theirs. These give no figures without one."""
_TOLD = [f"x-openprism-{name}" for name in ("run", "preset", "grade", "status", "cache")]


class _Scrape(NamedTuple):
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


class Application:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._page = (files("openprism.gateway") / "dashboard.html").read_text(encoding="utf-8")
        self._router = Router(
            [
                Route("/v1/chat/completions", Completions(gateway, ChatAsk), methods=["POST"]),
                Route("/v1/messages", Completions(gateway, MessagesAsk), methods=["POST"]),
                Route("/v1/messages/count_tokens", self._count_tokens, methods=["POST"]),
                Route("/v1/models", self._models),
                Route("/v1/models/{name:path}", self._models),
                Route("/v1/presets", self._presets, methods=["GET", "POST"]),
                Route("/v1/presets/{name:path}", self._preset, methods=["GET", "DELETE"]),
                Route("/v1/metrics", self._metrics),
                Route("/metrics", self._prometheus),
                Route("/health", self._health),
                Route("/v1/dashboard", self._dashboard),
                Route("/", self._dashboard),
            ],
            redirect_slashes=False,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._gateway.service.held() as service:
            # With "app" set, the router raises its 404 and 405, which then take the protocol's shape.
            scope.update(app=self, service=service, path=scope["path"].rstrip("/") or "/")
            app: ASGIApp = self._guarded
            if origins := service.guard.origins:
                app = CORSMiddleware(
                    app, origins, ["*"], ["*"], allow_private_network=True, expose_headers=[*_TOLD, "retry-after"]
                )
            await app(scope, receive, send)

    async def _guarded(self, scope: Scope, receive: Receive, send: Send) -> None:
        service: Service = scope["service"]
        headers = Headers(scope=scope)
        try:
            service.guard.check_source(headers)
            if scope["path"] not in _OPEN:
                service.guard.check_token(headers)
            return await self._router(scope, receive, send)
        except ClientDisconnect:
            return None
        except HTTPException as error:
            code, advice = error.detail.lower().replace(" ", "_"), "The API is under /v1, as in /v1/chat/completions."
            refusal = HttpError(error.status_code, code, f"{error.detail}. {advice}", error.headers)
        except Exception as error:
            if not isinstance(error, HttpError | OpenPrismError):
                log.exception("a request crashed")
            refusal = http_error_for(error, service.prism.redactor)
        self._gateway.metrics.refusals[refusal.code] += 1
        log.debug("refused", extra={"fields": {"status": refusal.status, "code": refusal.code}})
        anthropic = scope["path"].startswith("/v1/messages") or "anthropic-version" in headers
        return await refusal.response(anthropic=anthropic)(scope, receive, send)

    async def _count_tokens(self, http: HttpRequest) -> Response:
        ask = await read(http, MessagesAsk, BODY_LIMIT)
        return json_response({"input_tokens": estimate(ask.conversation(), ask.client_tools()[0])})

    def _model(self, model_id: str, description: str) -> Json:
        """With the fields that OpenAI's and Anthropic's clients each look for."""
        return {
            "id": model_id,
            "object": "model",
            "type": "model",
            "created": self._gateway.created,
            "owned_by": model_id.partition("/")[0],
            "display_name": model_id,
            "description": description,
        }

    async def _models(self, http: HttpRequest) -> Response:
        service: Service = http.scope["service"]
        about = {"default": "The panel that the command line uses", "auto": "Picks a skill for each question"}
        about |= {name: preset.description for name, preset in service.presets.items()}
        if name := http.path_params.get("name"):
            key = "auto" if service.prism.presets.key(name) == "auto" else service.preset(name).name
            return json_response(self._model(name.lower(), about[key]) | {"owned_by": "openprism"})
        rows = [self._model(f"openprism/{name}", description) for name, description in about.items()]
        # A client that was set up for OpenFusion looks for its saved id in this list.
        ported = (preset for preset in service.presets.values() if preset.origin == "preset")
        rows += [self._model(f"openfusion/{preset.name}", preset.description) for preset in ported]
        return json_response({"object": "list", "data": rows, "has_more": False})

    def _described(self, service: Service, preset: Preset) -> Json:
        """Its seats, and never the commands, addresses or keys of its evidence."""

        def seat(spec: SeatSpec) -> Json:
            provider, _, model = spec.ref.partition("/") if "/" in spec.ref else ("", "", spec.ref)
            params = spec.params
            given = {name: value for name in params.__slots__ if (value := getattr(params, name)) is not None}
            if params.system:
                given["system"] = service.prism.redactor.text(params.system)
            return {"provider": provider, "model": model} | given

        return self._model(f"openfusion/{preset.name}", preset.description) | {
            "name": preset.name,
            "origin": preset.origin if preset.name in service.own else "http",
            "mode": preset.mode,
            "panel": [seat(spec) for spec in preset.panel],
            "judge": preset.judge and seat(preset.judge),
        }

    async def _presets(self, http: HttpRequest) -> Response:
        service: Service = http.scope["service"]
        if http.method != "POST":
            rows = [self._described(service, preset) for preset in service.presets.values()]
            return json_response({"object": "list", "data": rows, "total": len(rows)})
        made = await read(http, ApiPreset, MIB)
        preset = made.preset()
        await service.prism.plan(Request("?", preset=preset, remote=True))
        service = self._gateway.service  # A reload may have come meanwhile.
        if preset.name in ("auto", "default", *service.presets):
            raise HttpError(409, "preset_exists", f"The name {preset.name!r} is taken. Delete it, or choose another.")
        service.made.add(made)
        return json_response(self._described(service, preset), 201)

    async def _preset(self, http: HttpRequest) -> Response:
        service: Service = http.scope["service"]
        preset = service.preset(http.path_params["name"])
        if http.method != "DELETE":
            return json_response(self._described(service, preset))
        if preset.origin == "built-in":
            raise HttpError(409, "preset_built_in", f"{preset.name!r} is built in. To change it, define it in a file.")
        if preset.name in service.made.presets:
            service.made.remove(preset.name)
        service.prism.presets.withdraw(preset.name)  # Its file is not touched, so a reload brings it back.
        return Response(status_code=204)

    async def _metrics(self, http: HttpRequest) -> Response:
        gateway = self._gateway
        report = gateway.metrics.report() | {"providers": gateway.health.report(http.scope["service"])}
        return json_response(report, headers={"cache-control": "no-store"})

    async def _prometheus(self, http: HttpRequest) -> Response:
        up = GaugeMetricFamily("openprism_provider_up", "0 for a provider that is left out.", labels=["provider"])
        for name, provider in self._gateway.health.report(http.scope["service"]).items():
            up.add_metric([name], provider["status"] != "down")
        families = [*self._gateway.metrics.collect(), up]
        return Response(generate_latest(_Scrape(families)), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def _health(self, http: HttpRequest) -> Response:
        service: Service = http.scope["service"]
        providers = self._gateway.health.report(service)
        ailing = any(provider["status"] in ("down", "degraded") for provider in providers.values())
        details = {"version": __version__, "providers": providers} if service.guard.admits(http.headers) else {}
        return json_response({"status": "degraded" if ailing else "ok"} | details)

    async def _dashboard(self, http: HttpRequest) -> Response:
        # Only the page's own script and style can run, so text that slipped into the page would still do nothing.
        own = [
            f"{tag}-src 'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"
            for tag, code in re.findall(r"<(script|style)>(.*?)</\1>", self._page, re.DOTALL)
        ]
        closed = [f"{name} 'none'" for name in ("default-src", "base-uri", "form-action", "frame-ancestors")]
        policy = "; ".join([*closed, "connect-src 'self'", "img-src data:", *own])
        headers = {"content-security-policy": policy, "referrer-policy": "no-referrer", "cache-control": "no-cache"}
        return Response(self._page, headers=headers, media_type="text/html")
