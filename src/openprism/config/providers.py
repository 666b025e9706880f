"""A provider that can be called directly, and those that come from key variables alone."""

import ipaddress
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urlsplit

from openprism.base.redaction import Password
from openprism.config.environment import Environment
from openprism.config.provider_table import TABLE, ProviderProfile
from openprism.errors import ConfigError

_CREDENTIAL_HEADER = re.compile(r"key|token|auth|secret|pass|cookie|credential|session|sig|jwt|access")
_RANDOM_TEXT = re.compile(r"[A-Za-z0-9]{12}")


@dataclass(frozen=True, slots=True, kw_only=True)
class Provider:
    """One configured API, with its address, key and declared models."""

    name: str
    base_url: str = field(repr=False)
    profile: ProviderProfile
    origin: str
    """Where its key, or its entry, is set."""
    api_key: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """By lower-case name."""
    header_variables: tuple[str, ...] = ()
    stream: bool = True
    models: tuple[str, ...] | None = None
    facts: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """`Model` fields that the user declared, by model id."""
    max_concurrent: int | None = None
    free: bool = False
    temperature: float | None = None
    vendor_prefixes: bool = False
    """Bare model ids get their maker's prefix, as OpenRouter needs."""
    ambient: bool = False
    """Its key is merely in the environment: the user did not set it up for OpenPrism."""
    error: ConfigError | None = None
    """Why it cannot be called. Only a run that needs it fails."""

    @property
    def problem(self) -> str | None:
        """The text of `error`."""
        return str(self.error) if self.error else None

    @property
    def account(self) -> str:
        """Tells one account from another. It holds the key, so only its hash may be kept."""
        return " ".join([self.base_url, str(self.api_key), *dict(self.headers).values()])

    @property
    def address(self) -> str:
        """The base URL without any password or query, fit to show."""
        url = urlsplit(self.base_url)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"

    def declares_price(self, model_id: str) -> bool:
        return not {"input_price", "output_price"}.isdisjoint(self.facts.get(model_id, {}))

    def url(self, path: str) -> str:
        base, mark, query = self.base_url.partition("?")
        return f"{base}{path}{mark}{query}"

    def secrets(self) -> Iterator[str]:
        if self.api_key:
            yield self.api_key
        for name, value in self.headers.items():
            if not (_CREDENTIAL_HEADER.search(name) or _RANDOM_TEXT.search(value)):
                continue  # Code and answers hold such values as application/json too.
            yield value
            if credential := re.fullmatch(r"(?i)(?:bearer|basic|token) +(\S+)", value):
                yield credential[1]
        yield from url_passwords(self.base_url)


def url_passwords(url: str) -> list[Password]:
    """As written, and as sent."""
    found = re.match(r"(?:\w+://)?[^/:]*:([^/]+)@", url)
    if not found:
        return []
    return [Password(found[1]), Password(unquote(found[1]))]


def clean_url(url: str, where: str, *, versioned: bool = False) -> str:
    """With `versioned`, a URL that names no API version gets `/v1`."""
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
        if re.fullmatch(r"[\d.]+", host := parts.hostname or ""):
            ipaddress.ip_address(host)
        host.encode("idna")
    except ValueError:
        valid = False
    if not valid or " " in parts.netloc:
        raise ConfigError(
            f"{where} must be a URL that starts with http:// or https://, such as http://localhost:11434/v1."
        )
    path = parts.path.rstrip("/").removesuffix("/chat/completions")
    if versioned and not any(part[:1] == "v" and part[1:2].isdigit() for part in path.split("/")):
        path += "/v1"
    return parts._replace(path=path, fragment="").geturl()


def key_error(key: str | None, where: str) -> ConfigError | None:
    if key and not (key.isascii() and key.isprintable()):
        cause = f"The key in {where} holds a character that no key has, such as a curly quote."
        return ConfigError(cause, hint="Paste it again.")
    return None


def key_from_env(row: ProviderProfile, env: Mapping[str, str]) -> str | None:
    """The name of the variable that holds this provider's key."""
    return next((name for name in row.key_variables if name in env), None)


def url_from_env(row: ProviderProfile, env: Environment, key: str | None) -> str:
    """Where a key from this provider's variables belongs. One meant for a proxy must not go to the maker instead."""
    url = env.address(row.url_variable, key, row.key_variables) or row.base_url
    return clean_url(url, row.url_variable, versioned=row.wire == "anthropic")


def providers_from_env(env: Environment) -> Iterator[Provider]:
    for row in TABLE:
        if variable := key_from_env(row, env):
            url, problem = row.base_url, key_error(env[variable], variable)
            try:
                url = url_from_env(row, env, env[variable])
            except ConfigError as error:
                problem = error
            ambient = variable not in env.own and variable != "ALIBABA_API_KEY"  # No other tool reads that one.
            yield Provider(
                name=row.name,
                base_url=url,
                profile=row,
                origin=variable,
                api_key=env[variable],
                ambient=ambient,
                error=problem,
            )
