"""`/stream`, through real WebSockets."""

import asyncio
import io
import json
import random
import struct
import threading
import wave
from dataclasses import dataclass, field

import av
import numpy as np
import pytest
import soxr
from aiohttp import WSMsgType

from tests.support import FRAME, set_limits, spoken, until
from wyoming_vibevoice.audio import to_pcm
from wyoming_vibevoice.engines import Engine
from wyoming_vibevoice.server.http.stream import session
from wyoming_vibevoice.speech.limits import ReplyLimits

TEXT = "Turned on the kitchen lights."
LONG_TEXT = "The washing machine has finished, so please empty it. " * 200


@dataclass
class Heard:
    messages: list = field(default_factory=list)

    def of(self, kind):
        return [m for m in self.messages if isinstance(m, dict) and m["type"] == kind]

    @property
    def chunks(self):
        return [m for m in self.messages if isinstance(m, bytes)]

    @property
    def audio(self):
        return np.frombuffer(b"".join(self.chunks), "<i2") / 32768


async def read(socket, last=None):
    """Up to an event of that type, the first audio if it is `bytes`, or the close."""
    heard = Heard()
    async for message in socket:
        heard.messages.append(
            item := message.json() if message.type == WSMsgType.TEXT else message.data
        )
        if (bytes if isinstance(item, bytes) else item["type"]) == last:
            break
    return heard


def connect(api, **query):
    return api.http.ws_connect("/stream", params={k: str(v) for k, v in query.items()})


async def one(api, **query):
    async with connect(api, **query) as socket:
        return await read(socket), socket.close_code


async def act(socket, action, **fields):
    await socket.send_json({"action": action, **fields})


async def say(socket, text, **fields):
    await act(socket, "text", text=text, **fields)
    await act(socket, "end")


def frames_made(service):
    return service.engines[0].model.batch.clock.frames


async def test_one_text_is_pcm_and_json_and_a_normal_close(service, api):
    heard, code = await one(api, text="It is **21 °C**. Bye now, then.", voice="", cfg="", seed=1)
    assert code == 1000
    wanted = await spoken(service, "It is **21 °C**. Bye now, then.")
    np.testing.assert_allclose(heard.audio, wanted, atol=1e-4)
    assert [m["type"] for m in heard.messages[:2]] == ["ready", "started"]
    [started], [done] = heard.of("started"), heard.of("done")
    assert (started["engine"], started["voice"]) == ("vibevoice", "en-Ada_woman")
    assert [(s["written"], s["spoken"]) for s in heard.of("sentence")] == [
        ("It is **21 °C**.", "It is twenty-one degrees Celsius."),
        ("Bye now, then.", "Bye now, then."),
    ]
    assert heard.of("spoken")[-1]["sentences"] == 2
    assert done is heard.messages[-1] and done["id"] == started["id"]
    assert done["audio_s"] == pytest.approx(len(wanted) / 24000, abs=0.001)
    assert 0 < done["first_audio_ms"] <= done["total_ms"]


async def test_microsofts_page_gets_its_log_events_and_may_send_what_we_do_not_know(api):
    heard, code = await one(api, text=TEXT, cfg="1.500", steps=5, sped=2)
    [warning], logs = heard.of("error"), heard.of("log")
    assert (warning["error"], warning["fatal"]) == (
        "sped is not a parameter; did you mean speed?",
        False,
    )
    assert logs[-2]["data"]["generated_sec"] == len(heard.audio) / 24000
    assert (logs[-1]["event"], code) == ("backend_stream_complete", 1000)


async def test_a_reply_that_opens_with_a_break_names_its_voice(api):
    heard, _ = await one(api, text='<break time="200ms"/>Hello.')
    assert heard.of("started")[0]["voice"] == "en-Ada_woman"


async def test_a_named_engine_does_not_share_a_reply_that_may_fall_back(start, fake, start_api):
    first, second = (
        await fake(drop_after_s=0),
        await fake(voices={"other": ["en"]}, hang_after_s=0.2),
    )
    api = await start_api(await start(first, second))
    async with connect(api, text=TEXT) as other:
        await read(other, bytes)
        heard, code = await one(api, text=TEXT, engine="r0")
    assert (heard.chunks, code) == ([], 1011)


