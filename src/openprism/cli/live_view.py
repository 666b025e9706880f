"""A run in a terminal: a live row for each panelist, then the analysis, then the answer as Markdown."""

import asyncio
import sys
import time
from dataclasses import dataclass

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.segment import SegmentLines
from rich.table import Table
from rich.text import Text

from openprism.cli.markdown import MarkdownStream
from openprism.cli.output import one_line, safe
from openprism.cli.plain_view import PlainView
from openprism.core import events
from openprism.core.results import Reply
from openprism.core.wording import failure_line

_FRAME_SECONDS = 0.08
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


@dataclass(slots=True)
class _Row:
    reply: Reply
    state: str = "waiting"
    characters: int = 0

    @property
    def done(self) -> bool:
        return self.reply.ok or self.reply.reason is not None

    @property
    def tokens(self) -> str:
        reported = self.reply.output_tokens
        if not (reported or self.characters):
            return ""
        if reported is None:
            return f"~{self.characters // 4:,} tok"
        return f"{reported:,} tok"


class LiveView(PlainView):
    """Events only change state; a timer draws it, so a quick model costs no more frames than a slow one."""

    def __init__(self, as_json: bool) -> None:
        super().__init__(as_json)
        self._console = Console(stderr=True, highlight=False, markup=False, emoji=False)
        self._live = Live(
            console=self._console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self._markdown = MarkdownStream() if sys.stdout.isatty() else None
        self._out = Console(highlight=False, markup=False, emoji=False)
        self._blocks: list[RenderableType] = []
        self._rows: list[_Row] = []
        self._status = ""
        self._writing = False
        self._started = time.monotonic()
        self._timer: asyncio.TimerHandle | None = None

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.SeatText(int(seat), text, thinking) if self._rows:
                self._rows[seat].state = "thinking" if thinking else "writing"
                self._rows[seat].characters += len(text)
            case events.SeatTool(int(seat), name, detail) if self._rows:
                self._rows[seat].state = f"{name} {detail}"
            case events.SeatStatus(int(seat), text) if self._rows:
                self._rows[seat].state = text
            case events.SeatRetrying(int(seat), error, _) if self._rows:
                self._rows[seat].state = f"retrying: {error}"
                self._rows[seat].characters = 0
            case events.SeatFinished(int(seat), reply) if self._rows:
                self._rows[seat].reply = reply
            case events.Graded():
                self._settle_rows()
            case events.SeatStatus(None, text):
                self._status = f"The judge: {text}"
                return
            case events.JudgeStarted(model):
                self._status = f"{model} is judging"
            case events.Finished():
                self._settle_rows()
                self._stop()
        super().__call__(event)

    def begin(self, started: events.Started) -> None:
        self._rows = [_Row(reply) for reply in started.run.panel]
        self._status = f"Judge: {started.judge}." if started.judge else ""
        if sys.platform != "win32" and self._markdown and len(self._rows) > 1:
            self._status += " Enter stops waiting for the rest."
        self._live.start()
        self._frame()

    def progress(self, text: str) -> None:
        if not self._rows:  # The rows show a panelist's progress, which leaves the judge's.
            self.line(text, "yellow")

    def line(self, text: str, style: str = "") -> None:
        first, *rest = Text(safe(text), style).wrap(self._console, max(20, self._console.width - 2))
        self._console.print(Text("\n  ").join([first, *rest]))

    def answer(self, text: str) -> None:
        if not self._writing:
            self._writing = True
            self._settle_rows()
            self._console.print()
        if self._markdown:
            self._blocks += self._markdown.feed(safe(text))
        else:
            self._stop()  # Whatever reads the pipe may write to this screen.
            super().answer(text)

    def close_answer(self) -> None:
        self._writing = False
        if self._markdown:
            self._blocks += self._markdown.finish()
            self._flush_blocks()
            self._console.print()
        else:
            super().close_answer()

    def _flush_blocks(self) -> None:
        if self._blocks:
            self._live.update("", refresh=True)
            console = self._console if self._live.is_started else self._out
            console.print(Group(*self._blocks))
            self._blocks = []

    def _settle_rows(self) -> None:
        """The table stops changing, and stays above what follows."""
        if self._rows:
            table, rows, self._rows = self._table(), self._rows, []
            self._live.update("", refresh=True)
            if len(rows) > 1 or rows[0].done:
                self._console.print(table)
            for row in rows:
                if row.reply.reason and any(other.reply.ok for other in rows):
                    self.line(failure_line(row.reply), "red")
            self._status = ""

    def _stop(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._live.update("")
        self._live.stop()

    def _frame(self) -> None:
        self._flush_blocks()
        self._live.update(self._picture(), refresh=True)
        self._timer = asyncio.get_running_loop().call_later(_FRAME_SECONDS, self._frame)

    def _spinner(self) -> str:
        return _SPINNER[int((time.monotonic() - self._started) / _FRAME_SECONDS) % len(_SPINNER)]

    def _picture(self) -> RenderableType:
        if self._rows:
            return Group(self._table(), Text(safe(self._status), "dim"))
        if self._writing and self._markdown:
            width, height = self._console.size
            room = max(1, height - 2)
            lines = self._console.render_lines(self._markdown.unfinished(room, room * width), pad=False)
            return SegmentLines(lines[-room:], new_lines=True)
        return Text(f"{self._spinner()} {safe(self._status)} {time.monotonic() - self._started:.0f} s", "dim")

    def _table(self) -> Table:
        width = self._console.width
        table = Table.grid(padding=(0, 1))
        for justify in ("left", "left", "left", "right", "right", "left"):
            table.add_column(justify=justify, no_wrap=True)
        names = [_shortened(row.reply.model, max(12, width - 50)) for row in self._rows]
        longest = max(map(len, names))
        for name, row in zip(names, self._rows, strict=True):
            reply = row.reply
            mark, state, style = self._appearance(row)
            seconds = reply.seconds
            if seconds is None:
                seconds = time.monotonic() - self._started
            table.add_row(
                Text(mark, style),
                Text(safe(name)),
                Text(one_line(reply.family, 11), "dim"),
                Text(f"{seconds:.1f} s"),
                Text(row.tokens, "dim"),
                Text(one_line(state, max(10, width - longest - 36)), style),
            )
        return table

    def _appearance(self, row: _Row) -> tuple[str, str, str]:
        """The row's mark, its state in words, and their colour."""
        if not row.done:
            return self._spinner(), row.state, "cyan"
        if not row.reply.ok:
            return "✗", row.reply.reason or "", "red"
        if row.reply.truncated:
            return "✓", "truncated", "yellow"
        return "✓", "done", "green"


def _shortened(ref: str, width: int) -> str:
    """The model's own name says more than its provider and owner, which go first."""
    while len(ref) > width and "/" in ref.removeprefix("…/"):
        ref = "…/" + ref.removeprefix("…/").partition("/")[2]
    return one_line(ref, width)
