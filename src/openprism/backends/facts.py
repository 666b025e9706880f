"""Reading `Model` fields out of the rows of a provider's list and of the models.dev catalogue."""

import math
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

Facts = dict[str, Any]


def dig(row: Any, path: str) -> Any:
    for key in path.split("."):
        row = row.get(key) if isinstance(row, dict) else None
    return row


def number(value: Any, scale: float = 1) -> float | None:
    """A figure that is missing, negative or not a number is unknown."""
    with suppress(TypeError, ValueError, OverflowError):
        if 0 <= (found := float(value) * scale) < math.inf:
            return round(found, 10)
    return None


def count(value: Any) -> int | None:
    found = number(value)
    return None if found is None else int(found)


def when(value: Any) -> float | None:
    """Unix time from a number, or from an ISO date that may lack its day."""
    if isinstance(value, str):
        with suppress(ValueError):
            moment = datetime.fromisoformat(f"{value}-01" if len(value) == 7 else value)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return number(value) or None


def _first(row: Any, *paths: str) -> Any:
    return next((value for path in paths if (value := dig(row, path)) is not None), None)


def _has(values: Any, wanted: str) -> bool | None:
    return wanted in values if isinstance(values, list) else None


def _text_only(modalities: Any) -> bool | None:
    return modalities == ["text"] if isinstance(modalities, list) else None


def _known(**facts: Any) -> Facts:
    return {name: value for name, value in facts.items() if value is not None}


def from_listing(row: dict[str, Any]) -> Facts:
    """A row of `GET /models`, from any provider."""
    kind = row.get("type")
    chat = _text_only(dig(row, "architecture.output_modalities"))
    if dig(row, "capabilities.completion_chat") is False or kind in (
        "embedding",
        "image",
        "audio",
        "rerank",
        "moderation",
    ):
        chat = False
    images = _first(row, "capabilities.vision", "capabilities.image_input.supported")
    tools = dig(row, "capabilities.function_calling")
    retired = any(row.get(key) for key in ("deprecation", "shutdown_date", "expiration_date"))
    return _known(
        chat=chat,
        # OpenRouter prices a token, and Together a million.
        input_price=number(dig(row, "pricing.prompt"), 1e6)
        if dig(row, "pricing.prompt")
        else number(dig(row, "pricing.input")),
        output_price=number(dig(row, "pricing.completion"), 1e6)
        if dig(row, "pricing.completion")
        else number(dig(row, "pricing.output")),
        cached_price=number(dig(row, "pricing.input_cache_read"), 1e6),
        context=count(
            _first(
                row,
                "context_length",
                "context_window",
                "max_context_length",
                "max_model_len",
                "max_input_tokens",
                "meta.n_ctx",
            )
        )
        or None,
        max_output=count(_first(row, "top_provider.max_completion_tokens", "max_completion_tokens", "max_tokens"))
        or None,
        images=images if isinstance(images, bool) else _has(dig(row, "architecture.input_modalities"), "image"),
        tools=tools if isinstance(tools, bool) else _has(row.get("supported_parameters"), "tools"),
        # Ollama's date is when the file was pulled.
        released=None
        if row.get("owned_by") == "library"
        else when(_first(row, "released_at", "created_at", "created")),
        score=number(dig(row, "benchmarks.artificial_analysis.intelligence_index")),
        by_name_only=retired or row.get("active") is False or row.get("lifecycle", "active") != "active" or None,
        line=row.get("line") if isinstance(row.get("line"), str) else None,
    )


def from_catalogue(row: dict[str, Any]) -> Facts:
    tools = row.get("tool_call")
    return _known(
        chat=_text_only(dig(row, "modalities.output")),
        input_price=number(dig(row, "cost.input")),
        output_price=number(dig(row, "cost.output")),
        cached_price=number(dig(row, "cost.cache_read")),
        context=count(dig(row, "limit.context")) or None,
        max_output=count(dig(row, "limit.output")) or None,
        images=_has(dig(row, "modalities.input"), "image"),
        tools=tools if isinstance(tools, bool) else None,
        released=when(row.get("release_date")),
        by_name_only=row.get("status") == "deprecated" or None,
    )
