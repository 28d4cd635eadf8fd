"""The guards of a running server: across reloads, behind a proxy, and under idle connections."""

import asyncio
import resource
from contextlib import AsyncExitStack, suppress

import aiohttp
import psutil
import pytest
from server_process import ServerProcess
from wyoming.client import AsyncClient
from yarl import URL

from tests.support import set_limits, until
from tests.wyoming_client import ask, outline, read_until, send
from wyoming_vibevoice.errors import DownloadError, SettingsError
from wyoming_vibevoice.files.download import fetch
from wyoming_vibevoice.files.remote import RemoteFile
from wyoming_vibevoice.server.wyoming.listener import WyomingServer
from wyoming_vibevoice.settings import Address
from wyoming_vibevoice.speech.limits import ReplyLimits
from wyoming_vibevoice.tasks import cancel

TOKEN = "a-token-for-the-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


async def save(api, text):
    api.context.source.path.write_text(text)
    await api.context.reload()


async def status(api, path, headers=None):
    async with api.http.get(path, headers=headers) as response:
        return response.status


@pytest.fixture
async def wyoming(light_api):
    async with WyomingServer(light_api.context.service, Address("127.0.0.1", 0)) as server:
        light_api.context.wyoming_counts = server.counts
        yield server


@pytest.fixture
async def connect():
    async with AsyncExitStack() as stack:
        yield lambda uri: stack.enter_async_context(AsyncClient.from_uri(uri))


async def answers(client):
    await send(client, "ping")
    return (await read_until(client, "pong"))[-1].type == "pong"


def dangle(path):
    path.unlink()
    path.symlink_to("missing")


@pytest.mark.parametrize(
    ("damage", "told"),
    [
        (lambda path: path.write_text(""), "allow_clients, cache, token"),
        (lambda path: path.write_text("version: 1\n"), "allow_clients, cache, token"),
        (lambda path: path.unlink(), "allow_clients, cache, token"),
        (dangle, "which is missing"),
    ],
    ids=["emptied", "cut", "deleted", "dangling"],
)
async def test_a_lost_file_opens_nothing(fake, start, start_api, caplog, damage, told):
    service = await start(await fake())
    api = await start_api(service, cache=None)
    await save(api, f"version: 1\ntoken: {TOKEN}\nallow_clients: 192.0.2.1\ncache: off\n")
    caplog.clear()
    damage(api.context.source.path)
    try:
        await api.context.reload()
        said = caplog.text
    except SettingsError as error:
        said = str(error)
    assert told in said
    shown = await api.json("GET", "/api/settings", token=TOKEN)
    waiting = sorted(name for name, s in shown["settings"].items() if s["pending_restart"])
    assert told in (shown["mistake"] or ", ".join(waiting))
    assert (await status(api, "/config"), await status(api, "/config", BEARER)) == (401, 200)
    assert not service.settings.cache
    async with WyomingServer(service, Address("127.0.0.1", 0)) as server:
        assert outline(await ask(server.uri, "describe", "info")) == ["error"]


async def test_a_cut_guard_stays_whole_after_another_save(light_api, caplog):
    clients = "allow_clients: 127.0.0.0/3"
    await save(light_api, f"token: {TOKEN}\n{clients}0\n")
    await save(light_api, f"token: {TOKEN[:16]}\n{clients}")
    revision = (await light_api.json("GET", "/api/settings", token=TOKEN))["revision"]
    change = {"revision": revision, "values": {"tail_ms": 100}}
    await light_api.json("PATCH", "/api/settings", change, token=TOKEN)
    await light_api.json("GET", "/api/settings", token=TOKEN[:16], status=401)
    assert light_api.context.service.settings.allow_clients == ("127.0.0.0/30",)
    assert caplog.text.count("looks cut short") == 4
    assert "the old value stays until a restart" not in caplog.text


@pytest.mark.parametrize("key", ["***sk-new", "sk-new***"])
async def test_what_was_typed_into_a_mask_is_not_saved(light_api, fake, start_api, key):
    api = await start_api(light_api.context.service, remotes=None, engine=None)
    values = {"remotes": [{"url": (await fake()).uri, "api_key": key}], "stt": "tcp://***@[::1]:1"}
    change = {"revision": api.context.source.revision(), "values": values}
    problems = (await api.json("PATCH", "/api/settings", change, status=400))["problems"]
    assert problems.keys() == {"remotes.0.api_key", "stt"}
    assert all("***" in problem and "sk-" not in problem for problem in problems.values())
    assert not api.context.source.path.exists()


async def test_the_cache_comes_on_when_a_client_unsets_it(fake, start, start_api):
    service = await start(await fake())
    api = await start_api(service, cache=None)
    await save(api, "cache: off\n")
    revision = (await api.json("GET", "/api/settings"))["revision"]
    await api.json("PATCH", "/api/settings", {"revision": revision, "values": {"cache": None}})
    assert service.settings.cache
    await save(api, "cache: off\n")
    await save(api, "")
    assert not service.settings.cache


