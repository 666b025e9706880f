"""The gateway's figures since it started, as JSON and for Prometheus."""

import math
import time
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from openprism.core.results import Reply
from openprism.gateway.answers import Outcome, Source
from openprism.gateway.json_body import Json

_BOUNDS = (0.1, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320, 640)
_MOST_NAMES = 300
"""Callers can make up presets and model ids. Those past this many are counted together."""
_MINUTES = 60


@dataclass(slots=True)
class _Spend:
    """Calls to models."""

    results: Counter[str] = field(default_factory=Counter)
    seconds: float = 0.0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float | None = None
    unpriced: int = 0

    def add(self, reply: Reply) -> None:
        self.results["ok" if reply.ok else reply.reason or "cut"] += 1
        self.seconds += reply.seconds or 0
        self.input_tokens += reply.input_tokens or 0
        self.output_tokens += reply.output_tokens or 0
        self.unpriced += reply.unmetered
        if reply.cost_usd is not None:
            self.usd = (self.usd or 0) + reply.cost_usd

    @property
    def cost(self) -> float | None:
        """What is known of it."""
        return None if self.usd is None and self.unpriced else round(self.usd or 0.0, 10)

    def report(self) -> Json:
        calls = self.results.total()
        return {
            "calls": calls,
            "success": self.results["ok"],
            "failed": calls - self.results["ok"],
            "avg_duration_ms": round(self.seconds * 1000 / (calls or 1)),
            "total_tokens": self.input_tokens + self.output_tokens,
            "total_cost_usd": self.cost,
            "unpriced_calls": self.unpriced,
        }


@dataclass(slots=True)
class _Times:
    recent: deque[float] = field(default_factory=lambda: deque(maxlen=1000))
    buckets: list[int] = field(default_factory=lambda: [0] * (len(_BOUNDS) + 1))
    total: float = 0.0

    def add(self, seconds: float) -> None:
        self.recent.append(seconds)
        self.buckets[bisect_left(_BOUNDS, seconds)] += 1
        self.total += seconds

    def report(self) -> Json:
        times = sorted(self.recent)
        return {
            f"p{rank}_duration_ms": round(times[math.ceil(len(times) * rank / 100) - 1] * 1000) if times else 0
            for rank in (50, 90, 99)
        }

    def histogram(self) -> tuple[list[tuple[str, float]], float]:
        return list(zip([*map(str, _BOUNDS), "+Inf"], accumulate(self.buckets), strict=True)), self.total


@dataclass(slots=True)
class _Model:
    spend: _Spend = field(default_factory=_Spend)
    times: _Times = field(default_factory=_Times)
    grades: Counter[str] = field(default_factory=Counter)


@dataclass(slots=True)
class _Preset(_Model):
    results: Counter[str] = field(default_factory=Counter)
    sources: Counter[str] = field(default_factory=Counter)
    panel: _Spend = field(default_factory=_Spend)
    judge: _Spend = field(default_factory=_Spend)
    panelists: defaultdict[str, _Spend] = field(default_factory=lambda: defaultdict(_Spend))

    def report(self) -> Json:
        requests, success, spend = self.results.total(), self.results["answered"], self.spend.report()
        return {
            "requests": requests,
            "success": success,
            "failed": requests - success,
            "results": self.results,
            "grades": self.grades,
            "cache_hits": self.sources["hit"] + self.sources["joined"],
            **{name: spend[name] for name in ("total_cost_usd", "total_tokens", "unpriced_calls")},
            "total_panel_cost_usd": self.panel.cost,
            "total_judge_cost_usd": self.judge.cost,
            "avg_duration_ms": round(self.times.total * 1000 / (success or 1)),
            **self.times.report(),
            "panel_models": {model: spend.report() for model, spend in self.panelists.items()},
        }


