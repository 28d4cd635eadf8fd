"""Piper's whole catalogue, through the front doors. The voices' files are made up."""

import importlib.util
from contextlib import AsyncExitStack

import jsonschema
import numpy as np
import pytest
from wyoming.client import AsyncClient
from wyoming.info import Describe, Info
from wyoming.tts import Synthesize, SynthesizeVoice

from tests.made_up_piper import LESSAC, SEMAINE, SPEAKERS, published, speaker_in, voice_files
from tests.server.test_http_openapi import closed
from tests.support import PIPER_VOICE, local_settings, set_limits, spoken, who_speaks
from tests.wyoming_client import audio_of, read_until
from wyoming_vibevoice.engines.piper_files import MAX_ADDED_VOICES
from wyoming_vibevoice.server.wyoming.listener import WyomingServer
from wyoming_vibevoice.settings import Address
from wyoming_vibevoice.speech.service import SpeechService

TEXT = "Good night."


@pytest.fixture
async def start_piper(hub, tmp_path):
    async def start(**values):
        settings = local_settings(tmp_path, engine="piper", render_ahead=False, **values)
        service = SpeechService(settings, published(hub, tmp_path))
        await running.enter_async_context(service)
        await service.pool.wait_for_engine()
        set_limits(service, download_wait_s=60, voice_wait_s=60)
        service.engines[0].opening_hold_s = 0
        return service

    async with AsyncExitStack() as running:
        yield start


@pytest.fixture
async def service(start_piper):
    return await start_piper()


async def picker(service):
    async with (
        WyomingServer(service, Address("127.0.0.1", 0)) as server,
        AsyncClient.from_uri(server.uri) as client,
    ):
        await client.write_event(Describe().event())
        return {v.name: v for v in Info.from_event(await client.read_event()).tts[0].voices}


def fetched(hub):
    return [name.rpartition("/")[2][:-5] for name, _ in hub.requests if name.endswith(".onnx")]


async def test_the_picker_has_a_voice_for_each_language_and_then_what_was_used(start_piper, hub):
    before = await picker(service := await start_piper())
    languages = [name.partition("_")[0] for name in before]
    assert len(languages) == len(set(languages)) + 1 > 55  # English has a man's too
    assert {"ko", "zh", "sv", "nb"} <= {tag for voice in before.values() for tag in voice.languages}
    for name in (LESSAC, f"{SEMAINE}:poppy", f"{SEMAINE}:spike"):
        assert await who_speaks(service, name, text=TEXT) == name
    assert fetched(hub) == [PIPER_VOICE, LESSAC, SEMAINE]
    after = await picker(await start_piper())
    assert set(after) - set(before) == {LESSAC, SEMAINE, f"{SEMAINE}:poppy", f"{SEMAINE}:spike"}
    assert len({voice.description for voice in after.values()}) == len(after)


async def test_a_speaker_is_asked_for_as_of_the_official_add_on(start_piper, caplog):
    service = await start_piper(cache=True)
    async with WyomingServer(service, Address("127.0.0.1", 0)) as server:

        async def heard(name, speaker=None):
            async with AsyncClient.from_uri(server.uri) as client:
                voice = SynthesizeVoice(name, speaker=speaker)
                await client.write_event(Synthesize(TEXT, voice).event())
                return speaker_in(audio_of(await read_until(client, "audio-stop")))

        assert [await heard(SEMAINE, speaker) for speaker in SPEAKERS] == SPEAKERS
        assert [await heard(SEMAINE, number) for number in ("2", 1)] == ["obadiah", "spike"]
        assert await heard(f"{SEMAINE}:Poppy".upper()) == "poppy"
        assert await heard(SEMAINE) == "prudence"
        assert "no speaker" not in caplog.text
        assert await heard(SEMAINE, "nobody") == "prudence"
        assert f"{SEMAINE} has no speaker 'nobody'" in caplog.text


async def test_an_old_name_and_a_speaker_can_be_the_default_voice(start_piper, hub):
    assert await who_speaks(await start_piper(voice="en-us-lessac-medium"), text=TEXT) == LESSAC
    assert speaker_in(await spoken(await start_piper(voice=f"{SEMAINE}:3"), TEXT)) == "poppy"
    assert fetched(hub) == [LESSAC, SEMAINE]


