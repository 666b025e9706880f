"""The project as one code run sees it."""

import os
import stat
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from threading import RLock
from typing import NamedTuple

from openprism.base.redaction import HIDDEN, Redactor
from openprism.base.secret_files import holds_private_key
from openprism.base.text import encoding_of, is_binary, plain_text
from openprism.core.changes import Change, EditError
from openprism.core.results import SolutionFile
from openprism.errors import UsageError
from openprism.verify.apply import planned_writes, write
from openprism.verify.edits.applier import apply_reply
from openprism.verify.edits.draft import Draft
from openprism.verify.line_ends import draft_of, text_of
from openprism.verify.patch import file_patch, hunks_between, parse_patch, patch_size, with_own_patch
from openprism.verify.project import digest
from openprism.verify.project_paths import ProjectPaths
from openprism.verify.shown_text import ShownText
from openprism.verify.solution import new_mode

_LARGEST_FILE = 20_000_000


class _Original(NamedTuple):
    data: bytes
    mode: int

    @property
    def text(self) -> str:
        return self.data.decode(encoding_of(self.data))


class Workspace:
    """Keeps each file as it first read it, so every reply is applied to the same text. Safe to use from threads."""

    def __init__(
        self,
        root: Path,
        env: Mapping[str, str],
        redactor: Redactor,
        shown: ShownText,
        *,
        attached: Iterable[Path] = (),
        target: str | None = None,
        private: Collection[Path] = (),
    ) -> None:
        """`attached` are the files that were sent, whole or in part. `private` are secret whatever their names."""
        self._paths = ProjectPaths(root, env)
        self.root = self._paths.root
        self._redactor = redactor
        self._shown = shown
        self._private = {Path(os.path.realpath(path)) for path in private}
        self._lock = RLock()
        self._originals: dict[str, _Original | None] = {}
        self._read_whole: set[str] = set()
        # Read now, so that a file that changes while the models write is not taken for the one that they saw.
        sent = {self._pin(path) for path in attached}
        self._only_file = sent.pop() if len(sent) == 1 else None
        try:
            self.target = None if target is None else self.resolve(target)
            if self.target:
                self.draft(self.target)
        except EditError as error:
            raise UsageError(f"--target {error}. Name a source file, by its path from {self.root}.") from None

    def mark_read(self, path: Path, *, whole: bool = True) -> None:
        """Call it when a model's tool reads a file. `path` is absolute, or from the root."""
        with self._lock, suppress(EditError):
            if (relative := self._pin(path)) and whole and self._originals[relative] == self._load(relative):
                self._read_whole.add(relative)

    def change_from(self, reply: str, *, truncated: bool = False, on_top_of: Change | None = None) -> Change:
        """What the reply does to the project, together with `on_top_of`. Raises EditError."""
        with self._lock:
            drafts, prose = apply_reply(
                self._redactor.text(reply),
                self,
                truncated=truncated,
                target=self.target,
                only_file=self._only_file,
                earlier=self._drafts_after(on_top_of) if on_top_of else None,
            )
            return replace(self._change(drafts), prose=prose)

    def lay_over(self, change: Change, copy: Path) -> None:
        """Make the change in a copy of the project, keys included. Raises OpenPrismError if the copy differs."""
        write(planned_writes(change.files, change.patch, copy))

    def resolve(self, name: str, *, removing: bool = False) -> str:
        path = self._paths.resolve(name, removing=removing)
        if self.root / path in self._private:
            raise EditError(f"{name} is a secret file")
        return path

    def draft(self, path: str) -> Draft | None:
        if (original := self._original(path)) is None:
            return None
        if holds_private_key(original.data):
            raise EditError(f"{path} is a secret file")
        with suppress(UnicodeDecodeError):
            if not is_binary(original.data):
                return replace(self._hidden(path, original.text), origin=path)
        raise EditError(f"{path} is not UTF-8 text, and writing it would damage its other characters")

    def was_shown(self, path: str) -> bool:
        original = self._original(path)
        return original is not None and (path in self._read_whole or self._shown.includes(plain_text(original.data)))

    def _pin(self, path: Path) -> str | None:
        real = Path(os.path.realpath(self.root / path))
        if real.is_relative_to(self.root):
            relative = real.relative_to(self.root).as_posix()
            with suppress(EditError):
                self._original(relative)
                return relative
        return None

    def _original(self, path: str) -> _Original | None:
        if path not in self._originals:
            self._originals[path] = self._load(path)
        return self._originals[path]

    def _load(self, path: str) -> _Original | None:
        try:
            status = (self.root / path).stat()
            if not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST_FILE:
                raise EditError(f"{path} is not a regular file of at most {_LARGEST_FILE // 1_000_000} MB")
            return _Original((self.root / path).read_bytes(), stat.S_IMODE(status.st_mode))
        except FileNotFoundError:
            return None
        except OSError as error:
            raise EditError(f"{path} cannot be written: {error.strerror}") from None

    def _hidden(self, path: str, text: str) -> Draft:
        try:
            return draft_of(text, self._redactor.text(text))
        except ValueError:
            raise EditError(f"{path} holds a key of several lines, so it cannot be edited") from None

    def _drafts_after(self, change: Change) -> dict[str, Draft | None]:
        drafts: dict[str, Draft | None] = {file.path: None for file in change.files if file.deleted}
        for patch in parse_patch(change.patch, change.files):
            if patch.new_path:
                original = self._original(patch.old_path) if patch.old_path else None
                draft = self._hidden(patch.new_path, patch.applied_to(original.text if original else ""))
                executable = bool((patch.new_mode or 0) & stat.S_IXUSR)
                drafts[patch.new_path] = replace(draft, origin=patch.old_path, executable=executable)
        return drafts

    def _change(self, drafts: Mapping[str, Draft | None]) -> Change:
        files, texts = [], {}
        for path, draft in sorted(drafts.items()):
            if blocked := next((str(up) for up in PurePosixPath(path).parents if draft and drafts.get(str(up))), None):
                raise EditError(f"{path} cannot be written: {blocked} is a file")
            source = self._source(path, drafts)
            original = self._original(source)
            before = original.text if original else ""
            after = text_of(draft, before) if draft else ""
            file = self._file(path, source, draft, after)
            if file.digest != file.replaces or (draft and file.mode != file.old_mode):
                files.append(file)
                texts[path] = before, after
        patch = "".join(self._patch(file, *texts[file.path]) for file in with_own_patch(files))
        size = patch_size(patch)
        return Change(files=tuple(files), patch=patch, added=size.added, removed=size.removed)

    def _source(self, path: str, drafts: Mapping[str, Draft | None]) -> str:
        """The path that the file has before the change."""
        draft = drafts[path]
        if draft and draft.origin and self._original(path) is None and drafts.get(draft.origin) is None:
            return draft.origin
        return path

    def _file(self, path: str, source: str, draft: Draft | None, text: str) -> SolutionFile:
        original, replaced = self._original(source), self._original(path)
        encoding = encoding_of(original.data if original else b"")
        file = SolutionFile(
            path,
            self._redactor.text(text),
            replaces=digest(replaced.data) if replaced else None,
            encoding=encoding,
            shown=self.was_shown(path),
            old_mode=original.mode if original else None,
        )
        if draft is None:
            return replace(file, deleted=True)
        missing = (str(up) for up in reversed(PurePosixPath(path).parents) if not (self.root / up).exists())
        return replace(
            file,
            digest=digest(text.encode(encoding)),
            mode=_mode(original.mode if original else new_mode(text), draft.executable),
            moved_from=None if source == path else source,
            new_folder=next(missing, None),
        )

    def _patch(self, file: SolutionFile, before: str, after: str) -> str:
        patch = file_patch(file, hunks_between(before, after, self._redactor.text))
        if after.count(HIDDEN) > before.count(HIDDEN) or patch.applied_to(before) != after:
            raise EditError(
                f'{file.path} would get "{HIDDEN}" in place of a real key. Do not change, move or copy its line'
            )
        return str(patch)


def _mode(mode: int, executable: bool | None) -> int:
    if executable is None or executable == bool(mode & stat.S_IXUSR):
        return mode
    # Whoever may read it may run it.
    return mode | (mode & 0o444) >> 2 if executable else mode & ~0o111
