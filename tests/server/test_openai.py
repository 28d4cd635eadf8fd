import asyncio
import base64
import json
import socket
import sys
from contextlib import AsyncExitStack, contextmanager

import numpy as np
import openai
import pytest

from tests.audio.decoding import aligned, decode
from tests.remotes import Heard, loaded, tone
from tests.support import set_limits, spoken, until
from wyoming_vibevoice.audio import SAMPLE_RATE, to_pcm
from wyoming_vibevoice.audio.encoders import FORMATS
from wyoming_vibevoice.engines.vibevoice_files import VibeVoiceFiles
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.files.voices import find_voice
from wyoming_vibevoice.model.network.solvers import Sampling
from wyoming_vibevoice.priority import Priority
from wyoming_vibevoice.server.http.openai import ROUTES
from wyoming_vibevoice.server.http.openai.voices import OPENAI_VOICES, equivalent
from wyoming_vibevoice.speech.phrases.lookup import recording_of
from wyoming_vibevoice.tasks import cancel, spawn

TEXT = "The front door is locked."
ASK = {"model": "tts-1", "voice": "alloy", "input": TEXT}
VOICES = {"Ann_woman": ["en"], "Bob_man": ["en"], "onyx": ["en"], "Jan_man": ["de"]}


class Served:
    def __init__(self, remote, api, client):
        self.remote, self.api, self.client = remote, api, client
        self.service, self.reports = api.context.service, []
        self.service.on_report.append(self.reports.append)

    async def say(self, **fields):
        return await self.client.audio.speech.create(**ASK | fields)

    def stream(self, **fields):
        return self.client.audio.speech.with_streaming_response.create(**ASK | fields)

    @contextmanager
    def raw(self, version="1.1", **fields):
        """A socket that has sent a request, and reads only when the test does."""
        body = json.dumps(ASK | {"response_format": "pcm"} | fields)
        head = f"POST /v1/audio/speech HTTP/{version}\r\nHost: localhost\r\n"
        with socket.socket() as raw:
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            raw.connect(("127.0.0.1", self.client.base_url.port))
            raw.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
            raw.setblocking(False)
            yield raw


async def read_to_end(raw):
    while await asyncio.get_running_loop().sock_recv(raw, 1 << 16):
        pass


@pytest.fixture
async def serve(fake, start, start_api):
    async def serve(settings=(), **fields):
        remote = await fake(voices=VOICES, **fields)
        # Levelling learns from each reply, so no two would be the same.
        service = await start(remote, voice="Bob_man", loudness="off", **dict(settings))
        api = await start_api(service)
        client = openai.AsyncOpenAI(base_url=f"{api.url}/v1", api_key="unused", max_retries=0)
        return Served(remote, api, await clients.enter_async_context(client))

    async with AsyncExitStack() as clients:
        yield serve


@pytest.mark.parametrize("format", [*FORMATS, None])
async def test_every_format_holds_the_reply_at_24_khz(serve, format):
    served = await serve({"sample_rate": 16_000})
    said = decode((await served.say(response_format="pcm")).content, "pcm", SAMPLE_RATE)
    assert len(said) == pytest.approx(1.5 * len(await spoken(served.service, TEXT)), abs=2)
    answer = await served.say(response_format=format)
    format = format or "mp3"
    kind = "audio/" + {"mp3": "mpeg", "opus": "ogg"}.get(format, format)
    assert answer.response.headers["Content-Type"] == kind and kind in ROUTES[0].produces
    heard = aligned(decode(answer.content, format, SAMPLE_RATE), format)
    assert 0 <= len(heard) - len(said) < 1200
    assert np.corrcoef(heard[: len(said)], said)[0, 1] > 0.99


async def test_events_carry_the_same_audio(serve):
    served = await serve()
    async with served.stream(stream_format="sse") as answer:
        assert answer.headers["Content-Type"] == "text/event-stream"
        *deltas, done = [json.loads(line[6:]) async for line in answer.iter_lines() if line]
    assert {delta["type"] for delta in deltas} == {"speech.audio.delta"}
    assert b"".join(base64.b64decode(d["audio"]) for d in deltas) == (await served.say()).content
    assert (done["type"], done["usage"]["total_tokens"]) == ("speech.audio.done", 0)


