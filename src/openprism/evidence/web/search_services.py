"""How Brave, Tavily and SearXNG are asked, and what their answers and errors mean."""

import html
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import httpx

from openprism.config.environment import Environment
from openprism.errors import ConfigError, OpenPrismError
from openprism.evidence.web.links import canonical

# A SearXNG is the user's own and free, while a key may be in the environment for some other program.
_VARIABLES = {
    "searxng": ("SEARXNG_URL",),
    "brave": ("BRAVE_API_KEY", "BRAVE_SEARCH_API_KEY"),
    "tavily": ("TAVILY_API_KEY",),
}
_BASES = {"brave": "https://api.search.brave.com", "tavily": "https://api.tavily.com"}
_TITLES = {"brave": "Brave", "tavily": "Tavily", "searxng": "SearXNG"}
_HIGHLIGHT = re.compile(r"</?strong>")


class Hit(NamedTuple):
    """One search result."""

    title: str
    url: str
    snippet: str


@dataclass(frozen=True, slots=True)
class SearchService:
    """One configured search service: its requests, results and errors."""

    name: str
    base: str = field(repr=False)
    key: str = field(repr=False)
    setting: str
    """What to check when it rejects a search."""

    @property
    def title(self) -> str:
        return _TITLES[self.name]

    def request(self, client: httpx.AsyncClient, query: str, count: int) -> httpx.Request:
        if self.name == "brave":
            return client.build_request(
                "GET",
                f"{self.base.removesuffix('/res/v1')}/res/v1/web/search",
                params={"q": query, "count": count, "text_decorations": "false"},
                headers={"x-subscription-token": self.key, "accept": "application/json"},
            )
        url = f"{self.base.removesuffix('/search')}/search"
        if self.name == "tavily":
            body = {"query": query, "max_results": count}
            return client.build_request("POST", url, json=body, headers={"authorization": f"Bearer {self.key}"})
        return client.build_request("GET", url, params={"q": query, "format": "json"})

    def hits(self, reply: Any) -> list[Hit]:
        rows = self._rows(reply)
        if not rows and reply.get("unresponsive_engines"):
            raise OpenPrismError("SearXNG's engines did not respond.", hint="Try again later.")
        return [
            Hit(self._plain(row.get("title")), url, self._plain(row.get("description") or row.get("content")))
            for row in rows
            if (url := canonical(row.get("url") or ""))
        ]

    def _rows(self, reply: Any) -> Any:
        if self.name != "brave":
            return reply["results"]
        web = reply.get("web") or {}
        return web.get("results") or []

    def _plain(self, text: str | None) -> str:
        text = text or ""
        if self.name == "brave":
            text = html.unescape(_HIGHLIGHT.sub("", text))
        return " ".join(text.split())

    def error_for(self, response: httpx.Response) -> OpenPrismError:
        """The service's own words are left out, since this may go to a model and they may quote the key."""
        status = response.status_code
        said = f"{self.title} answered {status}"
        if self.name == "searxng" and status == 403:
            return ConfigError(f"{said}.", hint="Add json to search.formats in its settings.yml.")
        if status in (402, 432, 433) or "QUOTA_LIMITED" in response.text:
            return ConfigError(f"{said}: the plan's searches are used up.", hint=f"Check the plan of {self.setting}.")
        if status in (401, 403) or "TOKEN_INVALID" in response.text:
            return ConfigError(f"{said}.", hint=f"Check {self.setting}.")
        if status == 404 or response.is_redirect:
            address = self.setting if self.name == "searxng" else f"{self.name.upper()}_BASE_URL"
            return ConfigError(f"{said}.", hint=f"Check that {address} is the service's final address.")
        return OpenPrismError(f"{said}.", hint="Try again later.")


def any_service(env: Mapping[str, str]) -> bool:
    return any(variable in env for variables in _VARIABLES.values() for variable in variables)


def find_service(env: Environment, wanted: str | None = None, key: str | None = None) -> SearchService:
    """The service that a preset names, or else the first that is configured."""
    if wanted and wanted not in _VARIABLES:
        raise ConfigError(
            f'"{wanted}" is not a search service.', hint="Set web_search.backend to brave, tavily or searxng."
        )
    names = [wanted] if wanted else list(_VARIABLES)
    for name in names:
        variable = next((variable for variable in _VARIABLES[name] if variable in env), None)
        if key and name != "searxng":
            setting, secret = "the preset's web_search.api_key", key
        elif variable:
            setting, secret = variable, env[variable]
        else:
            continue
        if name == "searxng":
            address, base = setting, secret
        else:
            address = f"{name.upper()}_BASE_URL"
            base = env.address(address, secret, _VARIABLES[name]) or _BASES[name]
        if not canonical(base):
            raise ConfigError(f"{address} is not a web address.", hint="Start it with http:// or https://.")
        return SearchService(name, base.rstrip("/"), secret, setting)
    raise ConfigError("No search service is set up.", hint=f"Set {' or '.join(_VARIABLES[name][0] for name in names)}.")
