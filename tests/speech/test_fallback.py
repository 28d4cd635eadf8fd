"""Engines that fail, hang or vanish, before the first audio and in mid-reply."""

import asyncio
import re
from contextlib import aclosing
from dataclasses import replace

import numpy as np
import pytest
from server_process import ServerProcess
from wyoming.client import AsyncClient

from tests.remotes import SECONDS_PER_CHAR
from tests.support import PIPER_VOICE, set_limits, spoken, until, who_speaks
from tests.wyoming_client import ask, audio_of, outline, read_until, send
from wyoming_vibevoice.audio import SAMPLE_RATE
from wyoming_vibevoice.engines.piper_voice import Synthesis
from wyoming_vibevoice.engines.remote.transcriber import transcribe
from wyoming_vibevoice.engines.request import Listener, SpeechRequest
from wyoming_vibevoice.errors import RemoteError, SpeechError
from wyoming_vibevoice.server.wyoming.listener import WyomingServer
from wyoming_vibevoice.settings import Address
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.limits import ReplyLimits

SENTENCES = [
    "The front door is locked.",
    "Rain is expected this afternoon.",
    "The washing machine has finished.",
    "Someone left the garage open.",
]
TEXT = " ".join(SENTENCES)
FAULTS = ["error_after_s", "drop_after_s", "hang_after_s"]


def texts(server):
    return [request.text.strip() for request in server.requests]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("after_s", "resumed"), [(0, 0), (0.5, 0), (1.25, 1), (3.5, 2), (5, 3)])
async def test_the_next_engine_takes_over_at_the_sentence_that_was_cut(
    start, fake, fault, after_s, resumed, monkeypatch
):
    monkeypatch.setattr(Listener, "lead_s", lambda *_: 0)
    first, second = await fake(**{fault: after_s}), await fake(voices={"other": ["en"]}, rate=16000)
    service = await start(first, second, fallback_after_s=0.5 if fault == "hang_after_s" else 60)
    audio = await spoken(service, TEXT)
    assert texts(second) == SENTENCES[resumed:]
    assert len(audio) / SAMPLE_RATE >= SECONDS_PER_CHAR * sum(map(len, SENTENCES))
    steps = np.abs(np.diff(audio))
    assert steps.max() < 1.25 * 2 * np.pi * 400 / SAMPLE_RATE * np.abs(audio).max()


async def test_the_stand_in_speaks_the_same_language_and_the_same_voice_if_it_can(start, fake):
    first = await fake(voices={"anna": ["de"], "carl": ["en"], "yuki": ["ja"]}, drop_after_s=0)
    second = await fake(voices={"amy": ["en"], "berta": ["de"]})
    third = await fake(voices={"carl": ["en"]})
    service = await start(first, second, third)
    assert [v.name for v in await service.resolver.voices() if "default" not in v.name] == [
        "anna",
        "carl",
        "yuki",
        "amy",
        "berta",
    ]
    assert await who_speaks(service, "anna") == "berta"
    assert await who_speaks(service, "carl") == "carl"
    assert len(third.requests) == 1
    with pytest.raises(RemoteError):
        await who_speaks(service, "yuki")


@pytest.mark.parametrize("value", [np.nan, np.inf])
async def test_samples_that_are_not_numbers_are_a_failure_and_not_silence(
    start, fake, piper_data, monkeypatch, value
):
    monkeypatch.setattr(Synthesis, "say", lambda *_: np.full(SAMPLE_RATE, value, np.float32))
    spare = await fake()
    service = await start(spare, data_dir=piper_data, engine="piper,r0")
    assert await who_speaks(service) == "fake"
    with pytest.raises(SpeechError, match="Piper gave samples that are not numbers"):
        await spoken(await start(data_dir=piper_data, engine="piper"), TEXT)