async def test_an_unknown_voice_is_told_and_the_closest_speaks(api):
    heard, code = await one(api, text=TEXT, voice="de-Gone_man")
    assert [(e["code"], e["fatal"]) for e in heard.of("error")] == [("bad-voice", False)]
    assert (heard.of("started")[0]["voice"], code) == ("de-Spk0_man", 1000)


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"cfg": "nan"}, "cfg must be a number from 0 to 10"),
        ({"steps": 0}, "steps must be a whole number from 1 to 50"),
        ({"sample_rate": 96000}, "sample_rate must be a whole number from 8000 to 48000"),
        ({"format": "ogg"}, "format must be one of pcm, opus, mp3, flac"),
        ({"format": "mp3", "sample_rate": 9000}, "sample_rate"),
        ({"format": "flac", "framing": "wav"}, "framing can be wav only"),
        ({"engine": "kokoro"}, "engine must be one of vibevoice"),
        ({"text": "a" * 100_001}, "limit of 100,000 characters"),
        ({"resume": "gone", "after": 1}, "no such session"),
    ],
)
async def test_a_bad_parameter_is_named_with_its_range(api, query, cause):
    heard, code = await one(api, **{"text": TEXT} | query)
    [error] = heard.messages
    assert cause in error["error"] and error["suggestion"] and error["fatal"]
    assert code == 1008


async def test_wav_framing_rate_and_chunk_length(api):
    heard, _ = await one(api, text=TEXT, framing="wav", sample_rate=16000, chunk_ms=50)
    lengths = []
    for chunk in heard.chunks:
        assert struct.unpack_from("<I", chunk)[0] == len(chunk) - 4
        with wave.open(io.BytesIO(chunk[4:])) as file:
            assert (file.getframerate(), 2 * file.getnframes()) == (16000, len(chunk) - 48)
            lengths.append(file.getnframes())
    assert set(lengths[:-1]) == {800}


@pytest.mark.parametrize("form", ["opus", "mp3", "flac"])
async def test_a_replys_messages_are_one_file(api, form):
    heard, _ = await one(api, text=TEXT, format=form)
    with av.open(io.BytesIO(b"".join(heard.chunks))) as file:
        seconds = sum(frame.samples / frame.sample_rate for frame in file.decode(audio=0))
    assert seconds == pytest.approx(heard.of("done")[0]["audio_s"], abs=0.12)


async def test_a_session_speaks_its_replies_in_turn_each_with_its_own_parameters(api):
    async with connect(api) as socket:
        await act(socket, "init", voice="en-Ben_man", seed=1)
        for fragment in ("Turned on the kit", "chen lights."):
            await act(socket, "text", text=fragment, id="a")
        await act(socket, "init", voice=None, speed=2)
        await say(socket, TEXT, id="b")
        await act(socket, "end")
        first, second, empty = [await read(socket, "done") for _ in range(3)]
    started = [heard.of("started")[0] for heard in (first, second, empty)]
    assert [(s["id"], s["voice"]) for s in started[:2]] == [
        ("a", "en-Ben_man"),
        ("b", "en-Ada_woman"),
    ]
    assert [s["number"] for s in started] == [1, 2, 3]
    assert len(second.audio) < 0.7 * len(first.audio)
    assert len(empty.audio) == 2400


async def test_flush_speaks_an_unfinished_text_and_the_reply_goes_on(service, api):
    set_limits(service, stall_s=1000)
    async with connect(api) as socket:
        await act(socket, "text", text="One moment")
        await act(socket, "flush")
        first = await read(socket, "spoken")
        await say(socket, " It is done.")
        rest = await read(socket, "done")
    assert len(first.audio) and len(rest.audio) and not rest.of("started")
    sentences = first.of("sentence") + rest.of("sentence")
    assert [(s["index"], s["written"]) for s in sentences] == [
        (0, "One moment"),
        (1, "It is done."),
    ]


