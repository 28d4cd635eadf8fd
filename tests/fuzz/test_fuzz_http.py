"""Requests and WebSocket sessions, against a server whose only engine is a fake remote."""

import asyncio
import json
from urllib.parse import urlencode

import aiohttp
import pytest
from yarl import URL

from tests.fuzz.caps import capped
from tests.fuzz.inputs import altered_fields, damaged, odd_json
from wyoming_vibevoice.engines.remote import remote_engine
from wyoming_vibevoice.server.http.api import remotes
from wyoming_vibevoice.server.http.app import ROUTES
from wyoming_vibevoice.settings import Remote

JSON = {"Content-Type": "application/json"}
COMMON = {"voice": "fake", "lang": "en", "cfg": 1, "steps": 2, "seed": 1, "priority": "alert"}
INIT = COMMON | {"engine": "r0", "speed": 1, "fresh": True, "sample_rate": 16_000, "chunk_ms": 40}
INIT |= {"format": "pcm", "bitrate": None, "framing": "wav", "barge_in": False, "mic_rate": 8000}
PHRASE = {"text": "Hi.", "voice": "fake"}
GOOD = {
    "/v1/audio/speech": COMMON | {"input": "Hi.", "response_format": "wav", "speed": 1},
    "/api/text": PHRASE | {"lang": "en"},
    "/api/settings": {"values": {"voice": "fake", "cfg": 1, "loudness": -20, "trim": None}},
    "/api/remotes/test": {"name": "a", "url": "tcp://a.invalid:1", "voices": ["a"]},
    "/api/pronunciations": {"entries": [{"lang": "en", "written": "a", "spoken": "b"}]},
    "/api/pronunciations/parse": {"text": "[de]\na = b"},
    "/api/self-check": {"overruled": True, "repeat": False},
    "/api/catalogue": {"voice": "de_DE-thorsten-low"},
    "/api/phrases": PHRASE,
    "/api/phrases/takes": PHRASE,
    "/api/phrases/audio": PHRASE | {"take": 1},
    "/api/phrases/pin": PHRASE | {"take": 1},
}
MESSAGES = [
    {"action": "init", **INIT},
    {"action": "text", "text": "Hi.", "id": "a"},
    {"action": "text", "text": "Hi."},
    *({"action": action, "id": "a"} for action in ("flush", "end", "interrupt")),
    *({"action": f"update_{name}", "value": 1} for name in ("cfg", "steps", "speed", "bitrate")),
]
HEADERS = [
    *(b"Origin: http://localhost", b"Authorization: Bearer a", b"Content-Type: application/json"),
    *(b"Range: bytes=1-2", b"If-Modified-Since: Sat, 1 Jan 2000 00:00:00 GMT", b'If-Match: "a"'),
    *(b"Content-Encoding: gzip", b"Accept-Encoding: gzip", b"Forwarded: for=a", b"Cookie: a=b"),
    b"Expect: 100-continue",
]
HANDSHAKE = [
    *(b"Upgrade: websocket", b"Connection: upgrade", b"Sec-WebSocket-Version: 13"),
    *(b"Sec-WebSocket-Key: " + b"A" * 22 + b"==", b"Sec-WebSocket-Protocol: a"),
]


@pytest.fixture
async def api(fake, start, start_api, monkeypatch):
    """No address in a request is ever called: flags fix the remotes and `stt`, and a test of a
    remote goes to the fake."""
    remote = await fake()
    monkeypatch.setattr(
        remotes, "remote_engine", lambda *_, **__: remote_engine(Remote("a", remote.uri))
    )
    api = await start_api(await start(remote), stt="off")
    yield api
    assert (await api.json("GET", "/health"))["ready"]


def with_query(path, values):
    return URL(f"{path}?{urlencode(values, doseq=True, errors='surrogatepass')}", encoded=True)


def assert_clear(failure):
    failure = failure["error"] if isinstance(failure["error"], dict) else failure
    assert failure["code"] != "failed"
    assert 0 < len(failure.get("message") or failure["error"]) < 2000


async def test_any_body_or_query_is_answered_or_refused(api, rounds):
    asked = [route for route in ROUTES if (route.body or route.query) and route.path != "/stream"]
    for chance in rounds(250):
        route = chance.choice(asked)
        url, good, body = route.path, GOOD[route.path], None
        if route.body and "revision" in route.body.schema and "/phrases" not in url:
            good = good | {"revision": (await api.json("GET", url))["revision"]}
        if route.body:
            body = odd_json(chance, good)
        else:
            url = with_query(url, altered_fields(chance, good))
        async with api.http.request(route.method, url, data=body, headers=JSON) as response:
            content = await response.read()
        assert response.status < 500, (route.path, body, content)
        if not response.ok:
            assert_clear(json.loads(content))


async def status_of(api, data):
    reader, writer = await asyncio.open_connection("127.0.0.1", URL(api.url).port)
    try:
        writer.write(data)
        while (status := int((await reader.readuntil(b"\r\n\r\n")).split()[1])) == 100:
            pass
        return status
    finally:
        writer.close()


