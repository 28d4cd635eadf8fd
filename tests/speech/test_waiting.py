"""What a reply waits for while files are on their way, and what it does not."""

import asyncio

import pytest

from tests.speech.test_first_start import start, vibevoice_is
from tests.support import PIPER_VOICE, set_limits, spoken, who_speaks
from wyoming_vibevoice.engines.vibevoice import VibeVoiceEngine
from wyoming_vibevoice.errors import DownloadError, UnavailableError

__all__ = ["start"]


async def test_a_preview_of_an_engine_that_is_downloading_says_so_at_once(start, hub):
    hub.gate.clear()
    async with start() as service:
        set_limits(service, engine_wait_s=1000, voice_wait_s=1000)
        with pytest.raises(UnavailableError, match="not ready yet: VibeVoice is downloading"):
            await asyncio.wait_for(spoken(service, "Hi.", "en-Ada_woman", engine="vibevoice"), 30)


async def test_neither_a_reply_nor_a_preview_waits_long_for_a_voices_download(start, hub):
    hub.rates = {"en-Ada_woman.pt": 20}
    async with start(engine="vibevoice", precision="float32") as service:
        await vibevoice_is(service, "ready")
        set_limits(service, download_wait_s=0.01, voice_wait_s=1000)
        assert await asyncio.wait_for(who_speaks(service, "en-Ada_woman"), 30) == "en-Ben_man"
        with pytest.raises(UnavailableError, match="the voice en-Ada_woman is being downloaded"):
            await asyncio.wait_for(spoken(service, "Hi.", "en-Ada_woman", engine="vibevoice"), 30)


async def test_on_a_first_start_piper_goes_on_speaking_while_vibevoice_loads(start, monkeypatch):
    loading = asyncio.Event()
    monkeypatch.setattr(VibeVoiceEngine, "load", lambda _: loading.set() or asyncio.Future())
    async with start() as service:
        set_limits(service, engine_wait_s=1000)
        await loading.wait()
        assert await asyncio.wait_for(who_speaks(service), 30) == PIPER_VOICE


async def test_the_only_voice_at_hand_is_waited_for_while_it_loads(start, monkeypatch):
    async with start(engine="piper") as service:
        set_limits(service, voice_wait_s=0.01)
        monkeypatch.setattr(service.pool.supervisor, "prepare", lambda *_: asyncio.sleep(0.05))
        assert await who_speaks(service) == PIPER_VOICE


async def test_a_preview_of_a_voice_that_cannot_be_downloaded_is_not_spoken_by_another(start):
    async with start(engine="piper") as service:
        with pytest.raises(DownloadError, match="de_DE-thorsten-medium"):
            await spoken(service, "Hallo.", "de_DE-thorsten-medium", engine="piper")
