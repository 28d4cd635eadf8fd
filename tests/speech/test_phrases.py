"""The cache, pinned takes, screening, and what is rendered ahead."""

import asyncio
import gc
import shutil
import subprocess
import sys
import threading
import time
import weakref
from contextlib import aclosing
from dataclasses import replace

import numpy as np
import pytest
from wyoming.client import AsyncClient

from tests.remotes import tone
from tests.support import PIPER_VOICE, read_wav, run_command, spoken, until, who_speaks
from tests.wyoming_client import ask, audio_of, stream_like_home_assistant
from wyoming_vibevoice.audio import SAMPLE_RATE, silence
from wyoming_vibevoice.engines import Boundary
from wyoming_vibevoice.engines.remote import base
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.errors import SpeechError
from wyoming_vibevoice.server.wyoming.listener import WyomingServer
from wyoming_vibevoice.settings import Address
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.limits import ReplyLimits
from wyoming_vibevoice.speech.phrases import prerender
from wyoming_vibevoice.speech.phrases.pins import Pins
from wyoming_vibevoice.speech.phrases.takes import Takes
from wyoming_vibevoice.speech.pool import memory
from wyoming_vibevoice.speech.pool.limits import PoolLimits
from wyoming_vibevoice.speech.screening import flaw_of
from wyoming_vibevoice.speech.validation import transcript_errors
from wyoming_vibevoice.store.cache import TakeCache

TEXT = "Turned on the kitchen lights. Anything else?"


async def kept(service):
    await until(lambda: not service.syntheses)
    return service.phrases.cache.size()[0]


async def source_of(service, text=TEXT, voice=None):
    reply = service.reply(TextFeed.whole(text), SpeechRequest.of(service.settings, voice=voice))
    assert [event async for event in reply.events()]
    await kept(service)
    return reply.report.source


async def takes_of(service, text, voice=None):
    return await Takes.of(service, text, (await service.resolver.resolve(voice)).voices[0])


@pytest.fixture
def local(start, tiny):
    values = {"model": tiny, "engine": "vibevoice", "precision": "float32", "cache": True}
    return lambda **more: start(**values | more)


async def test_a_repeat_is_the_same_audio_on_the_streaming_path_and_after_a_restart(local):
    heard = []
    for chunks in ([TEXT], [TEXT[:9], TEXT[9:]]):
        service = await local()
        async with WyomingServer(service, Address("127.0.0.1", 0)) as server:
            async with AsyncClient.from_uri(server.uri) as client:
                heard.append(audio_of(await stream_like_home_assistant(client, chunks)))
            heard.append(audio_of(await ask(server.uri, "synthesize", "audio-stop", text=TEXT)))
        assert await kept(service) == 1
    assert all(np.array_equal(audio, heard[0]) for audio in heard)


async def test_a_short_phrase_is_found_however_slowly_it_is_written(local):
    service, feed = await local(), TextFeed()
    first = await spoken(service, "Lights on", seed=None)
    again = asyncio.create_task(spoken(service, feed, seed=None))
    for part in ("Lights ", "o", "n"):
        feed.write(part)
        await asyncio.sleep(0.03)
    feed.end()
    np.testing.assert_array_equal(await again, first)


async def test_whatever_changes_the_take_misses_the_cache(local, tiny, tmp_path):
    service = await local()
    usual = service.settings
    assert [await source_of(service) for _ in range(2)] == ["made", "stored"]
    raw = replace(usual.sound, loudness=None)
    for change in ({"steps": 6}, {"cfg": 2}, {"solver": "sde"}, {"sound": raw}):
        await service.configure(replace(usual, **change))
        assert await source_of(service) == "made", change
    await service.configure(replace(usual, sound=replace(usual.sound, speed=1.5)))
    assert await source_of(service) == "stored"
    assert await source_of(service, voice="en-Ben_man") == "made"
    (tmp_path / "pronunciations.txt").write_text("kitchen = galley")
    assert await source_of(service) == "made"
    (tmp_path / "voices").mkdir()
    shutil.copy(tiny / "voices" / "en-Ben_man.pt", tmp_path / "voices" / "en-Ada_woman.pt")
    assert await source_of(service) == "made"
    assert await source_of(await local(precision="int8")) == "made"
    await service.configure(replace(usual, cache=False))
    assert await source_of(service) == "made"


