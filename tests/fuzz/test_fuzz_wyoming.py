import asyncio
import json
import re

import pytest
from wyoming.event import async_read_event

from tests.fuzz.caps import capped
from tests.fuzz.inputs import altered, altered_fields, damaged
from tests.wyoming_client import ask, outline
from wyoming_vibevoice.server.wyoming.listener import WyomingServer
from wyoming_vibevoice.settings import Address

WISH = {
    "voice": {"name": "fake", "language": "en", "speaker": "a"},
    "context": {"priority": "alert", "fresh": True, "relays": 0, "progress": True},
}
EVENTS = [
    ("synthesize-start", WISH),
    ("synthesize-chunk", {"text": "Hi."}),
    ("synthesize", {"text": "Hi.", **WISH}),
    ("synthesize-stop", {}),
    ("ping", {"text": "a"}),
    ("describe", {}),
    ("audio-chunk", {"rate": 1}),
]
ASKS = re.compile(rb'{"type": "synthesize(-start)?"')


@pytest.fixture
async def server(fake, start):
    async with WyomingServer(await start(await fake()), Address("127.0.0.1", 0)) as server:
        yield server
        assert outline(await ask(server.uri, "synthesize", "audio-stop", text="Hi."))[-1] != "error"


async def answer_to(server, data, *, then_close=True):
    reader, writer = await asyncio.open_connection(*server.address, limit=1 << 22)
    try:
        writer.write(data)
        if then_close:
            writer.write_eof()
        events = []
        while event := await async_read_event(reader):
            events.append(event)
        return events
    finally:
        writer.close()


def frame(chance, kind, data):
    data = json.dumps(altered(chance, data) if chance.random() < 0.4 else data).encode()
    head = {"type": kind, "data": {}, "data_length": len(data), "payload_length": 2}
    head = altered_fields(chance, head) if chance.random() < 0.1 else head
    return json.dumps(head).encode() + b"\n" + data + b"\0\0"


async def test_any_frames_end_in_whole_audio_or_an_error(server, rounds):
    for chance in rounds(250):
        events = chance.choice([EVENTS[:4], EVENTS[2:3], chance.choices(EVENTS, k=4)])
        frames = [frame(chance, *event) for event in events]
        sent = data = b"".join(frames)
        if chance.random() < 0.2:
            sent = damaged(chance, data)
        kinds = outline(answer := await answer_to(server, sent))
        if sent == data and ASKS.match(frames[0]):
            assert "error" in kinds or "audio-stop" in kinds
        if "error" in kinds:
            assert answer[-1].data["code"] != "failed"
            assert 0 < len(answer[-1].data["text"]) < 2000
        else:
            assert kinds.count("audio-start") == kinds.count("audio-stop")


async def test_a_frame_that_is_cut_anywhere_is_said_to_be(server):
    whole = b'{"type": "ping", "data_length": 2, "payload_length": 2}\n{}ab'
    for end in range(1, len(whole)):
        [error] = await answer_to(server, whole[:end])
        assert "in the middle of a message" in error.data["text"], end


REFUSED = {
    "data": (b'{"type": "ping", "data_length": 4000000000}\n', "limit of 1 MiB"),
    "payload": (b'{"type": "ping", "payload_length": 1%s}\n' % (b"0" * 4000), "limit of 1 MiB"),
    "infinite": (b'{"type": "ping", "payload_length": 1e999}\n', "limit of 1 MiB"),
    "fraction": (b'{"type": "ping", "payload_length": 99.5}\n', "not a Wyoming message"),
    "line": (b" " * (2 << 20), "limit of 1 MiB"),
    "deep": (b"[" * 1_000_000 + b"\n", "not a Wyoming message"),
    "digits": (b'{"type": %s}\n' % (b"9" * 1_000_000), "not a Wyoming message"),
    "http": (b"POST / HTTP/1.1\r\nContent-Length: 4000000000\r\n\r\n", "not a Wyoming message"),
}


@pytest.mark.parametrize(("data", "cause"), REFUSED.values(), ids=REFUSED)
async def test_it_is_refused_without_waiting_for_the_rest(server, data, cause):
    with capped():
        [error] = await answer_to(server, data, then_close=False)
    assert cause in error.data["text"]


async def test_a_message_full_of_other_fields_is_spoken(server):
    data = {"text": "Hi.", **{f"{n:x}": 0 for n in range(80_000)}}
    with capped():
        answer = await answer_to(
            server, b'{"type": "synthesize", "data": %s}\n' % json.dumps(data).encode()
        )
    assert answer[-1].type == "audio-stop"
