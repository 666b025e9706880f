"""The models that an account was refused, kept on disk so that later runs do not seat them."""

import hashlib
import time
from collections.abc import Iterable
from pathlib import Path

from openprism.backends import disk_cache
from openprism.backends.facts import number
from openprism.core.backend import Backend, Reason
from openprism.core.model import Model

_QUOTA_SECONDS = 3600.0
"""Credit is soon added, and quotas reset."""


class Refusals:
    """One file for each account, which maps a model's id to the time until which it is passed over."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def add(self, backend: Backend, model: Model, reason: Reason) -> None:
        file = self._file(backend, model.provider)
        seconds = _QUOTA_SECONDS if reason == "no_credit" else disk_cache.DAY
        disk_cache.write(file, _in_force(file) | {model.id: time.time() + seconds})

    def among(self, backend: Backend, providers: Iterable[str]) -> set[str]:
        """The refs that these providers have refused of late."""
        return {f"{name}/{model_id}" for name in providers for model_id in _in_force(self._file(backend, name))}

    def _file(self, backend: Backend, provider: str) -> Path:
        account = hashlib.sha256(backend.account(provider).encode()).hexdigest()[:16]
        return self._folder / f"refusals-{account}.json"


def _in_force(file: Path) -> dict[str, float]:
    saved, _ = disk_cache.read(file)
    if not isinstance(saved, dict):
        return {}
    return {model_id: until for model_id, until in saved.items() if (number(until) or 0) > time.time()}
