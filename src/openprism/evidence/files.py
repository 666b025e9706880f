"""Files, folders and globs as material. Nothing is cut, and whatever is left out is named."""

import base64
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

from openprism.engine.messages import Image, Material
from openprism.engine.secret_files import holds_private_key, is_secret
from openprism.errors import UsageError

MATERIAL_LIMIT = 20_000_000
"""Bytes, over everything that one question brings."""
_HEAD = 8192
_IMAGE_TYPES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg"}
_NAMED_IN_A_NOTE = 12
_WHY = {
    "secret": "secret",
    "binary": "binary or not UTF-8",
    "outside link": "links that leave the folder",
    "folder link": "links to folders",
    "special": "not regular files",
    "unreadable": "unreadable",
}


def expanded(path: str | Path) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 - pathlib's raises for an unknown user


def inside(path: Path, roots: Sequence[Path] | None, shown: str) -> Path:
    """The real path, which must be within `roots` if there are any."""
    real = Path(os.path.realpath(path))
    if roots is not None and not any(real.is_relative_to(root.resolve()) for root in roots):
        project = ", ".join(map(str, roots))
        raise UsageError(f"{shown} is outside the project ({project}). Name a path inside it, or paste the text.")
    return real


def is_binary(head: bytes) -> bool:
    return b"\0" in head[:_HEAD] or head.startswith(b"%PDF-")


class Attachments:
    def __init__(self, cwd: Path, roots: Sequence[Path] | None = None, brought: Iterable[Material] = ()) -> None:
        self._cwd = cwd
        self._roots = roots
        self._seen: set[str] = set()
        self._left_out: dict[str, list[str]] = defaultdict(list)
        self._damaged: list[str] = []
        self._size = 0
        self.material = list(brought)
        self.images: list[Image] = []
        for item in self.material:
            self._count(len(item.text.encode("utf-8", "replace")), item.label)

    @property
    def notes(self) -> list[str]:
        notes = [f"Left out ({_WHY[kind]}): {_some(labels)}." for kind, labels in self._left_out.items()]
        if self._damaged:
            notes.append(f"Bytes that are not UTF-8 were replaced in: {_some(self._damaged)}.")
        return notes

    def add(self, name: str | Path) -> None:
        shown = str(name)
        try:
            path = self._cwd / expanded(name)
            magic = [index for index, part in enumerate(path.parts) if set(part) & set("*?[")]
            if magic and not path.exists():
                # The working directory's own name may hold such a character.
                start = next((index for index in magic if not Path(*path.parts[: index + 1]).exists()), magic[0])
                self._add_folder(Path(*path.parts[:start]), shown, "/".join(path.parts[start:]))
            elif path.is_dir():
                self._add_folder(path, shown, None)
            else:
                self._add_named(path, shown)
        except (OSError, ValueError) as error:
            why = error.strerror if isinstance(error, OSError) else error
            raise UsageError(f"Cannot read {shown}: {why}. Check the path; it starts from {self._cwd}.") from None

    def add_stream(self, label: str, stream: BinaryIO) -> None:
        if self._read(label, stream, 0, secrets=True):
            raise UsageError(f"{label} is not UTF-8 text, PNG or JPEG. Convert it, or save it as UTF-8.")

    def _add_named(self, path: Path, shown: str) -> None:
        real = inside(path, self._roots, shown)
        confined = self._roots is not None
        if confined and real.exists() and not real.is_file():
            raise UsageError(f"{shown} is not a regular file. Name a file or a folder.")
        hidden = confined and (is_secret(path) or is_secret(real))
        kind = "secret" if hidden else self._add_file(str(path), self._label(path), secrets=not confined)
        if kind == "secret":
            raise UsageError(f"{shown} is a secret file, so it is not sent. Paste the part that matters, without keys.")
        if kind:
            raise UsageError(f"{shown} is not UTF-8 text, PNG or JPEG. Convert it, or save it as UTF-8.")

    def _add_folder(self, folder: Path, shown: str, pattern: str | None) -> None:
        from pathspec import GitIgnoreSpec

        from openprism.evidence.walking import walk

        real = inside(folder, self._roots, shown)
        if is_secret(real / "any"):
            raise UsageError(f"{shown} is a folder of secrets, so it is not sent. Name other files.")
        wanted = GitIgnoreSpec.from_lines([f"/{pattern}"], backend="simple") if pattern else None
        base = self._label(folder)
        found = False
        for entry in walk(real):
            if (
                entry.kind == "ignored"
                or entry.relative.endswith(".git")
                or (wanted and not wanted.match_file(entry.relative))
            ):
                continue
            label = entry.relative if base == "." else f"{base}/{entry.relative}"
            try:
                kind = self._add_file(entry.path, label, secrets=False) if entry.kind == "file" else entry.kind
            except OSError:
                kind = "unreadable"
            found = found or not kind
            if kind:
                self._left_out[kind].append(label)
        if not found:
            why = " ".join(self.notes) or "Files that .gitignore lists are left out unless you name them one by one."
            raise UsageError(f"{shown} matches no file that can be sent. {why}")

    def _label(self, path: Path) -> str:
        path = Path(os.path.normpath(path))
        return (path.relative_to(self._cwd) if path.is_relative_to(self._cwd) else path).as_posix()

    def _add_file(self, path: str, label: str, *, secrets: bool) -> str | None:
        if label in self._seen:
            return None
        with open(path, "rb") as file:  # noqa: PTH123 - a Path for each of 10,000 files is slow
            kind = self._read(label, file, os.fstat(file.fileno()).st_size, secrets=secrets)
        if not kind:
            self._seen.add(label)
        return kind

    def _read(self, label: str, file: BinaryIO, size: int, *, secrets: bool) -> str | None:
        """Add it, or return why it is left out."""
        data = file.read(_HEAD)
        media_type = next((kind for magic, kind in _IMAGE_TYPES.items() if data.startswith(magic)), None)
        if not media_type and is_binary(data):
            return "binary"
        self._count(size, label)
        if len(data) == _HEAD:
            data += file.read(MATERIAL_LIMIT - self._size + size + 1)
        self._count(len(data) - size, label)
        if media_type:
            self.images.append(Image(label, f"data:{media_type};base64,{base64.b64encode(data).decode()}"))
        elif not secrets and holds_private_key(data):
            return "secret"
        else:
            text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
            self.material.append(Material(label, text))
            if "\ufffd" in text and "\ufffd".encode() not in data:
                self._damaged.append(label)
        return None

    def _count(self, size: int, label: str) -> None:
        self._size += size
        if self._size > MATERIAL_LIMIT:
            raise UsageError(
                f"With {label}, the material passes the limit of {MATERIAL_LIMIT // 1_000_000} MB. "
                "Attach fewer or smaller files. Nothing was sent."
            )


def _some(labels: Sequence[str]) -> str:
    more = len(labels) - _NAMED_IN_A_NOTE
    return ", ".join(labels[:_NAMED_IN_A_NOTE]) + (f" and {more:,} more" if more > 0 else "")
