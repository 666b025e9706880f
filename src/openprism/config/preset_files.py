"""The shapes of presets and skills in YAML and over HTTP, and how each becomes a `Preset`."""

import re
import shlex
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator, model_validator

from openprism.config.documents import Section
from openprism.engine.messages import Params
from openprism.engine.presets import KnowledgeSpec, Preset, SearchSpec, SeatSpec, Trigger, preset_key

_TOKENS = re.compile(r"<(?P<below>\d+)|>(?P<above>\d+)|(?P<low>\d*)-(?P<high>\d*)|(?P<exact>\d+)")


class ParamsEntry(Section):
    temperature: float | None = Field(default=None, ge=0, le=2)
    max_tokens: int | None = Field(default=None, ge=0)
    frequency_penalty: float | None = None
    think: bool | None = None
    think_budget: int | None = Field(default=None, ge=0)

    def params(self, system: str | None = None) -> Params:
        """Zero means unset for all but the temperature."""
        return Params(
            system or None,
            self.temperature,
            self.max_tokens or None,
            self.frequency_penalty or None,
            self.think,
            self.think_budget or None,
        )


class SeatEntry(ParamsEntry):
    """A mapping, or just a ref."""

    provider: str = ""
    model: str = ""
    system: str | None = None
    enabled: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_ref(cls, data: Any) -> Any:
        return {"model": data} if isinstance(data, str) else data

    def spec(self, default: "SeatEntry | None" = None) -> SeatSpec:
        provider = (self.provider or (default.provider if default else "")).strip()
        model = (self.model or (default.model if default else "")).strip()
        return SeatSpec(f"{provider}/{model}" if provider and model else model, self.params(self.system))


class SearchEntry(Section):
    enabled: bool = False
    backend: Annotated[Literal["brave", "tavily", "searxng", ""], BeforeValidator(str.lower)] = ""
    api_key: str = Field(default="", repr=False)
    max_results: int = Field(default=5, ge=0, le=20)
    max_context_length: int = Field(default=2000, ge=0)

    def spec(self) -> SearchSpec | None:
        if not self.enabled:
            return None
        backend = self.backend or ("brave" if self.api_key else None)
        return SearchSpec(backend, self.api_key or None, self.max_results or 5, self.max_context_length or 2000)


class SourceEntry(Section):
    server_cmd: str = ""
    server_url: str = ""
    tool_name: str = ""
    max_tokens: int = Field(default=4000, ge=0)

    @model_validator(mode="after")
    def _reachable(self) -> "SourceEntry":
        if not (self._command() or self.server_url.startswith(("http://", "https://"))):
            raise ValueError("give server_cmd, or a server_url that starts with http:// or https://")
        return self

    def _command(self) -> tuple[str, ...]:
        # Quotes may hold a path with spaces; a backslash is part of a Windows path.
        return tuple(shlex.split(self.server_cmd.replace("\\", "\\\\")))

    def spec(self, folder: Path | None) -> KnowledgeSpec:
        url = None if self._command() else self.server_url
        tool = self.tool_name or "search_knowledge"
        return KnowledgeSpec(self._command(), url, tool, self.max_tokens or 4000, str(folder) if folder else None)


class KnowledgeEntry(Section):
    sources: list[SourceEntry] = Field(default_factory=list)


class _Lineup(Section):
    panel: list[SeatEntry] = Field(default_factory=list)
    judge: SeatEntry | None = None
    web_search: SearchEntry | None = None
    mcp_knowledge: KnowledgeEntry | None = None

    def evidence(self, folder: Path | None) -> dict[str, Any]:
        sources = self.mcp_knowledge.sources if self.mcp_knowledge else []
        return {
            "search": self.web_search.spec() if self.web_search else None,
            "knowledge": tuple(source.spec(folder) for source in sources),
        }


