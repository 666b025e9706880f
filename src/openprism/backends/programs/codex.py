"""The user's own `codex` program and login, as a plain completion."""

import asyncio
import json
from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from openprism.backends.direct.wires.wire import Json
from openprism.backends.facts import count, dig
from openprism.backends.failures import MALFORMED
from openprism.backends.programs import codex_settings
from openprism.backends.programs.base import MODEL_NAME, ProgramBackend, parsed
from openprism.backends.programs.codex_output import LOG_IN, Turn
from openprism.backends.programs.codex_server import ARGUMENTS, CHECK, AppServer
from openprism.base.http import Http
from openprism.base.process import Child
from openprism.base.redaction import Redactor
from openprism.base.tasks import CachedTask
from openprism.config.backends import BACKENDS
from openprism.config.config import Config
from openprism.core.backend import Abilities, Call, CallError, Chunk, End, Note
from openprism.core.effort import LEVELS_OR_NONE, USUAL_LEVELS, nearest_effort
from openprism.core.families import UNKNOWN, family_of
from openprism.core.model import Model
from openprism.engine.prompts import single_prompt
from openprism.errors import ConfigError, UsageError

_DEFAULT = BACKENDS["codex"].default_model


class Installation(NamedTuple):
    """What the user's Codex says of itself."""

    version: str
    home: Path
    settings: Json


