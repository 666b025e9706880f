"""From a `Request` to a `Plan`. Whatever can be checked before the first paid call is checked here."""

import asyncio
import math
import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from openprism.base.http import Http
from openprism.base.redaction import Redactor
from openprism.base.secret_files import is_secret
from openprism.config.config import SEARCH_VARIABLES, Config
from openprism.core.backend import Access, Seat
from openprism.core.messages import Material
from openprism.core.presets import Preset, SeatSpec
from openprism.core.request import Plan, Request, ThreadSettings, TurnInputs
from openprism.core.results import Attached, Run
from openprism.core.tokens import likely_tokens, text_tokens
from openprism.engine.budget import paid_seats
from openprism.engine.windows import overflow
from openprism.errors import UsageError
from openprism.evidence.files.attachments import inside
from openprism.evidence.files.patterns import Exclusions, expanded
from openprism.evidence.files.walk import hidden_paths
from openprism.history.runs import History
from openprism.prism.conversation import Conversation, new_turn, same_turn
from openprism.prism.lineup import Lineup, preset_for
from openprism.prism.roster import Roster
from openprism.prism.thread_seats import inherited
from openprism.prism.threads import find_thread

if TYPE_CHECKING:
    from openprism.evidence.toolbox import Toolbox

_FITS_ANY_WINDOW = 2000
"""Tokens. A smaller input is not worth a wait to learn each model's window."""