class PresetEntry(_Lineup):
    name: str = ""
    description: str = ""
    mode: Annotated[Literal["fusion", "self-ensemble", "direct"], BeforeValidator(str.lower)] = "fusion"
    size: int = Field(default=0, ge=0)
    """Seats to fill from the models within reach, in place of `panel`."""

    @model_validator(mode="after")
    def _has_seats(self) -> "PresetEntry":
        if "layers" in (self.model_extra or {}):
            raise ValueError("layers are not supported: use one panel and a judge")
        if not (self.panel or self.size) or not all(seat.model.strip() for seat in self.panel):
            raise ValueError("a preset needs a panel, and each panelist needs a model")
        if self.mode == "direct" and (len(self.panel) or self.size) != 1:
            raise ValueError("a direct preset has exactly one seat")
        return self

    def preset(self, name: str, folder: Path | None = None) -> Preset:
        return Preset(
            preset_key(self.name or name),
            self.description,
            tuple(seat.spec() for seat in self.panel),
            size=self.size or len(self.panel),
            judge=self.judge.spec() if self.judge else None,
            judged=not self.judge or self.judge.enabled is not False,
            mode=self.mode,
            **self.evidence(folder),
        )


class TriggerEntry(Section):
    categories: str = ""
    tokens: str = ""
    min_tokens: int = 0
    requires_think: bool | None = None
    has_tools: bool | None = None

    @field_validator("categories", mode="before")
    @classmethod
    def _from_list(cls, value: Any) -> Any:
        return "|".join(map(str, value)) if isinstance(value, list) else value

    @field_validator("tokens")
    @classmethod
    def _is_range(cls, value: str) -> str:
        value = "".join(value.split())
        if value and not _TOKENS.fullmatch(value):
            raise ValueError("write <N, >N, A-B, A-, -B or N")
        return value

    def trigger(self) -> Trigger:
        match = _TOKENS.fullmatch(self.tokens)
        bound = {name: int(value) for name, value in match.groupdict().items() if value} if match else {}
        low = max(self.min_tokens, bound.get("above", -1) + 1, bound.get("low", 0), bound.get("exact", 0))
        high = bound["below"] - 1 if "below" in bound else bound.get("high", bound.get("exact"))
        categories = tuple(filter(None, (name.strip().lower() for name in self.categories.split("|"))))
        return Trigger(categories, low, high, self.requires_think, self.has_tools)


class StrategyEntry(_Lineup):
    provider: str = ""
    model: str = ""
    system: str | None = None
    size: int = Field(default=0, ge=0)


class SkillEntry(Section):
    name: str = Field(min_length=1)
    description: str = ""
    version: str = ""
    priority: int = 0
    triggers: list[TriggerEntry] = Field(default_factory=list)
    mode: Annotated[Literal["fusion", "self-ensemble", "direct"], BeforeValidator(str.lower)]
    strategy: StrategyEntry
    params: ParamsEntry = Field(default_factory=ParamsEntry)

    @model_validator(mode="after")
    def _has_seats(self) -> "SkillEntry":
        seats = self._seats()
        if not all(seat.ref for seat in seats):
            raise ValueError("each seat needs a model, its own or strategy.model")
        if self.mode != "direct" and (len(seats) or self.strategy.size) < 2:
            raise ValueError(f"a {self.mode} skill needs two or more panelists")
        return self

    def _default(self) -> SeatEntry:
        strategy = self.strategy
        return SeatEntry.model_construct(provider=strategy.provider, model=strategy.model, system=strategy.system)

    def _seats(self) -> tuple[SeatSpec, ...]:
        entries = [self._default()] if self.mode == "direct" and not self.strategy.size else self.strategy.panel
        return tuple(entry.spec(self._default()) for entry in entries)

    def preset(self, folder: Path) -> Preset:
        strategy = self.strategy
        direct = self.mode == "direct"
        return Preset(
            preset_key(self.name),
            self.description,
            self._seats(),
            size=1 if direct else strategy.size or len(strategy.panel),
            params=self.params.params(strategy.system if direct else None),
            judge=strategy.judge.spec(self._default()) if strategy.judge and not direct else None,
            judged=bool(strategy.judge and strategy.judge.enabled),
            mode=self.mode,
            triggers=tuple(entry.trigger() for entry in self.triggers),
            priority=self.priority,
            origin="skill",
            **({} if direct else strategy.evidence(folder)),
        )
