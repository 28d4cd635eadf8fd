import asyncio
import gc
import json
import random
import threading
import time

import pytest
from wyoming.client import AsyncClient
from wyoming.event import Event, async_read_event
from wyoming.info import Info

from tests.support import FRAME, local_settings, set_limits, until
from tests.wyoming_client import (
    ask,
    audio_of,
    outline,
    read_until,
    send,
    stream_like_home_assistant,
)
from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.server.limits import ServerLimits
from wyoming_vibevoice.server.wyoming import info
from wyoming_vibevoice.server.wyoming.listener import WyomingServer
from wyoming_vibevoice.server.wyoming.reading import request_of

TEXT = "Turned on the kitchen lights."  # about 17 frames
LONG_TEXT = "The washing machine has finished, so please empty it. " * 200
WHOLE = ["audio-start", "audio-chunk", "audio-stop"]
STREAMED = [*WHOLE, "synthesize-stopped"]


@pytest.fixture
async def client(server):
    async with AsyncClient.from_uri(server.uri) as client:
        yield client


def frames_made(service):
    return service.engines[0].model.batch.clock.frames


async def send_bytes(server, data):
    """Send, close the sending side, and return every event that comes back."""
    reader, writer = await asyncio.open_connection(*server.address)
    writer.write(data)
    writer.write_eof()
    events = await read_all(reader)
    writer.close()
    return events


async def read_all(reader):
    events = []
    while event := await async_read_event(reader):
        events.append(event)
    return events


def line(kind, **data):
    return json.dumps({"type": kind, "data": data}).encode() + b"\n"


async def test_describe_has_what_home_assistant_needs(server):
    [event] = await ask(server.uri, "describe", "info")
    [program] = Info.from_event(event).tts
    assert (program.name, program.installed) == ("vibevoice", True)
    assert program.supports_synthesize_streaming
    voices = {voice.name: voice for voice in program.voices}
    assert len(voices) == 6
    assert voices["jp-Spk1_woman"].languages == ["ja", "ja-JP"]
    assert "experimental" in voices["jp-Spk1_woman"].description
    # A new pipeline takes the voice whose label sorts first.
    assert min(program.voices, key=lambda voice: voice.description).name == "en-Ada_woman"


async def test_a_lone_synthesize_gets_one_start_and_one_stop(client):
    await send(client, "synthesize", text=f"{TEXT} {TEXT}")
    events = await read_until(client, "audio-stop")
    assert outline(events) == WHOLE
    assert {(e.data["rate"], e.data["width"], e.data["channels"]) for e in events[:-1]} == {
        (24_000, 2, 1)
    }
    assert audio_of(events).std() > 0.01
    await send(client, "ping", text="still there?")
    assert (await client.read_event()).data == {"text": "still there?"}


async def test_the_repeated_text_in_a_stream_is_not_spoken_twice(client):
    events = await stream_like_home_assistant(client, ["Turned on the kit", "chen lights."])
    assert outline(events) == STREAMED
    assert 12 <= len(audio_of(events)) / FRAME <= 18


async def test_a_stream_with_only_the_whole_text_is_spoken(client):
    await send(client, "synthesize-start")
    await send(client, "synthesize", text=TEXT)
    await send(client, "synthesize-stop")
    assert len(audio_of(await read_until(client, "synthesize-stopped"))) >= 12 * FRAME


async def test_audio_starts_while_the_sentence_is_still_being_written(service, client):
    set_limits(service, stall_s=1000)
    await send(client, "synthesize-start")
    await send(client, "synthesize-chunk", text="The front door is locked and the kitchen li")
    assert outline(await read_until(client, "audio-chunk")) == WHOLE[:2]


@pytest.mark.parametrize("text", [TEXT, "Turned on the kitchen lights"])
async def test_text_before_a_tool_call_is_heard_whole(client, text):
    await send(client, "synthesize-start")
    await send(client, "synthesize-chunk", text=text)
    heard = 0
    while heard < 13 * FRAME:  # the first window alone gives 6 frames
        heard += len(audio_of([await client.read_event()]))
    await send(client, "synthesize-chunk", text=f" {TEXT}")
    await send(client, "synthesize-stop")
    assert len(audio_of(await read_until(client, "synthesize-stopped"))) >= 12 * FRAME


