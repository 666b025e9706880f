"""Small JSON files that only save time. One that is missing, damaged or unwritable is a miss."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from openprism.base.files import write_atomically

DAY = 86400.0


def read(path: Path) -> tuple[Any, float]:
    """The content and its age in seconds."""
    try:
        return json.loads(path.read_bytes()), abs(time.time() - path.stat().st_mtime)
    except (OSError, ValueError):
        return None, float("inf")


def write(path: Path, content: Any) -> None:
    with suppress(OSError):
        write_atomically(path, json.dumps(content, separators=(",", ":")).encode(), mode=0o666)
