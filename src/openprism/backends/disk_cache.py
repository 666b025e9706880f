"""Small JSON files that only save time. One that is missing, damaged or unwritable is a miss."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

DAY = 86400.0


def read(path: Path) -> tuple[Any, float]:
    """The content and its age in seconds."""
    try:
        return json.loads(path.read_bytes()), abs(time.time() - path.stat().st_mtime)
    except (OSError, ValueError):
        return None, float("inf")


def write(path: Path, content: Any) -> None:
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps(content, separators=(",", ":")), encoding="utf-8")
        draft.replace(path)
