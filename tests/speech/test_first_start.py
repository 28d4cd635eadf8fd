"""Downloads from a local site, with the real Piper as the fallback meanwhile."""

import asyncio
import logging

import pytest
from aiohttp import web
from filelock import FileLock

from tests.file_server import FileServer
from tests.support import PIPER_VOICE, local_settings, set_limits, spoken, until, who_speaks
from wyoming_vibevoice.engines.piper import PiperEngine
from wyoming_vibevoice.errors import UnavailableError
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.speech.limits import ReplyLimits
from wyoming_vibevoice.speech.pool.limits import Backoff, PoolLimits
from wyoming_vibevoice.speech.service import SpeechService


@pytest.fixture
def start(hub, tiny, piper_data, caplog):
    limits = PoolLimits(start_retry=Backoff(0.01, 0.05), stock_pause_s=0)
    caplog.set_level(logging.INFO)
    catalogue = Catalogue(piper_data, None, hub.publish_model(tiny))
    return lambda **values: SpeechService(
        local_settings(piper_data, **values), catalogue, pool_limits=limits
    )


def vibevoice_is(service, state):
    return until(lambda: service.pool.states[0].phase == state)


async def test_piper_speaks_while_vibevoice_downloads(start, hub, caplog):
    hub.gate.clear()
    async with start() as service:
        assert await who_speaks(service, "en-Ada_woman") == PIPER_VOICE
        hub.gate.set()
        await vibevoice_is(service, "ready")
        assert await who_speaks(service) == "en-Ben_man"
        assert await who_speaks(service, PIPER_VOICE) == PIPER_VOICE
    assert caplog.text.count("Piper speaks for now. VibeVoice is downloading") == 1


async def test_piper_speaks_while_another_process_downloads(start, piper_data, caplog):
    folder = piper_data / "models" / "vibevoice" / ".partial"
    folder.mkdir(parents=True)
    with FileLock(folder / "config.json.lock"), FileLock(folder / "model.safetensors.lock"):
        async with start() as service:
            assert await who_speaks(service) == PIPER_VOICE
            await until(lambda: "Waiting for another download" in caplog.text)


async def test_a_failed_download_is_told_once_with_its_cause_and_tried_again(start, hub, caplog):
    weights = hub.files.pop("model.safetensors")
    async with start() as service:
        await until(lambda: hub.requests.count(("model.safetensors", None)) >= 3)
        assert await who_speaks(service) == PIPER_VOICE
        [told] = [message for message in caplog.messages if "unavailable" in message]
        assert told.startswith("Piper speaks for now")
        assert told.endswith("/model.safetensors: the server answered HTTP 404")
        hub.files["model.safetensors"] = weights
        await vibevoice_is(service, "ready")
        assert await who_speaks(service) == "en-Ben_man"


async def test_a_second_start_needs_no_network_and_no_fallback(start, hub, piper_data, caplog):
    async with start():
        await until(lambda: len(list(piper_data.glob("models/vibevoice/voices/*.pt"))) == 6)
    hub.requests.clear()
    async with start() as service:
        assert await who_speaks(service, "de-Spk0_man") == "de-Spk0_man"
        assert service.pool.states[1].phase == "standby"
    assert hub.requests == []


async def test_only_the_voices_that_are_needed_come_at_once(hub, tiny, tmp_path):
    catalogue = Catalogue(tmp_path, None, hub.publish_model(tiny))
    async with SpeechService(local_settings(tmp_path, engine="vibevoice"), catalogue) as service:
        await service.pool.wait_for_engine()
        assert await who_speaks(service, "de-Spk0_man", text="Gut.") == "de-Spk0_man"
    voices = [name for name, _ in hub.requests if name.startswith("voices/")]
    assert voices == ["voices/en-Ben_man.pt", "voices/de-Spk0_man.pt"]


async def test_the_voices_come_from_their_mirror_which_may_ask_for_a_pause(hub, tiny, tmp_path):
    entries = hub.publish_model(tiny)
    async with FileServer() as mirror:
        mirror.files = hub.files
        mirror.faults += [None, web.Response(status=429, headers={"Retry-After": "1"})]
        settings = local_settings(
            tmp_path, engine="vibevoice", voices_mirror=f"{mirror.url}/voices"
        )
        catalogue = Catalogue(tmp_path, None, entries, voices_mirror=settings.voices_mirror)
        async with SpeechService(settings, catalogue, pool_limits=PoolLimits(stock_pause_s=0)):
            await until(lambda: len(list(tmp_path.glob("models/vibevoice/voices/*.pt"))) == 6)
    asked = [name for name, _ in mirror.requests]
    assert (asked[0], asked[1], len(asked)) == ("voices/en-Ben_man.pt", asked[2], 7)
    assert not any(name.startswith("voices/") for name, _ in hub.requests)


