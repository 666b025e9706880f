"""The Ollama server that `ollama/MODEL` means when no file defines one."""

import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

from openprism.config.environment import Environment
from openprism.config.provider_table import BY_NAME
from openprism.config.providers import Provider, clean_url
from openprism.errors import ConfigError

OLLAMA = "ollama"
HOST_VARIABLE = "OLLAMA_HOST"
_PORT = 11434
_HOSTED = "ollama.com"


def ollama_provider(env: Environment) -> Provider:
    profile = BY_NAME[OLLAMA]
    url, problem = profile.base_url, None
    try:
        url = ollama_url(env)
    except ConfigError as error:
        problem = error
    return Provider(
        name=OLLAMA,
        base_url=url,
        profile=profile,
        origin="providers.json",
        ambient=HOST_VARIABLE not in env.own,
        error=problem,
    )


def is_own_ollama(provider: Provider) -> bool:
    """An Ollama server of the user's, as against Ollama's hosted service."""
    return provider.profile.name == OLLAMA and urlsplit(provider.base_url).hostname != _HOSTED


def ollama_url(env: Environment) -> str:
    """`OLLAMA_HOST` as Ollama reads it: the scheme, the host and the port are each optional."""
    value = env.get(HOST_VARIABLE, "").strip().strip("\"'").strip()
    if not value:
        return BY_NAME[OLLAMA].base_url
    if value == _HOSTED:
        value = f"https://{value}"
    scheme, _, rest = value.rpartition("://")
    address, slash, path = rest.partition("/")
    login, at, address = address.rpartition("@")
    host, port = _host_and_port(address)
    if not (port or scheme):
        port = f":{_PORT}"
    try:
        return clean_url(f"{scheme or 'http'}://{login}{at}{host}{port}{slash}{path}", HOST_VARIABLE, versioned=True)
    except ConfigError:
        raise ConfigError(f"{HOST_VARIABLE} is not an address.", hint="Write HOST, HOST:PORT or a URL.") from None


def _host_and_port(address: str) -> tuple[str, str]:
    """The port comes with its colon."""
    with suppress(ValueError):
        address = f"[{ipaddress.IPv6Address(address)}]"
    host, port = address, ""
    if ":" in address and not address.endswith("]"):
        host, _, number = address.rpartition(":")
        port = f":{number}"
    # The server reads the same variable, where these mean every interface.
    if host in ("", "0.0.0.0", "[::]"):
        host = "127.0.0.1"
    return host, port
