"""The URLs that one run may fetch. A model cannot carry data out in a URL that it did not make up."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

import httpx

_URL = re.compile(r"https?://[^\s<>\"`]+", re.IGNORECASE)
_BRACKETED = re.compile(r"<(https?://[^<>\n]+)>")
"""How Markdown writes a link that holds a space."""
_WHERE_PROSE_RESUMES = re.compile(r"[)\]}'|,;*\u2018-\u201f\u3000-\u303f\uff01-\uff20]")
_LONGEST = 4096
_ENDINGS = 6


def canonical(url: str) -> str | None:
    """The one spelling of a web address, which is also the one that is fetched."""
    try:
        parsed = httpx.URL(url.strip())
        if len(url) > _LONGEST or parsed.scheme not in ("http", "https") or not parsed.host:
            return None
        return str(parsed.copy_with(raw_path=parsed.raw_path, fragment=None))
    except (httpx.InvalidURL, ValueError):
        return None


def urls_in(text: str) -> Iterator[str]:
    """Prose does not mark where a URL ends, so each likely end counts."""
    yield from filter(None, map(canonical, _BRACKETED.findall(text)))
    for match in _URL.finditer(text):
        run = match[0][:_LONGEST]
        # `[https://a](https://b)` and `https://a,https://b` hold two.
        starts = [start.start() for start in re.finditer("https?://", run, re.IGNORECASE)][:_ENDINGS]
        for url in (run[start:] for start in starts):
            ends = [end.start() for end in _WHERE_PROSE_RESUMES.finditer(url)][:_ENDINGS]
            parts = {url[:end] for end in (*ends, None)}
            yield from filter(None, map(canonical, parts | {part.rstrip(".:!?_") for part in parts}))


class Links:
    """The URLs that a run has met, in the user's words or in a tool's result."""

    def __init__(self, typed: Sequence[str], found: Iterable[Collection[str]] = ()) -> None:
        self._texts = typed
        self._found = list(found)

    @property
    def any_typed(self) -> bool:
        return any(map(_URL.search, self._texts))

    @cached_property
    def _typed(self) -> frozenset[str]:
        return frozenset(url for text in self._texts for url in urls_in(text))

    def add(self, urls: Collection[str]) -> None:
        self._found.append(urls)

    def allowed(self, url: str) -> str | None:
        """The URL to fetch for this one, if the run has met it. The first call reads all that the user typed."""
        known = canonical(url)
        if known and any(known in urls for urls in (*self._found, self._typed)):
            return known
        return None
