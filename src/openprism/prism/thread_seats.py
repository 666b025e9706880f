"""A follow-up keeps its thread's panel, judge, backend and mode, unless the call names others."""

from dataclasses import replace

from openprism.config.config import Config
from openprism.core.presets import Preset, SeatSpec
from openprism.core.request import Request, ThreadSettings
from openprism.core.results import Mode
from openprism.history.runs import Turn


def inherited(request: Request, last: Turn, config: Config) -> tuple[Request, ThreadSettings]:
    """The request with its gaps filled from the thread, and what the thread still says about the judge."""
    kept = last.inputs.settings
    if request.backend and request.backend.strip().lower() != kept.backend:
        kept = _without_places(kept)
    elif kept.backend_chosen:
        request = replace(request, backend=kept.backend)
    request = replace(request, mode=_mode(request, last.run.mode))
    if (request.panel or request.preset) and not request.rejudge:
        return request, kept
    preset = config.presets.get(last.run.preset or "", Preset(last.run.preset or ""))
    if preset.judge and kept.judge and kept.judge.ref:  # The preset's file may name another judge by now.
        preset = replace(preset, judge=replace(preset.judge, ref=""))
    preset = replace(preset, mode=kept.preset_mode, judged=kept.judge is not None)
    if kept.panel:
        preset = replace(preset, panel=_with_params(kept.panel, preset))
    return replace(request, preset=preset), kept


def _mode(request: Request, last: Mode) -> Mode:
    if request.rejudge:
        return last
    if last == "bakeoff" and request.panel:
        return request.mode or "research"
    return request.mode or last


def _without_places(kept: ThreadSettings) -> ThreadSettings:
    """On another backend, refs are looked up again, and seats that nobody named are chosen again."""
    panel = () if kept.default_panel else tuple(SeatSpec(seat.ref) for seat in kept.panel)
    judge = kept.judge and SeatSpec("" if kept.default_judge else kept.judge.ref)
    return replace(kept, panel=panel, judge=judge)


def _with_params(seats: tuple[SeatSpec, ...], preset: Preset) -> tuple[SeatSpec, ...]:
    """Parameters are not stored, since a system prompt may hold any variable. They come from the preset as it is."""
    unused = list(preset.panel)
    filled = []
    for seat in seats:
        if written := next((spec for spec in unused if spec.ref == seat.ref), None):
            unused.remove(written)
            seat = replace(seat, params=written.params)
        filled.append(seat)
    return tuple(filled)
