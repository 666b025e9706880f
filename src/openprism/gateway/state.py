"""What outlasts a reload, and the starting of runs."""

import asyncio
import time
from collections.abc import Coroutine, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from openprism.backends.direct.concurrency import ARRIVED
from openprism.config.config import Config
from openprism.core.request import Request
from openprism.core.results import Run
from openprism.engine.plan import Plan
from openprism.errors import ConfigError, OpenPrismError
from openprism.gateway.answers import Outcome, Source
from openprism.gateway.flights import Flight, context_tokens
from openprism.gateway.json_body import digest
from openprism.gateway.rate_limits import Buckets
from openprism.gateway.service import Service
from openprism.gateway.telemetry.health import Health
from openprism.gateway.telemetry.logs import JsonLines, log
from openprism.gateway.telemetry.metrics import Metrics
from openprism.gateway.telemetry.tracing import traced
from openprism.gateway.turns import Turns


class Gateway:
    def __init__(self, config: Config, log_format: JsonLines, *, exposed: bool) -> None:
        self._exposed = exposed
        self._log_format = log_format
        self._tasks: set[asyncio.Task[None]] = set()
        self._flights: set[Flight] = set()
        self.metrics = Metrics()
        self.health = Health()
        self.buckets = Buckets()
        self.turns = Turns()
        self.created = int(time.time())
        self._adopt(Service(config, exposed=exposed))

    def _adopt(self, service: Service) -> None:
        self.service = service
        self._log_format.redactor.add(service.config.secrets())
        log.setLevel(service.file.log.level.upper())
        for warning in service.warnings():
            log.warning(warning)
        self._background = self._spawn(self.health.watch(service)), self._spawn(_check_presets(service))

    def _retire(self) -> None:
        for task in self._background:
            task.cancel()
        self._spawn(self.service.aclose())

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def reload(self, config: Config) -> None:
        """Raises OpenPrismError, and changes nothing, if `config` is not fit to replace the one in force."""
        old, new = self.service, Service(config, exposed=self._exposed)
        was_broken = old.config.yaml.broken if old.config.yaml else []
        broken = [problem for problem in (config.yaml.broken if config.yaml else []) if problem not in was_broken]
        if broken and old.config.presets.keys() - new.config.presets.keys():
            raise ConfigError(" ".join(broken))
        # A file that is caught half written must not drop the providers or open the door.
        if (old.file.providers or old.file.presets.items) and not new.file.model_fields_set:
            raise ConfigError("config.yaml is now empty or missing. To run without it, restart the gateway.")
        if old.guard.locked and not new.guard.locked:
            raise ConfigError("The new configuration has no token. To run without one, restart the gateway.")
        if new.file.server.addr != old.file.server.addr:
            log.warning("server.addr has changed, which takes a restart.")
        self._retire()
        self._adopt(new)

    def flight(
        self, service: Service, request: Request, plan: Plan, headers: Mapping[str, str], *, watched: bool
    ) -> tuple[Flight, Source]:
        """A cached run, an identical one that is under way, or a new one."""
        key = None
        wanted = headers.get("cache-control", "").lower()
        if service.file.cache.enabled and not request.client_tools and "no-store" not in wanted:
            asked = digest(
                request.preset, request.messages, request.params, request.panel, request.judge, request.judged
            )
            # A run that is not streamed may take its text back, so a stream cannot follow it.
            key = asked, request.streamed, watched
            if "no-cache" not in wanted:
                if outcome := service.cache.get(asked):
                    return Flight.replay(plan, outcome), "hit"
                if (shared := service.flights.get(key)) and shared.task and not shared.task.cancelling():
                    return shared, "joined"

        async def fly() -> Run:
            ARRIVED.set(time.monotonic())
            return await service.prism.run(plan, traced(flight.hear, plan, headers))

        flight = Flight(plan, watched=watched)
        flight.task = asyncio.create_task(fly())
        flight.task.add_done_callback(partial(self._landed, service, request, plan, flight, key))
        service.hold()
        self._flights.add(flight)
        if key:
            service.flights[key] = flight
        return flight, "miss"

    def _landed(
        self,
        service: Service,
        request: Request,
        plan: Plan,
        flight: Flight,
        key: tuple[bytes, bool, bool] | None,
        task: asyncio.Task[Run],
    ) -> None:
        outcome = None
        error = None if task.cancelled() else task.exception()
        try:
            if flight.run:
                outcome = self._account(request, plan, flight.run)
                if key and _worth_keeping(outcome.run):
                    service.cache[key[0]] = outcome
            if error and not isinstance(error, OpenPrismError):
                log.error("a run crashed", exc_info=error)
        finally:
            if key and service.flights.get(key) is flight:
                del service.flights[key]
            self._flights.discard(flight)
            flight.end(outcome, error)
            service.release()

    def _account(self, request: Request, plan: Plan, run: Run) -> Outcome:
        if request.client_tools:
            run = self.turns.remember(request, run)
        outcome = Outcome(replace(run, question=""), context_tokens(plan, run))
        self.metrics.spent(outcome)
        if not (request.panel or request.judge):  # A caller's misspelt model says nothing of the provider.
            self.health.record(plan, run.paid())
        for reply in run.paid():
            log.debug("seat", extra={"fields": {"run": run.id, "model": reply.model, "reason": reply.reason}})
        return outcome

    def interrupt(self) -> None:
        for flight in self._flights:
            flight.cancel()

    async def aclose(self) -> None:
        self.interrupt()
        self._retire()
        await asyncio.wait(self._tasks)


def _worth_keeping(run: Run) -> bool:
    whole = all(reply.ok and not reply.truncated for reply in run.replies())
    return run.status == "answered" and run.grade == "full" and whole


async def _check_presets(service: Service) -> None:
    """Say now, and not at the first request, which presets cannot be seated. No model is called."""
    names = [name for name, preset in service.own.items() if preset.origin != "built-in"] or [
        service.prism.presets.key("default")
    ]
    with service.held():
        for name in filter(service.own.__contains__, names):
            try:
                await service.prism.plan(Request("?", preset=service.own[name], remote=True))
            except OpenPrismError as error:
                log.warning('The preset "%s" cannot run: %s', name, error)
