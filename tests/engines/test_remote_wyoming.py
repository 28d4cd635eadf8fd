import asyncio
import itertools
import json
import re

import numpy as np
import pytest
from wyoming.audio import AudioChunk, AudioStop
from wyoming.event import Event, async_read_event
from wyoming.tts import SynthesizeStopped

from tests.remotes import (
    FakeVoiceServer,
    Heard,
    ScriptedServer,
    loaded,
    send,
    speech,
    tone_for,
)
from tests.support import until
from wyoming_vibevoice.engines import Boundary
from wyoming_vibevoice.engines.remote import link, remote_engine, voices
from wyoming_vibevoice.engines.remote.progress import Progress
from wyoming_vibevoice.errors import LimitError, RemoteError
from wyoming_vibevoice.priority import Priority
from wyoming_vibevoice.settings import Remote
from wyoming_vibevoice.text import Piece

TEXT = "Good day. The door is open. Bye."
MARKS = [(9, 0.45), (27, 1.3), (32, 1.5)]
KINDS = {"streaming": {}, "plain": {"streaming": False}, "ours": {"program": "vibevoice"}}
MANY = {"de_DE-eva": ["de_DE"], "en_GB-cori": ["en_gb"], "mute": []}
AUDIO = AudioChunk(24_000, 2, 1, b"\1\1" * 240)


@pytest.fixture(params=KINDS)
async def server(request):
    async with FakeVoiceServer(**KINDS[request.param]) as fake:
        yield fake


def answering(*answer, program=None):
    """Describes itself properly, and gives that answer to anything else."""
    usual = {"voices": [{"name": "one"}], "supports_synthesize_streaming": True}

    async def script(reader, writer):
        if (await async_read_event(reader)).type == "describe":
            return await send(writer, Event("info", {"tts": [usual | (program or {})]}))
        for part in answer:
            await writer.drain()
            writer.write(part) if isinstance(part, bytes) else await send(writer, part)
        writer.write_eof()
        return await reader.read()

    return ScriptedServer(script)


@pytest.mark.parametrize("rate", [16_000, 22_050, 24_000])
async def test_each_boundary_follows_all_of_its_sentence(server, rate):
    server.rate = rate
    heard = await Heard().listen(await loaded(server.uri), TEXT)
    assert heard.marks == MARKS
    assert heard[-1] == Boundary(len(TEXT))
    assert heard[0].dtype == np.float32
    np.testing.assert_allclose(heard.samples[500:10_000], tone_for(TEXT)[500:10_000], atol=1e-3)


async def test_only_our_own_server_gets_the_text_as_one_request(server):
    engine = await loaded(server.uri)
    await Heard().listen(engine, TEXT)
    sentences = (
        [f"{TEXT} "] if engine.abilities.flowing else ["Good day.", "The door is open.", "Bye."]
    )
    assert [request.text for request in server.requests] == sentences
    assert engine.abilities.flowing == (server.program == "vibevoice")
    assert all(request.streamed == server.streaming for request in server.requests)


async def test_a_sentence_is_heard_before_the_next_is_written(server):
    async with speech(await loaded(server.uri), "Good day.", asyncio.Event()) as outputs:
        while not isinstance(output := await anext(outputs), Boundary):
            pass
    assert output == Boundary(9)


async def test_words_are_sent_as_they_come():
    async with FakeVoiceServer() as server:
        engine, rest = await loaded(server.uri), asyncio.Event()
        listening = asyncio.create_task(Heard().listen(engine, "The door", rest, " is open."))
        await until(lambda: server.requests and server.requests[0].text == "The door")
        rest.set()
        assert (await listening).marks == [(17, 0.85)]


@pytest.mark.parametrize(
    ("fault", "cause"), [("drop_after_s", "connection"), ("error_after_s", "voice is broken")]
)
async def test_a_sentence_that_is_cut_off_gets_no_boundary(server, fault, cause):
    setattr(server, fault, 0.8)
    heard = Heard()
    with pytest.raises(RemoteError, match="Remote box: ") as raised:
        await heard.listen(await loaded(server.uri), TEXT)
    assert cause in raised.value.in_full
    assert heard.marks == MARKS[:1]


async def test_closing_hangs_up(server):
    server.hang_after_s = 0.1
    async with speech(await loaded(server.uri), "Good day.", asyncio.Event()) as outputs:
        await anext(outputs)
        assert server.connections
    await until(lambda: not server.connections)


@pytest.mark.parametrize("error", [LimitError("too long"), TimeoutError(), ConnectionError()])
async def test_a_failure_of_the_text_is_not_blamed_on_the_server(server, error):
    with pytest.raises(type(error)) as raised:
        await Heard().listen(await loaded(server.uri), "The door", error)
    assert raised.value is error