@pytest.mark.parametrize(
    "name", ["X-Forwarded-For", "x-forwarded-host", "Forwarded", "X-Real-IP", "Via"]
)
async def test_a_proxied_request_needs_a_token(light_api, name):
    proxied = {name: "192.0.2.1"}
    for path in ("/api/settings", "/stream", "/metrics"):
        assert await status(light_api, path, proxied) == 403
    assert await (await light_api.http.get("/health", headers=proxied)).json() == {"ready": True}
    await save(light_api, f"token: {TOKEN}")
    assert await status(light_api, "/api/settings", proxied | BEARER) == 200


@pytest.mark.parametrize(("header", "expected"), [("Connection: close\r\n", 403), ("", 200)])
async def test_nginx_is_known_without_a_header_of_its_own(light_api, header, expected):
    reader, writer = await asyncio.open_connection("127.0.0.1", URL(light_api.url).port)
    writer.write(f"GET /config HTTP/1.0\r\nHost: 127.0.0.1\r\n{header}\r\n".encode())
    assert int((await reader.read()).split()[1]) == expected
    writer.close()


@pytest.mark.parametrize("before", ["", f"token: {TOKEN}"], ids=["first", "changed"])
async def test_a_new_token_ends_what_is_open(fake, start, start_api, before):
    service = await start(await fake(hang_after_s=1))
    api = await start_api(service)
    await save(api, before)
    socket = await api.http.ws_connect("/stream", headers=BEARER, params={"numbered": "true"})
    assert (await socket.receive_json())["type"] == "ready"
    events = await api.http.get("/api/status/events", headers=BEARER)
    asked = {"input": "The door is still open. " * 9, "response_format": "pcm"}
    speech = await api.http.post("/v1/audio/speech", json=asked, headers=BEARER)

    await save(api, f"{before}\ncfg: 2")
    await socket.send_json({"action": "nonsense"})
    assert (await socket.receive_json())["fatal"] is False
    assert service.replies == 1

    await save(api, f"token: new-{TOKEN}")
    error = await socket.receive_json()
    assert (error["code"], error["fatal"]) == ("unauthorized", True)
    assert (await socket.receive()).data == aiohttp.WSCloseCode.POLICY_VIOLATION
    for stream in (events, speech):
        with pytest.raises(aiohttp.ClientError):
            await stream.read()
    await until(lambda: not service.replies)


async def test_a_request_begun_under_the_old_token_changes_nothing(light_api):
    changed = asyncio.Event()

    async def slowly():
        yield b'{"text": '
        await changed.wait()
        yield b'"Hello."}'

    json = {"Content-Type": "application/json"}
    asking = asyncio.ensure_future(light_api.http.post("/api/phrases", data=slowly(), headers=json))
    await until(lambda: light_api.context.handlers)
    await save(light_api, f"token: {TOKEN}")
    changed.set()
    assert (await asking).status == 401
    assert (await light_api.json("GET", "/api/phrases", token=TOKEN))["phrases"] == []


async def test_an_origin_that_is_no_longer_allowed_loses_its_socket(light_api):
    await save(light_api, "allow_origins: https://site.example")
    socket = await light_api.http.ws_connect("/stream", origin="https://site.example")
    await socket.receive_json()
    await save(light_api, "")
    assert (await socket.receive_json())["code"] == "forbidden"
    await socket.close()


async def test_narrower_allow_clients_ends_open_connections(light_api, wyoming, connect):
    idle, busy = await connect(wyoming.uri), await connect(wyoming.uri)
    await send(busy, "synthesize-start")
    await save(light_api, "allow_clients: 127.0.0.1")
    assert [await answers(idle), await answers(busy)] == [True, True]
    await save(light_api, "allow_clients: 192.0.2.1")
    for client in (idle, busy):
        assert "--allow-clients" in (await read_until(client, None))[-1].data["text"]


async def test_the_longest_idle_connection_makes_room(light_api, wyoming, connect):
    set_limits(wyoming, max_connections=3)
    busy, recent, stale = [await connect(wyoming.uri) for _ in range(3)]
    await send(busy, "synthesize-start")
    assert all([await answers(client) for client in (busy, stale, recent)])
    assert await answers(await connect(wyoming.uri))
    assert "was idle" in (await stale.read_event()).data["text"]
    assert [await answers(busy), await answers(recent)] == [True, True]
    await stale.disconnect()
    await until(lambda: wyoming.counts.open == 3)
    metrics = await (await light_api.http.get("/metrics")).text()
    assert 'vibevoice_wyoming_dismissals_total{reason="idle"} 1.0' in metrics
    assert "vibevoice_wyoming_connections 3.0" in metrics


@pytest.mark.parametrize("text", ["", " ", "Hi."])
async def test_a_request_that_gets_no_more_text_makes_room(wyoming, connect, text):
    set_limits(wyoming, max_connections=2, stalled_s=0.01)
    set_limits(wyoming._service, idle_s=0.01)
    stale, recent = await connect(wyoming.uri), await connect(wyoming.uri)
    for client in (recent, stale):
        await send(client, "synthesize-start")
    await send(stale, "synthesize-chunk", text=text)
    assert [await answers(stale), await answers(recent)] == [True, True]
    await until(lambda: len(wyoming._stalled()) == 2)
    assert await answers(await connect(wyoming.uri))
    assert "was idle" in (await read_until(stale, None))[-1].data["text"]
    assert await answers(recent)


