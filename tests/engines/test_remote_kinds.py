"""Voicebox, and what each kind of server with OpenAI's API is sent."""

import asyncio
import struct
from contextlib import asynccontextmanager

import numpy as np
import pytest
from aiohttp import web

from tests.remotes import FakeOpenAiServer, FakeVoicebox, Heard, loaded, profile, tone, wav_start
from tests.support import until
from wyoming_vibevoice.audio import to_pcm
from wyoming_vibevoice.engines.remote import remote_engine
from wyoming_vibevoice.engines.remote.wav import WavDecoder
from wyoming_vibevoice.errors import RemoteError
from wyoming_vibevoice.settings import Remote
from wyoming_vibevoice.tasks import cancel, spawn

SPEECH, VOICES, MODELS = "/v1/audio/speech", "/v1/audio/voices", "/v1/models"
PCM = to_pcm(tone(0.5))
ASKED = {"instructions": " Whisper\nit. ", "seed": 2**31 + 7, "language": "fr_FR"}


def models(*entries, **fields):
    return {"data": [{"id": entry, **fields} for entry in entries]}


async def page(_):
    return web.Response(text="<html>", content_type="text/html")


@pytest.mark.parametrize("suffix", ["", "/", "/v1"])
@pytest.mark.parametrize("in_docker", [False, True])
async def test_voiceboxs_profiles_are_voices(suffix, in_docker):
    profiles = [
        profile("Ryan", voice_type="preset", preset_engine="qwen_custom_voice", sample_count=0),
        profile("Imported Audio", voice_type="import"),
        profile("No recording yet", sample_count=0),
        profile("Joker", default_engine="chatterbox_turbo"),
        profile("Oma Gerda", language="de"),
    ]
    async with FakeVoicebox(profiles) as server:
        server.routes |= dict.fromkeys([VOICES, MODELS, "/v1/voices"] * in_docker, page)
        engine = await loaded(server.uri + suffix)
        for voice in (None, "Ryan"):
            heard = await Heard().listen(engine, "Good day. Bye.", voice=voice)
    assert [(v.label, "laugh" in v.cues) for v in engine.voices()] == [
        ("Oma Gerda (box, de)", False),
        ("Joker (box, en)", True),
        ("Ryan (box, en)", False),
    ]
    assert heard.marks == [(9, 0.45), (14, 0.65)]
    usual = {"profile_id": "id-Oma Gerda", "engine": "qwen", "model_size": "1.7B", "language": "de"}
    assert server.requests[:2] == [usual | {"text": text} for text in ("Good day.", "Bye.")]
    assert server.requests[2]["engine"] == "qwen_custom_voice"


@pytest.mark.parametrize(
    ("downloaded", "model", "asked"),
    [
        (["qwen-tts-0.6B"], None, ("qwen", "0.6B")),
        (["qwen-tts-0.6B", "qwen-tts-1.7B"], None, ("qwen", "1.7B")),
        (["qwen-tts-0.6B", "qwen-tts-1.7B"], "qwen-tts-0.6B", ("qwen", "0.6B")),
        ([], "chatterbox-turbo", ("chatterbox_turbo", None)),
        (["qwen-tts-0.6B"], "qwen-custom-voice-1.7B", ("qwen", "0.6B")),  # which cannot clone
        (["kokoro", "chatterbox-tts"], None, ("chatterbox", None)),
        (["chatterbox-tts", "qwen-tts-0.6B"], None, ("qwen", "0.6B")),
        (["tada-3b-ml"], None, ("tada", "3B")),
    ],
)
async def test_voicebox_is_asked_for_a_model_that_it_has(downloaded, model, asked):
    async with FakeVoicebox(downloaded=downloaded) as server:
        await Heard().listen(await loaded(server.uri, model=model), "Hi.")
    assert (server.requests[0]["engine"], server.requests[0]["model_size"]) == asked


async def test_a_profile_without_an_engine_gets_one_that_has_its_language():
    profiles = [profile("Oma", language="de"), profile("Ada")]
    async with FakeVoicebox(profiles, ["luxtts", "tada-1b", "chatterbox-tts"]) as server:
        engine = await loaded(server.uri)
        for voice in ("Oma", "Ada"):
            await Heard().listen(engine, "Hi.", voice=voice)
    assert [body["engine"] for body in server.requests] == ["chatterbox", "tada"]