@pytest.mark.parametrize("text", ["", " \n", "...", "🙂", "\x00\u200b"])
async def test_nothing_to_say_gets_a_whole_short_reply(client, service, text):
    events = await stream_like_home_assistant(client, [text])
    assert outline(events) == STREAMED
    assert len(audio_of(events)) == 2400
    await send(client, "synthesize", text=text)
    assert outline(await read_until(client, "audio-stop")) == WHOLE
    assert frames_made(service) == 0


async def test_requests_sent_together_are_answered_in_turn(client):
    for _ in range(2):
        await send(client, "synthesize", text=TEXT)
    for _ in range(2):
        assert outline(await read_until(client, "audio-stop")) == WHOLE


async def test_describe_and_ping_are_answered_in_mid_reply(server, client):
    await send(client, "synthesize", text=LONG_TEXT)
    await read_until(client, "audio-chunk")
    assert outline(await ask(server.uri, "describe", "info")) == ["info"]
    await send(client, "select-program", name="ignored")
    await send(client, "ping")
    assert "audio-stop" not in outline(await read_until(client, "pong"))


async def test_more_clients_than_turns_are_all_served(server):
    asking = [ask(server.uri, "synthesize", "audio-stop", text=f"{n}. {TEXT}") for n in range(5)]
    assert [outline(events) for events in await asyncio.gather(*asking)] == [WHOLE] * 5


async def test_a_client_that_finds_no_turn_is_told(server, service):
    set_limits(service, turn_wait_s=0.05)
    async with AsyncClient.from_uri(server.uri) as one, AsyncClient.from_uri(server.uri) as two:
        for client in (one, two):
            await send(client, "synthesize", text=LONG_TEXT)
            await read_until(client, "audio-chunk")
        [error] = await ask(server.uri, "synthesize", "audio-stop", text=TEXT)
    assert error.data["code"] == "limit"
    assert "--max-concurrent is 2" in error.data["text"]


async def test_a_disconnect_frees_the_engine_within_two_frames(server, service, monkeypatch):
    # The tiny model would make several frames while the disconnect is still on its way.
    batch = service.engines[0].model.batch
    make = batch.make
    monkeypatch.setattr(batch, "make", lambda generations: (time.sleep(0.1), make(generations)))
    async with AsyncClient.from_uri(server.uri) as client:
        await send(client, "synthesize", text=LONG_TEXT)
        await read_until(client, "audio-chunk")
    at_disconnect = frames_made(service)
    await until(lambda: not service.engines[0].runner._streams)
    await asyncio.sleep(0.2)
    assert frames_made(service) - at_disconnect <= 2


async def test_a_client_that_does_not_read_holds_a_few_seconds_and_nobody_up(server, service):
    _, deaf = await asyncio.open_connection(*server.address)
    deaf.transport.pause_reading()
    deaf.write(line("synthesize", text=LONG_TEXT))
    await until(lambda: frames_made(service) > 15)
    made = 0
    while made != (made := frames_made(service)):  # noqa: ASYNC110
        await asyncio.sleep(0.5)
    assert made < 100  # of 4,000; most of them wait in the client's own socket
    assert outline(await ask(server.uri, "synthesize", "audio-stop", text=TEXT)) == WHOLE
    deaf.transport.abort()


async def test_a_client_that_never_reads_is_dropped_and_can_still_read_why(server, service, caplog):
    set_limits(server, unread_s=0.2, refused_s=0.2)
    reader, deaf = await asyncio.open_connection(*server.address)
    deaf.transport.pause_reading()
    deaf.write(line("synthesize", text=LONG_TEXT))
    await until(lambda: "read nothing for 0.2 s" in caplog.text)
    assert not service.engines[0].runner._streams
    await until(lambda: not server._connections)
    deaf.transport.resume_reading()
    assert "read nothing" in (await read_all(reader))[-1].data["text"]
    deaf.close()


async def test_a_client_that_closes_its_sending_side_still_hears(server):
    assert outline(await send_bytes(server, line("synthesize", text=TEXT))) == WHOLE