class CodexBackend(ProgramBackend):
    """OpenAI's models, on the user's ChatGPT plan or whatever else their `codex` is signed in to."""

    title = "Codex"
    command = "codex"
    own_variables = ("CODEX_",)
    check_advice = CHECK

    def __init__(self, config: Config, http: Http, redactor: Redactor) -> None:
        super().__init__(config, http, redactor)
        self._redactor = redactor
        self._installation: Installation
        self._catalogue = CachedTask(self._read_catalogue, keep=3600, keep_failure=10)

    @property
    def abilities(self) -> Abilities:
        return Abilities(images=True, caps_output=False)

    def install_advice(self) -> str:
        return "Install it and run `codex login`, or choose another model."

    async def check_login(self) -> None:
        installation = await self._read_installation()
        users = installation.settings
        self._redactor.add(filter(None, [codex_settings.own_provider(users).get("experimental_bearer_token")]))
        if codex_settings.uses_openai(users) or codex_settings.own_provider(users).get("requires_openai_auth"):
            code, _, said = await self.run_command(["login", "status"])
            if code and (not said or "not logged in" in said.lower()):
                raise ConfigError("Codex is not logged in.", hint=LOG_IN)
            if code:
                raise ConfigError(f"`codex login status` failed: {said[-300:].rstrip('.')}.", hint=CHECK)
        self._installation = installation

    async def _read_installation(self) -> Installation:
        try:
            async with self.started(ARGUMENTS) as child:
                server = AppServer(child)
                greeting = await server.greet()
                version = greeting["userAgent"].split()[0].partition("/")[2]
                users = dict((await server.ask("config/read", {}))["config"])
                return Installation(version, Path(greeting["codexHome"]), users)
        except CallError as error:
            raise ConfigError(error.cause, hint=error.hint) from None
        except MALFORMED:
            raise ConfigError("Codex wrote output of an unknown shape.", hint=CHECK) from None

    async def _read_catalogue(self) -> dict[str, Json]:
        """By id, in Codex's order of preference."""
        await self.require_login()
        _, output, said = await self.run_command(["debug", "models"], env=self._provider_keys())
        with suppress(*MALFORMED):
            if rows := sorted(parsed(output)["models"], key=lambda row: row["priority"]):
                return {row["slug"]: row for row in rows}
        raise ConfigError(f"`codex debug models` listed no models: {said[-300:].rstrip('.')}.", hint=CHECK)

    def _provider_keys(self) -> dict[str, str]:
        """A key that the user's Codex settings name is Codex's login, even if it is one of ours too."""
        names = codex_settings.provider_variables(self._installation.settings)
        return {name: value for name, value in self.config.real_env.items() if name in names}

    async def describe(self) -> str:
        await self.require_login()
        return f"Codex {self._installation.version} at {self.program()}"

    async def models(self) -> Sequence[Model]:
        return [await self.find("codex", model_id) for model_id in _listed(await self._catalogue.get())]

    async def find(self, provider: str, model_id: str) -> Model:
        if not MODEL_NAME.fullmatch(model_id):
            raise UsageError(f"{model_id!r} is not a Codex model.", hint=f"Give an id, or {_DEFAULT}.")
        await self.require_login()
        catalogue = await self._catalogue.get()
        real_id = self._real_id(model_id, catalogue)
        row = catalogue.get(real_id, {})
        levels = [dig(level, "effort") for level in row.get("supported_reasoning_levels") or ()]
        # Its other levels, such as `ultra`, hand work to more agents.
        efforts = tuple(level for level in levels if level in LEVELS_OR_NONE)
        return Model(
            "codex",
            model_id,
            family_of(real_id).replace(UNKNOWN, "openai"),
            context=count(row.get("context_window")),
            images="image" in row.get("input_modalities", ["image"]),
            reasoning=bool(efforts) or None,
            efforts=efforts,
        )

    def _real_id(self, model_id: str, catalogue: dict[str, Json]) -> str:
        if model_id.lower() != _DEFAULT:
            return model_id
        return str(self._installation.settings.get("model") or _listed(catalogue)[0])

    async def converse(self, child: Child, call: Call) -> AsyncGenerator[Chunk, None]:
        if call.params.max_tokens or "max_tokens" in self.config.settings.model_fields_set:
            yield Note(f"{call.model.ref} ran without its output cap, which Codex cannot pass on.")
        try:
            server = await self._start_server(child)
            thread = await server.ask("thread/start", await self._thread(server, child.folder, call))
            for source in thread.get("instructionSources") or ():
                yield Note(f"Codex also sent {source} to its model, which no setting prevents.")
            await server.ask("turn/start", _turn(thread["thread"]["id"], call))
            turn = Turn(thread["model"])
            while True:
                for chunk in turn.feed(*await server.notification()):
                    if isinstance(chunk, End):
                        server.hang_up()
                        yield chunk
                        return
                    yield chunk
        except MALFORMED:
            raise CallError("upstream", "Codex wrote output of an unknown shape.", hint=CHECK, rejected=False) from None

    async def _start_server(self, child: Child) -> AppServer:
        _, home, users = self._installation
        env = self.environment() | self._provider_keys()
        if users.get("cli_auth_credentials_store") == "file":  # A keyring finds the login by the home's path.
            with suppress(OSError):
                env["CODEX_HOME"] = str(codex_settings.home_without_instructions(home, child.folder / "home"))
        await child.start(self.program(), ARGUMENTS, env)
        server = AppServer(child)
        await server.greet()
        return server

    async def _thread(self, server: AppServer, folder: Path, call: Call) -> Json:
        # Read for each call, since a server or a skill may have been added.
        users = (await server.ask("config/read", {}))["config"]
        places = (await server.ask("skills/list", {}))["data"]
        skills = [skill["name"] for place in places for skill in place["skills"]]
        settings = codex_settings.thread_settings(users, skills, self._installation.version)
        catalogue = await self._catalogue.get()
        file = folder / "models.json"
        file.write_text(json.dumps(codex_settings.without_tools(list(catalogue.values()))), encoding="utf-8")
        settings["model_catalog_json"] = str(file)
        if effort := _effort(call, users.get("model_reasoning_effort")):
            settings["model_reasoning_effort"] = effort
        return {
            "model": self._real_id(call.model.id, catalogue),
            "baseInstructions": single_prompt(call.messages)[0] or "Answer the user.",
            "ephemeral": True,
            "cwd": str(folder),
            "sandbox": "read-only",
            "approvalPolicy": "never",
            "config": settings,
        }

    async def aclose(self) -> None:
        await asyncio.gather(super().aclose(), self._catalogue.aclose())


def _listed(catalogue: dict[str, Json]) -> list[str]:
    """The models in Codex's own menu."""
    return [model_id for model_id, row in catalogue.items() if row.get("visibility") == "list"] or list(catalogue)


def _effort(call: Call, configured: str | None) -> str | None:
    levels = call.model.efforts
    if call.params.effort:
        return nearest_effort(call.params.effort, levels or USUAL_LEVELS)
    if configured in LEVELS_OR_NONE and (configured in levels or not levels):
        return configured
    # Left alone, its newest models hardly reason.
    return nearest_effort("max" if configured else "medium", levels)


def _turn(thread: str, call: Call) -> Json:
    images = [{"type": "image", "url": image.url} for message in call.messages for image in message.images]
    text = {"type": "text", "text": single_prompt(call.messages)[1]}
    # A faster tier uses up the user's plan sooner.
    return {"threadId": thread, "input": [*images, text], "serviceTierForTurn": "default"}