async def test_a_late_engine_gets_its_time_if_nobody_does_better(start, fake):
    first = await fake(hang_after_s=0)
    second = await fake(voices={"other": ["en"]}, drop_after_s=0)
    service = await start(first, second, fallback_after_s=0.5)
    speaking = asyncio.create_task(who_speaks(service))
    await until(lambda: len(first.requests) == 2)
    first.hang_after_s = None
    assert await speaking == "fake"


async def test_waiting_for_text_is_not_held_against_an_engine(start, fake):
    first, second = await fake(), await fake(voices={"other": ["en"]})
    service, feed = await start(first, second, fallback_after_s=0.5), TextFeed()
    speaking = asyncio.create_task(spoken(service, feed))
    for word in ("The ", "door ", "is ", "locked."):
        feed.write(word)
        await asyncio.sleep(0.3)
    feed.end()
    await speaking
    assert (texts(first), texts(second)) == (["The door is locked."], [])


@pytest.mark.parametrize("frames", [5, 120])
async def test_when_vibevoice_fails_in_a_passage_only_what_was_surely_heard_is_skipped(
    start, fake, tiny, monkeypatch, frames
):
    spare = await fake()
    service = await start(spare, model=tiny, engine="vibevoice,r0", precision="float32")
    sentences = [f"This is sentence {word} of the reply." for word in "abcdefghijklmnopqrstuvw"]
    audio, heard = (
        service.speak(TextFeed.whole(" ".join(sentences)), SpeechRequest.of(service.settings)),
        0,
    )
    async with aclosing(audio):
        async for _ in audio:
            if (heard := heard + 1) == frames:
                monkeypatch.setattr(service.engines[0].model.network, "decode", lambda *_: 1 / 0)
    skipped = len(sentences) - len(spare.requests)
    assert texts(spare) == sentences[skipped:]
    assert skipped == 0 if frames == 5 else 2 <= skipped <= 4  # of about six


async def test_the_last_resort_is_an_apology_and_then_the_error(start, fake):
    remote = await fake()
    service = await start(remote, cache=True, limits=ReplyLimits(apology_wait_s=0))
    async with WyomingServer(service, Address("127.0.0.1", 0)) as server:
        remote.drop_after_s = 0
        assert outline(await ask(server.uri, "synthesize", None, text=TEXT)) == ["error"]
        remote.drop_after_s = None
        apology = await spoken(service, "Sorry, I cannot speak right now.", seed=None)
        await until(lambda: service.phrases.cache.size()[0])
        remote.drop_after_s = 0
        events = await ask(server.uri, "synthesize", None, text=TEXT)
    assert outline(events) == ["audio-start", "audio-chunk", "error"]
    np.testing.assert_allclose(audio_of(events), apology, atol=1e-4)


async def test_a_remote_that_is_removed_finishes_its_reply(start, fake):
    first, second = await fake(hang_after_s=0.5), await fake(voices={"other": ["en"]})
    service, other = await start(first), await start(second)
    speaking = asyncio.create_task(spoken(service, TEXT))
    await until(lambda: first.spoken_s)
    await service.configure(other.settings)
    assert await who_speaks(service) == "other"
    first.hang_after_s = None
    await speaking
    assert texts(first) == SENTENCES
    await until(lambda: not service.pool._retired)


async def test_a_reply_that_waits_for_an_engine_goes_on_when_a_reload_removes_it(start, fake):
    first, second = await fake(), await fake(voices={"other": ["en"]})
    service = await start(first, second)
    service.pool.states[0].phase, service.pool.states[0].listed = "loading", False
    speaking = asyncio.create_task(who_speaks(service))
    await until(lambda: service.syntheses)
    await service.configure(replace(service.settings, engine="r1"))
    assert await asyncio.wait_for(speaking, 30) == "other"


async def test_a_reply_whose_only_engine_is_removed_says_so(start, fake):
    service, other = await start(await fake()), await start(await fake())
    service.pool.states[0].phase, service.pool.states[0].listed = "waking", False
    speaking = asyncio.create_task(who_speaks(service))
    await until(lambda: service.syntheses)
    await service.configure(other.settings)
    with pytest.raises(SpeechError, match="were removed from the settings"):
        await speaking