async def test_our_own_fields_reach_the_model_and_those_of_others_are_ignored(api):
    service, reports = api.context.service, []
    service.on_report.append(reports.append)
    ours = {"seed": 3, "cfg": 0, "steps": 2, "priority": "alert", "lang": "en"}
    others = {"instructions": "Whisper.\nSlowly.", "stream": True, "lang_code": "a", "speed": None}
    body = {"input": TEXT, "response_format": "pcm"} | ours | others
    async with api.http.post("/v1/audio/speech", json=body) as answer:
        pcm = await answer.read()
    sampling = Sampling(2, 0, service.settings.solver)
    assert pcm == to_pcm(await spoken(service, TEXT, language="en", seed=3, sampling=sampling))
    assert (reports[0].door, reports[0].priority) == ("openai", Priority.ALERT)


@pytest.mark.parametrize(("asked", "played"), [(0.25, 0.5), (1.25, 1.25), (4, 2)])
async def test_speed_is_kept_within_what_can_be_played(serve, asked, played):
    served = await serve()
    usual, changed = [await served.say(response_format="pcm", speed=s) for s in (1, asked)]
    assert len(usual.content) / len(changed.content) == pytest.approx(played, rel=0.1)


async def test_voices_are_found_by_our_names_and_by_openais(serve):
    served = await serve()
    for voice, lang, speaks in [
        ("alloy", None, "Bob_man"),
        ("Nova", None, "Ann_woman"),
        ("onyx", None, "onyx"),
        ({"id": "ann_woman"}, None, "Ann_woman"),
        ("alloy", "de", "Jan_man"),
        ("nova", "de", "Jan_man"),
    ]:
        await served.say(voice=voice, extra_body={"lang": lang})
        assert served.remote.requests[-1].voice == speaks


def test_openais_names_keep_their_voices_when_a_file_is_added(tmp_path):
    def mapped():
        voices = VibeVoiceFiles(Catalogue(tmp_path, None)).voices()
        usual = find_voice(voices, "en-Carter_man")
        return " ".join(equivalent(name, usual, voices).speaker[0] for name in OPENAI_VOICES)

    assert mapped() == "C E G E G E C D F M C D F"
    (folder := Catalogue(tmp_path, None).user_folder).mkdir()
    (folder / "en-Abe_man.pt").touch()
    assert mapped() == "C E G E G E C D F M C D F"


async def test_a_bad_request_names_its_field(serve):
    served = await serve()
    for name, value, hint in [
        ("input", "", "not empty"),
        ("input", None, "missing"),
        ("input", ["a"], "text"),
        ("voice", "nobody", "/v1/audio/voices"),
        ("voice", {"name": "x"}, "an id"),
        ("voice", {"id": 5}, "an id"),
        ("response_format", ["mp3"], "opus"),
        ("stream_format", "ws", "sse"),
        ("speed", 4.1, "0.25 to 4"),
        ("steps", 0, "1 to 50"),
        ("seed", -1, "from 0"),
        ("priority", "now", "alert"),
    ]:
        with pytest.raises(openai.BadRequestError, match=hint) as refusal:
            await served.say(extra_body={name: value})
        assert (refusal.value.param, refusal.value.type) == (name, "invalid_request_error")
    with pytest.raises(openai.APIStatusError, match="100,000") as refusal:
        await served.say(input="a" * 100_001)
    assert refusal.value.status_code == 413
    async with served.api.http.post("/v1/audio/speech", data="{") as answer:
        assert (answer.status, (await answer.json())["error"]["code"]) == (400, "bad-request")
    assert not served.remote.requests


@pytest.mark.parametrize("text", [" ", "\ud83d Hello\0."])
async def test_odd_text_still_gives_a_file(serve, text):
    served = await serve()
    async with served.api.http.post("/v1/audio/speech", json={"input": text}) as answer:
        assert len(decode(await answer.read(), "mp3", SAMPLE_RATE))


async def test_without_pyav_mp3_is_refused_and_wav_works(serve, monkeypatch):
    served = await serve()
    monkeypatch.setitem(sys.modules, "av", None)
    for fields in ({}, {"response_format": "wav", "speed": 2}):
        with pytest.raises(openai.BadRequestError, match="codecs"):
            await served.say(**fields)
    assert (await served.say(response_format="wav")).content.startswith(b"RIFF")