@pytest.mark.parametrize(
    ("asked", "sent"),
    [
        (ASKED, {"instruct": "Whisper it.", "seed": 7, "language": "fr"}),
        ({"language": "nb-NO", "seed": 0}, {"language": "no", "seed": 0}),
        ({"language": "uk"}, {"language": "en"}),
        ({"instructions": "Be calmer. " * 60}, {"instruct": "Be calmer. " * 45 + "Be"}),
        ({"instructions": "静" * 600}, {"instruct": "静" * 500}),
    ],
)
async def test_voicebox_gets_only_values_that_it_takes(asked, sent):
    async with FakeVoicebox() as server:
        await Heard().listen(await loaded(server.uri), "Hi.", **asked)
    assert sent.items() <= server.requests[0].items()


@pytest.mark.parametrize(
    ("profiles", "values", "cause"),
    [
        ([], {}, "is Voicebox, and has no voice profile"),
        ([profile("Ada")], {"model": "tts-1"}, "model must be one of qwen-tts-1.7b, "),
        ([profile("Ada")], {"voices": ("Bob",)}, "no voice profile Bob"),
    ],
)
async def test_what_voicebox_lacks_is_named(profiles, values, cause):
    async with FakeVoicebox(profiles) as server:
        with pytest.raises(RemoteError, match=cause):
            await Heard().listen(await loaded(server.uri, **values), "Hi.")


async def test_voicebox_makes_one_sentence_at_a_time():
    async with FakeVoicebox(delay_s=0.01) as server:
        engine = await loaded(server.uri)
        await asyncio.gather(*(Heard().listen(engine, "One. Two.") for _ in range(3)))
    assert (len(server.requests), server.most_at_once) == (6, 1)


@pytest.mark.parametrize("ending", ["answer", "limit", "close"])
async def test_voicebox_may_finish_a_sentence_that_nobody_waits_for(ending):
    asked, finish = [], asyncio.Event()

    async def speak(request):
        asked.append((await request.json())["text"])
        if len(asked) == 1:
            await finish.wait()
        return web.Response(body=wav_start(length=len(PCM)) + PCM, content_type="audio/wav")

    async with FakeVoicebox() as server:
        server.routes["/generate/stream"] = speak
        engine = await loaded(server.uri)
        if ending == "limit":
            engine._turns.abandoned_s = 0.01
        first = spawn(Heard().listen(engine, "One."))
        await until(lambda: asked)
        await cancel(first)
        second = spawn(Heard().listen(engine, "Two."))
        if ending == "answer":
            await asyncio.sleep(0.1)
            assert asked == ["One."]
            finish.set()
        elif ending == "close":
            await engine.close()
        assert (await asyncio.wait_for(second, 10)).marks == [(4, 0.5)]
        finish.set()


LOCALAI = {
    MODELS: models("llama", "speaker"),
    f"{MODELS}/capabilities": {
        "data": [
            {"id": "llama", "capabilities": ["chat"]},
            {"id": "speaker", "capabilities": ["tts"]},
        ]
    },
}
CLONING = {"voices": ["default", "oma"], "uploaded_voices": [{"name": "Oma", "created_at": 1}]}
WHISPER = {"instructions": "Whisper it."}
KINDS = {
    "any": ({VOICES: ["bob"]}, {"model": "tts-1", "voice": "bob", **WHISPER}),
    "LocalAI": (LOCALAI, {"model": "speaker", "language": "fr", "stream": True, **WHISPER}),
    "an older LocalAI": ({MODELS: LOCALAI[MODELS]}, WHISPER),
    "Kokoro-FastAPI": (
        {VOICES: {"voices": ["af_heart"]}, MODELS: models("tts-1", "kokoro", owned_by="kokoro")},
        {"model": "tts-1", "voice": "af_heart", "lang_code": "f"},
    ),
    "Chatterbox-TTS-Server": (
        {VOICES: {"status": "ok", "voices": ["E.wav"]}, "/api/model-info": {"class_name": "C"}},
        {"model": "tts-1", "voice": "E.wav", "seed": 7},
    ),
    "vLLM-Omni": (
        {VOICES: CLONING, MODELS: models("fish")},
        {"model": "fish", "voice": "oma", "seed": 2**31 + 7, **WHISPER},
    ),
    "Qwen3-TTS on vLLM-Omni": (
        {VOICES: CLONING, MODELS: models("tts", root="Qwen/Qwen3-TTS-12Hz-1.7B-Base")},
        {"model": "tts", "voice": "oma", "seed": 2**31 + 7, "language": "French", **WHISPER},
    ),
}


