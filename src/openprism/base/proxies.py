"""Which proxy a URL goes through. The variables are read as curl reads them, which httpx does not do."""

import ipaddress
import re
import ssl
from urllib.request import getproxies, getproxies_environment, proxy_bypass

import httpx

from openprism.errors import ConfigError

_SCHEMES = ("http", "https", "socks5", "socks5h")
_HOST_AND_PORT = re.compile(r"(\[.*\]|[^:]*):(\d{1,5})")
_USUAL_PORTS = {"http": 80, "https": 443}


def proxy_for(url: httpx.URL) -> str | None:
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or is_exempt(url, proxies.get("no", "")):
        return None
    # Without variables, the proxy is from the settings of macOS or Windows, which have their own exceptions.
    if not getproxies_environment() and proxy_bypass(url.host):
        return None
    return _checked(proxy.strip())


def _checked(proxy: str) -> str:
    if "://" not in proxy:
        proxy = f"http://{proxy}"
    proxy = re.sub(r"^socks://", "socks5://", proxy)  # As GNOME writes it.
    try:
        address = httpx.URL(proxy)
        valid = address.scheme in _SCHEMES and address.host and (address.port or 0) < 65536
    except (httpx.InvalidURL, ValueError):
        valid = False
    if not valid:  # It is not shown, since it may hold a password.
        raise ConfigError(
            "The proxy's address is not an http://, https://, socks5:// or socks5h:// URL.",
            hint="Check the proxy variables: HTTPS_PROXY, HTTP_PROXY and ALL_PROXY.",
        )
    return str(address)


def is_exempt(url: httpx.URL, no_proxy: str) -> bool:
    """Whether an entry of `NO_PROXY` covers the URL. An entry that makes no sense covers nothing."""
    return any(_covers(entry, url) for entry in no_proxy.lower().replace(",", " ").split())


def _covers(entry: str, url: httpx.URL) -> bool:
    if entry == "*":
        return True
    entry = entry.rpartition("://")[2]
    if found := _HOST_AND_PORT.fullmatch(entry):
        if int(found[2]) != (url.port or _USUAL_PORTS.get(url.scheme)):
            return False
        entry = found[1]
    host = url.raw_host.decode().rstrip(".")
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".endswith("." + entry.removeprefix("*.").strip("."))
    try:
        return address in ipaddress.ip_network(re.sub(r"[][]", "", entry), strict=False)
    except ValueError:
        return False


def with_certificates(proxy: str | None, certificates: ssl.SSLContext) -> httpx.Proxy | None:
    """A proxy that is reached over TLS is checked like any other server."""
    if proxy is None:
        return None
    return httpx.Proxy(proxy, ssl_context=certificates if proxy.startswith("https:") else None)


class SocksTransport(httpx.AsyncHTTPTransport):
    """httpx's transport, which would let the SOCKS library's own errors through."""

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        from socksio import SOCKSError

        try:
            return await super().handle_async_request(request)
        except SOCKSError as error:
            raise httpx.ProxyError("the proxy does not answer as a SOCKS5 server") from error


def is_socks(proxy: str | None) -> bool:
    return proxy is not None and proxy.startswith("socks")
