"""The HTTP clients that one process shares."""

import ipaddress
import ssl
from collections.abc import AsyncIterator
from functools import lru_cache

import httpx

from openprism._version import __version__
from openprism.base.patches import ignore_cookies
from openprism.errors import ConfigError

# Deadlines belong to the caller: keep-alives defeat a read timeout, and a model may think in silence.
_TIMEOUT = httpx.Timeout(None, connect=15)
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=30)


@lru_cache(maxsize=256)
def parsed(url: str) -> httpx.URL:
    return httpx.URL(url)


@lru_cache(maxsize=256)
def is_loopback(url: str) -> bool:
    host = parsed(url).host
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Http:
    """Makes HTTP clients on first use, and closes them together."""

    def __init__(self, *, long_lived: bool = False) -> None:
        """httpx's own pool starts sooner but collapses under load, so a long-lived process uses aiohttp's."""
        self._long_lived = long_lived
        self._clients: dict[tuple[bool, bool], httpx.AsyncClient] = {}

    def client(self, url: str) -> httpx.AsyncClient:
        """The client for this URL. Loopback never goes through a proxy, and plain HTTP loads no certificates."""
        kind = is_loopback(url), url.startswith("https:")
        if kind not in self._clients:
            self._clients[kind] = self._new_client(*kind)
        return self._clients[kind]

    def _new_client(self, loopback: bool, secure: bool) -> httpx.AsyncClient:
        client_class = httpx.AsyncClient
        if self._long_lived:
            from httpx_aiohttp import HttpxAiohttpClient

            client_class = HttpxAiohttpClient
        try:
            client = client_class(
                verify=httpx.create_ssl_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
                trust_env=not loopback,
                timeout=_TIMEOUT,
                limits=_LIMITS,
                headers={"user-agent": f"openprism/{__version__}"},
            )
        except (OSError, ValueError, ImportError) as error:
            raise ConfigError(
                f"Cannot set up HTTP: {error}.", hint="Check SSL_CERT_FILE and the proxy variables."
            ) from error
        ignore_cookies(client)
        return client

    async def aclose(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].aclose()


def never_sent(error: Exception) -> bool:
    """No connection was made, so the server cannot have started work."""
    cause = type(error.__cause__)
    # The aiohttp transport calls a connection that was lost later a ConnectError too.
    if isinstance(error, httpx.ConnectError) and cause.__module__.startswith("aiohttp"):
        return any(base.__name__ == "ClientConnectorError" for base in cause.__mro__)
    return isinstance(
        error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError | httpx.InvalidURL | ConfigError
    )


class Capped(httpx.AsyncByteStream):
    """A response body that raises `httpx.ReadError` rather than grow without end."""

    def __init__(self, response: httpx.Response, limit: int) -> None:
        assert isinstance(response.stream, httpx.AsyncByteStream)
        self._stream = response.stream
        self._limit = limit

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            size += len(chunk)
            if size > self._limit:
                raise httpx.ReadError(f"the reply passed {self._limit >> 20} MB")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
