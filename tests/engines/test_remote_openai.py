import asyncio
import base64
import re
import traceback

import pytest
from aiohttp import web

from tests.remotes import FakeOpenAiServer, Heard, loaded, speech, tone, wav_start
from tests.support import until
from wyoming_vibevoice.audio import to_pcm
from wyoming_vibevoice.engines import Boundary
from wyoming_vibevoice.engines.remote import endpoint, remote_engine
from wyoming_vibevoice.errors import RemoteError
from wyoming_vibevoice.settings import Remote

SPEECH, VOICES, MODELS = "/v1/audio/speech", "/v1/audio/voices", "/v1/models"
TEXT = "Good day. The door is open. Bye."
PCM = to_pcm(tone(0.5))
KEY = "sk-very-secret"


def replying(body=b"", status=200, kind="audio/wav", headers=None):
    async def handler(request):
        return web.Response(body=body, status=status, content_type=kind, headers=headers)

    return handler


def models(*entries):
    return {"data": [{"id": entry} if isinstance(entry, str) else entry for entry in entries]}


@pytest.mark.parametrize("suffix", ["", "/", "/v1", "/v1/", "/v1/audio/speech"])
async def test_each_sentence_is_a_request(suffix):
    async with FakeOpenAiServer(rate=44_100) as server:
        engine = await loaded(server.uri + suffix, model="mine", voices=("bob",))
        assert not server.requests
        heard = await Heard().listen(engine, TEXT, " ...")
    assert heard.marks == [(9, 0.45), (27, 1.3), (32, 1.5), (36, 1.5)]
    assert [body["input"] for body in server.requests] == ["Good day.", "The door is open.", "Bye."]
    assert {(body["model"], body["voice"]) for body in server.requests} == {("mine", "bob")}


SERVERS = {
    "Kokoro-FastAPI": (
        {
            VOICES: {"voices": [{"id": v, "name": v} for v in ("bm_george", "af_heart", "jf_a")]},
            MODELS: models("tts-1", "kokoro"),
        },
        {"bm_george": "en-GB", "af_heart": "en-US", "jf_a": "ja"},
        ("af_heart", "tts-1"),
    ),
    "Chatterbox-TTS-Server": (
        {VOICES: {"status": "ok", "voices": ["Emily.wav"]}},
        {"Emily.wav": "en-US"},
        ("Emily.wav", "tts-1"),
    ),
    "chatterbox-tts-api": (
        {"/v1/voices": {"voices": [{"name": "oma", "language": "de"}]}, MODELS: models("box-1")},
        {"oma": "de"},
        ("oma", "box-1"),
    ),
    "vLLM-Omni": (
        {VOICES: {"voices": ["aiden", "vivian"], "uploaded_voices": []}, MODELS: models("Qwen/T")},
        {"aiden": "en-US", "vivian": "en-US"},
        ("vivian", "Qwen/T"),
    ),
    "speaches": (
        {
            VOICES: {"voices": [{"name": "eva", "language": "de"}, {"name": "af_heart"}]},
            MODELS: models(
                {"id": "whisper", "task": "automatic-speech-recognition"},
                {"id": "p", "task": "text-to-speech", "voices": [{"id": "eva", "language": "de"}]},
            ),
        },
        {"eva": "de"},
        ("eva", "p"),
    ),
}


@pytest.mark.parametrize("kind", SERVERS)
async def test_each_servers_own_list_is_understood(kind):
    routes, languages, asked = SERVERS[kind]
    async with FakeOpenAiServer(routes) as server:
        engine = await loaded(server.uri)
        await Heard().listen(engine, "Hi.")
    assert {voice.name: voice.languages[0] for voice in engine.voices()} == languages
    assert (server.requests[0]["voice"], server.requests[0]["model"]) == asked


@pytest.mark.parametrize(
    "routes",
    [
        {},
        {MODELS: models("gpt", "tts-1"), VOICES: replying(status=405)},
        {MODELS: replying(status=403)},
        {VOICES: replying(b"<html>", kind="text/html"), MODELS: [[]], "/v1/voices": {"voices": 7}},
    ],
)
async def test_a_server_without_a_list_is_asked_for_no_voice(routes):
    async with FakeOpenAiServer(routes) as server:
        engine = await loaded(server.uri)
        assert {request.method for request in server.seen} == {"GET"}
        await Heard().listen(engine, "Hi.")
    assert [voice.name for voice in engine.voices()] == [engine.default_voice] == ["box-default"]
    assert "voice" not in server.requests[0]


@pytest.mark.parametrize(
    ("routes", "cause"),
    [
        ({MODELS: replying(b"sk-ve***et is wrong", 401)}, "HTTP 401; check its api_key$"),
        ({VOICES: replying(b"loading", 503), MODELS: models("a")}, "HTTP 503: loading"),
        (dict.fromkeys([VOICES, MODELS, "/v1/voices"], replying(status=308)), "a redirect"),
        ({VOICES: replying(b" " * (endpoint.MAX_JSON_BYTES + 1))}, "larger than the limit"),
    ],
)
async def test_an_unwell_server_fails_its_health_check(routes, cause):
    async with FakeOpenAiServer(routes) as server:
        with pytest.raises(RemoteError, match=f"^Remote box: .*{cause}"):
            await loaded(server.uri)


