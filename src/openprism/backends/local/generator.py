"""Loading a model with transformers and streaming its reply. Runs in the model's process."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from transformers import CONFIG_MAPPING, AutoModelForCausalLM, AutoTokenizer, TextStreamer

from openprism.backends.local.protocol import Generation, Send
from openprism.core.backend import CallError, End, Note, Status, Text
from openprism.core.tokens import too_long
from openprism.core.usage import Usage

_ONLY_DATA = {"trust_remote_code": False, "local_files_only": True}
_TEMPERATURE = 0.2
"""Where neither the user nor the model's maker sets one: low, but a model seated twice is still sampled twice."""
_LONG_PROMPT = 1000
"""Tokens. From here on, the wait for the first word needs explaining."""
_CORES: int = torch.get_num_threads()


def chat_tokenizer(folder: Path) -> Any:
    """Needs no weights, so a model that could never answer is rejected before they are fetched."""
    kind = json.loads((folder / "config.json").read_bytes()).get("model_type")
    if kind not in CONFIG_MAPPING:
        raise CallError(
            "unknown_model",
            f'transformers does not know the architecture "{kind}", and code that comes with a model is never run.',
            hint="Upgrade transformers, or choose another model.",
        )
    tokenizer = AutoTokenizer.from_pretrained(folder, **_ONLY_DATA)
    if not tokenizer.chat_template:
        raise CallError("unknown_model", "It has no chat template.", hint="Choose an instruct or chat model.")
    return tokenizer


class Generator:
    """A loaded model and its tokenizer."""

    def __init__(self, model_id: str, folder: Path) -> None:
        self._model_id = model_id
        self._tokenizer = chat_tokenizer(folder)
        # Writing is bound by memory traffic, so bfloat16 beats float32 even on a CPU that has to emulate it.
        self._model, report = AutoModelForCausalLM.from_pretrained(
            folder, dtype=torch.bfloat16, use_safetensors=True, output_loading_info=True, **_ONLY_DATA
        )
        if report["missing_keys"]:  # The library would fill them with random numbers.
            raise CallError(
                "unknown_model", f"Its weights lack {min(report['missing_keys'])}.", hint="Get the model again."
            )

    def answer(self, generation: Generation, send: Send, models_at_work: Callable[[], int]) -> None:
        thinking = {}
        if generation.think is not None:
            thinking["enable_thinking"] = generation.think
            if "enable_thinking" not in str(self._tokenizer.chat_template):
                send(Note(f"local/{self._model_id} has no switch for thinking, so effort and think change nothing."))
        inputs = self._tokenizer.apply_chat_template(
            generation.messages, add_generation_prompt=True, return_tensors="pt", return_dict=True, **thinking
        )
        size = inputs["input_ids"].shape[1]
        window = getattr(self._model.config.get_text_config(), "max_position_embeddings", None)
        if window and size >= window:
            raise CallError("too_long", too_long(size, window))
        if size >= _LONG_PROMPT:
            send(Status(f"reading {size:,} tokens"))
        streamer = _Streamer(self._tokenizer, size, send, models_at_work)
        # Some templates open the reasoning themselves, so that the reply holds only its end.
        if self._tokenizer.decode(inputs["input_ids"][0, -8:]).rstrip().endswith("<think>"):
            send(Text("<think>"))
        stops = self._stops()
        max_tokens = generation.max_tokens
        if window:
            max_tokens = min(max_tokens, window - size)
        processors = None
        if generation.frequency_penalty:
            processors = [_frequency_penalty(generation.frequency_penalty, size)]
        output = self._model.generate(
            input_ids=inputs["input_ids"],
            attention_mask=inputs["attention_mask"],
            max_new_tokens=max_tokens,
            eos_token_id=stops or None,
            use_cache=True,  # Some models are published with it off, as they were trained.
            num_beams=1,
            logits_processor=processors,
            streamer=streamer,
            **self._sampling(generation.temperature),
        )
        send(End(truncated=int(output[0, -1]) not in stops))

    def _stops(self) -> list[int]:
        own = self._model.generation_config.eos_token_id
        tokens = [*(own if isinstance(own, list) else [own]), self._tokenizer.eos_token_id]
        return [token for token in tokens if token is not None]

    def _sampling(self, temperature: float | None) -> dict[str, Any]:
        if temperature is None and self._model.generation_config.do_sample:
            return {}
        if temperature == 0:
            return {"do_sample": False}
        return {"do_sample": True, "temperature": float(temperature or _TEMPERATURE)}


def _frequency_penalty(penalty: float, prompt_size: int) -> Callable[[Any, Any], Any]:
    """As in Chat Completions. The library's own penalty also counts the prompt, which a judge has to quote."""
    return lambda tokens, scores: scores - penalty * torch.bincount(tokens[0, prompt_size:], minlength=scores.shape[1])


class _Streamer(TextStreamer):  # type: ignore[misc]
    def __init__(self, tokenizer: Any, prompt_size: int, send: Send, models_at_work: Callable[[], int]) -> None:
        super().__init__(tokenizer, skip_prompt=True, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        self._prompt_size = prompt_size
        self._send = send
        self._models_at_work = models_at_work
        self._written = -1  # The first call brings the prompt.

    def put(self, value: Any) -> None:
        if (threads := max(1, _CORES // self._models_at_work())) != torch.get_num_threads():
            torch.set_num_threads(threads)
        self._written += 1
        super().put(value)
        self._send(Usage(self._prompt_size, self._written))

    def on_finalized_text(self, text: str, stream_end: bool = False) -> None:
        if text:
            self._send(Text(text))
