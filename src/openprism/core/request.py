"""What a front asks for (`Request`), and what the engine runs once every name is looked up (`Plan`)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from openprism.core.backend import Access, Seat
from openprism.core.messages import FileRef, Image, Material, Message, Params, ToolSpec
from openprism.core.presets import Preset, PresetMode, SeatSpec
from openprism.core.results import Attached, Check, Mode, Reply


@dataclass(frozen=True, slots=True)
class Request:
    """A field that is None takes its value from the preset or the settings."""

    question: str = ""
    messages: tuple[Message, ...] = ()
    """A whole conversation, in place of `question`."""
    mode: Mode | None = None
    """The default is the thread's, or else research."""
    preset: Preset | None = None
    panel: str | Sequence[str | SeatSpec] | None = None
    """A preset's name, `auto`, or refs. Refs replace the panel of `preset`."""
    judge: str | SeatSpec | None = None
    judged: bool = True
    backend: str | None = None
    params: Params = field(default_factory=Params)
    """For the panel, under each seat's own. `response_format` goes to whoever writes the answer."""

    files: Sequence[str | Path] = ()
    exclude: Sequence[str] = ()
    """Patterns, as in .gitignore, for files that are neither attached nor readable in `dir`."""
    question_is_material: bool = False
    """The question was piped in, so it may hold whatever a file would."""
    material: Sequence[Material] = ()
    images: Sequence[Image] = ()
    dir: str | Path | None = None
    web: bool = False
    cwd: Path | None = None
    """Where relative paths start. The default is the working directory."""
    roots: Sequence[Path] | None = None
    """If set, `files` and `dir` stay inside these, and secret files are refused even by name."""
    continue_from: str | None = None
    """A run's id, a unique prefix, `last`, or `.` for the last run in the repository of `cwd`."""
    rejudge: str | None = None
    """A saved run whose answers are judged again."""
    verify: str | None = None
    target: str | None = None

    fast: bool | None = None
    max_cost: float | None = None
    streamed: bool = False
    """Answer text cannot be taken back once sent, so a judge that fails after that is not tried again."""
    save: bool = True

    remote: bool = False
    """The caller is not the operator: only configured providers, no files, and no backend's own tools."""
    client_tools: tuple[ToolSpec, ...] = ()
    """Functions that the caller runs. The judge holds them, and its calls end the run."""
    tool_choice: str | None = None
    advice: tuple[Reply, ...] = ()
    """The panel's answers from earlier in this user turn. With these, no panel is called."""
    seed: str | None = None
    """Fixes the judge's order and fence, which keeps its prompt the same across the tool turns of one user turn."""
    via: str | None = None


class ToolResult(NamedTuple):
    text: str
    sources: tuple[str, ...] = ()


class Tool(Protocol):
    @property
    def spec(self) -> ToolSpec: ...

    async def run(self, arguments: Mapping[str, Any]) -> ToolResult:
        """Raises OpenPrismError with a message for the model."""


class Verifier(Protocol):
    @property
    def command(self) -> str: ...

    @property
    def target(self) -> str | None: ...

    async def check(self, answer: str) -> Check:
        """Run the command on the files in `answer`. An answer that cannot be run is a failed check."""

    async def check_untouched(self) -> Check:
        """Run the command on the project as it is."""


class Source(Protocol):
    """Evidence that is gathered before the panel starts."""

    @property
    def name(self) -> str: ...

    async def gather(self, question: str) -> str:
        """Raises OpenPrismError, which is noted in the run and never enters a prompt."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ThreadSettings:
    """What a follow-up or a rejudge takes over from a run."""

    panel: tuple[SeatSpec, ...] = ()
    judge: SeatSpec | None = None
    backend: str | None = None
    backend_chosen: bool = False
    default_panel: bool = False
    """Nobody named these seats. The same goes for `default_judge`."""
    default_judge: bool = False
    preset_mode: PresetMode = "fusion"
    private: bool = True
    """Some turn holds the user's material."""


@dataclass(frozen=True, slots=True, kw_only=True)
class TurnInputs:
    """What is stored beside a run, so that it can be continued or judged again."""

    material: tuple[Material, ...] = ()
    images: tuple[Image, ...] = ()
    files: Mapping[str, FileRef] = field(default_factory=dict)
    """By label."""
    excluded: tuple[str, ...] = ()
    """Paths of earlier turns' files that are left out from this turn on."""
    settings: ThreadSettings = field(default_factory=ThreadSettings)


@dataclass(frozen=True, slots=True)
class Plan:
    id: str
    request: Request
    question: str
    messages: tuple[Message, ...]
    """The conversation. `material` and `images` join its last user message."""
    panel: tuple[Seat, ...]
    judge: Seat | None
    """None returns the panel's answers as they are, or with `solo` the one seat's answer."""
    floor: int
    timeout: float
    """Seconds for each panelist, retries included."""
    judge_timeout: float
    max_tokens: int
    total_timeout: float | None = None
    solo: bool = False
    strict: bool = False
    fast: bool = False
    max_cost: float | None = None
    material: tuple[Material, ...] = ()
    images: tuple[Image, ...] = ()
    sources: tuple[Source, ...] = ()
    tools: tuple[Tool, ...] = ()
    """For panelists that make function calls."""
    access: Access = field(default_factory=Access)
    """For panelists whose backend has tools of its own."""
    verifier: Verifier | None = None
    answers: tuple[Reply, ...] = ()
    """Answers already paid for. With these, `panel` only supplies stand-in judges."""
    preset: str | None = None
    parent: str | None = None
    rejudged: str | None = None
    attached: tuple[Attached, ...] = ()
    inputs: TurnInputs = field(default_factory=TurnInputs)
    notes: tuple[str, ...] = ()