@pytest.mark.parametrize("kind", KINDS)
async def test_each_server_is_sent_what_it_takes_and_no_more(kind):
    routes, sent = KINDS[kind]
    async with FakeOpenAiServer(routes) as server:
        engine = await loaded(server.uri)
        await Heard().listen(engine, "Hi.", **ASKED)
        await Heard().listen(engine, "Hi.")
    usual = {"input": "Hi.", "response_format": "wav", "stream_format": "audio"}
    unasked = {name: sent[name] for name in ("model", "voice", "stream") if name in sent}
    assert server.requests == [usual | sent, usual | unasked]


@pytest.mark.parametrize("status", [200, 500])
async def test_a_model_that_localai_cannot_stream_is_asked_without(status):
    async def speak(request):
        if (await request.json()).get("stream"):
            return web.Response(status=status, content_type="audio/wav")
        return web.Response(body=wav_start(length=len(PCM)) + PCM, content_type="audio/wav")

    async with FakeOpenAiServer(LOCALAI | {SPEECH: speak}) as server:
        heard = await Heard().listen(await loaded(server.uri), "One. Two.")
    assert heard.marks == [(4, 0.5), (9, 1.0)]
    assert ["stream" in body for body in server.requests] == [True, False, False]


@pytest.mark.parametrize(("variant", "laughs"), [("ChatterboxTurboTTS", 1), ("ChatterboxTTS", 0)])
async def test_only_chatterbox_turbo_acts_out_cues(variant, laughs):
    routes = KINDS["Chatterbox-TTS-Server"][0] | {"/api/model-info": {"class_name": variant}}
    async with FakeOpenAiServer(routes) as server:
        assert ("laugh" in (await loaded(server.uri)).voices()[0].cues) == laughs


@pytest.mark.parametrize("size", [1, 77, 4096, 1 << 20])
@pytest.mark.parametrize("patched", [False, True])
def test_the_end_of_an_old_kokoros_stream_is_no_click(size, patched):
    header = wav_start(extra=b"LIST\x1a\0\0\0INFOISFT\x0e\0\0\0Lavf61.7.100\0\0")
    end = struct.pack("<4xI66xI", len(PCM) + 70, len(PCM))
    assert len(header) == len(end) == 78
    data, decoder = header + PCM + end * patched, WavDecoder()
    parts = [decoder.push(data[at : at + size]) for at in range(0, len(data), size)]
    samples = np.concatenate([*parts, decoder.flush()])
    np.testing.assert_array_equal(samples * 32768, np.frombuffer(PCM, "<i2"))


@asynccontextmanager
async def changing(kind):
    """A server, and a way to change what makes its sound."""
    if kind == "model":
        async with FakeOpenAiServer({MODELS: models("a")}) as server:
            yield server, lambda: server.routes.update({MODELS: models("b")})
    elif kind == "upload":
        async with FakeOpenAiServer({VOICES: CLONING}) as server:
            anew = CLONING | {"uploaded_voices": [{"name": "Oma", "created_at": 2}]}
            yield server, lambda: server.routes.update({VOICES: anew})
    else:
        async with FakeVoicebox() as server:
            yield server, lambda: server.routes["/profiles"][0].update(sample_count=2)


@pytest.mark.parametrize("kind", ["model", "upload", "recording"])
async def test_a_changed_model_shows_and_is_remembered_while_the_server_is_off(kind, tmp_path):
    async with changing(kind) as (server, change):
        engine, seen = remote_engine(remote := Remote("box", server.uri), tmp_path), []
        for step in (list, list, change):
            step()
            await engine.load()
            seen.append(engine.voices())
    assert seen[0] == seen[1] != seen[2]
    with pytest.raises(RemoteError, match="cannot connect"):
        await (restarted := remote_engine(remote, tmp_path)).load()
    assert restarted.voices() == seen[2]
