import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from pydantic import ValidationError

from brain.settings.tools import Search
from tests.support.model import call, steps

QUERY = "tides & moon?=月"
HIT = {"title": "Tides &amp; you", "url": "https://example.org/tides"}


@pytest.fixture
async def provider():
    """Speaks all three APIs. What is put in `answers` replaces the next responses."""

    async def brave(request):
        assert request.headers["X-Subscription-Token"] == "secret" and request.query["q"] == QUERY
        return web.json_response({"web": {"results": [HIT | {"description": "High at noon"}]}})

    async def tavily(request):
        assert request.headers["Authorization"] == "Bearer secret"
        assert (await request.json())["query"] == QUERY
        return web.json_response({"results": [HIT | {"content": "High at noon"}]})

    async def searxng(request):
        assert dict(request.query) == {"q": QUERY, "format": "json"}
        return web.json_response({"results": [HIT | {"content": "High\nat noon"}] * 30})

    @web.middleware
    async def replaced(request, handler):
        return server.answers.pop(0) if server.answers else await handler(request)

    app = web.Application(middlewares=[replaced])
    app.add_routes([web.get("/res/v1/web/search", brave), web.post("/search", tavily)])
    app.add_routes([web.get("/search", searxng)])
    async with Server(app) as server:
        server.answers = []
        yield server


@pytest.fixture
def settings(provider, name):
    return {"search": {"provider": name, "api_key": "secret", "url": str(provider.make_url(""))}}


@pytest.mark.parametrize("name", ["brave", "tavily", "searxng"])
async def test_each_provider_gives_results_in_one_form(brain, model):
    model.script = steps(call("web_search", query=QUERY))
    await (await brain.session("go")).endings()

    hits = model.requests[-1].results[0].split("\n\n")
    assert hits[0] == "Tides & you\nhttps://example.org/tides\nHigh at noon" and len(hits) <= 8


@pytest.mark.parametrize("name", ["searxng"])
async def test_each_failure_says_what_to_do(brain, model, provider):
    cases = {
        "search.formats": web.Response(status=403),
        "Try again later": web.Response(status=429),
        "answered 302": web.Response(status=302, headers={"Location": "/search"}),
        "search.url": web.Response(text="<html>Welcome</html>"),
        "Nothing was found": web.json_response({"results": []}),
    }
    provider.answers += cases.values()
    model.script = steps(*[call("web_search", query=QUERY)] * len(cases))
    await (await brain.session("go")).endings()

    for expected, text in zip(cases, model.requests[-1].results, strict=True):
        assert expected in text


def test_a_provider_without_its_key_or_address_is_refused():
    with pytest.raises(ValidationError, match="brave needs `api_key`"):
        Search(provider="brave")
    with pytest.raises(ValidationError, match="searxng needs `url`"):
        Search(provider="searxng")