class Planner:
    def __init__(self, config: Config, roster: Roster, history: History, http: Http, redactor: Redactor) -> None:
        self._config = config
        self._roster = roster
        self._history = history
        self._http = http
        self._redactor = redactor
        self._toolbox: Toolbox | None = None

    async def plan(self, request: Request, *, priced: bool) -> Plan:
        settings = self._config.settings
        if request.remote and (
            request.files or request.dir or request.verify or request.continue_from or request.rejudge
        ):
            raise UsageError("Files, commands and saved runs are not open to remote callers.")
        turns, thread_notes = await find_thread(request, self._history, self._config)
        own_panel = bool(request.panel or request.preset)
        kept = None
        if turns:
            request, kept = inherited(request, turns[-1], self._config)
        request = replace(request, mode=request.mode or "research")
        _validate(request)
        folder = _folder(request)
        verifier = None
        if request.verify:  # Before the files are read, so that --apply notices any edit that the models did not see.
            from openprism.verify.verifier import open_verifier

            project = folder or request.cwd or Path.cwd()
            verifier = await open_verifier(self._config, project, request.verify, request.target)
        rejudged = turns[-1].run if request.rejudge else None
        if rejudged:
            talk, turns = same_turn(turns, self._redactor), turns[:-1]
            assert request.preset
            preset, auto = request.preset, False
            preset = replace(preset, judged=True, mode="self-ensemble" if preset.mode == "direct" else preset.mode)
        else:
            talk = await new_turn(request, turns, self._redactor, self._config.real_env)
            preset, auto = preset_for(self._config, request, talk.messages, talk.material)
        if verifier:
            from openprism.verify.shown_text import ShownText

            material = [item.text for item in talk.attached if isinstance(item, Material)]
            verifier = verifier.having_shown(
                ShownText(material, talk.typed, [turn.run.answer for turn in turns], self._redactor)
            )
        if request.mode == "bakeoff" and not rejudged and len(preset.panel) != 2:
            raise UsageError("A bake-off compares exactly two models. Name both, as provider/model.")
        solo = preset.mode == "direct"
        judged = request.judged and not solo and (preset.judged or bool(request.judge))
        if judged and not (request.judge or preset.judge or request.remote):
            self._roster.expect_default_judge(request.backend)
        venue = await self._roster.venue(request.backend)
        lineup = Lineup(self._config, self._roster, venue, request, kept)
        panel, judge = await self._seats(lineup, preset, rejudged, request, judged)

        max_cost = settings.max_cost if request.max_cost is None else request.max_cost
        size = likely_tokens(talk.messages) + sum(text_tokens(item.text) for item in talk.material)
        if priced or max_cost is not None or size > _FITS_ANY_WINDOW or talk.images:
            seats = await self._roster.informed([*panel, *filter(None, [judge])], priced=priced or max_cost is not None)
            panel, judge = seats[: len(panel)], seats[-1] if judge else None

        timing = self._config.yaml.file.fusion if self._config.yaml else None
        per_model = timing.panel_timeout_per_model if timing else 0
        plan = Plan(
            secrets.token_hex(6),
            request,
            talk.question,
            talk.messages,
            tuple(panel),
            judge,
            floor=1 if request.mode == "bakeoff" else preset.floor(settings.min_families),
            timeout=per_model or settings.panel_timeout,
            judge_timeout=2 * per_model or settings.panel_timeout,
            total_timeout=(timing.default_timeout if timing else 0) or None,
            max_tokens=settings.max_tokens,
            solo=solo,
            strict=settings.strict,
            fast=request.mode != "bakeoff" and (settings.fast if request.fast is None else request.fast),
            max_cost=max_cost,
            material=talk.material,
            images=talk.images,
            verifier=verifier,
            answers=rejudged.panel if rejudged else request.advice,
            preset=preset.name or None,
            parent=turns[-1].run.id if turns else None,
            rejudged=rejudged.id if rejudged else None,
            attached=tuple(Attached(path=item.label, bytes=item.size) for item in talk.attached),
        )
        carried = ThreadSettings(
            panel=kept.panel if kept and rejudged else tuple(map(self._roster.placed, panel)),
            judge=self._roster.placed(judge) if judge else None,
            backend=venue.name,
            backend_chosen=venue.chosen,
            default_panel=kept.default_panel if kept and not own_panel else not preset.panel,
            default_judge=lineup.default_judge,
            preset_mode=preset.mode,
            private=talk.private or bool(folder or verifier or preset.knowledge),
        )
        inputs = TurnInputs(
            material=talk.material, images=talk.images, files=talk.files, excluded=talk.excluded, settings=carried
        )
        plan = replace(plan, inputs=inputs)
        notes = [*thread_notes, *talk.notes, *lineup.notes, *_seat_notes(plan)]
        if auto:
            notes.insert(0, f'auto chose the skill "{preset.name}".')
        if not plan.answers:
            plan = await self._equipped(plan, preset, talk, folder, notes)
        return replace(plan, notes=tuple(dict.fromkeys(map(self._redactor.error, notes))))

    async def _seats(
        self, lineup: Lineup, preset: Preset, rejudged: Run | None, request: Request, judged: bool
    ) -> tuple[list[Seat], Seat | None]:
        panel = asyncio.ensure_future(self._stand_ins(lineup, rejudged, preset) if rejudged else lineup.panel(preset))
        if not judged:
            if request.verify or request.mode == "bakeoff" or (request.client_tools and preset.mode != "direct"):
                panel.cancel()
                raise UsageError("This request needs a judge, and its preset or options leave the judge out.")
            seats, judge = await panel, None
        else:
            found = await asyncio.gather(panel, lineup.judge(preset, panel), return_exceptions=True)
            if isinstance(found[0], BaseException):  # The panel's trouble is the one to report first.
                raise found[0]
            if isinstance(found[1], BaseException):
                raise found[1]
            seats, judge = found[0], found[1]
        writer = judge or seats[0]
        if request.client_tools and not writer.backend.abilities.function_calls:
            raise UsageError(
                f"A request with tools needs a direct or Anthropic model to hold them, and {writer.ref} is neither. "
                "Configure a provider with a key, and name one of its models as the judge."
            )
        return seats, judge

    async def _stand_ins(self, lineup: Lineup, run: Run, preset: Preset) -> list[Seat]:
        """A saved run's panelists, as far as they can still be reached."""
        if not any(reply.ok for reply in run.panel):
            raise UsageError(f"No panelist answered in run {run.id}, so there is nothing to judge. Ask again.")
        seats = []
        for spec in preset.panel or [SeatSpec(reply.model) for reply in run.panel]:
            with suppress(UsageError):
                seats += await lineup.panel(Preset("", panel=(spec,)))
        return seats

    async def _equipped(
        self, plan: Plan, preset: Preset, talk: Conversation, folder: Path | None, notes: list[str]
    ) -> Plan:
        """The plan with its evidence sources and panel tools."""
        request, level = plan.request, self._config.settings.panel_tools
        if preset.search or preset.knowledge:
            plan = replace(plan, sources=self._tools().sources(preset))
        if request.mode != "research" or level == "none" or plan.solo:
            if (folder and not request.verify) or request.web:
                notes.append(
                    "Panelists have no tools in this run, so --dir and --web do nothing. Attach files with -f."
                )
            return plan
        has_url = any(re.search("https?://", text, re.IGNORECASE) for text in talk.typed)
        worth_tools = folder or has_url or preset.search or any(name in self._config.env for name in SEARCH_VARIABLES)
        exclusions = Exclusions(request.exclude, request.cwd or Path.cwd())
        if worth_tools and any(seat.backend.abilities.function_calls for seat in plan.panel):
            plan = replace(plan, tools=self._tools().tools(talk.typed, folder, plan.sources, exclusions))
        if not request.remote and any(seat.backend.abilities.own_tools for seat in plan.panel):
            access = _own_tools(plan, level == "all", has_url, folder, notes)
            if access.folder:
                hidden = await asyncio.to_thread(hidden_paths, access.folder, self._config.real_env, exclusions)
                access = replace(access, hidden=hidden)
            plan = replace(plan, access=access)
        toolless = [
            s.ref for s in plan.panel if not (s.backend.abilities.function_calls or s.backend.abilities.own_tools)
        ]
        if folder and toolless:
            notes.append(f"{', '.join(toolless)} cannot read --dir. Attach what matters with -f.")
        return plan

    def _tools(self) -> "Toolbox":
        from openprism.evidence.toolbox import Toolbox

        self._toolbox = self._toolbox or Toolbox(self._config, self._http)
        return self._toolbox

    async def aclose(self) -> None:
        if self._toolbox:
            await self._toolbox.aclose()


