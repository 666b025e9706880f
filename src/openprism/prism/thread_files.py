"""The material of a thread: each file once, and for a follow-up as it is now."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from openprism.base.redaction import Redactor
from openprism.core.messages import FileRef, Image, Material
from openprism.errors import UsageError
from openprism.evidence.files.attachments import Attachments
from openprism.history.runs import Turn


@dataclass(slots=True)
class _Item:
    turn: int
    content: Material | Image
    file: FileRef | None
    changed: bool
    """It took the place of an earlier turn's copy."""


class ThreadFiles:
    """Which turn holds each attachment. One that has not changed stays where it was, for providers' prompt caches."""

    def __init__(self, turns: Sequence[Turn], redactor: Redactor) -> None:
        self._redactor = redactor
        self._items: dict[object, _Item] = {}
        self._new_turn = len(turns)
        self.unreadable: list[str] = []
        """Their last copies are sent."""
        self.excluded: list[str] = []
        for number, turn in enumerate(turns):
            self._drop(turn.inputs.excluded)
            self._put(number, (*turn.inputs.material, *turn.inputs.images), turn.inputs.files)

    def add_turn(self, attached: Attachments, images: Sequence[Image]) -> None:
        """Add the new turn's attachments, and read every earlier file again."""
        files = [item.file for item in self._items.values() if item.file]
        self.excluded = [file.path for file in files if attached.exclusions.match(file.path)]
        self._drop(self.excluded)
        contents: list[Material | Image] = [*attached.material, *images, *attached.images]
        fresh = self._put(self._new_turn, map(self._redacted, contents), attached.files)
        for key, item in list(self._items.items()):
            if key not in fresh:
                self._refresh(item, attached)

    def material(self, turn: int) -> tuple[Material, ...]:
        return tuple(content for content in self.contents(turn) if isinstance(content, Material))

    def shown(self, turn: int, project: Path | None) -> tuple[Material, ...]:
        """The material as models see it: a project's files by their paths from its root."""
        items = (item for item in self._items.values() if item.turn == turn)
        return tuple(
            self._named_from(project, item.content, item.file) for item in items if isinstance(item.content, Material)
        )

    def changed(self, turn: int) -> list[str]:
        return [item.content.label for item in self._items.values() if item.turn == turn and item.changed]

    def paths(self) -> list[Path]:
        return [Path(item.file.path) for item in self._items.values() if item.file]

    def _named_from(self, project: Path | None, material: Material, file: FileRef | None) -> Material:
        if project is None or file is None:
            return material
        path = Path(file.path)
        if not path.is_relative_to(project):
            return replace(material, label=f"{material.label} (outside the project)")
        label = path.relative_to(project).as_posix()
        if file.lines:
            label += f":{file.lines[0]}-{file.lines[1] or ''}"
        return replace(material, label=self._redactor.text(label))

    def images(self, turn: int) -> tuple[Image, ...]:
        return tuple(content for content in self.contents(turn) if isinstance(content, Image))

    def files(self, turn: int) -> dict[str, FileRef]:
        return {item.content.label: item.file for item in self._items.values() if item.turn == turn and item.file}

    def contents(self, turn: int | None = None) -> list[Material | Image]:
        return [item.content for item in self._items.values() if turn in (None, item.turn)]

    def _drop(self, paths: Sequence[str]) -> None:
        self._items = {key: item for key, item in self._items.items() if not (item.file and item.file.path in paths)}

    def _put(self, turn: int, contents: Iterable[Material | Image], files: Mapping[str, FileRef]) -> set[object]:
        keys: set[object] = set()
        for content in contents:
            file = files.get(content.label)
            key = (file.path, file.lines) if file else content
            keys.add(key)
            earlier = self._items.get(key)
            if earlier and earlier.content == content:
                continue
            changed = bool(earlier and earlier.turn < turn and earlier.content.label == content.label)
            self._items[key] = _Item(turn, content, file, changed)
        return keys

    def _refresh(self, item: _Item, attached: Attachments) -> None:
        content = item.content
        if item.file:
            try:
                content = self._redacted(attached.read_again(content.label, item.file))
            except (OSError, UsageError):
                self.unreadable.append(content.label)
            self._put(self._new_turn, [content], {content.label: item.file})
        attached.count(content)

    def _redacted(self, content: Material | Image) -> Material | Image:
        if isinstance(content, Image):
            return content
        return Material(self._redactor.text(content.label), self._redactor.text(content.text))
