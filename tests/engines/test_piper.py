import asyncio
import gc
import os
import shutil
import threading
import weakref
from concurrent.futures import Future
from contextlib import aclosing

import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

from tests.support import PIPER_VOICE, local_settings, set_limits, spoken, until, who_speaks
from wyoming_vibevoice.audio import SAMPLE_RATE
from wyoming_vibevoice.engines import piper_voice
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.service import SpeechService
from wyoming_vibevoice.tasks import cancel

SENTENCE = "The front door is locked and the kitchen lights are off."


@pytest.fixture
async def service(piper_data):
    async with SpeechService(local_settings(piper_data, engine="piper")) as service:
        await service.pool.wait_for_engine()
        yield service


async def test_a_sentence_has_the_length_and_level_of_speech(service):
    audio = await spoken(service, SENTENCE)
    assert 2.5 < len(audio) / SAMPLE_RATE < 5
    assert 0.1 < abs(audio).max() < 0.999  # not scaled to full peak


@pytest.mark.parametrize("lack", ["the function", "room"])
def test_a_voice_loads_where_it_cannot_be_copied_to_a_file_in_memory(piper_data, monkeypatch, lack):
    if lack == "room":
        monkeypatch.setattr(os, "memfd_create", lambda _: os.open("/dev/full", os.O_WRONLY))
    else:
        monkeypatch.delattr(os, "memfd_create", raising=False)
    path = piper_data / "models" / "piper" / f"{PIPER_VOICE}.onnx"
    synthesis = piper_voice.LoadedPiperVoice(path, 1, piper_data).synthesis()
    assert len(synthesis.say("Good morning.")) > SAMPLE_RATE / 2
    assert len(synthesis.starts_of(["Good", " morning."])) == 2


async def test_a_sentence_is_spoken_while_the_next_is_being_written(service):
    service.engines[0].opening_hold_s = 1000
    set_limits(service, stall_s=1000)
    feed = TextFeed()
    feed.write(f"{SENTENCE} And the")
    async with aclosing(service.speak(feed, SpeechRequest.of(service.settings))) as audio:
        heard = 0
        while heard < 2 * SAMPLE_RATE:
            heard += len(await anext(audio))


async def test_a_short_opening_waits_for_the_next_sentence(service):
    service.engines[0].opening_hold_s = 1000
    set_limits(service, stall_s=1000)
    feed = TextFeed()
    feed.write("Good morning. The front door")
    async with aclosing(service.speak(feed, SpeechRequest.of(service.settings))) as audio:
        first = asyncio.ensure_future(anext(audio))
        await asyncio.wait([first], timeout=1)
        assert not first.done()
        feed.write(" is locked. ")
        assert len(await first)


async def test_closing_a_reply_aborts_its_inference(service, monkeypatch):
    begun, go_on, outcome = threading.Event(), threading.Event(), Future()
    real = onnxruntime.InferenceSession.run

    def run(self, *arguments):
        begun.set()
        go_on.wait()
        try:
            outcome.set_result(real(self, *arguments))
        except Exception as error:
            outcome.set_exception(error)
        return outcome.result()

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", run)
    reply = asyncio.create_task(spoken(service, SENTENCE))
    await until(begun.is_set)
    await cancel(reply)
    go_on.set()
    with pytest.raises(Fail, match="terminate"):
        await asyncio.wrap_future(outcome)


async def test_a_voice_is_freed_at_once_after_a_reply_was_cut_short(service, monkeypatch):
    sessions, run = [], onnxruntime.InferenceSession.run

    def until_aborted(session, *arguments):
        sessions.append(weakref.ref(session))
        while True:
            run(session, *arguments)

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", until_aborted)
    gc.disable()  # a collection that frees a voice stops the event loop for twice as long
    try:
        hearing = asyncio.create_task(spoken(service, SENTENCE))
        await until(lambda: sessions)
        await cancel(hearing)
        await service.engines[0].unload()
        await until(lambda: sessions[0]() is None)
    finally:
        gc.enable()


async def test_a_long_sentence_is_inferred_in_parts(service, monkeypatch):
    lengths, real = [], piper_voice.Synthesis.run

    def run(self, outputs, inputs):
        lengths.append(inputs["input"].size // 2)  # a pad follows each phoneme
        return real(self, outputs, inputs)

    monkeypatch.setattr(piper_voice.Synthesis, "run", run)
    await spoken(service, "777777777 " * 6)  # which has many sounds for each character
    assert sum(lengths) > 2 * piper_voice.MAX_PHONEMES
    assert max(lengths) <= piper_voice.MAX_PHONEMES + 2


async def test_a_dropped_in_voice_speaks_and_a_broken_one_is_named(
    service, piper_data, piper_files, caplog
):
    folder = piper_data / "voices"
    folder.mkdir()
    settings, weights = piper_files
    (folder / "mine.onnx").symlink_to(weights)
    await spoken(service, "Hello.", "mine")
    assert "mine.onnx.json" in caplog.text
    shutil.copy(settings, folder / "mine.onnx.json")
    assert await who_speaks(service, "mine") == "mine"
