"""Checking, in parallel and without a paid call, that a run would work."""

import asyncio
import difflib
from collections.abc import Awaitable, Sequence
from dataclasses import replace
from typing import Literal

from openprism.config.config import Config
from openprism.config.providers import Provider
from openprism.config.settings import PREFIX, Settings
from openprism.core.backend import Seat
from openprism.core.families import distinct
from openprism.core.messages import Message, Params
from openprism.core.presets import Preset
from openprism.core.request import Plan, Request
from openprism.errors import OpenPrismError
from openprism.prism import Prism
from openprism.prism.lineup import Lineup, preset_for
from openprism.report.summary import reply_line
from openprism.setup.finding import Finding

_SECONDS = 5.0
_LINEUP_SECONDS = 8.0
"""A cold opencode needs a few seconds of its own."""
_LIVE_SECONDS = 60.0
_LIVE_TOKENS = 512


def failure(check: str, error: object) -> Finding:
    """Our errors give the cause and then the next step, which becomes the fix."""
    text = str(error).strip()
    cause, _, fix = text.partition("\n") if "\n" in text else text.rpartition(". ")
    return Finding(check, "fail", f"{cause.rstrip('.:')}." if cause else fix, fix)


async def examine(prism: Prism, *, live: bool) -> list[Finding]:
    doctor = _Doctor(prism)
    named = [preset for preset in prism.config.presets.values() if preset.panel]
    groups = await asyncio.gather(
        *(_bounded(f"provider {one.name}", doctor.provider(one)) for one in prism.config.providers.values()),
        _bounded("backend", doctor.lineup(), _LINEUP_SECONDS),
        *(_bounded(f"preset {one.name}", doctor.preset(one), _LINEUP_SECONDS) for one in named),
        _bounded("history", doctor.history()),
        _bounded("sandbox", doctor.sandbox()),
        _bounded("hosts", doctor.hosts()),
    )
    findings = [*_configuration(prism.config), *(finding for group in groups for finding in group)]
    if live:
        findings += await asyncio.gather(*map(doctor.call, doctor.seats.values()))
    clean = prism.redactor.error
    return [one._replace(detail=clean(one.detail), fix=one.fix and clean(one.fix)) for one in findings]


async def _bounded(check: str, work: Awaitable[Sequence[Finding]], seconds: float = _SECONDS) -> Sequence[Finding]:
    try:
        async with asyncio.timeout(seconds):
            return await work
    except OpenPrismError as error:
        return [failure(check, error)]
    except TimeoutError:
        return [Finding(check, "fail", f"No reply within {seconds:.0f} s.", "Check that it is running, and try again.")]


def _configuration(config: Config) -> list[Finding]:
    read = ", ".join(map(str, config.files)) or "no files yet"
    findings = [Finding("home", "ok", f"{config.home}; read: {read}")]
    for name in Settings.model_fields:
        if (variable := f"{PREFIX}{name}".upper()) in config.origins:
            value = config.env[variable]
            shown = "(set)" if name == "token" or "@" in value.partition("://")[2] else value
            findings.append(Finding("setting", "ok", f"{variable}={shown}, from {config.origins[variable]}"))
    broken = config.yaml.broken if config.yaml else []
    findings += [failure("file", problem.removesuffix(" It was not loaded.")) for problem in broken]
    return findings + [Finding("file", "warn", warning) for warning in config.warnings if warning not in broken]


