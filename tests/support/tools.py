"""A made-up internet for the panel's tools, and ways to call them."""

import asyncio
import socket
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cache
from tempfile import TemporaryDirectory

import httpx
from aiohttp import web

from openprism import load_config
from openprism.base.http import Http
from openprism.config.environment import Environment
from openprism.evidence.toolbox import Toolbox
from openprism.evidence.web.fetch_guard import Guard

BRAVE_KEY = "BSA-made-up-0123456789"
PUBLIC = "11.22.33.44"
"""Only ever a label: nothing connects to it."""


class Internet:
    """Whatever the guard allows, the connection goes to one loopback port, and no name is really looked up."""

    def __init__(self, port):
        self.port = port
        self.names = {"docs.test": [PUBLIC]}
        self.down = set()
        self.lookups = []
        self.dialled = []

    def guard(self, seconds=20):
        return Guard(self._resolve, lambda certificates, proxy: _Transport(self, certificates, proxy), seconds)

    async def _resolve(self, host):
        self.lookups.append(host)
        if host not in self.names:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return self.names[host]


class _Transport(httpx.AsyncHTTPTransport):
    def __init__(self, internet, certificates, proxy):
        # Any other proxy is one that this machine happens to have.
        proxy = proxy if proxy == f"http://127.0.0.1:{internet.port}" else None
        super().__init__(verify=certificates, proxy=proxy)
        self._internet = internet
        self._proxied = bool(proxy)

    async def handle_async_request(self, request):
        self._internet.dialled.append(request.url.host)
        if request.url.host in self._internet.down:
            raise httpx.ConnectError("no route")
        if not self._proxied:
            request.url = request.url.copy_with(host="127.0.0.1", port=self._internet.port)
        return await super().handle_async_request(request)


class Brave:
    """Brave's search on the fake provider. `first` are its first replies, where None is the usual one."""

    PATH = "/res/v1/web/search"

    def __init__(self, provider, *first):
        self.env = {"BRAVE_API_KEY": BRAVE_KEY, "BRAVE_BASE_URL": provider.origin}
        self.asked = []
        self._first = list(first)
        provider.routes[self.PATH] = self._answer

    async def _answer(self, request):
        self.asked.append(dict(request.query))
        if fail := self._first and self._first.pop(0):
            return web.json_response({"error": {"code": fail.code, "detail": fail.message}}, status=fail.status)
        row = {"title": "NFS &amp; <strong>locks</strong>", "url": "http://docs.test/a"}
        return web.json_response({"web": {"results": [row | {"description": "They are advisory."}]}})


def article(sentence, link="/more"):
    filler = "".join(f"<p>Paragraph {n} goes on about the subject at a length that prose has.</p>" for n in range(6))
    return (
        "<html><head><title>Notes</title><script>trackVisitor()</script></head><body>"
        f'<article><h1>Notes</h1><p>{sentence} See <a href="{link}">the rest</a> too.</p>{filler}</article>'
        '<footer><a href="/cookies">Cookie settings</a></footer></body></html>'
    )


def page(body, kind="text/html", *, status=200, encoding=None):
    async def handler(request):
        headers = {"content-type": kind} | ({"content-encoding": encoding} if encoding else {})
        return web.Response(body=body.encode() if isinstance(body, str) else body, status=status, headers=headers)

    return handler


def redirect(location):
    async def handler(request):
        return web.Response(status=302, headers={"location": location})

    return handler


class _Tools(dict):
    box: Toolbox


@cache
def _bare_config():
    with TemporaryDirectory() as home:
        return load_config({"OPENPRISM_HOME": home})


@asynccontextmanager
async def toolbox(env, typed=(), folder=None, guard=None, long_lived=False):
    """One run's tools by name, with the `Toolbox` as `.box`. Without a guard, no name resolves."""
    http = Http(long_lived=long_lived)
    box = Toolbox(replace(_bare_config(), env=Environment({}, env), real_env=env), http, guard or Internet(0).guard())
    tools = _Tools({tool.spec.name: tool for tool in box.tools(typed, folder)})
    tools.box = box
    try:
        yield tools
    finally:
        await box.aclose()
        await http.aclose()


def use(world, name, /, typed=(), guard=None, **arguments):
    """One call, in a run that has the world's project as its folder."""

    async def go():
        async with toolbox(world.env, typed, world.project, guard) as tools:
            return await tools[name].run(arguments)

    return asyncio.run(go())