def request_of(start, *headers):
    return b"\r\n".join([start + b" HTTP/1.1", *headers]) + b"\r\n\r\n"


async def test_any_head_of_a_request_is_answered_or_refused(api, rounds):
    starts = [b"GET /health?a=%41", b"GET /static/speech.js", b"POST /api/text", b"GET /stream"]
    starts += [b"OPTIONS *", b"GET http://localhost:1/config", b"CONNECT localhost:1"]
    for chance in rounds(250):
        lines = [chance.choice(starts), b"Host: localhost:1", *chance.sample(HEADERS, 2)]
        lines += HANDSHAKE if lines[0] == b"GET /stream" else []
        at = chance.randrange(len(lines))
        lines[at] = damaged(chance, lines[at]).translate(None, b"\r\n") or b"a"
        assert await status_of(api, request_of(*lines)) < 500, lines


async def events_of(socket, until=lambda _: False):
    events = []
    async for message in socket:
        if message.type == aiohttp.WSMsgType.TEXT:
            events.append(message.json())
            if events[-1]["type"] == "error":
                assert_clear(events[-1])
            if until(events[-1]):
                break
    return events


async def test_any_query_of_a_socket_gives_speech_or_an_error(api, rounds):
    good = {name: value for name, value in INIT.items() if value} | {"numbered": "false"}
    for chance in rounds(80):
        query = altered_fields(chance, chance.choice([good, good, {"resume": "a", "after": 0}]))
        async with api.http.ws_connect(with_query("/stream", query | {"text": "Hi."})) as socket:
            assert (await events_of(socket))[-1]["type"] in ("done", "error")


async def test_a_session_speaks_on_after_any_messages(api, rounds):
    for chance in rounds(40):
        async with api.http.ws_connect("/stream") as socket:
            for message in chance.choices(MESSAGES, k=10):
                data = chance.choice([json.dumps(message).encode(), odd_json(chance, message)])
                if chance.random() < 0.05:
                    await socket.send_bytes(data)
                else:
                    await socket.send_str(data.decode(errors="replace"))
            await socket.send_json({"action": "text", "text": "Hi.", "id": "last"})
            await socket.send_json({"action": "end"})
            events = await events_of(socket, lambda e: e.get("id") == "last" and is_end(e))
            assert (events[-1]["type"], events[-1]["id"]) == ("done", "last")


def is_end(event):
    return event["type"] in ("done", "error")


FIELDS = json.dumps({f"{n:x}": 0 for n in range(80_000)})
HEAVY_BODIES = {
    "deep": ("[" * 1_000_000, "expected a JSON object"),
    "digits": (f'{{"revision": {"9" * 1_000_000}}}', "expected a JSON object"),
    "fields": (FIELDS, "limit of 256"),
    "inner fields": (f'{{"revision": "", "entries": [{FIELDS}]}}', "limit of 256"),
    "items": (f'{{"revision": "", "entries": [{"1," * 500_000}1]}}', "entries.0 must be an object"),
}


@pytest.mark.parametrize(("body", "cause"), HEAVY_BODIES.values(), ids=HEAVY_BODIES)
async def test_a_body_within_the_limit_cannot_take_much(api, body, cause):
    with capped():
        response = await api.http.put("/api/pronunciations", data=body, headers=JSON)
        assert cause in (await response.json())["error"]


async def test_a_query_within_the_limit_cannot_take_much(api):
    query = {"text": "Hi.", **{f"{n:x}": "" for n in range(150_000)}}
    with capped():
        async with api.http.ws_connect(with_query("/stream", query)) as socket:
            [error] = await events_of(socket)
    assert "limit of 256" in error["error"]


@pytest.mark.parametrize(
    ("header", "status"),
    [(b"Content-Type: " + b"(" * 16_000, 415), (b"Expect: \xff", 400)],
    ids=["nested comments", "not UTF-8"],
)
async def test_an_odd_header_is_the_clients_mistake(api, header, status):
    request = request_of(b"POST /api/text", b"Host: localhost", header)
    assert await status_of(api, request) == status


async def test_a_date_that_overflows_is_refused(api):
    date = b"If-Modified-Since: Sat, 1 Jan 2000 00:" + b"9" * 20
    assert await status_of(api, request_of(b"GET /", b"Host: localhost", date)) == 400


@pytest.mark.parametrize("at", range(4))
async def test_a_handshake_that_is_not_ascii_is_refused(api, at):
    headers = [*HANDSHAKE[:at], HANDSHAKE[at] + b"\xff", *HANDSHAKE[at + 1 :]]
    assert await status_of(api, request_of(b"GET /stream", b"Host: localhost", *headers)) == 400


async def test_a_message_is_refused_by_its_declared_length(api):
    async with api.http.ws_connect("/stream") as socket:
        with capped():
            socket._writer.transport.write(b"\x81\xff" + (1 << 40).to_bytes(8) + bytes(5))
            await events_of(socket)
        assert socket.close_code == aiohttp.WSCloseCode.MESSAGE_TOO_BIG