@pytest.mark.parametrize("text", ["", "... !"])
async def test_text_without_words_needs_no_request(server, text):
    assert await Heard().listen(await loaded(server.uri), text) == [Boundary(len(text))]
    assert not server.requests


async def test_the_last_sentence_needs_no_stop(server):
    heard = await Heard().listen(await loaded(server.uri), "Good day. Bye")
    assert heard.marks == [(9, 0.45), (13, 0.6)]


async def test_health_checks_do_not_disturb_a_reply(server):
    engine, heard = await loaded(server.uri), Heard()
    async with speech(engine, TEXT) as outputs:
        async for output in outputs:
            heard.append(output)
            await engine.load()
    assert heard.marks == MARKS


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ([AUDIO, AudioStop()], "closed the connection"),
        ([AudioStop(), SynthesizeStopped()], "no audio"),
        ([AudioChunk(0, 2, 1, b"12")], "format cannot be played"),
        ([Event("audio-chunk", {"rate": [], "width": 2.0}, b"12")], "format cannot be played"),
        ([b"HTTP/1.1 400 Bad Request\r\n"], "not a Wyoming message"),
        ([b'{"type": "audio-chunk", "payload_length": 99}\n12'], "middle of a message"),
        ([b'{"type": "audio-chunk", "payload_length": 999999999}\n'], "larger than the limit"),
        ([b"x" * (link.MAX_MESSAGE_BYTES + 2)], "larger than the limit"),
        ([AudioChunk(8000, 2, 1, bytes(16_000))] * 60, "far more audio"),
        ([Event("error", {"text": "a\nb\x1b[2J" + "c" * 9999})], r"a b \[2Jc{200,300}…$"),
    ],
)
async def test_a_bad_answer_is_a_failure(answer, cause):
    heard = Heard()
    async with answering(*answer) as server:
        with pytest.raises(RemoteError) as raised:
            await heard.listen(await loaded(server.uri), "Good day.")
    assert re.search(cause, raised.value.in_full)
    assert not heard.boundaries


@pytest.mark.parametrize("name", ["other", "vibevoice"])
async def test_an_end_before_the_end_of_the_text_is_a_failure(name):
    async with answering(AUDIO, SynthesizeStopped(), program={"name": name}) as server:
        with pytest.raises(RemoteError, match="before the end of the text"):
            await Heard().listen(await loaded(server.uri), "The door", asyncio.Event())


async def test_our_own_server_learns_who_is_waiting():
    async with FakeVoiceServer(program="vibevoice", faithful=False) as server:
        asked = {"priority": Priority.ALERT, "fresh": True, "relays": 1}
        heard = await Heard().listen(await loaded(server.uri), TEXT, **asked)
    context = {"priority": "alert", "fresh": True, "relays": 2, "progress": True}
    assert server.requests[0].context == context
    assert heard.boundaries == [Boundary(chars, faithful=False) for chars, _ in MARKS]


async def test_a_first_sentence_that_our_own_server_skips_is_a_failure():
    skipped = Event("synthesize-progress", {"chars": 9})
    async with answering(skipped, AUDIO, SynthesizeStopped(), program={"name": "vibevoice"}) as own:
        with pytest.raises(RemoteError, match="no audio"):
            await Heard().listen(await loaded(own.uri), TEXT)


async def test_an_older_server_of_ours_gives_one_boundary():
    async with FakeVoiceServer(program="vibevoice", progress=False) as server:
        assert (await Heard().listen(await loaded(server.uri), TEXT)).marks == MARKS[-1:]


@pytest.mark.parametrize(
    ("reported", "chars"),
    [
        (0, None),
        (1, None),
        (2, 4),
        (5, 4),
        (6, 4),
        (7, 7),
        (10, 7),
        (12, 12),
        (99, 12),
        ("2", None),
    ],
)
def test_progress_is_rounded_down_to_a_sentence_end(reported, chars):
    progress = Progress()
    pieces = [Piece('Hi."', True), Piece("はい。", True), Piece(" Bye.", True), Piece(" And")]
    assert "".join(map(progress.to_send, pieces)) == 'Hi." はい。 Bye. And'
    assert progress.reported({"chars": reported}) == (chars and Boundary(chars))


async def test_voices_keep_their_names_and_get_proper_tags():
    async with FakeVoiceServer(MANY | {"all": ["ar", "zh_hans_cn", "fr", "French"]}) as server:
        engine = await loaded(server.uri, languages=("fr_CA",))
    assert {voice.name: voice.languages for voice in engine.voices()} == {
        "box-default": ("fr-CA", "fr"),
        "de_DE-eva": ("de-DE", "de"),
        "en_GB-cori": ("en-GB", "en"),
        "mute": ("fr-CA", "fr"),
        "all": ("fr", "ar", "zh-Hans-CN", "zh"),
    }
    assert {(voice.engine, voice.path) for voice in engine.voices()} == {("box", None)}


