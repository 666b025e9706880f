"""web_search against loopback stand-ins for Brave, Tavily and SearXNG."""

import asyncio
import json
import threading

import pytest
from aiohttp import web

from openprism.errors import ConfigError, OpenPrismError
from tests.support.provider import Fail, Raw
from tests.support.tools import BRAVE_KEY, Brave, Internet, page, toolbox, use
from tests.support.world import wait_until

ROW = {"title": "NFS locks", "url": "http://docs.test/a", "content": "They are\nadvisory."}


def search(env, *queries, long_lived=False):
    async def go():
        async with toolbox(env, long_lived=long_lived) as tools:
            return [(await tools["web_search"].run({"query": query})).text for query in queries]

    return asyncio.run(go())


@pytest.mark.parametrize("variable", ["BRAVE_API_KEY", "BRAVE_SEARCH_API_KEY"])
@pytest.mark.parametrize("long_lived", [False, True])
def test_brave(provider, variable, long_lived):
    brave = Brave(provider)
    env = {variable: BRAVE_KEY, "BRAVE_BASE_URL": provider.origin}
    assert search(env, "a&b=c #é", long_lived=long_lived) == ["1. NFS & locks\nhttp://docs.test/a\nThey are advisory."]
    assert brave.asked == [{"q": "a&b=c #é", "count": "8", "text_decorations": "false"}]
    assert provider.gets[0][1]["x-subscription-token"] == BRAVE_KEY


def test_tavily(provider):
    provider.script("*", Raw(json.dumps({"results": [ROW, {"url": "javascript:x"}]}), "application/json"))
    env = {"TAVILY_API_KEY": "tvly-made-up", "TAVILY_BASE_URL": provider.origin}
    assert search(env, "nfs") == ["1. NFS locks\nhttp://docs.test/a\nThey are advisory."]
    (seen,) = provider.requests
    assert (seen.path, seen.body) == ("/search", {"query": "nfs", "max_results": 8})
    assert seen.headers["authorization"] == "Bearer tvly-made-up"


@pytest.mark.parametrize("ending", ["", "/", "/search"])
def test_searxng_comes_before_a_paid_service(provider, ending):
    provider.routes["/search"] = {"results": [ROW] * 30}
    (text,) = search(Brave(provider).env | {"SEARXNG_URL": provider.origin + ending}, "nfs")
    assert text.count("NFS locks") == 8
    assert [path for path, _ in provider.gets] == ["/search"]


@pytest.mark.parametrize(
    ("service", "reply", "kind", "error"),
    [
        ("brave", Fail(422, BRAVE_KEY, "SUBSCRIPTION_TOKEN_INVALID"), ConfigError, "Check BRAVE_API_KEY"),
        ("brave", Fail(429, "no", "QUOTA_LIMITED"), ConfigError, "used up"),
        ("brave", Fail(429, headers={"retry-after": "3600"}), OpenPrismError, "429. Try again later"),
        ("brave", Fail(302, headers={"location": "/elsewhere"}), ConfigError, "BRAVE_BASE_URL"),
        ("brave", Fail(503), OpenPrismError, "503"),
        ("brave", ["not", "results"], OpenPrismError, "something other than results"),
        ("searxng", Fail(403), ConfigError, "Add json to search.formats"),
        ("searxng", {"results": [], "unresponsive_engines": [["x", "timeout"]]}, OpenPrismError, "did not respond"),
        ("searxng", {"results": [{"url": 7}]}, OpenPrismError, "something other than results"),
        ("searxng", page("<html>"), OpenPrismError, "something other than results"),
    ],
)
def test_a_refusal_names_the_next_step_and_is_not_tried_again(provider, service, reply, kind, error):
    env = Brave(provider).env if service == "brave" else {"SEARXNG_URL": provider.origin}
    provider.routes |= {"/search": reply, Brave.PATH: reply}
    with pytest.raises(OpenPrismError, match=error) as raised:
        search(env, "nfs")
    assert raised.type is kind
    assert BRAVE_KEY not in str(raised.value)
    assert len(provider.gets) == 1


