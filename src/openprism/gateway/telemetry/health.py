"""How each provider is doing, from probes where they are configured and from real calls everywhere."""

import asyncio
from dataclasses import dataclass

import httpx
from cachetools import TTLCache

from openprism.backends.direct.exchange import error_for, headers_for, unreachable
from openprism.base.http import Capped, Http
from openprism.config.openfusion.config_file import HealthCheck
from openprism.config.providers import Provider
from openprism.core.results import Reply
from openprism.engine.plan import Plan
from openprism.gateway.json_body import Json
from openprism.gateway.service import Service
from openprism.gateway.telemetry.logs import log

_REMEMBERED_SECONDS = 300
_ABOUT_THE_REQUEST = ("cut", "too_long", "refused")


@dataclass(slots=True)
class _Probes:
    failures: int = 0
    """In a row."""
    error: str | None = None


class Health:
    def __init__(self) -> None:
        self._probes: dict[str, _Probes] = {}
        self._calls: TTLCache[tuple[str, str], str | None] = TTLCache(1000, _REMEMBERED_SECONDS)
        """The error of the last call, by provider and ref."""

    def record(self, plan: Plan, replies: list[Reply]) -> None:
        providers = {seat.ref: seat.model.provider.lower() for seat in (*plan.panel, *filter(None, [plan.judge]))}
        for reply in replies:
            if reply.model in providers and (reply.ok or reply.reason not in (None, *_ABOUT_THE_REQUEST)):
                self._calls[providers[reply.model], reply.model] = reply.error

    def report(self, service: Service) -> Json:
        direct = service.prism.backends.direct
        with self._calls.timer:  # Holds the cache's clock, so that no entry expires between two steps.
            calls = dict(self._calls)
        names = [provider.name.lower() for provider in direct.own_providers()]
        report = {}
        for name in dict.fromkeys([*names, *(name for name, _ in calls)]):
            provider, probes = service.config.providers.get(name), self._probes.get(name)
            called = {ref: error for (owner, ref), error in calls.items() if owner == name}
            failing = {ref: error for ref, error in called.items() if error}
            fatal = direct.ruled_out.get(name) or (provider.problem if provider else None)
            error = fatal or (probes.error if probes else None)
            status = "down" if fatal else "degraded" if error or failing else "ok" if probes or called else "unknown"
            report[name] = {"status": status, "probed": bool(probes), "error": error, "failing_models": failing}
        return report

    async def watch(self, service: Service) -> None:
        checks = {name.lower(): e.health_check for name, e in service.file.providers.items() if e.health_check.enabled}
        self._probes = {name: probes for name, probes in self._probes.items() if name in checks}
        await asyncio.gather(*(self._watch(service, name, check) for name, check in checks.items()))

    async def _watch(self, service: Service, name: str, check: HealthCheck) -> None:
        prism, provider = service.prism, service.config.providers[name]
        direct = prism.backends.direct
        while True:
            error = await _probe(prism.http, provider, check)
            probes = self._probes.setdefault(name, _Probes())
            probes.failures = probes.failures + 1 if error else 0
            probes.error = error and prism.redactor.error(error)
            if probes.failures >= check.failure_threshold:
                if name not in direct.ruled_out:
                    log.warning("provider down", extra={"fields": {"provider": name, "error": probes.error}})
                direct.rule_out(name, f"{provider.name} is left out until it passes its health check. {probes.error}")
            elif name in direct.ruled_out:
                direct.rule_out(name, None)
                log.info("provider back", extra={"fields": {"provider": name}})
            await asyncio.sleep(check.interval)


async def _probe(http: Http, provider: Provider, check: HealthCheck) -> str | None:
    """What is wrong, if anything."""
    try:
        models = httpx.URL(provider.url("/models"))
        url = models.join(check.endpoint) if check.endpoint else models
        headers = headers_for(provider) if (url.scheme, url.netloc) == (models.scheme, models.netloc) else {}
        async with asyncio.timeout(check.timeout), http.client(str(url)).stream("GET", url, headers=headers) as reply:
            # A busy provider is alive, and so is one that merely has no list of models.
            if reply.is_success or reply.status_code in ((429,) if check.endpoint else (404, 405, 429)):
                return None
            reply.stream = Capped(reply, 1 << 20)
            await reply.aread()
        return str(error_for(provider, reply))[:700]
    except Exception as error:  # Whatever the transport lets through, the watch goes on.
        return str(unreachable(provider, error))