@pytest.mark.parametrize("hang_after_s", [0, None], ids=["being made", "being played"])
async def test_a_reply_that_is_being_spoken_keeps_its_place(fake, start, connect, hang_after_s):
    remote = await fake(hang_after_s=hang_after_s)
    service = await start(remote, limits=ReplyLimits(idle_s=0))
    async with WyomingServer(service, Address("127.0.0.1", 0)) as server:
        set_limits(server, max_connections=1, stalled_s=1e-6)
        client = await connect(server.uri)
        await send(client, "synthesize-start")
        await send(client, "synthesize-chunk", text="The door is still open. " * 9)
        await until(lambda: remote.requests)
        if hang_after_s is None:
            reading = asyncio.create_task(read_until(client, None))
            await until(lambda: next(iter(server._connections))._request.feed.used_up)
            await cancel(reading)
        assert "limit of 1" in (await (await connect(server.uri)).read_event()).data["text"]
        await client.disconnect()


async def test_refused_clients_take_no_place(light_api, wyoming, connect):
    set_limits(wyoming, max_connections=1, max_refused=2, refused_s=3600)
    await save(light_api, "allow_clients: 192.0.2.1")
    for _ in range(5):  # none of them hangs up
        assert (await (await connect(wyoming.uri)).read_event()).type == "error"
    await until(lambda: wyoming.counts.open == 2)
    await save(light_api, "allow_clients: 127.0.0.1")
    assert await answers(await connect(wyoming.uri))
    set_limits(wyoming, refused_s=0)  # for the end of the server
    assert wyoming.counts.dismissed == {"not-allowed": 5, "idle": 0, "full": 0}


async def test_a_silent_http_connection_makes_room(light_api):
    set_limits(light_api.context, max_connections=1, unasked_s=0)
    reader, writer = await asyncio.open_connection("127.0.0.1", URL(light_api.url).port)
    assert await status(light_api, "/health") == 200
    with suppress(ConnectionResetError):
        assert await reader.read() == b""
    writer.close()


async def test_the_http_connection_longest_kept_alive_makes_room(light_api):
    set_limits(light_api.context, max_connections=3, unasked_s=0)

    async def is_healthy(reader, writer):
        writer.write(b"HEAD /health HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")
        return b" 200 " in await reader.readuntil(b"\r\n\r\n")

    socket = await light_api.http.ws_connect("/stream")
    await socket.receive_json()
    port = URL(light_api.url).port
    recent, stale = [await asyncio.open_connection("127.0.0.1", port) for _ in range(2)]
    assert [await is_healthy(*stale), await is_healthy(*recent)] == [True, True]
    assert await status(light_api, "/health") == 200
    assert await stale[0].read() == b""
    assert await is_healthy(*recent)
    await socket.send_json({"action": "nonsense"})
    assert (await socket.receive_json())["fatal"] is False
    await socket.close()
    for _, writer in (recent, stale):
        writer.close()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit another process")
@pytest.mark.slow
async def test_running_out_of_descriptors_is_logged_once_and_passes(fake, tmp_path, connect):
    flags = [f"--remote=box={(await fake()).uri}", "--engine=box", f"--data-dir={tmp_path}"]
    server = ServerProcess([*flags, "--no-render-ahead"])
    await asyncio.to_thread(server.__enter__)
    try:
        limit = psutil.Process(server.process.pid).num_fds() + 30
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (limit, limit))
        for _ in range(40):
            await connect(server.uri)
        assert await answers(await connect(server.uri))
        assert server.log.count("New clients have to wait: Too many open files") == 1
        assert "Traceback" not in server.log
        assert "was idle" not in server.log
    finally:
        await asyncio.to_thread(server.__exit__, None, None, None)


@pytest.mark.parametrize("place", ["http://127.0.0.1:{}/v1", "tcp://127.0.0.1:{}"])
async def test_diagnostics_hold_no_part_of_a_query(start, start_api, fake, place):
    gone = await fake()
    await gone.stop()
    url = f"{place.format(gone.port)}?user=me@example.org&key=SECRET"
    api = await start_api(await start(remotes=[f"box={url}"], engine="box"))
    for path in ("/api/diagnostics", "/api/settings", "/api/status", "/health"):
        assert "SECRET" not in await (await api.http.get(path)).text()


async def test_a_failed_download_shows_no_password_even_with_a_slash(tmp_path):
    file = RemoteFile("http://me:SECRET/x@127.0.0.1:1/file", tmp_path / "file", "md5:0", 1)
    with pytest.raises(DownloadError, match=r"http://\*\*\*@127") as caught:
        await fetch([file])
    assert "SECRET" not in str(caught.value)
