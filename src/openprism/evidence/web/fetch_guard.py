"""Downloading from the public internet and from nowhere else."""

import asyncio
import socket
import ssl
import zlib
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from functools import cached_property
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple

import httpx

from openprism._version import __version__
from openprism.base.certificates import trusted_certificates
from openprism.base.http import plain_transport
from openprism.base.proxies import proxy_for
from openprism.errors import ConfigError, OpenPrismError
from openprism.evidence.function_tool import off_loop

LARGEST = 5_000_000
"""Bytes, as sent and again after decompression."""
_SECONDS = 20.0
_CONNECT_SECONDS = 5.0
_REDIRECTS = 5
_ADDRESSES = 4
_HEADERS = {
    "user-agent": f"openprism/{__version__}",
    "accept": "text/html, text/*;q=0.9, application/json;q=0.8, */*;q=0.5",
    "accept-encoding": "gzip",
}
_IPV6_INTERNET = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Not every Python release knows these: IETF assignments, 6to4 and its relays, documentation, and Azure's host agent.
_SPECIAL = tuple(
    map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32", "2001::/23", "2002::/16", "3fff::/20"))
)

Resolver = Callable[[str], Awaitable[Sequence[str]]]
Transports = Callable[[ssl.SSLContext, str | None], httpx.AsyncBaseTransport]
"""From the certificates to trust and a proxy's URL, a transport for one request."""


class Download(NamedTuple):
    """A response's body, with its final URL and its type."""

    url: str
    """After redirects."""
    media_type: str
    charset: str | None
    body: bytes


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        if address in _NAT64:  # How a network with only IPv6 reaches the rest.
            return is_public(IPv4Address(address.packed[-4:]))
        if address not in _IPV6_INTERNET:
            return False
    return address.is_global and not address.is_multicast and not any(address in block for block in _SPECIAL)


async def _system_resolver(host: str) -> Sequence[str]:
    found = await off_loop(lambda: socket.getaddrinfo(host, None, type=socket.SOCK_STREAM))
    return [str(entry[4][0]) for entry in found]


class Guard:
    """Downloads a URL only if each step leads to a public address."""

    def __init__(
        self,
        resolver: Resolver = _system_resolver,
        transports: Transports = plain_transport,
        seconds: float = _SECONDS,
    ) -> None:
        self._resolver = resolver
        self._transports = transports
        self.seconds = seconds

    @cached_property
    def _certificates(self) -> ssl.SSLContext:
        return trusted_certificates()

    async def download(self, address: str) -> Download:
        try:
            async with asyncio.timeout(self.seconds):
                url = httpx.URL(address)
                for _ in range(_REDIRECTS + 1):
                    found = await self._hop(url)
                    if isinstance(found, Download):
                        return found
                    url = found
        except TimeoutError:
            raise OpenPrismError(f"The page did not arrive within {self.seconds:g} s.") from None
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, OverflowError, zlib.error) as error:
            raise OpenPrismError(f"The page could not be fetched: {str(error) or type(error).__name__}") from None
        raise OpenPrismError(f"The page redirects more than {_REDIRECTS} times.")

    async def _checked(self, url: httpx.URL) -> list[str]:
        """The host's addresses, of which every one must be public."""
        host = url.raw_host.decode()
        if url.scheme not in ("http", "https") or not host or url.userinfo or not 0 < (url.port or 80) < 65536:
            raise OpenPrismError("Only plain http and https addresses are fetched, with no login in them.")
        try:
            addresses = [ip_address(host)]
        except ValueError:
            addresses = [ip_address(found) for found in await self._resolver(host)]
        if not addresses or not all(map(is_public, addresses)):
            raise OpenPrismError(f"{host} is not on the public internet, so it is not fetched.")
        return list(dict.fromkeys(map(str, addresses)))[:_ADDRESSES]

    async def _hop(self, url: httpx.URL) -> Download | httpx.URL:
        *first, last = await self._checked(url)
        for address in first:
            try:
                return await self._get(url, address)
            except (httpx.ConnectError, httpx.ConnectTimeout):
                continue
        return await self._get(url, last)

    def _transport(self, url: httpx.URL) -> tuple[httpx.AsyncBaseTransport, bool]:
        try:
            proxy = proxy_for(url)
            return self._transports(self._certificates, proxy), bool(proxy)
        except (OSError, ValueError, ConfigError):
            raise ConfigError("Pages cannot be fetched.", hint="Check SSL_CERT_FILE and the proxy variables.") from None

    async def _get(self, url: httpx.URL, address: str) -> Download | httpx.URL:
        # No connection is kept: a pool would take two names at one address for the same site.
        transport, proxied = await off_loop(lambda: self._transport(url))
        # A proxy tunnels by name. If its lookup leads elsewhere, the certificate check fails before any request.
        target = url if proxied and url.scheme == "https" else url.copy_with(host=address)
        extensions: dict[str, object] = {"timeout": {"connect": _CONNECT_SECONDS}}
        if not proxied:
            extensions["sni_hostname"] = url.raw_host.decode()
        request = httpx.Request(
            "GET",
            target,
            headers=_HEADERS | {"host": url.netloc.decode()},
            extensions=extensions,
        )
        async with transport, aclosing(await transport.handle_async_request(request)) as response:
            if response.has_redirect_location:
                return url.join(response.headers["location"])
            if not response.is_success:
                raise OpenPrismError(f"{url.host} answered {response.status_code}.")
            media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
            return Download(str(url), media_type, response.charset_encoding, await _body(response))


async def _body(response: httpx.Response) -> bytes:
    """httpx would inflate a whole chunk at once, however large it becomes."""
    too_large = OpenPrismError(f"The page is larger than {LARGEST // 1_000_000} MB, so it is not read.")
    encoding = response.headers.get("content-encoding", "").strip().lower()
    if encoding not in ("", "identity", "gzip", "x-gzip", "deflate"):
        raise OpenPrismError("The page is compressed in a way that was not asked for.")
    if int(response.headers.get("content-length", 0)) > LARGEST:
        raise too_large
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > LARGEST:
            raise too_large
    if encoding in ("", "identity"):
        return bytes(body)
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    whole = await off_loop(lambda: inflater.decompress(body, LARGEST + 1))
    if len(whole) > LARGEST:
        raise too_large
    if not inflater.eof:
        raise OpenPrismError("The page broke off before its end.")
    return whole
