import pytest
from aiohttp import web

from samplecord.bot.web import server
from samplecord.bot.web.guards import add_public_routes
from samplecord.bot.web.playground.page import page_routes
from samplecord.bot.web.services import Services
from support.web import serving

PAGE = "http://localhost:3000"


async def test_without_the_key_only_the_files_of_the_page_can_be_had(app, client):
    application = web.Application()
    server.add_routes(application, Services(app.chat, app.commands, app.generator))
    routes = [(route.method, route.resource.canonical) for route in application.router.routes()]
    assert ("POST", "/v1/chat/completions") in routes
    files = {(method, route.path) for route in page_routes() for method in ("GET", "HEAD")}
    for method, path in [*routes, ("GET", "/v1/nothing"), ("POST", "/")]:
        async with client.stranger.request(method, path) as response:
            assert response.status == (200 if (method, path) in files else 401), (method, path)


@pytest.mark.parametrize("header", ["Bearer", "Bearer wrong", "Basic {}", "{}", "Bearer {}é"])
async def test_a_wrong_key_is_told_where_the_right_one_is(client, header):
    headers = {"Authorization": header.format(client.key)}
    async with client.get("/v1/models", headers=headers) as response:
        assert response.status == 401
        assert "SAMPLECORD_API_KEY" in (await response.json())["error"]["message"]


async def test_a_public_route_is_public_only_for_reading(app, monkeypatch):
    async def page(request):
        return web.Response(text="Page")

    def add_routes(application, services):
        add_public_routes(application, [web.get("/", page), web.post("/", page)])

    monkeypatch.setattr(server, "add_routes", add_routes)
    async with serving(app) as client:
        async with client.stranger.get("/") as response:
            assert await response.text() == "Page"
            assert "default-src 'self'" in response.headers["Content-Security-Policy"]
        async with client.stranger.post("/") as response:
            assert response.status == 401


async def status(client, **headers):
    async with client.get("/v1/models", headers=headers) as response:
        return response.status


async def test_another_host_name_is_refused_until_it_is_configured(client, configure):
    for host in ("localhost:1234", "[::1]:80", "LOCALHOST"):
        assert await status(client, Host=host) == 200
    for host in ("bot.example", "localhost.example", "bot.example@localhost", "["):
        assert await status(client, Host=host) == 403
    configure(web_allowed_hosts=["Bot.example"])
    assert await status(client, Host="bot.example:8443") == 200
    assert await status(client, Host="other.example") == 403


async def test_another_origin_is_refused_until_it_is_configured(client, configure):
    assert await status(client, Origin=client.url) == 200
    assert await status(client, Origin="null") == 403
    async with client.get("/v1/models", headers={"Origin": PAGE}) as response:
        assert "web_allowed_origins" in (await response.json())["error"]["message"]
        assert "Access-Control-Allow-Origin" not in response.headers

    configure(web_allowed_origins=[f"{PAGE}/"])
    asking = {"Origin": PAGE, "Access-Control-Request-Headers": "authorization,content-type"}
    async with client.stranger.options("/v1/completions", headers=asking) as response:
        assert response.status == 204
        assert response.headers["Access-Control-Allow-Headers"] == "authorization,content-type"
    # The page can read the refusal, and so tell its user.
    async with client.stranger.get("/v1/models", headers={"Origin": PAGE}) as response:
        assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (401, PAGE)
    assert await status(client, Origin=PAGE) == 200
    assert await status(client, Origin="http://localhost:3001") == 403