async def test_a_server_that_has_gone_is_named():
    async with FakeOpenAiServer() as server:
        engine = await loaded(server.uri)
    with pytest.raises(RemoteError, match=r"cannot connect to 127.0.0.1:\d+: Connection refused"):
        await engine.load()


@pytest.mark.parametrize(
    ("handler", "cause"),
    [
        (replying(b'{"error": {"message": "no\\nvoice"}}', 400), "400 .*`voices`.: no voice$"),
        (replying(b'{"detail": {"error": "bad", "message": "no model"}}', 400), ": no model$"),
        (replying(b'{"detail": [{"msg": "Field required"}]}', 422), ": Field required$"),
        (replying(b'{"error": "tired"}', kind="application/json"), ": tired$"),
        (replying(b"x" * 999_999, 500), "HTTP 500: x{200,300}…$"),
        (replying(), "no audio"),
        (replying(wav_start()), "no audio"),
        (replying(b"ID3" + PCM, kind="audio/mpeg"), "not WAV"),
        (replying(wav_start(length=len(PCM) + 2) + PCM), "cut off"),
        (replying(PCM, kind="audio/pcm", headers={"X-Audio-Channels": "a"}), "no usable"),
    ],
)
async def test_a_bad_answer_is_a_failure(handler, cause):
    heard = Heard()
    async with FakeOpenAiServer({SPEECH: handler}) as server:
        with pytest.raises(RemoteError) as raised:
            await heard.listen(await loaded(server.uri), TEXT)
    assert re.search(cause, raised.value.in_full)
    assert not heard.boundaries


async def test_bare_samples_are_played_at_their_rate():
    handler = replying(PCM, kind="audio/pcm", headers={"X-Audio-Sample-Rate": "48000"})
    async with FakeOpenAiServer({SPEECH: handler}) as server:
        assert (await Heard().listen(await loaded(server.uri), "Hi.")).marks == [(3, 0.25)]


class Halting:
    """Sends some audio, and hangs up when told to."""

    def __init__(self):
        self.hang_up, self.ended = asyncio.Event(), False

    async def __call__(self, request):
        response = web.StreamResponse()
        try:
            await response.prepare(request)
            await response.write(wav_start() + PCM)
            await self.hang_up.wait()
            request.transport.close()
            return response
        finally:
            self.ended = True


async def test_audio_streams_and_a_cut_body_is_a_failure():
    async with (
        FakeOpenAiServer({SPEECH: (halting := Halting())}) as server,
        speech(await loaded(server.uri), TEXT) as outputs,
    ):
        with pytest.raises(RemoteError, match="closed the connection"):
            async for output in outputs:
                assert not isinstance(output, Boundary)
                halting.hang_up.set()


async def test_closing_hangs_up():
    async with FakeOpenAiServer({SPEECH: (halting := Halting())}) as server:
        async with speech(await loaded(server.uri), TEXT) as outputs:
            await anext(outputs)
        await until(lambda: halting.ended)


@pytest.mark.parametrize(
    ("login", "key", "header"),
    [
        ("", KEY, f"Bearer {KEY}"),
        (f"me:{KEY}@", None, f"Basic {base64.b64encode(f'me:{KEY}'.encode()).decode()}"),
    ],
)
async def test_credentials_are_sent_but_never_shown(login, key, header):
    async def telltale(request):
        return web.Response(
            status=400, text=f"{request.headers['Authorization']} {KEY} {request.url}"
        )

    async with FakeOpenAiServer({SPEECH: telltale}) as server:
        engine = await loaded(
            server.uri.replace("//", f"//{login}") + "?t=open-sesame", api_key=key
        )
        with pytest.raises(RemoteError, match="HTTP 400") as raised:
            await Heard().listen(engine, "Hi.")
    assert {request.headers["Authorization"] for request in server.seen} == {header}
    assert {request.query["t"] for request in server.seen} == {"open-sesame"}
    shown = "".join(traceback.format_exception(raised.value)) + raised.value.in_full + engine.title
    assert not any(secret in shown for secret in (KEY, header.split()[1], "sesame"))
    assert engine.fingerprint() == remote_engine(Remote("box", server.uri)).fingerprint()


async def test_a_key_that_cannot_be_sent_is_not_shown():
    async with FakeOpenAiServer() as server:
        with pytest.raises(RemoteError, match=r"API key cannot be used in a request$"):
            await loaded(server.uri, api_key="sk-\nsecret")


async def test_a_redirect_is_not_followed():
    async with FakeOpenAiServer() as other:
        moved = replying(status=307, headers={"Location": other.uri + SPEECH})
        async with FakeOpenAiServer({SPEECH: moved, VOICES: moved}) as server:
            engine = await loaded(server.uri, api_key=KEY)
            with pytest.raises(RemoteError, match="redirect"):
                await Heard().listen(engine, "Hi.")
    assert not other.seen