async def test_cut_off_and_fallback_takes_are_never_kept(start, fake):
    first, second = await fake(), await fake(voices={"other": ["en"]})
    service = await start(first, second, cache=True)
    async with aclosing(
        service.speak(TextFeed.whole(TEXT), SpeechRequest.of(service.settings))
    ) as audio:
        await anext(audio)
    for after_s in (1.6, 0):
        first.spoken_s, first.drop_after_s = 0, after_s
        await until(lambda: not service.pool.states[0].resting)
        assert await who_speaks(service, text=TEXT) == "other"
    assert await kept(service) == 0


async def test_a_take_for_which_a_remote_fell_back_is_not_kept(start, fake):
    service = await start(await fake(program="vibevoice", faithful=False), cache=True)
    assert await source_of(service) == await source_of(service) == "made"


async def test_a_take_is_kept_under_the_server_that_made_it(start, fake):
    old, new = await fake(hang_after_s=0.5), await fake()
    service, moved = await start(old, cache=True), await start(new, cache=True)
    speaking = asyncio.create_task(source_of(service))
    await until(lambda: old.spoken_s)
    await service.configure(moved.settings)
    old.hang_after_s = None
    assert (await speaking, await source_of(service)) == ("made", "made")


async def test_a_remotes_phrases_play_after_a_start_while_it_is_off(start, fake):
    remote = await fake()
    await source_of(await start(remote, cache=True))
    await remote.stop()
    assert await source_of(await start(remote, cache=True)) == "stored"


async def test_a_pin_outlasts_the_cache_the_settings_and_a_pronunciation(local, tmp_path):
    service = await local()
    takes = await takes_of(service, "Hue is on")
    made = [await takes.make() for _ in range(2)]
    usual = await spoken(service, "Hue is on", seed=None)
    await takes.pin(made[1])
    pinned = await spoken(service, "**Hue** is on.", seed=None)
    assert not np.array_equal(pinned[:3000], usual[:3000])
    service.phrases.cache.clear()
    (tmp_path / "pronunciations.txt").write_text("Hue = hyoo")
    other = await local(cache=False, steps=9)
    np.testing.assert_array_equal(await spoken(other, "Hue is on", seed=None), pinned)


async def test_damaged_stores_leave_nobody_silent(local, tmp_path, caplog):
    (tmp_path / "cache").mkdir()
    for name in ("cache/takes.db", "phrases.db"):
        (tmp_path / name).write_bytes(b"rubbish" * 1000)
    service = await local()
    assert [await source_of(service) for _ in range(2)] == ["made", "stored"]
    assert caplog.text.count("Your pinned recordings cannot be played") == 1
    assert (tmp_path / "phrases.db").read_bytes() == b"rubbish" * 1000


@pytest.mark.parametrize(
    ("text", "samples", "flaw"),
    [
        ("Okay.", np.r_[silence(0.7), tone(0.3), silence(0.5)], None),
        ("Turned on lights.", tone(1.2), None),
        ("電気をつけました。", tone(1.3), None),
        ("Okay.", silence(1), "too quiet"),
        ("Okay.", 0.05 * tone(0.5), "too quiet"),
        ("Okay.", 4 * tone(0.5), "too loud"),
        ("Turned on lights.", np.r_[tone(0.1), silence(1)], "too short"),
        ("Okay.", tone(3), "too long"),
    ],
)
def test_what_is_plausible(text, samples, flaw):
    assert flaw_of(samples, text) == flaw


def test_a_transcript_is_compared_by_its_letters():
    assert transcript_errors("Turned on the light.", " turned on, the Light") == 0
    assert (
        0 < transcript_errors("Turned on", "Turned off") < transcript_errors("Turned on", "") == 1
    )


def scripted(monkeypatch, engine, takes):
    """The engine gives those takes in turn. Returns the seeds that it was asked for."""
    seeds = []

    async def speak(text, voice, request, listener):
        seeds.append(request.seed)
        chars = sum([len(piece.text) async for piece in text])
        samples = takes[min(len(seeds), len(takes)) - 1]
        for start in range(0, len(samples), 3200):
            yield samples[start : start + 3200]
        yield Boundary(chars)

    monkeypatch.setattr(engine, "speak", speak)
    return seeds