def test_a_bad_address_and_no_results(provider):
    with pytest.raises(ConfigError, match="SEARXNG_URL is not a web address"):
        search({"SEARXNG_URL": "localhost:8888"}, "nfs")
    env = Brave(provider).env
    provider.routes[Brave.PATH] = {"type": "search"}
    assert search(env, "nfs") == ["No results."]


def test_a_long_query_is_shortened_and_says_so(provider):
    brave = Brave(provider)
    (text,) = search(brave.env, "word " * 500)
    assert brave.asked[0]["q"].split() == ["word"] * 50
    assert text.startswith("The query was shortened")


def test_a_result_is_kept_and_a_failure_is_not(provider):
    brave = Brave(provider, Fail(500))

    async def go():
        async with toolbox(brave.env) as tools:
            with pytest.raises(OpenPrismError):
                await tools["web_search"].run({"query": "nfs locks"})
            await asyncio.gather(*(tools["web_search"].run({"query": q}) for q in ("nfs locks", "NFS  locks")))
            await tools.box.tools([], None)[0].run({"query": "nfs locks"})

    asyncio.run(go())
    assert len(brave.asked) == 2


def test_a_key_that_allows_one_search_a_second_still_serves_the_whole_panel(provider):
    brave = Brave(provider, None, Fail(429, "slow down", "RATE_LIMITED"))

    async def go():
        async with toolbox(brave.env) as tools:
            return await asyncio.gather(*(tools["web_search"].run({"query": query}) for query in "ab"))

    assert all("advisory" in result.text for result in asyncio.run(go()))
    assert len(brave.asked) == 3


@pytest.mark.parametrize("leaving", [1, 2])
def test_a_shared_search_lasts_as_long_as_anyone_waits_for_it(provider, leaving):
    env = Brave(provider).env
    release, dropped = threading.Event(), threading.Event()

    async def slow(request):
        try:
            await asyncio.to_thread(release.wait, 10)
        except asyncio.CancelledError:
            dropped.set()
            raise
        return web.json_response({})

    provider.routes[Brave.PATH] = slow

    async def go():
        async with toolbox(env) as tools:
            callers = [asyncio.create_task(tools["web_search"].run({"query": "nfs"})) for _ in range(2)]
            await asyncio.to_thread(wait_until, lambda: provider.gets)
            for caller in callers[:leaving]:
                caller.cancel()
            await asyncio.wait(callers[:leaving])
            if leaving == 2:
                assert await asyncio.to_thread(dropped.wait, 10)
            release.set()
            # A newcomer does not inherit the others' cancel.
            return await asyncio.gather(*callers[leaving:], tools["web_search"].run({"query": "nfs"}))

    assert {result.text for result in asyncio.run(go())} == {"No results."}
    assert len(provider.gets) == leaving


def test_a_result_may_be_fetched_but_a_query_cannot_make_up_a_url(provider):
    brave = Brave(provider)
    provider.routes["/a"] = page("the page", "text/plain")

    async def go():
        async with toolbox(brave.env, guard=Internet(provider.port).guard()) as tools:
            with pytest.raises(OpenPrismError, match="not with a URL"):
                await tools["web_search"].run({"query": "see http://docs.test/?data=secret"})
            assert not (await tools["web_search"].run({"query": "nfs"})).sources
            return await tools["web_fetch"].run({"url": "http://docs.test/a"})

    assert asyncio.run(go()).sources == ("http://docs.test/a",)
    assert len(brave.asked) == 1


def test_one_run_makes_forty_searches_at_most(provider):
    brave = Brave(provider)
    with pytest.raises(OpenPrismError, match="40 searches"):
        search(brave.env, *map(str, range(41)))
    assert len(brave.asked) == 40


@pytest.mark.parametrize("arguments", [{}, {"query": None}, {"query": ["a"]}, {"query": "  "}])
def test_bad_arguments_cost_no_search(world, arguments):
    world.env |= Brave(world.provider).env
    with pytest.raises(OpenPrismError, match=r"Bad argument query|no words"):
        use(world, "web_search", **arguments)
    assert not world.provider.gets
