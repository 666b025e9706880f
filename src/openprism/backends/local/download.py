"""Getting a model's files from Hugging Face into its usual cache. Runs in the model's process."""

import json
import re
import shutil
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub import constants, errors
from huggingface_hub.utils import tqdm

from openprism.backends.local.protocol import Send
from openprism.core.backend import CallError, Note, Status

_INDEX = "model.safetensors.index.json"
_WEIGHTS = re.compile(r"model(?:\.safetensors)?(?:-\d+-of-\d+)?\.safetensors")
_DESCRIPTIONS = (
    "config.json",
    "generation_config.json",
    _INDEX,
    "chat_template.jinja",
    "tokenizer_config.json",
    "tokenizer.json",
    "special_tokens_map.json",
    "added_tokens.json",
)
_WITHOUT_TOKENIZER_JSON = ("tokenizer.model", "vocab.json", "merges.txt")
_STEP_PERCENT = 20
_SOONEST_SECONDS, _LATEST_SECONDS = 0.3, 5


def fetched(model_id: str, send: Send, check: Callable[[Path], None]) -> Path:
    """The model's folder. One that is already whole costs no request. `check` may reject it before the large files."""
    config = hub.try_to_load_from_cache(model_id, "config.json")
    if isinstance(config, str) and _whole(Path(config).parent):
        return Path(config).parent
    # Unwinding lets the library delete its part of a file, which it would never resume.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        return _download(model_id, send, check)
    except CallError:
        raise
    except Exception as error:
        raise _explained(model_id, error) from None
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _whole(folder: Path) -> bool:
    """The weights are fetched last, so they stand for the rest."""
    index = folder / _INDEX
    weights = ["model.safetensors"]
    if index.is_file():
        weights = json.loads(index.read_bytes())["weight_map"].values()
    return all((folder / name).is_file() for name in {"tokenizer_config.json", *weights})


def _download(model_id: str, send: Send, check: Callable[[Path], None]) -> Path:
    sizes = {entry.path: entry.size for entry in hub.list_repo_tree(model_id) if isinstance(entry, hub.RepoFile)}
    weights = list(filter(_WEIGHTS.fullmatch, sizes))
    if not weights or "config.json" not in sizes:
        raise CallError(
            "unknown_model",
            f"{model_id} has no transformers model with safetensors weights, and no other kind is loaded.",
            hint="For GGUF files, run llama-server or Ollama and add it to providers.json.",
        )
    wanted = list(_DESCRIPTIONS)
    if "tokenizer.json" not in sizes:
        wanted += _WITHOUT_TOKENIZER_JSON
    small = [name for name in wanted if name in sizes]
    missing = {name for name in (*small, *weights) if not isinstance(hub.try_to_load_from_cache(model_id, name), str)}
    total = sum(sizes[name] for name in missing)
    cache = Path(constants.HF_HUB_CACHE)
    cache.mkdir(parents=True, exist_ok=True)
    if total > (free := shutil.disk_usage(cache).free):
        raise CallError(
            "upstream",
            f"It needs {_size(total)} and {cache} has {_size(free)} free.",
            hint="Make room, or set HF_HOME.",
        )
    send(Note(f"Downloading {model_id} ({_size(total)}) from Hugging Face, once."))
    progress = _Progress(total, send)

    def get(name: str) -> Path:
        path = hub.hf_hub_download(model_id, name, tqdm_class=progress.bar())
        if name in missing:
            progress.finished += sizes[name]
        return Path(path).parent

    folder = [get(name) for name in small][-1]
    check(folder)
    for name in weights:
        get(name)
    return folder


class _Progress:
    """Whole percents, seldom enough for a log and often enough to show that a slow line is alive."""

    def __init__(self, total: int, send: Send) -> None:
        self._total = total
        self._send = send
        self.finished = 0
        self._tell(0)

    def _tell(self, percent: int) -> None:
        self._percent, self._at = percent, time.monotonic()
        self._send(Status(f"{percent}% downloaded"))

    def reached(self, of_this_file: int) -> None:
        percent = min(100, (self.finished + of_this_file) * 100 // max(1, self._total))
        wait = _SOONEST_SECONDS if percent - self._percent >= _STEP_PERCENT else _LATEST_SECONDS
        if percent > self._percent and time.monotonic() - self._at >= wait:
            self._tell(percent)

    def bar(self) -> type:
        """A progress bar is the library's only way to report."""
        reached = self.reached

        class Bar(tqdm):  # type: ignore[misc]
            """Stands in for tqdm, to pass on a download's progress."""

            def __init__(self, **options: Any) -> None:
                super().__init__(**options | {"disable": True})

            def update(self, n: int = 1) -> None:
                self.n += n
                reached(int(self.n))

        return Bar


def _size(count: int) -> str:
    if count >= 1e9:
        return f"{count / 1e9:.1f} GB"
    return f"{max(1, count / 1e6):.0f} MB"


def _explained(model_id: str, error: Exception) -> CallError:
    if isinstance(error, errors.GatedRepoError):
        return CallError("auth", f"{model_id} is gated.", hint="Accept its terms on Hugging Face, and set HF_TOKEN.")
    if isinstance(error, errors.OfflineModeIsEnabled):
        return CallError("upstream", f"{model_id} is not downloaded yet.", hint="Unset HF_HUB_OFFLINE for one run.")
    if isinstance(error, errors.HfHubHTTPError) and (code := error.response.status_code) in (401, 403, 404):
        return CallError(
            "unknown_model",
            f"Hugging Face does not serve {model_id} (HTTP {code}).",
            hint=f"Check the id, or set HF_TOKEN if it is private. For a folder, write local/./{model_id}.",
        )
    return CallError(
        "upstream",
        f"The download failed ({type(error).__name__}: {error}).",
        hint="Check the network and the disk, and retry.",
    )
