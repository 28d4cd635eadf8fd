"""The application itself: its failures, limits, files and end."""

import asyncio
import json
import logging
import signal
from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from server_process import ServerProcess
from yarl import URL

from tests.support import set_limits, until
from wyoming_vibevoice.server.http import files
from wyoming_vibevoice.server.http.app import drain_http


@asynccontextmanager
async def raw(api, data=b""):
    reader, writer = await asyncio.open_connection("127.0.0.1", URL(api.url).port)
    writer.write(data)
    try:
        yield reader
    finally:
        writer.close()


async def answer_to(api, data):
    async with raw(api, data) as reader:
        head = await reader.readuntil(b"\r\n\r\n")
        return int(head.split()[1]), json.loads(await reader.readuntil(b"}"))


async def test_health_is_as_it_was_released(light_api):
    health = await light_api.json("GET", "/health")
    assert health == {"ready": True, "engine": "r0", "message": "Remote r0 is ready"}
    assert (await light_api.http.head("/health")).status == 200


async def test_every_failure_is_json_with_a_code(light_api):
    assert (await light_api.json("GET", "/nothing", status=404))["code"] == "not-found"
    assert (await light_api.json("GET", "/v1/nothing", status=404))["error"]["code"] == "not-found"
    refused = await light_api.http.delete("/api/settings")
    assert (refused.status, refused.headers["Allow"]) == (405, "GET,PATCH")
    assert (await refused.json()).keys() == {"code", "error", "suggestion"}
    assert refused.headers["X-Content-Type-Options"] == "nosniff"
    assert refused.headers["Cache-Control"] == "no-store"


async def test_a_bug_is_a_500_in_the_same_shape(light_api, monkeypatch):
    monkeypatch.setattr(light_api.context.service.resolver, "voices", None)
    assert (await light_api.json("GET", "/config", status=500))["code"] == "failed"


async def test_modules_have_their_type_and_nothing_else_is_served(tmp_path):
    (tmp_path / "static").mkdir()
    for name in ("static/a.js", "outside.js"):
        (tmp_path / name).write_text("export {}")
    files.add_files(app := web.Application(), tmp_path / "static")
    async with TestClient(TestServer(app)) as http:
        module = await http.get("/static/a.js")
        assert (module.content_type, await module.text()) == ("text/javascript", "export {}")
        for path in ("/static/../outside.js", "/static/%2e%2e/outside.js", "/static/"):
            url = URL(f"http://127.0.0.1:{http.port}{path}", encoded=True)
            assert (await http.session.get(url)).status == 404


async def test_a_url_and_a_body_may_have_1_mib(light_api):
    await light_api.json("GET", "/health", text="a" * 1_000_000)
    url = b"GET /health?" + b"a" * (1 << 20) + b" HTTP/1.1\r\n\r\n"
    status, failure = await answer_to(light_api, url)
    assert (status, "1 MiB" in failure["error"]) == (413, True)
    failure = await light_api.json("POST", "/api/text", {"text": "a" * (1 << 20)}, status=413)
    assert "1 MiB" in failure["error"]


@pytest.mark.parametrize(
    "data",
    [
        b"GET /stream?token=PRIVATE&text=two words HTTP/1.1\r\n\r\n",
        b"GET /health HTTP/1.1\r\nAuthorization: PRIVATE" + b"a" * 20_000 + b"\r\n\r\n",
        b"GET /health HTTP/1.1\r\nAuthorization PRIVATE\r\n\r\n",
        b"POST /api/text HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        b"Transfer-Encoding: chunked\r\n\r\nPRIVATE\r\n",
    ],
    ids=["url", "long-header", "bad-header", "chunk"],
)
async def test_a_malformed_request_is_neither_logged_nor_repeated(light_api, caplog, data):
    caplog.set_level(logging.DEBUG)
    status, failure = await answer_to(light_api, data)
    assert status in (400, 413)
    assert "PRIVATE" not in caplog.text + str(failure)


async def test_a_connection_too_many_is_told_the_limit(light_api):
    set_limits(light_api.context, max_connections=1)
    await light_api.json("GET", "/health")
    status, failure = await answer_to(light_api, b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert (status, "limit of 1 connections" in failure["error"]) == (429, True)
    await light_api.json("GET", "/health")


async def test_a_silent_client_is_not_waited_for(light_api):
    set_limits(light_api.context, silence_s=0.01)
    head = b"POST /api/text HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    assert (await answer_to(light_api, head + b"Content-Length: 9\r\n\r\n{"))[0] == 408
    set_limits(light_api.context, headers_s=0.01)
    async with raw(light_api) as reader:
        assert await reader.read() == b""


async def test_draining_ends_the_events_takes_no_more_and_waits_for_replies(light_api):
    events = await light_api.http.get("/api/status/events")
    await light_api.json("GET", "/health")  # over a second connection, which stays open
    with light_api.context.service.busy():
        draining = asyncio.create_task(drain_http(light_api.context))
        await events.read()
        assert (await light_api.json("GET", "/config", status=503))["code"] == "unavailable"
        with pytest.raises(ConnectionError):
            await answer_to(light_api, b"")
        assert not draining.done()
    await draining


async def test_a_signal_lets_one_reply_finish_and_tells_the_other_why_not(fake, tmp_path):
    async def ending(socket):
        async for message in socket:
            if isinstance(message.data, str) and message.json()["type"] in ("done", "error"):
                return message.json()
        return None

    flags = [f"--data-dir={tmp_path}", f"--remote=box={(await fake()).uri}", "--engine=box"]
    with ServerProcess(flags) as server:
        async with aiohttp.ClientSession(server.http) as http:
            brief, endless = [await http.ws_connect("/stream") for _ in range(2)]
            for socket, text in ((brief, "It is open. And"), (endless, "It is shut. And")):
                await socket.send_json({"action": "text", "text": text})
                while not isinstance((await socket.receive()).data, bytes):
                    pass
            status = await (await http.get("/api/status")).json()
            assert status["wyoming"]["uri"] == server.uri
            server.process.send_signal(signal.SIGTERM)
            await until(lambda: "Stopping" in server.log)
            await brief.send_json({"action": "end"})
            assert (await ending(brief))["type"] == "done"
            server.process.send_signal(signal.SIGTERM)  # cuts the grace short
            assert (await ending(endless))["error"] == "the server is shutting down"
        assert await asyncio.to_thread(server.process.wait) == 0
        assert "Traceback" not in server.log


async def test_the_longest_cookie_that_ingress_lets_through_is_taken(light_api):
    assert (await light_api.http.get("/health", headers={"Cookie": "a" * 24_570})).ok