async def test_behind_a_dead_remote_vibevoice_is_woken_but_not_waited_for_at_its_start(
    start, fake, tiny, monkeypatch
):
    dead, spare = await fake(), await fake(voices={"other": ["en"]})
    service = await start(dead, spare, model=tiny, engine="r0,vibevoice,r1", precision="float32")
    remote, local, _ = service.pool.states
    load, go_on = local.engine.load, asyncio.Event()

    async def slow_load():
        await go_on.wait()
        await load()

    monkeypatch.setattr(local.engine, "load", slow_load)
    service.pool.supervisor.mark_unavailable(remote, SpeechError("it is off"), retry=False)
    assert await asyncio.wait_for(who_speaks(service), 30) == "other"
    go_on.set()
    await until(lambda: local.phase == "ready")
    service.pool.supervisor.put_to_sleep(local)
    assert await who_speaks(service) == "en-Ada_woman"


async def test_a_busy_piper_keeps_its_replies(start, piper_data, fake):
    values = {"engine": "piper,r0", "max_concurrent": 1, "fallback_after_s": 0.5}
    service = await start(await fake(), data_dir=piper_data, **values)
    texts = [f"{n}, {TEXT.replace('.', ',')}" for n in range(2)]
    speakers = await asyncio.gather(*(who_speaks(service, text=text) for text in texts))
    assert speakers == [PIPER_VOICE] * 2


async def test_a_server_that_names_itself_as_its_remote_still_speaks(start, fake):
    real = await fake()
    service = await start(real)
    async with WyomingServer(service, Address("127.0.0.1", 0)) as server:
        await service.configure((await start(server, real)).settings)
        assert len(await spoken(service, TEXT))


async def hear_through_a_kill(service, kill):
    """Reads nothing while it kills, and the text is long, so the remote cannot have finished."""
    async with (
        WyomingServer(service, Address("127.0.0.1", 0)) as server,
        AsyncClient.from_uri(server.uri) as client,
    ):
        await send(client, "synthesize-start", context={"progress": True})
        await send(client, "synthesize-chunk", text=f"{SENTENCES[0]} {SENTENCES[1]} The washing ")
        events = await read_until(client, "synthesize-progress")
        kill()
        await send(client, "synthesize-chunk", text=f"machine has finished. {SENTENCES[3]}")
        await send(client, "synthesize-stop")
        events += await read_until(client, "synthesize-stopped")
    assert events[-1].type == "synthesize-stopped"
    progress = [event.data for event in events if event.type == "synthesize-progress"]
    assert (progress[0]["faithful"], progress[-1]["faithful"]) == (True, False)
    return audio_of(events).astype(np.float32)


@pytest.mark.parametrize("kind", ["wyoming-piper", "ours"])
@pytest.mark.slow
async def test_whisper_finds_every_sentence_after_the_remote_is_killed(
    start, start_piper, piper_data, whisper, kind
):
    with ServerProcess([f"--data-dir={piper_data}", "--engine=piper", "--no-cache"]) as ours:
        remote = ours if kind == "ours" else start_piper()
        await asyncio.to_thread(ours.wait_until_ready)
        service = await start(remote, data_dir=piper_data, engine="r0,piper", voice=PIPER_VOICE)
        set_limits(service, stall_s=1000, idle_s=1000)
        audio = await hear_through_a_kill(service, remote.process.kill)
    heard = (await transcribe(whisper, audio, "en")).lower()
    assert re.search("door.*afternoon.*machine.*finished.*open", heard), heard


async def test_a_reply_that_outlasts_the_service_gets_an_error(start, fake):
    service = await start(remote := await fake(hang_after_s=0))
    speaking = asyncio.create_task(spoken(service, TEXT))
    await until(lambda: remote.requests)
    await service.close()
    await asyncio.wait([speaking])
    assert not speaking.cancelled() and str(speaking.exception()) == "the server is stopping"
