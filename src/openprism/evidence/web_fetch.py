"""`web_fetch`: a page as readable text."""

import asyncio
import warnings
from typing import NamedTuple

from pydantic import Field

from openprism.engine.request import Tool, ToolResult
from openprism.errors import OpenPrismError
from openprism.evidence.fetch_guard import Download, Guard
from openprism.evidence.files import is_binary
from openprism.evidence.functions import Function, PagedArguments, off_loop, paged
from openprism.evidence.links import Links, urls_in
from openprism.evidence.sharing import Shared

_CACHE_CHARACTERS = 20_000_000
_AT_ONCE = 16
_HTML = ("text/html", "application/xhtml+xml")


class Page(NamedTuple):
    url: str
    text: str


class Pages:
    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._shared: Shared[Page] = Shared(_CACHE_CHARACTERS, lambda page: len(page.text) + 1000)
        self._room = asyncio.Semaphore(_AT_ONCE)

    async def get(self, url: str) -> Page:
        return await self._shared.get(url, lambda: self._load(url))

    async def _load(self, url: str) -> Page:
        async with self._room:
            download = await self._guard.download(url)
            try:
                async with asyncio.timeout(self._guard.seconds):
                    return Page(download.url, await off_loop(lambda: _readable(download)))
            except TimeoutError:
                raise OpenPrismError("The page is too tangled to turn into text.") from None

    async def aclose(self) -> None:
        await self._shared.aclose()


def _readable(download: Download) -> str:
    body, kind = download.body, download.media_type
    if is_binary(body):
        raise OpenPrismError(f"That is not text or HTML ({kind[:60] or 'no type given'}). Look for an HTML version.")
    html = kind in _HTML or (not kind and body.lstrip().startswith(b"<"))
    try:
        text = body.decode(download.charset or "utf-8-sig", "replace")
        if html:
            # Its import warns about a downloader that is not used here.
            warnings.filterwarnings("ignore", "SOCKS support in urllib3")
            import trafilatura

            # With no charset in the header, the extractor works it out.
            page = text if download.charset else body
            found = trafilatura.extract(
                page, download.url, output_format="markdown", include_links=True, favor_recall=True
            )
            text = found or ""
    except Exception as error:  # Whatever a stranger's page does to the parser, it is one failed fetch.
        raise OpenPrismError(f"The page could not be read ({type(error).__name__}).") from None
    if not text.strip():
        raise OpenPrismError("The page has no readable text. It may need JavaScript.")
    return text


class _Fetch(PagedArguments):
    url: str = Field(description="Exactly as it appears in the user's words, a search result or a fetched page.")


def fetch_tool(pages: Pages, links: Links) -> Tool:
    async def fetch(arguments: _Fetch) -> ToolResult:
        url = await off_loop(lambda: links.allowed(arguments.url))
        if url is None:
            raise OpenPrismError(
                "Only a URL from the user's own words, a search result or a fetched page is opened. Copy one exactly."
            )
        page = await pages.get(url)
        text = f"{page.url}\n\n{paged(page.text, arguments.page)}"
        links.add(await off_loop(lambda: frozenset(urls_in(text))))
        return ToolResult(text, (page.url,))

    return Function("web_fetch", "Read a public web page as text.", _Fetch, fetch)
