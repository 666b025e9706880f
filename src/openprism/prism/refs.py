"""What a ref means: its backend, its provider and its model's id."""

from contextlib import suppress

from openprism.config.backends import BACKENDS
from openprism.config.config import Config
from openprism.config.ollama import HOST_VARIABLE, OLLAMA
from openprism.core.backend import Backend, Seat
from openprism.core.presets import Place, SeatSpec, place_of_seat
from openprism.errors import UsageError
from openprism.prism.backends import BackendChoice, Backends


async def place_of(ref: str, choice: BackendChoice, backends: Backends, config: Config) -> Place:
    prefix, slash, rest = ref.partition("/")
    if not prefix or (slash and not rest) or not ref.isprintable():
        raise UsageError(f"{ref!r} is not a ref.", hint="Write provider/model; `openprism models` lists them.")
    row = BACKENDS.get(prefix.lower()) if slash and prefix.lower() not in config.providers else None
    if row and row.part_of:
        return Place(*row.part_of, rest)
    if row and (row.everywhere or not choice.named):
        backend = backends.get(prefix.lower())
    else:
        backend = await _backend_of(ref, choice, backends, config)
    return Place(backend.name, *await backend.split(ref))


async def _backend_of(ref: str, choice: BackendChoice, backends: Backends, config: Config) -> Backend:
    if ref.lower().startswith(f"{OLLAMA}/") and not await _has_own_ollama(choice.backend, ref, config):
        return backends.direct
    if choice.named:
        return choice.backend
    if names_own_provider(ref, config):  # The user has said where this provider is, whatever another backend has.
        return backends.direct
    for backend in (choice.backend, backends.direct):
        if await backend.knows(ref):
            return backend
    return choice.backend


async def _has_own_ollama(backend: Backend, ref: str, config: Config) -> bool:
    """opencode may have been told of an Ollama, which is the one meant unless `OLLAMA_HOST` says otherwise."""
    with suppress(UsageError):
        return HOST_VARIABLE not in config.env and await backend.knows(ref)
    return False


def names_own_provider(ref: str, config: Config) -> bool:
    """Whether the ref's provider is one that the user set up for OpenPrism."""
    prefix, slash, _ = ref.partition("/")
    provider = config.providers.get(prefix.lower())
    return bool(slash and provider and not provider.ambient)


def placed(seat: Seat) -> SeatSpec:
    """What would give this very seat again, less its parameters."""
    return SeatSpec(seat.ref, place=place_of_seat(seat))
