"""A run as plain lines: the answer streams to stdout, and the rest goes to stderr."""

from openprism.cli.output import say, show, show_json
from openprism.engine import events
from openprism.engine.analysis import KINDS
from openprism.engine.results import Run
from openprism.engine.summary import check_line, drafts, footer, grade_line, reply_line


class PlainView:
    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self._names: dict[int | None, str] = {}
        self._answering = False
        self._later: list[str] = []

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.SeatText():
                pass
            case events.AnswerText(text):
                if not self.as_json:
                    self._answering = True
                    self.answer(text)
            case events.Started(run, judge):
                self._names = {None: "the judge", **dict(enumerate(reply.model for reply in run.panel))}
                self.begin(run, judge)
                for note in run.notes:
                    self._tell(f"Note: {note}", "yellow")
            case events.SeatTool(seat, name, detail):
                self.progress(f"{self._names[seat]}: {name} {detail[:200]}")
            case events.SeatStatus(seat, text):
                self.progress(f"{self._names[seat]}: {text}")
            case events.SeatRetrying(seat, error, wait):
                self.progress(f"{self._names[seat]}: trying again in {wait:.1f} s. {error[:200]}")
            case events.SeatFinished(seat, reply) if seat is not None and not self._answering:
                self.progress(reply_line(reply))
            case events.SeatChecked(_, reply):
                self._tell(check_line(reply), "green" if reply.verified else "red")
            case events.JudgeStarted():
                if self._answering:
                    self._end_answer()
                    self._tell("That answer broke off. Starting again.", "yellow")
            case events.AnalysisPoint(kind, text):
                self._tell(f"{KINDS[kind]}: {text}", "dim")
            case events.Noted(text):
                self._tell(f"Note: {text}", "yellow")
            case events.Finished(run):
                self._finish(run)

    def begin(self, run: Run, judge: str | None) -> None:
        self.line(f"Panel: {', '.join(reply.model for reply in run.panel)}. Judge: {judge or 'none'}.")

    def progress(self, text: str) -> None:
        self.line(text)

    def line(self, text: str, style: str = "") -> None:
        say(text)

    def answer(self, text: str) -> None:
        show(text, end="")

    def close_answer(self) -> None:
        show("")

    def _tell(self, text: str, style: str) -> None:
        """Both streams may share a screen or a file, so nothing is said in the middle of the answer."""
        if self._answering:
            self._later.append(text)
        else:
            self.line(text, style)

    def _end_answer(self) -> None:
        self._answering = False
        self.close_answer()
        while self._later:
            self.line(self._later.pop(0), "yellow")

    def _finish(self, run: Run) -> None:
        # Answers that were paid for are shown even when nothing will judge them.
        if run.status == "interrupted" and not self._answering and any(reply.ok for reply in run.panel):
            self(events.AnswerText(f"UNJUDGED: {run.error}\n\n{drafts(run.panel)}"))
        if self._answering:
            self._end_answer()
        if self.as_json:
            show_json(run.to_dict())
        for source in run.sources:
            self.line(f"Source: {source}", "dim")
        if run.files:
            self.line(f"Files: {', '.join(file.path for file in run.files)}")
        self.line(grade_line(run), {"full": "bold green", "degraded": "bold yellow", "stop": "bold red"}[run.grade])
        self.line(footer(run), "dim")
        if run.error and run.status != "interrupted":
            self.line(f"Error: {run.error}", "red")