async def test_the_api_key_is_the_token(serve, start_api):
    served, token = await serve(), "a-token-of-some-length-1234"
    api = await start_api(served.service, token=token)
    client = served.client.with_options(base_url=f"{api.url}/v1")
    with pytest.raises(openai.AuthenticationError) as refusal:
        await client.audio.speech.create(**ASK)
    assert refusal.value.type == "authentication_error"
    assert (await client.with_options(api_key=token).audio.speech.create(**ASK)).content


async def test_over_capacity_is_429_with_retry_after(serve):
    served = await serve({"max_concurrent": 1, "max_queue": 0}, hang_after_s=0.5)
    async with served.stream():
        with pytest.raises(openai.RateLimitError) as refusal:
            await served.say(input="Something else.")
    assert refusal.value.code == "busy" and int(refusal.value.response.headers["Retry-After"]) > 0


@pytest.mark.parametrize("stream_format", ["audio", "sse"])
async def test_a_failure_before_any_audio_has_a_status(serve, stream_format, monkeypatch):
    async def apology(*_):
        return recording_of([tone(0.2)])

    served = await serve(error_after_s=0)
    monkeypatch.setattr(served.service, "apology", apology)
    with pytest.raises(openai.InternalServerError) as failure:
        await served.say(response_format="wav", stream_format=stream_format)
    assert (failure.value.status_code, failure.value.type) == (503, "server_error")


@pytest.mark.parametrize("stream_format", ["audio", "sse"])
@pytest.mark.parametrize("cause", ["engine", "shutdown"])
async def test_a_later_failure_never_looks_like_success(serve, stream_format, cause):
    served, data = await serve(hang_after_s=0.5), b""
    async with served.stream(stream_format=stream_format) as answer:
        if cause == "engine":
            served.remote.error_after_s, served.remote.hang_after_s = 0, None
        else:
            served.api.context.closing.set()
        with pytest.raises(Exception, match="incomplete chunked read"):
            async for part in answer.iter_bytes():
                data += part
    if stream_format == "sse":
        last = json.loads(data.split(b"data: ")[-1])
        assert (last["type"], last["error"]["code"]) == ("error", "unavailable")


async def test_a_failure_resets_a_connection_that_has_no_chunks(serve):
    served = await serve(error_after_s=0.5, rtf=0.1)
    with served.raw("1.0") as raw, pytest.raises(ConnectionResetError):
        await read_to_end(raw)


async def test_shutdown_before_any_audio_is_503(serve):
    served = await serve(hang_after_s=0)
    asking = spawn(served.say())
    await until(lambda: served.remote.requests)
    served.api.context.closing.set()
    with pytest.raises(openai.InternalServerError, match="shutting down"):
        await asking


@pytest.mark.parametrize("heard_s", [0, 0.5])
async def test_hanging_up_frees_the_engine(serve, heard_s, caplog):
    served = await serve(hang_after_s=heard_s)
    asking = spawn(served.say())
    await until(lambda: served.remote.requests and served.remote.spoken_s > heard_s - 0.01)
    await cancel(asking)
    await until(lambda: served.reports and not served.remote.connections)
    assert served.reports[0].outcome == "cancelled" and "Traceback" not in caplog.text


async def test_a_client_that_does_not_read_holds_little_and_is_dropped(serve, caplog):
    served = await serve()
    set_limits(served.api.context, unread_s=0.2)
    with served.raw(input=f"{TEXT} " * 200) as raw:
        await until(lambda: served.reports and not served.api.context.handlers)
        with pytest.raises(ConnectionResetError):
            await read_to_end(raw)
    assert served.reports[0].outcome == "cancelled" and served.reports[0].audio_s < 6
    assert "Traceback" not in caplog.text


async def test_the_lists_suit_openais_client_and_our_own_remote_engine(serve):
    served = await serve()
    assert [model.id async for model in served.client.models.list()] == ["vibevoice"]
    engine = await loaded(f"{served.api.url}/v1")
    assert all(find_voice(engine.voices(), n).languages == (t,) for n, [t] in VOICES.items())
    assert engine.default_voice == "Bob_man"
    heard = await Heard().listen(engine, TEXT, voice="Ann_woman")
    said = await spoken(served.service, TEXT, "Ann_woman")
    np.testing.assert_allclose(heard.samples, said, atol=1e-4)
    await engine.close()