def _validate(request: Request) -> None:
    if request.mode not in ("research", "code", "bakeoff"):
        raise UsageError(f'"{request.mode}" is not a mode. Choose research or code.')
    if request.max_cost is not None and not 0 <= request.max_cost < math.inf:
        raise UsageError("The cost ceiling must be a number of US dollars, zero or more.")
    if request.verify is not None and (request.mode != "code" or not request.verify.strip()):
        raise UsageError('--verify takes a command and needs code mode, as in: --mode code --verify "pytest -q"')
    if request.target and not request.verify:
        raise UsageError("--target says where --verify puts the code. Add --verify, or leave --target out.")
    if isinstance(request.files, str | Path) or isinstance(request.exclude, str):
        raise UsageError('files and exclude each take a list, as in files=["a.py"].')


def _folder(request: Request) -> Path | None:
    if request.dir is None:
        return None
    if not str(request.dir).strip():
        raise UsageError("The folder's path is empty, as when a variable is not set. For this folder, write a dot.")
    folder = inside((request.cwd or Path.cwd()) / expanded(request.dir), request.roots, str(request.dir))
    if not folder.is_dir():
        raise UsageError(f"{request.dir} is not a folder. Give --dir a folder, or attach a file with -f.")
    if is_secret(folder / "any"):
        raise UsageError(f"{request.dir} is a folder of secrets, so no model may read it.")
    return folder


def _own_tools(plan: Plan, everything: bool, has_url: bool, folder: Path | None, notes: list[str]) -> Access:
    if plan.max_cost is not None:
        if everything or has_url or folder or plan.request.web:
            notes.append("opencode's tools are off, because its own tool loop cannot be kept under a cost ceiling.")
        return Access()
    if everything:
        notes.append("Warning: OPENPRISM_PANEL_TOOLS=all lets panelists run commands and change files as you.")
        return Access(web=True, folder=folder, everything=True)
    # Its fetch goes to any URL, so it could carry out whatever the panelist has read.
    web = plan.request.web or not plan.inputs.settings.private
    if has_url and not web:
        notes.append("opencode's web tools are off, because panelists can see your files. Add --web to allow both.")
    return Access(web=web, folder=folder)


def _seat_notes(plan: Plan) -> Sequence[str]:
    seats = () if plan.answers else plan.panel
    too_small = [(role, seat, why) for role, seat in paid_seats(plan) if (why := overflow(plan, seat))]
    if too_small and plan.request.mode == "bakeoff":  # It needs all three.
        raise UsageError(f"{too_small[0][1].ref} cannot take this bake-off. {too_small[0][2]}")
    notes = [
        f"{seat.ref} {'cannot judge this, so a panelist will' if role == 'judge' else 'will not be called'}. {why}"
        for role, seat, why in too_small
    ]
    if any(seat.model.tiny for seat in (*seats, *filter(None, [plan.judge]))):
        notes.append("Small local models give weak answers: they show how OpenPrism works, not what it can do.")
    if plan.request.mode == "bakeoff" and plan.judge and any(seat.model == plan.judge.model for seat in plan.panel):
        notes.append(f"The judge, {plan.judge.ref}, is one of the two. It sees no names, but may favour itself.")
    return notes