@pytest.mark.parametrize("in_session", [False, True])
async def test_after_an_interrupt_nothing_more_is_sent_or_made(service, api, in_session):
    async with connect(api, **({} if in_session else {"text": LONG_TEXT})) as socket:
        if in_session:
            await say(socket, LONG_TEXT)
            await act(socket, "text", text=TEXT, id="open")
        await read(socket, bytes)
        await act(socket, "interrupt")
        [done] = (await read(socket, "done")).of("done")
        made = frames_made(service)
        assert done["interrupted"] == "client"
        assert (
            not service.engines[0].runner._streams and not service.pool.states[0].admission.active
        )
        await asyncio.sleep(0.1)
        assert frames_made(service) - made <= 2
        if in_session:
            await act(socket, "text", text="A late fragment.", id="open")
            await say(socket, TEXT, id="new")
        rest = await read(socket, "started")
    assert not rest.chunks
    assert [s["id"] for s in rest.of("started")] == ["new"] * in_session


@pytest.mark.parametrize(("name", "value"), [("cfg", 3), ("steps", 8), ("speed", 1.5)])
async def test_an_update_changes_the_running_reply_which_is_then_not_cached(
    start, start_api, tiny, name, value
):
    service = await start(model=tiny, engine="vibevoice", cache=True, precision="float32")
    api, text = await start_api(service), LONG_TEXT[:162]
    async with connect(api, text=text, seed=1) as socket:
        before = await read(socket, bytes)
        await act(socket, f"update_{name}", value=value)
        after = await read(socket)
    await until(lambda: not service.syntheses)
    plain, _ = await one(api, text=text, seed=1)
    assert plain.of("started")[0]["source"] == ("stored" if name == "speed" else "made")
    np.testing.assert_allclose(before.audio, plain.audio[: len(before.audio)], atol=1e-3)
    assert not np.allclose(after.audio[-FRAME:], plain.audio[-FRAME:], atol=1e-2)


async def test_the_opus_bitrate_changes_in_mid_reply(api):
    async with connect(api, format="opus", bitrate=12000) as socket:
        await act(socket, "text", text=TEXT)
        await act(socket, "flush")
        low = await read(socket, "spoken")
        await act(socket, "update_bitrate", value=96000)
        await say(socket, f" {TEXT}")
        high = await read(socket, "done")
    assert len(b"".join(high.chunks)) > 2 * len(b"".join(low.chunks))


async def test_real_time_pacing_is_never_further_ahead_than_its_lead(api):
    loop = asyncio.get_running_loop()
    async with connect(api, lead_ms=100) as socket:
        began, samples = loop.time(), 0
        for _ in range(8):  # the lead does not add up over replies
            await say(socket, '<break time="120ms"/>')
        while samples < 8 * 2880:
            [chunk] = (await read(socket, bytes)).chunks
            assert samples / 24000 - (loop.time() - began) <= 0.1 + 0.005
            assert len(chunk) == 2 * 960
            samples += 960


async def test_whatever_a_client_sends_gets_a_named_error_and_the_session_goes_on(api):
    chance = random.Random(0)
    values = [None, True, -1, 1e999, 2.5, "", "x", "\ud800", "a" * 300, [], {}, 10**30]
    keys = [
        "text",
        "id",
        "value",
        "voice",
        "lang",
        "cfg",
        "speed",
        "format",
        "bitrate",
        "x",
        "engine",
    ]
    async with connect(api) as socket:

        async def send_nonsense():
            for text in ("", "[]", "{", "[" * 100_000, '{"action": []}'):
                await socket.send_str(text)
            await socket.send_bytes(b"\0\0")
            for _ in range(400):
                fields = {
                    k: chance.choice(values) for k in chance.sample(keys, chance.randrange(3))
                }
                await socket.send_str(
                    json.dumps({"action": chance.choice(session._ACTIONS), **fields})
                )
            await act(socket, "interrupt")
            await say(socket, TEXT, id="last")

        sending, codes = asyncio.create_task(send_nonsense()), set()
        heard = Heard([{}])
        while heard.messages[-1].get("id") != "last":
            heard = await read(socket, "done")
            codes |= {error["code"] for error in heard.of("error")}
        await sending
    assert "bad-request" in codes and codes <= {"bad-request", "bad-voice"}
    assert heard.chunks


