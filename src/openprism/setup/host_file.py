"""A host's config file: read as it is, backed up, and replaced in one step."""

import codecs
import os
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path

from openprism.errors import ConfigError
from openprism.setup.editable import Editable, Unreadable


@dataclass(frozen=True, slots=True)
class HostFile:
    path: Path
    raw: bytes | None
    """None if there is no such file."""

    @classmethod
    def read(cls, path: Path) -> "HostFile":
        try:
            return cls(path, path.read_bytes())
        except FileNotFoundError:
            return cls(path, None)
        except OSError as error:
            raise ConfigError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from None

    def syntax(self) -> type[Editable]:
        if self.path.suffix == ".toml":
            from openprism.setup.toml_text import TomlText

            return TomlText
        from openprism.setup.jsonc_text import JsoncText

        return JsoncText

    def parse(self) -> Editable:
        try:
            return self.syntax()((self.raw or b"").decode("utf-8-sig"))
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise ConfigError(f"{self.path}, line {line}: not UTF-8 text. Save it as UTF-8.") from None
        except Unreadable as error:
            raise ConfigError(f"{self.path}, {error}. The file was left alone: mend it, then try again.") from None

    def earlier(self) -> Iterator[Editable]:
        """What its backups hold, the newest first."""
        for backup in reversed(list(takewhile(Path.exists, self._backup_names()))):
            with suppress(ConfigError):
                yield HostFile(self.path, HostFile.read(backup).raw).parse()

    def replace(self, text: str) -> Path | None:
        """Write the text, and say where the old file is kept."""
        mark = codecs.BOM_UTF8 if (self.raw or b"").startswith(codecs.BOM_UTF8) else b""
        target = Path(os.path.realpath(self.path))  # A link stays a link.
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            old = None if self.raw is None else target.stat()
            if old and not os.access(target, os.W_OK):
                raise PermissionError(0, "it is read-only")
            handle, name = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
            draft = Path(name)
            try:
                _fill(handle, draft, mark + text.encode(), old)
                backup = self._back_up(old) if old else None
                # Claude Code keeps its state in the same file, and may have saved it meanwhile.
                if HostFile.read(self.path) != self:
                    raise ConfigError(
                        f"{self.path} changed while it was being edited, so it was left alone. Try again."
                    )
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)
        except OSError as error:
            raise ConfigError(
                f"Cannot write {self.path}: {error.strerror}. It is unchanged. "
                "Check its permissions, or use --print and paste the block in yourself."
            ) from None
        return backup

    def delete(self) -> None:
        try:
            self.path.unlink()
        except OSError as error:
            raise ConfigError(f"Cannot delete {self.path}: {error.strerror}. Check its permissions.") from None

    def _backup_names(self) -> Iterator[Path]:
        # Beside the link, not its target: that may be in a dotfiles repository.
        return (Path(f"{self.path}.bak" + f".{number}" * bool(number)) for number in count())

    def _back_up(self, old: os.stat_result) -> Path:
        backup = next(name for name in self._backup_names() if not os.path.lexists(name))
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
        _fill(os.open(backup, flags, 0o600), backup, self.raw or b"", old)
        return backup


def _fill(handle: int, path: Path, content: bytes, like: os.stat_result | None) -> None:
    with open(handle, "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(handle)
    if like:
        if sys.platform != "win32":
            with suppress(PermissionError):
                os.chown(path, like.st_uid, like.st_gid)
        path.chmod(stat.S_IMODE(like.st_mode))
