"""The page's Test and `doctor` have a remote speak, and no remote may be this server itself."""

import json

import pytest
from aiohttp import web

from tests.remotes import FakeOpenAiServer
from tests.support import local_settings, until
from wyoming_vibevoice.cli import doctor
from wyoming_vibevoice.server.wyoming.listener import WyomingServer
from wyoming_vibevoice.settings import Address

ITSELF = "it is this server itself"
ROUTES = ["/v1/audio/speech", "/v1/audio/voices", "/v1/voices", "/v1/models"]


def page(status):
    async def handler(_):
        return web.Response(text="<html>Welcome", status=status, content_type="text/html")

    return handler


async def cause_shown(api, url):
    tested = await api.json("POST", "/api/remotes/test", {"name": "box", "url": url})
    assert (tested["ok"], tested["voices"]) == (False, [])
    return tested["error"].removeprefix("Remote box: ")


@pytest.mark.parametrize(
    ("handler", "cause"),
    [
        (None, "it answered HTTP 404, not found; check its url, model and voices: Not Found"),
        (page(200), "it answered HTTP 200 with a web page; check its url"),
        (page(404), "it answered HTTP 404 with a web page; check its url"),
        (page(502), "it answered HTTP 502 with a web page"),
    ],
)
async def test_a_web_server_that_does_not_speak_fails(light_api, handler, cause):
    async with FakeOpenAiServer(dict.fromkeys(ROUTES, handler)) as server:
        assert await cause_shown(light_api, server.uri) == cause


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("zeros", "silence"),
        ("one byte", "no audio"),
        ("short", "0.10 s"),
        ("error", "the voice is broken"),
    ],
)
async def test_a_remote_that_only_lists_its_voices_fails(light_api, fake, fault, cause):
    async with FakeOpenAiServer(fault=fault) as http:
        for server in (http, await fake(fault=fault)):
            assert cause in await cause_shown(light_api, server.uri)


@pytest.fixture
async def own(fake, start, start_api, tmp_path):
    """A server over one remote, with `urls` that lead back to it."""
    remote = await fake()
    first = {"name": "r0", "url": remote.uri}
    (tmp_path / "settings.yaml").write_text(json.dumps({"remotes": [first], "engine": "r0"}))
    api = await start_api(await start(remote), remotes=None, engine=None)
    api.first = first
    async with WyomingServer(api.context.service, Address("127.0.0.1", 0)) as wyoming:
        api.urls = [wyoming.uri, api.url]
        api.urls += [url.replace("127.0.0.1", "localhost") for url in api.urls]
        yield api


async def test_this_server_itself_is_neither_passed_nor_saved(own):
    before = await own.json("GET", "/api/settings")
    for url in own.urls:
        assert await cause_shown(own, url) == ITSELF
        change = {"revision": before["revision"], "values": {"remotes": [own.first, {"url": url}]}}
        refusal = await own.json("PATCH", "/api/settings", change, status=400)
        assert "this server itself" in refusal["problems"]["remotes.1.url"]
    assert await own.json("GET", "/api/settings") == before


async def test_this_server_itself_in_the_file_is_unavailable(own):
    selves = [{"name": f"me{n}", "url": url} for n, url in enumerate(own.urls)]
    own.context.source.update({"remotes": [own.first, *selves]})
    own.context.source.update({"engine": ["r0", *(entry["name"] for entry in selves)]})
    await own.context.reload()
    service = own.context.service
    await until(lambda: all(state.phase != "loading" for state in service.pool.states))
    engines = (await own.json("GET", "/api/status"))["engines"]
    assert [engine["detail"] for engine in engines] == ["", *[ITSELF] * 4]
    assert [voice.name for voice in await service.resolver.voices()] == ["fake"]


async def test_another_server_of_ours_passes(own, fake, start, start_api):
    other = await start_api(await start(await fake()))
    for url in own.urls[:2]:
        tested = await other.json("POST", "/api/remotes/test", {"url": url})
        assert tested == {"ok": True, "error": None, "voices": ["fake"]}


async def test_doctor_asks_each_remote(own, fake, tmp_path):
    mute = (await fake(fault="zeros")).uri
    urls = {"good": own.first["url"], "mute": mute, "me": own.urls[3], "spare": mute}
    remotes = [f"{name}={url}" for name, url in urls.items()]
    settings = local_settings(tmp_path, uri=own.urls[0], remotes=remotes, engine="good,mute,me")
    good, *others = [f async for f in doctor._examine(settings, None) if "Remote " in f.text]
    assert (good.verdict, good.text[:17]) == ("ok", "Remote good takes")
    silence = "for a test sentence it gave silence"
    assert others == [
        ("FAIL", f"Remote mute: {silence}"),
        ("FAIL", f"Remote me: {ITSELF}"),
        ("note", f"Remote spare: {silence}; it is unused, as the engine setting leaves it out"),
    ]
