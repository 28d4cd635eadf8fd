"""Who may ask. Other machines and sites are played by headers; every socket is on loopback."""

import aiohttp
import pytest

from tests.wyoming_client import ask
from wyoming_vibevoice.server.http.app import ROUTES
from wyoming_vibevoice.server.wyoming.listener import WyomingServer
from wyoming_vibevoice.settings import Address

TOKEN = "a-token-for-the-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
SITE = "https://site.example"


@pytest.fixture
async def guarded(fake, start, start_api):
    return await start_api(await start(await fake()), token=TOKEN, allow_origins=SITE)


async def status(api, headers, path="/config", method="GET", **options):
    async with api.http.request(method, path, headers=headers, **options) as response:
        return response.status


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({}, 200),
        ({"Host": "localhost:7860"}, 200),
        ({"Host": "[::1]:7860", "Origin": "http://[::1]:7860"}, 200),
        ({"Host": "localhost:7860", "Origin": "http://localhost:3000"}, 403),
        ({"Host": "site.example"}, 403),
        ({"Host": "site.example", "Origin": "http://site.example"}, 403),
        ({"Host": "[broken"}, 403),
        ({"Origin": "http://site.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": ""}, 403),
    ],
)
async def test_it_answers_this_machine_but_no_web_page(light_api, headers, expected):
    for path in ("/health", "/api/settings"):
        assert await status(light_api, headers, path) == expected


async def test_every_route_but_health_and_openais_lists_needs_the_token(guarded):
    public = ("/health", "/v1/models", "/v1/audio/models", "/v1/audio/voices")
    for route in ROUTES:
        response = await guarded.http.request(route.method, route.path)
        assert response.status == (200 if route.path in public else 401)
        assert route.path in public or response.headers["WWW-Authenticate"] == "Bearer"
    assert await status(guarded, {}, "/static/speech.js") == 200


async def test_the_token_goes_in_a_header_or_the_query(guarded):
    assert await status(guarded, BEARER) == 200
    assert await status(guarded, {}, params={"token": TOKEN}) == 200
    for wrong in ("", TOKEN[:-1], TOKEN + "a", "é", "***"):
        assert await status(guarded, {"Authorization": f"Bearer {wrong}"}) == 401
        assert await status(guarded, {}, params={"token": wrong}) == 401
    async with guarded.http.ws_connect("/stream", params={"token": TOKEN}) as socket:
        assert (await socket.receive_json())["type"] == "ready"


async def test_the_token_is_never_sent_back(guarded):
    for path in ("/api/settings", "/api/status", "/api/diagnostics", "/openapi.json", "/metrics"):
        response = await guarded.http.get(path, headers=BEARER)
        assert (response.status, TOKEN in await response.text()) == (200, False)


async def test_health_tells_a_stranger_only_whether_it_is_ready(guarded):
    async def keys(headers):
        return set(await (await guarded.http.get("/health", headers=headers)).json())

    lan = {"Host": "voice.example"}
    assert await keys(lan) == await keys({"X-Forwarded-For": "192.0.2.1"}) == {"ready"}
    assert await keys({}) == await keys(lan | BEARER) == {"ready", "engine", "message"}


async def test_with_a_token_any_host_will_do_but_no_foreign_origin(guarded):
    proxied = BEARER | {"Host": "voice.example"}
    assert await status(guarded, proxied | {"Origin": "https://voice.example"}) == 200
    assert await status(guarded, proxied | {"Origin": "https://voice.example:8443"}) == 403
    with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
        await guarded.http.ws_connect("/stream", headers=BEARER, origin="https://other.example")


async def test_an_allowed_origin_gets_cors_also_for_failures_and_streams(guarded):
    asking = {"Origin": SITE, "Access-Control-Request-Headers": "authorization,x-other"}
    preflight = await guarded.http.options("/v1/audio/speech", headers=asking)
    assert preflight.status == 204
    assert preflight.headers["Access-Control-Allow-Headers"] == "authorization,x-other"
    for headers, expected in ((BEARER, 200), ({}, 401)):
        async with guarded.http.get("/api/status/events", headers=headers | asking) as response:
            allowed = response.headers["Access-Control-Allow-Origin"]
            assert (response.status, allowed) == (expected, SITE)
    other = await guarded.http.options("/config", headers={"Origin": "https://other.example"})
    assert (other.status, "Access-Control-Allow-Origin" in other.headers) == (403, False)


async def test_what_a_form_can_send_changes_nothing(light_api):
    form = {"Content-Type": "text/plain"}
    assert await status(light_api, form, "/api/phrases", "POST", data='{"text": "Hi"}') == 415


async def test_the_token_can_change_but_not_go_while_others_can_connect(
    fake, start, start_api, tmp_path
):
    (path := tmp_path / "settings.yaml").write_text(f"token: {TOKEN}")
    # Only a setting: the fixture listens on loopback.
    api = await start_api(await start(await fake(), http="192.0.2.1:1", token=TOKEN), http=None)
    path.write_text(f"token: new-{TOKEN}")
    await api.context.reload()
    path.write_text("")
    await api.context.reload()
    assert await status(api, {}) == await status(api, BEARER) == 401
    assert await status(api, {"Authorization": f"Bearer new-{TOKEN}"}) == 200


@pytest.mark.parametrize(
    ("allowed", "answer"), [("192.0.2.0/24,::1", "error"), ("192.0.2.1,127.0.0.0/8", "info")]
)
async def test_wyoming_answers_only_allowed_clients(fake, start, allowed, answer):
    service = await start(await fake(), allow_clients=allowed)
    async with WyomingServer(service, Address("127.0.0.1", 0)) as server:
        [event] = await ask(server.uri, "describe", answer)
    assert event.type == answer
    assert answer == "info" or "--allow-clients" in event.data["text"]