async def test_limits_end_a_reply_but_not_the_session(api):
    set_limits(api.context, silence_s=0.1)
    async with connect(api) as socket:
        await act(socket, "text", text="", id="silent")
        [error] = (await read(socket, "error")).of("error")
        assert (error["id"], error["fatal"], error["code"]) == ("silent", True, "limit")
        await say(socket, "This belongs to the reply that failed.")
        await say(socket, " " * 100_001, id="long")
        heard = await read(socket, "error")
        assert "100,000" in heard.of("error")[0]["error"] and not heard.chunks
        for number in range(18):
            await say(socket, LONG_TEXT, id=f"r{number}")
        assert (await read(socket, "error")).of("error")[0]["id"] == "r17"


async def test_over_capacity_says_when_to_retry(start, fake, start_api):
    api = await start_api(await start(await fake(hang_after_s=0.2), max_concurrent=1, max_queue=0))
    async with connect(api, text=TEXT) as first:
        await read(first, bytes)
        heard, code = await one(api, text="Something else.")
    assert (heard.of("error")[0]["code"], heard.of("error")[0]["retry_after_s"], code) == (
        "busy",
        2,
        1013,
    )


async def test_a_takeover_is_told_with_its_sample(start, fake, start_api):
    remotes = await fake(drop_after_s=0.5), await fake(voices={"other": ["en"]})
    heard, code = await one(await start_api(await start(*remotes)), text=TEXT)
    [change] = heard.of("voice")
    assert (heard.of("started")[0]["engine"], change["engine"], code) == ("r0", "r1", 1000)
    assert change["sample"] == pytest.approx(12000 + 6000, abs=100)  # after the sentence gap


async def test_clients_that_never_read_cost_little_and_keep_nobody_waiting(service, api):
    set_limits(service, deaf_s=-1000)
    deaf = [await connect(api, text=f"{n}. {LONG_TEXT}", sample_rate=48000) for n in range(5)]
    for socket in deaf:
        socket._response.connection.transport.pause_reading()
    turns = service.pool.states[0].admission
    await until(lambda: service.replies == 5 and len(turns.turns) == 4)
    heard, code = await one(api, text=TEXT)
    assert (len(heard.audio) > 12 * FRAME, code) == (True, 1000)
    assert frames_made(service) < 5 * 150  # of 20,000; most wait in the clients' own sockets
    for socket in deaf:
        socket._response.connection.transport.abort()
    await until(lambda: not service.replies)


@pytest.mark.parametrize("spare_slots", [2, 0])
async def test_a_paused_reply_lets_others_speak_and_loses_no_sentence(
    start, fake, start_api, monkeypatch, spare_slots
):
    monkeypatch.setattr(Engine, "slots", 1 + spare_slots)
    remote = await fake()
    api = await start_api(await start(remote, limits=ReplyLimits(deaf_s=-1000), max_concurrent=1))
    sentences = [
        f"This is {word} sentence of a reply that nobody reads." for word in "abcdefghijkl"
    ]
    async with connect(api, text=" ".join(sentences), sample_rate=48000) as slow:
        (transport := slow._response.connection.transport).pause_reading()
        await until(lambda: remote.requests)
        assert (await one(api, text=TEXT))[1] == 1000
        assert len(remote.requests) < len(sentences)
        transport.resume_reading()
        heard = await read(slow)
    assert heard.of("done") and not heard.of("error")
    assert [t for t in dict.fromkeys(r.text for r in remote.requests) if t != TEXT] == sentences
    assert not spare_slots or len(remote.requests) == len(sentences) + 1  # nor repeats one