class Metrics:
    def __init__(self) -> None:
        self._started = time.monotonic()
        self._presets: defaultdict[str, _Preset] = defaultdict(_Preset)
        self._models: defaultdict[str, _Model] = defaultdict(_Model)
        self._spend = _Spend()
        self._minutes: deque[tuple[int, Counter[str]]] = deque(maxlen=_MINUTES)
        self.refusals: Counter[str] = Counter()
        """Error replies on every route, by code."""
        self.in_flight = 0

    def _preset(self, name: str) -> _Preset:
        return self._presets[name if name in self._presets or len(self._presets) < _MOST_NAMES else "other"]

    def request(self, name: str, result: str, seconds: float, source: Source, grade: str | None) -> None:
        """`result` is the run's status, or the code of a refusal."""
        preset = self._preset(name)
        preset.results[result] += 1
        preset.sources[source] += 1
        if grade:
            preset.grades[grade] += 1
        if result == "answered":
            preset.times.add(seconds)
        minute = int(time.time() // 60) * 60
        if not self._minutes or self._minutes[-1][0] != minute:
            self._minutes.append((minute, Counter()))
        self._minutes[-1][1][grade if grade and result == "answered" else "failed"] += 1

    def spent(self, outcome: Outcome) -> None:
        """Once for each run, however many requests shared it."""
        run, preset = outcome.run, self._preset(outcome.run.preset or "")
        sat = set()
        for reply in run.paid():
            name = reply.model[:200] if reply.model in self._models or len(self._models) < _MOST_NAMES else "other"
            model = self._models[name]
            role = (preset.panel, preset.panelists[name]) if reply.role == "panelist" else (preset.judge,)
            for spend in (self._spend, preset.spend, model.spend, *role):
                spend.add(reply)
            if reply.ok:
                model.times.add(reply.seconds or 0)
            if name not in sat and run.status != "interrupted":
                sat.add(name)
                model.grades[run.grade] += 1

    def report(self) -> Json:
        now = time.time()
        return {
            "time": int(now),
            "uptime_seconds": int(time.monotonic() - self._started),
            "total_requests": sum(preset.results.total() for preset in self._presets.values()),
            "total_cost_usd": self._spend.cost,
            "unpriced_calls": self._spend.unpriced,
            "in_flight": self.in_flight,
            "errors": self.refusals,
            "presets": {name: preset.report() for name, preset in self._presets.items()},
            "models": {
                name: model.spend.report()
                | model.times.report()
                | {"results": model.spend.results, "grades": model.grades}
                for name, model in self._models.items()
            },
            "minutes": [{"time": at, **counts} for at, counts in self._minutes if at > now - _MINUTES * 60],
        }

    def collect(self) -> Iterator[Metric]:
        def counter(name: str, about: str, *labels: str) -> CounterMetricFamily:
            return CounterMetricFamily(f"openprism_{name}", about, labels=labels)

        requests = counter("requests", "Requests for a completion.", "preset", "result")
        grades = counter("grades", "Requests by the grade of their panel.", "preset", "grade")
        cache = counter("cache_requests", "Requests by cache result.", "preset", "result")
        preset_cost = counter("cost_usd", "Known cost.", "preset")
        calls = counter("model_calls", "Seats that were called.", "model", "result")
        tokens = counter("model_tokens", "Billed tokens.", "model", "kind")
        model_cost = counter("model_cost_usd", "Known cost.", "model")
        unpriced = counter("model_unpriced_calls", "Calls whose cost is not known.", "model")
        errors = counter("errors", "Error replies on every route.", "code")
        waits = HistogramMetricFamily("openprism_request_seconds", "Answered requests.", labels=["preset"])
        seats = HistogramMetricFamily("openprism_model_seconds", "Seats that answered.", labels=["model"])
        for name, preset in self._presets.items():
            for family, counts in ((requests, preset.results), (grades, preset.grades), (cache, preset.sources)):
                for label, count in counts.items():
                    family.add_metric([name, label], count)
            preset_cost.add_metric([name], preset.spend.usd or 0)
            waits.add_metric([name], *preset.times.histogram())
        for name, model in self._models.items():
            for label, count in model.spend.results.items():
                calls.add_metric([name, label], count)
            tokens.add_metric([name, "input"], model.spend.input_tokens)
            tokens.add_metric([name, "output"], model.spend.output_tokens)
            model_cost.add_metric([name], model.spend.usd or 0)
            unpriced.add_metric([name], model.spend.unpriced)
            seats.add_metric([name], *model.times.histogram())
        for code, count in self.refusals.items():
            errors.add_metric([code], count)
        yield from (requests, grades, cache, preset_cost, waits, calls, tokens, model_cost, unpriced, seats, errors)
        yield GaugeMetricFamily("openprism_in_flight", "Requests running or queued.", self.in_flight)