async def test_a_client_that_closes_its_sending_side_in_mid_reply_hears_the_rest(server):
    reader, writer = await asyncio.open_connection(*server.address)
    writer.write(line("synthesize", text=f"{TEXT} " * 10))
    first = await async_read_event(reader)
    writer.write_eof()
    assert outline([first, *await read_all(reader)]) == WHOLE
    writer.close()


async def test_a_hang_up_before_any_audio_is_noticed(server, service, monkeypatch):
    monkeypatch.setattr(service.pool.states[0], "phase", "loading")
    set_limits(service, engine_wait_s=1000)
    async with AsyncClient.from_uri(server.uri) as client:
        await send(client, "synthesize", text=TEXT)
        await until(lambda: server._connections)
    await until(lambda: not server._connections)


async def test_replies_that_wait_for_text_give_up_their_turns(server, service):
    set_limits(service, idle_s=0.05)
    async with AsyncClient.from_uri(server.uri) as one, AsyncClient.from_uri(server.uri) as two:
        for client in (one, two):
            await send(client, "synthesize-start")
            await send(client, "synthesize-chunk", text=f"{TEXT} ")
            await read_until(client, "audio-chunk")
        assert outline(await ask(server.uri, "synthesize", "audio-stop", text=TEXT)) == WHOLE
        await send(one, "synthesize-chunk", text=TEXT)
        await send(one, "synthesize-stop")
        rest = await read_until(one, "synthesize-stopped")
    assert outline(rest) == STREAMED[1:]
    assert len(audio_of(rest)) >= 24 * FRAME


async def test_a_failure_in_mid_reply_is_an_error_and_the_server_goes_on(
    server, client, service, monkeypatch
):
    await send(client, "synthesize", text=LONG_TEXT)
    await read_until(client, "audio-chunk")
    with monkeypatch.context() as broken:
        broken.setattr(service.engines[0].model.network, "decode", lambda *_: 1 / 0)
        events = await read_until(client, None)
    assert "audio-stop" not in outline(events)
    assert events[-1].data == {"code": "failed", "text": "ZeroDivisionError: division by zero"}
    state = service.pool.states[0]  # its probe may have met the fault too, and led to a reload
    await until(lambda: state.phase == "ready" and not state.health.suspect)
    assert outline(await ask(server.uri, "synthesize", "audio-stop", text=TEXT)) == WHOLE


BAD_INPUT = {
    "http": (b"GET / HTTP/1.1\r\n\r\n", "not a Wyoming message"),
    "no type": (b"{}\n", "not a Wyoming message"),
    "a list": (b"[]\n", "not a Wyoming message"),
    "deep": (b"[" * 100_000 + b"\n", "not a Wyoming message"),
    "no text": (line("synthesize"), "required key not provided @ data['text']"),
    "number": (line("synthesize", text=5), "expected str"),
    "voice": (line("synthesize", text="Hi", voice="Ada"), "data['voice']"),
    "no start": (line("synthesize-chunk", text="Hi"), "without synthesize-start"),
    "two starts": (line("synthesize-start") * 2, "before the last request's stop"),
    "no stop": (line("synthesize-start"), "closed the connection in mid-reply"),
    "cut": (b'{"type": "ping", "data_length": 9}\n{', "middle of a message"),
    "huge payload": (b'{"type": "ping", "payload_length": 99999999999}\n', "limit of 1 MiB"),
    "huge line": (b"x" * (3 << 20), "limit of 1 MiB"),
    "long text": (line("synthesize", text="a " * 50_001), "limit of 100,000 characters"),
    "long stream": (
        line("synthesize-start") + line("synthesize-chunk", text=" " * 60_000) * 2,
        "limit of 100,000 characters",
    ),
}


@pytest.mark.parametrize(("data", "cause"), BAD_INPUT.values(), ids=BAD_INPUT)
async def test_bad_input_gets_an_error_that_names_the_cause(server, data, cause):
    [error] = await send_bytes(server, data)
    assert error.type == "error"
    assert cause in error.data["text"]