async def test_an_implausible_short_take_is_never_heard(local, monkeypatch):
    service = await local()
    seeds = scripted(monkeypatch, service.engines[0], [tone(60), silence(1), tone(0.5)])
    assert len(await spoken(service, "Okay.", seed=None, live=False)) == 0.5 * SAMPLE_RATE
    await kept(service)
    [take] = await (await takes_of(service, "Okay.")).listed()
    assert (len(set(seeds)), take.seed) == (3, seeds[-1])


async def test_after_three_bad_takes_another_engine_speaks_or_the_last_is_played_once(
    local, start, fake, tiny, monkeypatch
):
    alone = await local(render_ahead=False)  # which a slow start would leave time for
    helped = await start(
        await fake(), model=tiny, engine="vibevoice,r0", cache=True, render_ahead=False
    )
    for service, voice in ((alone, "en-Ada_woman"), (helped, "fake")):
        scripted(monkeypatch, service.engines[0], [tone(60)])
        assert await who_speaks(service, text="Okay.") == voice
        assert await kept(service) == 0


QUICK = PoolLimits(quiet_s=0.02)


async def test_stock_and_own_phrases_are_rendered_ahead_for_the_voices_in_use(start, fake):
    remote = await fake(voices={"amy": ["en"], "berta": ["de"]})
    service = await start(remote, cache=True, voice="amy", pool_limits=QUICK)
    service.phrases.book.add("Dinner at 7:30", "amy")
    await spoken(service, "Guten Morgen.", "berta", seed=None)
    await until(lambda: service.phrases.cache.size()[0] >= 2 * 31 + 2)
    for text, voice in [("Turned on the light", "amy"), ("Dinner at 7:30", "amy")]:
        assert await source_of(service, text, voice) == "stored"
    assert await source_of(service, prerender.stock_phrases("de")[0], "berta") == "stored"


async def test_a_lost_apology_is_made_again(start, fake, monkeypatch):
    monkeypatch.setattr(prerender, "stock_phrases", lambda _: [])
    service = await start(
        await fake(), cache=True, pool_limits=replace(QUICK, background_retry_s=0)
    )
    cache = service.phrases.cache
    await until(lambda: cache.size()[0] == 1)
    await asyncio.sleep(10 * QUICK.quiet_s)
    cache.clear()
    await until(lambda: cache.size()[0] == 1)
    assert await source_of(service, prerender.apology("en")) == "stored"


async def test_an_apology_that_cannot_be_kept_is_not_made_over_and_over(start, fake, monkeypatch):
    refused = []
    monkeypatch.setattr(prerender, "stock_phrases", lambda _: [])
    monkeypatch.setattr(TakeCache, "put", lambda *take: refused.append(take))
    # The remote's voices are known a while before it may be used, so a plan is made in between.
    remember, plan_made = base.remember, threading.Event()
    monkeypatch.setattr(base, "remember", lambda *kept: plan_made.wait(60) and remember(*kept))
    monkeypatch.setattr(Pins, "note_wordings", lambda _, voices: voices and pause())

    def pause():
        plan_made.set()
        time.sleep(0.1)

    await start(await fake(), cache=True, pool_limits=QUICK)
    await until(lambda: len(refused) >= 2)
    await asyncio.sleep(25 * QUICK.quiet_s)
    assert len(refused) == 2


async def test_a_reply_stops_the_rendering_ahead(start, fake):
    remote = await fake(hang_after_s=0)
    service = await start(remote, cache=True, max_concurrent=1, pool_limits=QUICK)
    await until(lambda: remote.requests)
    feed = TextFeed()
    speaking = asyncio.create_task(spoken(service, feed))
    await until(lambda: not remote.connections)
    feed.end()
    await speaking


