"""Open models on this machine's CPU, from Hugging Face or a folder."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from openprism.backends.local.model_ids import embedded, named, require_extra
from openprism.backends.local.process import ModelProcess, environment
from openprism.backends.local.protocol import Generation
from openprism.base.http import Http
from openprism.base.redaction import Redactor
from openprism.config.config import Config
from openprism.core.backend import Backend, Call, Chunk, Note, Offer
from openprism.core.messages import Params
from openprism.core.model import Model
from openprism.engine.prompts import without_tool_turns


class LocalBackend(Backend):
    """Models that run in child processes."""

    def __init__(self, config: Config, http: Http, redactor: Redactor) -> None:
        self._config = config
        self._processes: dict[str, ModelProcess] = {}

    async def models(self) -> Sequence[Model]:
        return list(embedded().values())

    async def find(self, provider: str, model_id: str) -> Model:
        model = named(model_id)
        require_extra()
        return model

    async def split(self, ref: str) -> tuple[str, str]:
        """Any ref is a model to download, or a folder, whose name may hold a space."""
        prefix, _, rest = ref.partition("/")
        return "local", rest if rest and prefix.lower() == "local" else ref

    async def offer(self, beside: Sequence[Model] = ()) -> Offer:
        """Nothing more is downloaded for a seat beside a panel."""
        return Offer(() if beside else await self.models())

    def runs_locally(self, model: Model) -> bool:
        return True

    async def is_configured(self, provider: str, model_id: str) -> bool:
        """Any other id would be a download, or a folder on this machine."""
        return any(model.id == model_id for model in await self.models())

    async def stream(self, call: Call) -> AsyncGenerator[Chunk, None]:
        model, params = call.model, call.params
        if params.think_budget is not None:
            yield Note(f"Local models take no think_budget, so only its output limit holds {model.ref}.")
        job = Generation(
            [{"role": message.role, "content": message.text} for message in without_tool_turns(call.messages)],
            call.max_tokens,
            params.temperature,
            params.frequency_penalty,
            _thinks(params),
        )
        if model.id not in self._processes:
            self._processes[model.id] = ModelProcess(model.id, environment(self._config), self._share_cores)
        async with aclosing(self._processes[model.id].run(job)) as chunks:
            async for chunk in chunks:
                yield chunk

    def _share_cores(self) -> None:
        """More threads than cores is far slower than fewer, so models at work divide the cores between them."""
        busy = [process for process in self._processes.values() if process.busy]
        for process in busy:
            process.share_with(len(busy))

    async def aclose(self) -> None:
        for process in self._processes.values():
            process.stop()
        for process in self._processes.values():
            await process.stopped()


def _thinks(params: Params) -> bool | None:
    """A chat template has a switch for thinking, and no levels."""
    if params.think is None and params.effort:
        return params.effort != "low"
    return params.think