@pytest.mark.parametrize(
    ("fake", "named", "default", "sent"),
    [
        ({}, (), "box-default", None),
        ({"voices": {}}, (), "box-default", None),
        ({"voices": {"only": ["en"]}}, (), "only", "only"),
        ({}, ("unlisted", "mute"), "unlisted", "unlisted"),
        ({"program": "vibevoice", "default": "mute"}, (), "mute", "mute"),
        ({"program": "vibevoice", "default": "mute"}, ("de_DE-eva",), "de_DE-eva", "de_DE-eva"),
    ],
)
async def test_the_default_voice(fake, named, default, sent):
    async with FakeVoiceServer(**{"voices": MANY} | fake) as server:
        engine = await loaded(server.uri, voices=named)
        await Heard().listen(engine, "Hi.")
    assert (engine.default_voice, server.requests[0].voice) == (default, sent)
    assert not named or tuple(voice.name for voice in engine.voices()) == named


RARE = ["".join(code) for code in itertools.product("abc", "abcdefghijklm", "abcdefghijklm")]


@pytest.mark.parametrize(
    ("listed", "picked", "read_as", "sent"),
    [
        ([*RARE, "de", "en"], (), "en", None),
        ([*RARE, "de", "en"], ("de-AT",), "de", "de"),
        (["en_US", "pt_BR", "pt_PT"], ("pt-PT",), "pt-PT", "pt_PT"),
        (["de", "en"], ("de", "en"), "de", None),
        (["de", "en"], ("fr",), "de", None),
        (["de_DE"], ("de",), "de-DE", None),
    ],
)
async def test_a_voice_of_many_languages_is_told_the_one_picked(listed, picked, read_as, sent):
    asked = []

    async def script(reader, writer):
        if (event := await async_read_event(reader)).type == "describe":
            program = {"voices": [{"name": "all", "languages": listed}]}
            return await send(writer, Event("info", {"tts": [program]}))
        asked.append(event.data["voice"].get("language"))
        return await send(writer, AUDIO, AudioStop())

    async with ScriptedServer(script) as server:
        engine = await loaded(server.uri, languages=picked)
        await Heard().listen(engine, "Hi.")
    assert (engine.voices()[0].languages[0], asked) == (read_as, [sent])


async def test_a_messy_list_gives_only_usable_voices():
    messy = [7, {}, {"name": 7}, {"name": "a\nb"}, {"name": "\ud800"}, {"name": "x" * 999}]
    messy += [{"name": "absent", "installed": False}, {"name": "odd", "description": "a\x07\nb"}]
    messy += [{"name": f"v{n}", "description": "same", "languages": 7} for n in range(2000)]

    async def script(reader, writer):
        await async_read_event(reader)
        info = {"type": "info", "data": {"tts": [{"voices": messy}]}}
        writer.write(json.dumps(info).encode() + b"\n")

    async with ScriptedServer(script) as server:
        listed = (await loaded(server.uri)).voices()
    assert [(voice.name, voice.speaker) for voice in listed[1:3]] == [("odd", "a b"), ("v0", "v0")]
    assert len({voice.label for voice in listed}) == len(listed) <= voices.MAX_VOICES


async def test_the_last_list_is_kept_while_the_server_is_down():
    async with FakeVoiceServer() as server:
        engine = remote_engine(
            Remote("box", server.uri.replace("//", "//me:secret@")), listing_s=0.5
        )
        fingerprint = engine.fingerprint()
        await engine.load()
        with pytest.raises(RemoteError, match="did not list"):
            server.describes = False
            await engine.load()
        await server.stop()
        refused = f"^Remote box: cannot connect to 127.0.0.1:{server.port}: Connection refused$"
        with pytest.raises(RemoteError, match=refused):
            await engine.load()
        assert [voice.name for voice in engine.voices()] == ["fake"]
        server.describes, server.voices = True, {"new": ["en"]}
        await server.start()
        await engine.load()
    assert [voice.name for voice in engine.voices()] == ["new"]
    assert engine.fingerprint() == fingerprint


async def test_another_kind_of_server_is_named_as_such():
    async def script(reader, writer):
        await async_read_event(reader)
        await send(writer, Event("info", {"asr": [{}]}))

    async with ScriptedServer(script) as server:
        with pytest.raises(RemoteError, match="not a text-to-speech server"):
            await loaded(server.uri)


@pytest.mark.parametrize("url", ["tcp://127.0.0.1", "tcp://127.0.0.1:port", "udp://127.0.0.1:1"])
async def test_a_bad_address_says_what_is_expected(url):
    with pytest.raises(RemoteError, match="must be tcp://HOST:PORT"):
        await loaded(url)


async def test_a_unix_socket_works(tmp_path_factory):
    async with FakeVoiceServer(path=str(tmp_path_factory.mktemp("s") / "s")) as server:
        assert (await Heard().listen(await loaded(server.uri), TEXT)).marks == MARKS
