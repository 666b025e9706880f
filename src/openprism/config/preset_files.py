"""The shapes of presets and skills in YAML and over HTTP, and how each becomes a `Preset`."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from openprism.config.yaml_document import ANY_CASE, Location, Section
from openprism.core.messages import Params
from openprism.core.presets import KnowledgeSpec, Preset, SearchSpec, SeatSpec, Trigger, preset_key

_TOKENS = re.compile(r"<(?P<below>\d+)|>(?P<above>\d+)|(?P<low>\d*)-(?P<high>\d*)|(?P<exact>\d+)")
_Mode = Annotated[Literal["fusion", "self-ensemble", "direct"], ANY_CASE]
# A judge knows panelists by letter.
_Size = Annotated[int, Field(ge=0, le=26)]


def _usable_name(name: str) -> str:
    if name and ("," in name or not name.strip().isprintable() or not preset_key(name)):
        raise ValueError("a name is one line of text with no comma")
    return name


_Name = Annotated[str, AfterValidator(_usable_name)]


class ParamsEntry(Section):
    system: str | None = None
    temperature: float | None = Field(default=None, ge=0, le=2)
    max_tokens: int | None = Field(default=None, ge=0)
    frequency_penalty: float | None = None
    think: bool | None = None
    think_budget: int | None = Field(default=None, ge=0)

    def params(self, system: str | None = None) -> Params:
        """Zero means unset for all but the temperature."""
        return Params(
            system or self.system or None,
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
    enabled: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_ref(cls, data: Any) -> Any:
        return {"model": data} if isinstance(data, str) else data

    def spec(self, default: "SeatEntry | None" = None) -> SeatSpec:
        provider = (self.provider or (default.provider if default else "")).strip()
        model = (self.model or (default.model if default else "")).strip()
        return SeatSpec(f"{provider}/{model}" if provider and model else model, self.params())


class SearchEntry(Section):
    enabled: bool = False
    backend: Annotated[str, ANY_CASE] = ""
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
        url = urlsplit(self.server_url.strip())
        if not (self._command() or (url.scheme in ("http", "https") and url.hostname and url.port != 0)):
            raise ValueError("give server_cmd, or a server_url that starts with http:// or https://")
        return self

    def _command(self) -> tuple[str, ...]:
        # Quotes may hold a path with spaces; a backslash is part of a Windows path.
        words = shlex.shlex(self.server_cmd, posix=True)
        words.whitespace_split, words.escape, words.commenters = True, "", ""
        return tuple(words)

    def spec(self, folder: Path | None) -> KnowledgeSpec:
        url = None if self._command() else urlsplit(self.server_url.strip()).geturl()
        tool = self.tool_name or "search_knowledge"
        return KnowledgeSpec(self._command(), url, tool, self.max_tokens or 4000, str(folder) if folder else None)


class KnowledgeEntry(Section):
    sources: list[SourceEntry] = Field(default_factory=list)


class _Lineup(Section):
    panel: list[SeatEntry] = Field(default_factory=list)
    size: _Size = 0
    """Seats to fill from the models within reach, in place of `panel`."""
    coding: bool = False
    """Those seats go to coding models."""
    judge: SeatEntry | None = None
    web_search: SearchEntry | None = None
    mcp_knowledge: KnowledgeEntry | None = None

    @model_validator(mode="after")
    def _one_way_to_seat(self) -> "_Lineup":
        if self.size and self.panel:
            raise ValueError("give panel or size, not both")
        return self

    def _seated(self) -> list[SeatEntry]:
        return [seat for seat in self.panel if seat.enabled is not False]

    def evidence(self, folder: Path | None) -> dict[str, Any]:
        sources = self.mcp_knowledge.sources if self.mcp_knowledge else []
        return {
            "search": self.web_search.spec() if self.web_search else None,
            "knowledge": tuple(source.spec(folder) for source in sources),
        }


class PresetEntry(_Lineup):
    name: _Name = ""
    description: str = ""
    mode: _Mode = "fusion"
    params: ParamsEntry | None = None
    layers: None = Field(default=None, exclude=True)

    @field_validator("layers", mode="before")
    @classmethod
    def _no_layers(cls, _: Any) -> None:
        raise ValueError("they are not supported, so use one panel and a judge")

    @model_validator(mode="after")
    def _has_seats(self) -> "PresetEntry":
        seats = self._seated()
        if not (seats or self.size) or not all(seat.model.strip() for seat in seats):
            raise ValueError("a preset needs a panel or a size, and each panelist needs a model")
        if self.mode == "direct" and (len(seats) or self.size) != 1:
            raise ValueError("a direct preset has exactly one seat")
        if self.judge and self.judge.provider and not self.judge.model.strip():
            raise ValueError("the judge has a provider and no model. Add one, or leave both out for the default judge")
        return self

    def preset(self, name: str, folder: Path | None = None) -> Preset:
        return Preset(
            preset_key(self.name or name),
            self.description,
            panel=tuple(seat.spec() for seat in self._seated()),
            size=self.size or len(self._seated()),
            coding=self.coding,
            params=self.params.params() if self.params else Params(),
            judge=self.judge.spec() if self.judge else None,
            judged=not self.judge or self.judge.enabled is not False,
            mode=self.mode,
            **self.evidence(folder),
        )

    def without_effect(self) -> Iterator[tuple[Location, str]]:
        """Keys that are supported, but do nothing where they stand."""
        if self.mode == "direct" and self.judge:
            yield ("judge",), "A direct preset has no judge."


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
        match = _TOKENS.fullmatch(value)
        if value and (not match or len(value) > 30 or int(match["low"] or 0) > int(match["high"] or match["low"] or 0)):
            raise ValueError("write <N, >N, A-B with the smaller first, A-, -B or N")
        return value

    def trigger(self) -> Trigger:
        match = _TOKENS.fullmatch(self.tokens)
        bound = {name: int(value) for name, value in match.groupdict().items() if value} if match else {}
        low = max(self.min_tokens, bound.get("above", -1) + 1, bound.get("low", 0), bound.get("exact", 0))
        high = bound["below"] - 1 if "below" in bound else bound.get("high", bound.get("exact"))
        categories = tuple(filter(None, re.split(r"[|,\s]", self.categories.lower())))
        return Trigger(categories, low, high, self.requires_think, self.has_tools)


class StrategyEntry(_Lineup):
    provider: str = ""
    model: str = ""
    system: str | None = None

    @field_validator("judge", mode="before")
    @classmethod
    def _named_judge_is_on(cls, value: Any) -> Any:
        return {"model": value, "enabled": True} if isinstance(value, str) else value

    def default(self) -> SeatEntry:
        return SeatEntry.model_construct(provider=self.provider, model=self.model)

    def seats(self, *, direct: bool) -> tuple[SeatSpec, ...]:
        """No seats means that they are chosen from the models within reach."""
        if self.size and not (self.provider or self.model):
            return ()
        entries = [self.default()] * (1 if direct else self.size) or self._seated()
        return tuple(entry.spec(self.default()) for entry in entries)


class SkillEntry(Section):
    name: _Name = Field(min_length=1)
    description: str = ""
    version: str = ""
    priority: int = 0
    triggers: list[TriggerEntry] = Field(default_factory=list)
    mode: _Mode
    strategy: StrategyEntry
    params: ParamsEntry = Field(default_factory=ParamsEntry)

    @field_validator("strategy")
    @classmethod
    def _has_seats(cls, strategy: StrategyEntry, info: ValidationInfo) -> StrategyEntry:
        direct = info.data.get("mode") == "direct"
        seats = strategy.seats(direct=direct)
        if not all(seat.ref for seat in seats):
            raise ValueError("each seat needs a model, its own or strategy.model")
        if direct and strategy.size > 1:
            raise ValueError("a direct skill has exactly one seat")
        if not direct and (len(seats) or strategy.size) < 2:
            raise ValueError("any mode but direct needs two or more panelists")
        return strategy

    def preset(self, folder: Path) -> Preset:
        strategy = self.strategy
        direct = self.mode == "direct"
        seats = strategy.seats(direct=direct)
        judge = None if direct else strategy.judge
        return Preset(
            preset_key(self.name),
            self.description,
            panel=seats,
            size=len(seats) or strategy.size,
            coding=strategy.coding,
            params=self.params.params(strategy.system if direct else None),
            judge=judge.spec(strategy.default()) if judge else None,
            judged=bool(judge and judge.enabled),
            mode=self.mode,
            triggers=tuple(entry.trigger() for entry in self.triggers),
            priority=self.priority,
            origin="skill",
            **({} if direct else strategy.evidence(folder)),
        )

    def without_effect(self) -> Iterator[tuple[Location, str]]:
        strategy = self.strategy
        if self.mode == "direct":
            asked = {
                "panel": strategy.panel,
                "judge": strategy.judge and strategy.judge.enabled,
                "web_search": strategy.web_search and strategy.web_search.enabled,
                "mcp_knowledge": strategy.mcp_knowledge and strategy.mcp_knowledge.sources,
            }
            yield from ((("strategy", key), "A direct skill makes one plain call.") for key in asked if asked[key])
            return
        if strategy.system:
            yield ("strategy", "system"), "For a whole panel, set params.system."
        if strategy.judge and strategy.judge.enabled is None:
            yield ("strategy", "judge"), "A skill's judge is off until it has `enabled: true`."