async def test_a_numbered_session_resumes_with_nothing_lost_or_repeated(api):
    text, chance = LONG_TEXT[:270], random.Random(0)
    whole, _ = await one(api, text=text, seed=1)
    socket, got = await connect(api, text=text, seed=1, numbered="true"), []
    while not (got and isinstance(got[-1], dict) and got[-1]["type"] == "done"):
        message = await socket.receive()
        got.append(message.json() if message.type == WSMsgType.TEXT else message.data)
        if chance.random() < 0.15:
            if chance.random() < 0.5 and socket._response.connection:  # else it seems alive
                socket._response.connection.transport.abort()
            socket = await connect(api, resume=got[0]["session"], after=len(got))
            assert await socket.receive_json() == {"type": "resumed", "received": 0}
    assert (await socket.receive()).data == 1000
    numbers = [m["seq"] if isinstance(m, dict) else struct.unpack_from("<I", m)[0] for m in got]
    assert numbers == list(range(1, len(got) + 1))
    pcm = b""
    for chunk in Heard(got).chunks:
        assert struct.unpack_from("<IQ", chunk, 4) == (1, len(pcm) // 2)
        pcm += chunk[16:]
    np.testing.assert_allclose(Heard([pcm]).audio, whole.audio, atol=1e-3)


async def test_a_message_is_acted_on_though_its_socket_breaks_meanwhile(api, monkeypatch):
    begun, go_on = threading.Event(), threading.Event()
    monkeypatch.setattr(session, "preload", lambda _: (begun.set(), go_on.wait()))
    broken = await connect(api, numbered="true")
    name = (await broken.receive_json())["session"]
    await act(broken, "init", format="mp3")
    await until(begun.is_set)
    async with connect(api, resume=name, after=1) as socket:
        assert (await socket.receive_json())["received"] == 1
        go_on.set()
        assert (await socket.receive_json())["parameters"]["format"] == "mp3"


async def test_resuming_has_a_window_a_depth_and_a_count(service, api):
    set_limits(api.context, resume_bytes=20_000, max_numbered=1)
    socket = await connect(api, numbered="true")
    await say(socket, TEXT)
    name = (await read(socket, "done")).messages[0]["session"]
    assert (await one(api, numbered="true"))[1] == 1013
    set_limits(api.context, resume_s=0.2)
    heard, _ = await one(api, resume=name, after=1)
    assert (
        heard.messages[0]["code"] == "cannot-resume"
        and "after must be from" in heard.messages[0]["error"]
    )
    await act(socket, "init")
    assert (await socket.receive_json())["type"] == "ready"  # the refusal did it no harm
    socket._response.connection.transport.abort()
    for _ in range(100):
        await asyncio.sleep(0.3)
        if "no such session" in (await one(api, resume=name, after=1))[0].messages[0]["error"]:
            return
    pytest.fail("the session never ended")


async def test_pings_go_out_and_a_client_that_answers_none_is_dropped(api):
    set_limits(api.context, ping_s=0.05, pong_s=0.5)
    async with api.http.ws_connect("/stream", autoping=False) as socket:
        messages = [message async for message in socket]
    assert WSMsgType.PING in {message.type for message in messages}
    assert "answered no ping" in messages[-1].json()["error"]


async def test_speech_from_the_microphone_interrupts_but_noise_does_not(start, piper_data, api):
    user = await spoken(await start(data_dir=piper_data, engine="piper"), "No, stop that please.")
    noise = np.random.default_rng(0).normal(0, 0.02, 16000).astype(np.float32)
    async with connect(api, barge_in="true", lead_ms=300) as socket:
        await act(socket, "text", text=LONG_TEXT)
        await read(socket, bytes)
        await socket.send_bytes(to_pcm(noise))
        await act(socket, "init")
        assert not (await read(socket, "ready")).of("barge-in")
        await socket.send_bytes(to_pcm(soxr.resample(user, 24000, 16000)))
        heard = await read(socket, "done")
        assert heard.of("barge-in") and heard.of("done")[0]["interrupted"] == "barge-in"
        await say(socket, "The writer has not noticed yet.")
        await socket.send_bytes(bytes(2 * 16000 * 6))
        heard = await read(socket, "error")
    assert "faster than 2 times" in heard.of("error")[0]["error"] and not heard.chunks


async def test_a_shutdown_finishes_a_reply_and_fails_an_endless_one(api):
    async with connect(api) as brief, connect(api, text=LONG_TEXT, lead_ms=100) as endless:
        await act(brief, "text", text=f"{TEXT} And then")
        await read(brief, bytes)
        api.context.draining.set()
        await act(brief, "end")
        assert [m["type"] for m in (await read(brief)).messages[-2:]] == ["done", "error"]
        api.context.closing.set()
        errors = (await read(endless)).of("error")
        assert [("id" in e, e["error"]) for e in errors] == [
            (of_reply, "the server is shutting down") for of_reply in (True, False)
        ]
    assert (brief.close_code, endless.close_code) == (1012, 1012)