async def test_a_file_that_was_damaged_between_starts_is_repaired(start, piper_data, caplog):
    async with start(engine="vibevoice") as service:
        await service.pool.wait_for_engine()
    (piper_data / "models" / "vibevoice" / "tokenizer.json").write_text("{")
    async with start(engine="vibevoice") as service:
        assert await who_speaks(service) == "en-Ben_man"


async def test_naming_an_engine_turns_the_fallback_off(start, hub):
    hub.files.clear()
    async with start(engine="vibevoice") as service:
        with pytest.raises(UnavailableError, match=r"VibeVoice is unavailable: .*HTTP 404"):
            await spoken(service, "Hello.")


async def test_a_reply_waits_for_the_engine_but_not_for_ever(start, hub, monkeypatch):
    hub.gate.clear()
    async with start(engine="vibevoice") as service:
        patient = asyncio.create_task(spoken(service, "Hello."))
        await until(lambda: service.syntheses)
        await vibevoice_is(service, "downloading")
        await asyncio.sleep(0.05)  # until the first reply is in its wait
        set_limits(service, engine_wait_s=0.01)
        with pytest.raises(UnavailableError, match="not ready yet: VibeVoice is downloading"):
            await spoken(service, "Goodbye.")
        hub.gate.set()
        assert len(await patient)


async def test_without_piper_the_error_names_both_causes(start, hub, monkeypatch):
    monkeypatch.setattr(PiperEngine, "installed", staticmethod(lambda: False))
    hub.files.clear()
    async with start() as service:
        with pytest.raises(UnavailableError, match=r"HTTP 404.*Piper is not installed"):
            await spoken(service, "Hello.")


async def test_on_a_slow_line_the_first_engine_to_arrive_speaks_and_one_voice_is_fetched(
    hub, tiny, piper_files, tmp_path
):
    entries = hub.publish_model(tiny)
    man = "en_US-john-medium"  # as the default voice is a man's
    served = hub.publish_piper(entries, man, *(path.read_bytes() for path in piper_files))
    hub.rates = {".safetensors": 100, ".onnx": 150_000_000}
    limits = {"limits": ReplyLimits(voice_wait_s=0.01), "pool_limits": PoolLimits(quiet_s=0.01)}
    catalogue = Catalogue(tmp_path, None, entries)
    async with SpeechService(local_settings(tmp_path), catalogue, **limits) as service:
        assert await who_speaks(service) == man
        await until(lambda: service.pool.speaking)
        assert (service.pool.speaking.name, service.pool.states[0].phase) == (
            "piper",
            "downloading",
        )
    assert sorted(name for name, _ in hub.requests if ".onnx" in name) == sorted(served)


async def test_a_voice_on_its_way_speaks_for_another_that_is_not(hub, tiny, piper_files, tmp_path):
    entries, man = hub.publish_model(tiny), "en_US-john-medium"
    served = hub.publish_piper(entries, man, *(path.read_bytes() for path in piper_files))
    hub.rates = {".safetensors": 100, ".onnx": 50_000_000}
    catalogue, limits = Catalogue(tmp_path, None, entries), PoolLimits(quiet_s=1000)
    async with SpeechService(local_settings(tmp_path), catalogue, pool_limits=limits) as service:
        await until(lambda: (served[-1], None) in hub.requests)
        assert await who_speaks(service, "en-Ada_woman") == man
    assert sorted(name for name, _ in hub.requests if ".onnx" in name) == sorted(served)


async def test_a_default_voice_is_soon_tried_again_and_not_for_each_phrase(
    hub, tiny, piper_files, piper_data
):
    entries, german = hub.publish_model(tiny), "de_DE-thorsten-medium"
    config, _ = hub.publish_piper(entries, german, *(path.read_bytes() for path in piper_files))
    body = hub.files.pop(config)
    settings = local_settings(piper_data, engine="piper", voice=german, cache=True)
    limits = PoolLimits(quiet_s=0.01, start_retry=Backoff(0.5, 0.5))
    async with SpeechService(
        settings, Catalogue(piper_data, None, entries), pool_limits=limits
    ) as service:
        await until(lambda: len(hub.requests) >= 4)
        await asyncio.sleep(0.2)
        assert len(hub.requests) < 10 and not service.pool.speaking
        hub.files[config] = body
        await until(lambda: service.pool.speaking)
