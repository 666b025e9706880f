"""What one process keeps for its panels: search throttles, caches and knowledge servers."""

from collections.abc import Sequence
from pathlib import Path

from openprism.base.http import Http
from openprism.config.config import Config
from openprism.core.presets import Preset
from openprism.core.request import Source, Tool
from openprism.evidence.files.folder_tools import folder_tools
from openprism.evidence.files.patterns import Exclusions
from openprism.evidence.knowledge import Knowledge
from openprism.evidence.web.fetch import Pages, fetch_tool
from openprism.evidence.web.fetch_guard import Guard
from openprism.evidence.web.links import Links
from openprism.evidence.web.search import Searcher, SearchSource, search_tool


class Toolbox:
    """Makes each run's tools and evidence sources."""

    def __init__(self, config: Config, http: Http, guard: Guard | None = None) -> None:
        self._searcher = Searcher(config.env, http)
        self._pages = Pages(guard or Guard())
        self._env = config.real_env
        self._knowledge = Knowledge(config.real_env)

    def tools(
        self,
        typed: Sequence[str],
        folder: Path | None,
        sources: Sequence[Source] = (),
        exclusions: Exclusions | None = None,
    ) -> tuple[Tool, ...]:
        """One run's tools. It may fetch the URLs in `typed`, and those that a search among its `sources` finds."""
        searches = [source for source in sources if isinstance(source, SearchSource)]
        links = Links(typed, [search.found for search in searches])
        tools: list[Tool] = []
        if self._searcher.configured:
            tools.append(search_tool(self._searcher, links))
        if tools or searches or links.any_typed:
            tools.append(fetch_tool(self._pages, links))
        if folder:
            tools += folder_tools(folder, self._env, exclusions)
        return tuple(tools)

    def sources(self, preset: Preset) -> tuple[Source, ...]:
        sources: list[Source] = []
        if preset.search:
            sources.append(SearchSource(self._searcher, preset.search))
        sources += map(self._knowledge.source, preset.knowledge)
        return tuple(sources)

    async def aclose(self) -> None:
        await self._searcher.aclose()
        await self._pages.aclose()
        await self._knowledge.aclose()