async def test_damaged_messages_never_cause_an_unforeseen_error(server):
    chance = random.Random(0)
    good = b'{"type": "synthesize", "data_length": 41, "payload_length": 1}\n'
    good += b'{"text": "..", "voice": {"name": "en-X"}}x'
    assert outline(await send_bytes(server, good)) == WHOLE
    codes = set()
    for _ in range(400):
        data, at = bytearray(good), chance.randrange(len(good))
        data[at : at + chance.randrange(3)] = chance.choice(
            [b"", b"-", b'"', b"\xff", b"null", b"[]", b"1e9", b"\\ud800", b".5"]
        )
        codes |= {e.data["code"] for e in await send_bytes(server, data) if e.type == "error"}
    assert codes == {"bad-request", "limit"}


async def test_silence_in_mid_request_ends_it_but_an_idle_client_may_stay(server):
    set_limits(server, silence_s=0.1)
    async with AsyncClient.from_uri(server.uri) as idle:
        for _ in range(2):
            [error] = await ask(server.uri, "synthesize-start", None)
            assert "silent for 0.1 s" in error.data["text"]
            await send(idle, "ping")
            assert (await idle.read_event()).type == "pong"


async def test_a_message_that_trickles_in_has_the_time_of_one_silence(server):
    set_limits(server, silence_s=0.1)
    reader, writer = await asyncio.open_connection(*server.address)
    reading = asyncio.create_task(async_read_event(reader))
    while not reading.done():
        writer.write(b" ")
        await asyncio.wait([reading], timeout=0.02)
    assert "silent for 0.1 s" in reading.result().data["text"]
    writer.close()


async def test_a_connection_past_the_limit_is_told(server, client):
    set_limits(server, max_connections=1)
    await send(client, "synthesize-start")
    await send(client, "ping")
    await read_until(client, "pong")
    [error] = await ask(server.uri, "describe", "info")
    assert "limit of 1 connections" in error.data["text"]


async def test_a_unix_socket_serves_and_is_not_taken_from_a_live_server(service, tmp_path):
    path = tmp_path / "s"
    async with WyomingServer(service, path) as server:
        with pytest.raises(SettingsError, match=r"already in use.*--uri"):
            await WyomingServer(service, path).__aenter__()
        assert outline(await ask(server.uri, "synthesize", "audio-stop", text=TEXT)) == WHOLE
    assert not path.exists()


async def test_a_busy_server_describes_from_a_list_only_while_it_is_young(service, monkeypatch):
    young, old = (ServerLimits(busy_describe_s=30, busy_voices_age_s=age) for age in (600, 0))
    usual = await info.describe(service, young)
    monkeypatch.setattr(service.engines[0], "voices", list)
    with service.busy():
        assert await info.describe(service, young) == usual
        assert not Info.from_event(await info.describe(service, old)).tts[0].voices


async def test_a_whole_reply_is_freed_without_the_garbage_collector(server):
    def parts():
        names = {"Broadcast", "Markup", "Rendering", "Reply", "Script", "TextFeed", "Watch"}
        return {id(each) for each in gc.get_objects() if type(each).__name__ in names}

    gc.collect()
    gc.disable()
    try:
        before = parts()
        await ask(server.uri, "synthesize", "audio-stop", text=TEXT)
        await until(lambda: parts() <= before)
    finally:
        gc.enable()


async def test_describe_is_answered_while_the_disk_hangs(server, service, monkeypatch):
    usual, disk_is_back = await ask(server.uri, "describe", "info"), threading.Event()
    set_limits(server, describe_s=0.01)
    monkeypatch.setattr(service.engines[0], "voices", lambda: disk_is_back.wait() and [])
    try:
        assert await asyncio.wait_for(ask(server.uri, "describe", "info"), 30) == usual
    finally:
        disk_is_back.set()


@pytest.mark.parametrize(("context", "cfg"), [(None, 2.5), ({"cfg": None}, 2.5), ({"cfg": 2}, 2)])
def test_the_cfg_setting_holds_unless_the_request_names_one(tmp_path, context, cfg):
    event = Event("synthesize", {"text": TEXT, "context": context})
    assert request_of(event, local_settings(tmp_path, cfg=2.5)).sampling.cfg == cfg