@pytest.mark.slow
async def test_whisper_finds_the_take_that_says_the_right_words(
    start, piper_data, whisper, monkeypatch
):
    service = await start(
        data_dir=piper_data, engine="piper", render_ahead=False, pool_limits=QUICK
    )
    said = ["The weather is lovely.", "Ten minutes are left.", "Ten minutes are left."]
    takes = [await spoken(service, text) for text in [*said, said[-1]]]
    seeds = scripted(monkeypatch, service.engines[0], takes)
    await service.configure(replace(service.settings, cache=True, stt=whisper))
    wrong = await spoken(service, "10 minutes are left.", seed=None)
    of_phrase = await takes_of(service, "10 minutes are left.", PIPER_VOICE)
    while len(listed := await of_phrase.listed()) < 2 or listed[0].errors != 0:  # noqa: ASYNC110
        await asyncio.sleep(0.05)
    assert "weather" in listed[-1].heard
    made = len(seeds)
    assert len(await spoken(service, "10 minutes are left.", seed=None)) != len(wrong)
    assert len(seeds) == made


async def test_an_idle_engine_is_unloaded_while_voices_and_phrases_still_answer(local, monkeypatch):
    service = await local(precision="int8", pool_limits=PoolLimits(memory_check_s=0.02))
    [state] = service.pool.states
    await source_of(service)
    network, tidied_in = weakref.ref(state.engine.model.network), []
    monkeypatch.setattr(memory, "collect_and_return_memory", lambda: tidied_in.append(state.phase))
    await service.configure(replace(service.settings, idle_unload_s=1))
    await until(lambda: "asleep" in tidied_in and state.unloading.done())
    gc.collect()
    assert network() is None
    assert len(await service.resolver.voices()) == 6
    assert await source_of(service) == "stored"
    assert (state.phase, service.pool.speaking) == ("asleep", state.engine)
    assert await source_of(service, "Something else entirely, now.") == "made"


def test_the_first_model_of_a_process_is_freed_too(tiny, tmp_path):
    program = f"""
import asyncio, gc, weakref
from wyoming_vibevoice.settings import make_settings
from wyoming_vibevoice.speech.service import SpeechService

async def main():
    values = dict(model={str(tiny)!r}, data_dir={str(tmp_path)!r}, engine="vibevoice")
    async with SpeechService(make_settings(values), serving=False) as service:
        engine = await service.pool.wait_for_engine()
        network = weakref.ref(engine.model.network)
        frozen = gc.get_freeze_count()
        await engine.unload()
        assert network() is None
        assert gc.get_freeze_count() <= frozen  # replies in progress would never be collected

asyncio.run(main())
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.slow
def test_the_command_makes_lists_and_pins_takes(piper_data, tmp_path):
    def command(*words, status=0):
        done = run_command(*words, "--engine=piper", "--data-dir", piper_data, text=True)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    listed = command("phrases", "takes", "Done.", "--new=2", "-o", tmp_path / "takes")
    numbers = [line.split()[0] for line in listed.splitlines()[1:3]]
    assert "there is no take 7" in command("phrases", "pin", "Done.", "7", status=1)
    command("phrases", "pin", "Done.", numbers[1])
    assert "tts.clear_cache" in command("phrases", "clear-cache")
    assert command("phrases").splitlines()[1].split() == [PIPER_VOICE, "pinned", "Done."]
    command("say", "Done.", "--no-trim", "-o", tmp_path / "said.wav")
    take, said = (
        read_wav(tmp_path / "takes" / f"take-{numbers[1]}.wav"),
        read_wav(tmp_path / "said.wav"),
    )
    assert np.corrcoef(take, said)[0, 1] > 0.99
    command("phrases", "remove", "Done.")
    assert "no such pinned phrase" in command("phrases", "unpin", "Done.", status=1)


async def test_a_streamed_phrase_is_found_although_its_engine_failed_before_it_ended(start, fake):
    remote, limits = await fake(), ReplyLimits(sentence_s=30)
    service = await start(remote, cache=True, render_ahead=False, limits=limits)
    usual = await spoken(service, "The front door is locked.", seed=None)
    await kept(service)
    service.pool.supervisor.mark_unavailable(
        service.pool.states[0], SpeechError("off"), retry=False
    )
    speaking = asyncio.create_task(spoken(service, feed := TextFeed(), seed=None))
    feed.write("The front door is locked.")
    await asyncio.sleep(0.1)
    feed.end()
    assert len(await speaking) == len(usual)