class _Doctor:
    def __init__(self, prism: Prism) -> None:
        self._prism = prism
        self._direct = prism.roster.direct
        self._probes = {
            one.name: asyncio.ensure_future(self._direct.listing(one).probe())
            for one in prism.config.providers.values()
            if not one.problem
        }
        self.seats: dict[str, Seat] = {}

    async def provider(self, provider: Provider) -> list[Finding]:
        check = f"provider {provider.name}"
        key = f"key from {provider.origin}" if provider.api_key else "no key"
        if provider.problem:
            return [failure(check, provider.problem)]
        problem = await asyncio.shield(self._probes[provider.name])
        if not problem:
            count = len(self._direct.listing(provider).rows)
            return [Finding(check, "ok", f"{provider.address}, {key}, {count:,} models")]
        if problem.reason == "unknown_model":  # Some plans have no list at all.
            detail = f"{provider.address} has no list of models, so its URL and key are unproven."
            return [
                Finding(check, "warn", detail, "Check that base_url ends in /v1, then run `openprism doctor --live`.")
            ]
        found = failure(check, problem)
        # A stray key in the environment breaks nothing unless a seat uses it.
        return [found if provider in self._prism.roster.own_providers() else found._replace(status="warn")]

    async def lineup(self) -> list[Finding]:
        prism = self._prism
        venue = await prism.roster.venue()
        findings = [Finding("backend", "warn", note) for note in venue.notes]
        findings.append(Finding("backend", "ok", f"{venue.name}{await self._described(venue.name)}"))
        request = Request("doctor")
        preset = preset_for(prism.config, request, [Message("user", "Compare and explain in detail.")])[0]
        # Each named seat is looked up alone, so that one bad ref does not hide another.
        parts = [replace(preset, panel=(spec,)) for spec in preset.panel] or [preset]
        lineup = Lineup(prism.config, prism.roster, venue, request)
        panel: list[Seat] = []
        for part in parts:
            try:
                panel += await lineup.panel(part)
            except OpenPrismError as error:
                findings.append(failure(f"panelist {part.panel[0].ref}" if part.panel else "panel", error))
        seated = asyncio.get_running_loop().create_future()
        seated.set_result(panel)
        checked = await asyncio.gather(*(self._seat("panelist", seat) for seat in panel))
        findings += checked
        if panel:
            working = [seat for seat, found in zip(panel, checked, strict=True) if found.status != "fail"]
            findings.append(self._floor(working, preset))
        if panel or preset.panel:
            findings += await _bounded("judge", self._judge(lineup, preset, seated))
        return findings

    async def preset(self, preset: Preset) -> list[Finding]:
        """One of the user's own, whether or not it is the default."""
        roster = self._prism.roster
        venue = await roster.venue()
        specs = [*preset.panel, *([preset.judge] if preset.judge and preset.judge.ref and preset.judged else [])]
        found = [await self._exists(f"preset {preset.name}, seat", await roster.seat(spec, venue)) for spec in specs]
        return [one for one in found if one.status != "ok"] or [
            Finding(f"preset {preset.name}", "ok", "its seats exist")
        ]

    async def _described(self, backend: str) -> str:
        describe = getattr(self._prism.roster.backend(backend), "describe", None)
        return f": {await describe()}" if describe else ""

    async def _judge(self, lineup: Lineup, preset: Preset, panel: "asyncio.Future[list[Seat]]") -> list[Finding]:
        seat = await lineup.judge(preset, panel)
        found = await self._seat("judge", seat)
        if seat.model.provider == "claude-code":
            found = found._replace(detail=found.detail + await self._described("claude-code"))
        return [found]

    async def _seat(self, role: str, seat: Seat) -> Finding:
        self.seats.setdefault(seat.model.ref, seat)
        return await self._exists(role, seat)

    async def _exists(self, role: str, seat: Seat) -> Finding:
        check, model = f"{role} {seat.ref}", seat.model
        if seat.backend is not self._direct:
            untried = "; listed by opencode, and only --live tries its key" * bool(seat.backend.abilities.own_tools)
            return Finding(check, "ok", f"family {model.family}{untried}")
        provider = self._prism.config.providers[model.provider.lower()]
        problem = await asyncio.shield(self._probes[provider.name])
        if problem and problem.reason != "unknown_model":
            return failure(check, problem)
        served = list(self._direct.listing(provider).rows)
        if not served:
            return Finding(
                check, "warn", f"{provider.name} lists no models.", "Run `openprism doctor --live` to try it."
            )
        # Ollama lists "llama3:latest" for "llama3", and OpenRouter takes suffixes such as ":nitro".
        if not {model.id, f"{model.id}:latest", model.id.rpartition(":")[0]}.isdisjoint(served):
            return Finding(check, "ok", f"family {model.family}")
        close = difflib.get_close_matches(model.id, served, 1)
        fix = f"Did you mean {provider.name}/{close[0]}?" if close else "Choose one from `openprism models`."
        # What a user declares may be real although unlisted, as an Azure deployment is.
        status: Literal["warn", "fail"] = "warn" if model.id in (provider.models or ()) else "fail"
        return Finding(check, status, f"{provider.name} does not list {model.id}.", fix)

    def _floor(self, panel: Sequence[Seat], preset: Preset) -> Finding:
        families = distinct(seat.model.family for seat in panel)
        floor = preset.floor(self._prism.config.settings.min_families)
        detail = f"{len(families)} ({', '.join(families) or 'none'}); the floor is {floor}"
        if len(families) >= floor:
            return Finding("families", "ok", detail)
        fix = "Add a model of another maker, declare its family in providers.json, or lower OPENPRISM_MIN_FAMILIES."
        return Finding("families", "fail", f"{detail}, so every run would be graded stop.", fix)

    async def history(self) -> list[Finding]:
        config = self._prism.config
        if not config.settings.history:
            return [Finding("history", "ok", "off")]
        await self._prism.history.recent(1)
        return [Finding("history", "ok", str(config.history_file))]

    async def sandbox(self) -> list[Finding]:
        from openprism.verify.verifier import sandbox_problem

        if not self._prism.config.settings.sandbox:
            return [Finding("sandbox", "warn", "OPENPRISM_SANDBOX=0, so --verify runs models' code unconfined.")]
        problem = await sandbox_problem(self._prism.config)
        # Only --verify needs it.
        return [failure("sandbox", problem)._replace(status="warn") if problem else Finding("sandbox", "ok", "works")]

    async def hosts(self) -> list[Finding]:
        from openprism.setup.host_checks import host_findings

        return await asyncio.to_thread(host_findings, self._prism.config)

    async def call(self, seat: Seat) -> Finding:
        check = f"live {seat.ref}"
        request = Request("Reply with the word OK.", save=False)
        messages = (Message("user", request.question),)
        alone = (replace(seat, params=Params()),)
        plan = Plan(
            "doctor", request, request.question, messages, alone, None, 1, _LIVE_SECONDS, _LIVE_SECONDS, _LIVE_TOKENS
        )
        run = await self._prism.run(replace(plan, solo=True))
        reply = run.panel[0]
        # A model that was still thinking at so small a cap has shown that it works.
        if reply.ok or reply.truncated:
            return Finding(check, "ok", reply_line(replace(reply, ok=True, truncated=False)).partition("): ")[2])
        return failure(check, reply.error)