async def test_a_file_of_ones_own_has_its_speakers_too(service, tmp_path):
    (tmp_path / "voices").mkdir(exist_ok=True)
    for suffix, body in zip((".onnx.json", ".onnx"), voice_files(["a", "b"]), strict=True):
        (tmp_path / "voices" / f"mine{suffix}").write_bytes(body)
    assert speaker_in(await spoken(service, TEXT, "mine:b")) == SPEAKERS[1]


async def test_a_download_with_the_wrong_bytes_never_speaks(service, hub, tmp_path, caplog):
    path = next(name for name in hub.files if name.endswith(f"{LESSAC}.onnx"))
    hub.files[path] = hub.files[path][:-1] + b"?"
    assert await who_speaks(service, LESSAC, text=TEXT) == PIPER_VOICE
    assert "wrong checksum" in caplog.text
    assert not (tmp_path / "models" / "piper" / f"{LESSAC}.onnx").exists()


async def test_a_voice_is_added_and_removed_with_its_download(service, start_api, tmp_path):
    api, before = await start_api(service), set(await picker(service))
    document = await api.json("GET", "/openapi.json")

    async def change(method, voice, status=200):
        body, query = ({"voice": voice}, {}) if method == "POST" else (None, {"voice": voice})
        answer = await api.json(method, "/api/catalogue", body, status=status, **query)
        if status == 200:
            shape = document["paths"]["/api/catalogue"][method.lower()]["responses"]["200"]
            jsonschema.validate(answer, closed(shape["content"]["application/json"]["schema"]))
        return answer

    entries = {v["name"]: v for v in (await change("POST", f"{SEMAINE}:spike"))["voices"]}
    assert (entries[SEMAINE]["licence"], entries[SEMAINE]["downloaded"]) == ("CC BY-NC-SA", True)
    await change("POST", f"{SEMAINE}:poppy")
    await change("DELETE", f"{SEMAINE}:spike")
    assert set(await picker(service)) - before == {SEMAINE, f"{SEMAINE}:poppy"}
    await change("DELETE", SEMAINE)
    assert set(await picker(service)) == before
    assert not list(tmp_path.glob("models/piper/*semaine*"))
    assert "cannot be removed" in (await change("DELETE", PIPER_VOICE, 400))["error"]
    for unknown in ("../settings.yaml", f"{SEMAINE}:4", f"{LESSAC}:0"):
        assert "not in the catalogue" in (await change("POST", unknown, 400))["error"]

    speech = {"input": TEXT, "voice": f"{SEMAINE}:obadiah", "response_format": "pcm"}
    pcm = await (await api.http.post("/v1/audio/speech", json=speech)).read()
    assert speaker_in(np.frombuffer(pcm, "<i2")) == "obadiah"


async def test_only_so_many_voices_are_added(service, hub, tmp_path, caplog):
    await spoken(service, TEXT, SEMAINE)
    for number in range(1, MAX_ADDED_VOICES):
        (tmp_path / "added-voices" / f"en_GB-vctk-medium%3A{number}").touch()
    assert await who_speaks(service, LESSAC, text=TEXT) == PIPER_VOICE
    assert "which is the limit" in caplog.text
    assert LESSAC not in fetched(hub)
    assert speaker_in(await spoken(service, TEXT, f"{SEMAINE}:poppy")) == "poppy"


async def test_a_voice_without_its_phonemiser_is_neither_offered_nor_fetched(
    service, start_api, hub
):
    api, japanese = await start_api(service), "ja_JP-hi_fi_captain-medium"
    assert (japanese in await picker(service)) == bool(importlib.util.find_spec("pyopenjtalk"))
    assert not any(name.startswith("lt_") for name in await picker(service))
    hub.requests.clear()
    refused = await api.json("POST", "/api/catalogue", {"voice": "lt_LT-ingute-medium"}, status=400)
    assert "needs the phonemiser 'lithuanian'" in refused["error"]
    assert hub.requests == []


async def test_an_added_voice_does_not_become_its_languages_default(service, tmp_path):
    (tmp_path / "models" / "piper" / "de_DE-eva_k-x_low.onnx").touch()
    assert (await service.resolver.resolve(None, "de")).voices[0].name == "de_DE-thorsten-medium"
