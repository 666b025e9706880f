"""A finished run as one caller gets it: the figures, headers and extension fields that both protocols share."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from openprism.core.results import Analysis, Reply, Run
from openprism.core.tokens import text_tokens
from openprism.core.wording import failure_line
from openprism.engine.judge.analysis import KINDS, points
from openprism.gateway.http_errors import HttpError
from openprism.gateway.json_body import Json

Source = Literal["miss", "hit", "joined"]


class Piece(NamedTuple):
    """Part of a stream. A `panel` piece is a JSON object."""

    kind: Literal["reasoning", "text", "panel"]
    text: str


@dataclass(frozen=True, slots=True)
class Outcome:
    run: Run
    context_tokens: int
    """The size of the caller's conversation."""

    @property
    def writer(self) -> Reply | None:
        """Whoever wrote the answer, if one seat did."""
        run = self.run
        if run.answer_kind in (None, "drafts"):
            return None
        return run.judge or run.panel[0]


@dataclass(frozen=True, slots=True)
class Answer:
    outcome: Outcome
    source: Source
    codex: bool

    @property
    def run(self) -> Run:
        return self.outcome.run

    @property
    def stop(self) -> Literal["end", "length", "tools"]:
        if self.run.answer_kind == "cut_off":
            return "length"
        return "tools" if self.run.tool_calls else "end"

    @property
    def output_tokens(self) -> int:
        writer = self.outcome.writer
        return (writer.output_tokens if writer and writer.ok else None) or text_tokens(self.run.answer)

    @property
    def cost_usd(self) -> float | None:
        return self.run.cost_usd if self.source == "miss" else 0.0

    def billing(self) -> Json:
        """The part of `usage` that covers every call. Clients read its plain counts as context size."""
        paid = self.run.paid() if self.source == "miss" else []
        read, written = _sum(reply.input_tokens for reply in paid), _sum(reply.output_tokens for reply in paid)
        return {"cost_usd": self.cost_usd, "billed": _tokens(read, written)}

    def extensions(self) -> Json:
        run = self.run
        fields: Json = {
            "grade": run.grade,
            "cached": self.source != "miss",
            "cost_usd": self.cost_usd,
            "analysis": run.analysis and _analysis(run.analysis),
            "panel_responses": [response_of(reply) | {"content": reply.text} for reply in run.panel],
            "failed_panelists": [
                {"model": reply.model, "reason": reply.reason, "error": reply.error}
                for reply in run.panel
                if not reply.ok
            ],
            "openprism": {
                "run": run.id,
                "status": run.status,
                "error": run.error,
                "preset": run.preset,
                "families": run.families,
                "judge": run.judge and response_of(run.judge),
                "other_judges": [response_of(reply) for reply in run.other_judges],
                "panel_reused": any(reply.reused for reply in run.panel),
                "known_cost_usd": run.known_cost_usd if self.source == "miss" else 0.0,
                "seconds": run.seconds,
                "sources": run.sources,
                "notes": run.notes,
            },
        }
        if self.codex and (run.status == "answered" or run.answer_kind == "cut_off"):
            from openprism.gateway.protocols.openfusion import codex_of

            fields["codex"] = codex_of(run)
        return fields


class Writer(Protocol):
    """One reply in one protocol: `whole`, or `opening`, any number of pieces, and `closing` or `error`."""

    ping: str

    def whole(self, answer: Answer) -> Json: ...

    def opening(self) -> str: ...

    def piece(self, piece: Piece) -> str: ...

    def closing(self, answer: Answer) -> str: ...

    def error(self, refusal: HttpError) -> str: ...


def response_of(reply: Reply) -> Json:
    figures = {
        "model": reply.model,
        "family": reply.family,
        "duration_ms": round((reply.seconds or 0) * 1000),
        **_tokens(reply.input_tokens, reply.output_tokens),
        "cost_usd": None if reply.unmetered else reply.cost_usd,
        "truncated": reply.truncated,
    }
    return figures if reply.ok else figures | {"reason": reply.reason, "error": reply.error}


def lost_line(reply: Reply) -> str:
    return f"No answer from {failure_line(reply)}\n"


def point_line(kind: str, text: str) -> str:
    return f"{KINDS[kind]}: {text}\n"


def reasoning_of(run: Run) -> str:
    """For chat clients, which show reasoning but no extension field."""
    lost = (lost_line(reply) for reply in run.panel if not reply.ok)
    return "".join([*lost, *(point_line(*point) for point in (points(run.analysis) if run.analysis else ()))])


def _sum(counts: Iterable[int | None]) -> int | None:
    """Of the counts that are known. With no call at all, zero is known."""
    counts = list(counts)
    known = [count for count in counts if count is not None]
    return sum(known) if known or not counts else None


def _tokens(read: int | None, written: int | None) -> Json:
    total = None if read is None or written is None else read + written
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": total}


def _analysis(analysis: Analysis) -> Json:
    """In the shape that OpenFusion's clients read, where an empty list is null."""
    disputes = []
    for dispute in analysis["contradictions"]:
        views: dict[str, str] = {}
        for side in dispute["stances"]:  # A model that sits twice has two stances.
            views[side["model"]] = " / ".join(filter(None, [views.get(side["model"]), side["stance"]]))
        disputes.append({"issue": dispute["topic"], "views": views})
    return {
        "consensus": analysis["consensus"] or None,
        "contradictions": disputes or None,
        "partial_coverage": [text for kind, text in points(analysis) if kind == "partial_coverage"] or None,
        "unique_insights": analysis["unique_insights"] or None,
        "blind_spots": analysis["blind_spots"] or None,
    }
