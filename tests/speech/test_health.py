"""An engine's state follows from its replies and probes, and every report of it says the same."""

import asyncio
import gc
import logging
import threading
import weakref
from contextlib import aclosing
from dataclasses import replace

import numpy as np
import pytest

from tests.remotes import FakeOpenAiServer, tone
from tests.speech.test_phrases import scripted
from tests.support import PIPER_VOICE, spoken, until, who_speaks
from wyoming_vibevoice.audio import SAMPLE_RATE, silence
from wyoming_vibevoice.engines import vibevoice
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.errors import ModelError, SpeechError
from wyoming_vibevoice.priority import Priority
from wyoming_vibevoice.server.http.api.engine_facts import pool_facts
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.pool.limits import Backoff, PoolLimits
from wyoming_vibevoice.tasks import spawn

SOON = Backoff(0.02, 0.02)
QUICK = PoolLimits(reload_retry=SOON, remote_retry=SOON, probe_retry=SOON, health_check_s=0.02)
OTHER = {"other": ["en"]}


async def settled(state):
    await until(lambda: not state.health.suspect)


@pytest.mark.parametrize("fault", ["error", "zeros", "one byte", "short", "trickle"])
async def test_a_remote_that_only_lists_voices_is_never_ready_until_it_speaks(start, fake, fault):
    remote = await fake(fault=fault)
    service = await start(remote, pool_limits=replace(QUICK, probe_s=0.3))
    assert pool_facts(service.pool)["verdict"]["level"] == "unavailable"
    assert not service.pool.ready
    remote.fault = None
    await until(lambda: service.pool.ready)
    assert remote.requests == []


async def test_a_remote_that_works_is_probed_once_and_then_only_listed(start, fake):
    async with FakeOpenAiServer() as paid:
        service = await start(paid, pool_limits=QUICK)
        await spoken(service, "The door is locked.")
        seen = len(paid.seen)
        await until(lambda: len(paid.seen) > seen + 20)
        assert (len(paid.probes), len(paid.requests)) == (1, 1)


async def test_probes_of_a_failing_remote_grow_rare(start, fake):
    remote = await fake(fault="zeros")
    limits = replace(QUICK, probe_retry=Backoff(1000, 8000))
    [state] = (await start(remote, pool_limits=limits)).pool.states
    await asyncio.sleep(10 * SOON.last_s)
    assert (len(remote.probes), state.phase) == (1, "retrying")
    assert [limits.probe_retry.wait_s(n) for n in (0, 1, 3, 10**6)] == [1000, 2000, 8000, 8000]


async def test_one_bad_request_leaves_the_engine_in_use(start, fake):
    first, second = await fake(fault="error", fault_in="poison"), await fake(voices=OTHER)
    service = await start(first, second)
    for _ in range(5):
        assert await who_speaks(service, text="This is poison.") == "other"
        await settled(service.pool.states[0])
        assert await who_speaks(service) == "fake"
    assert pool_facts(service.pool)["verdict"]["level"] == "good"


async def test_an_engine_that_passes_probes_but_fails_replies_rests_and_says_so(start, fake):
    first, second = await fake(error_after_s=0, error="cannot say 'PIN 4711'"), await fake()
    service = await start(first, second, pool_limits=PoolLimits(rest=Backoff(1000, 1000)))
    for _ in range(5):
        await who_speaks(service)
        await settled(state := service.pool.states[0])
    facts = pool_facts(service.pool)
    assert (len(first.requests), facts["speaking"]["engine"]) == (3, "r1")
    assert facts["verdict"]["level"] == "unavailable"
    assert "last 3 replies failed" in facts["engines"][0]["detail"] and "4711" not in str(facts)
    first.error_after_s, state.health.rests_until = None, 0
    await who_speaks(service)
    assert pool_facts(service.pool)["verdict"]["level"] == "good"


async def test_a_sole_engine_that_fails_its_replies_is_not_ready_while_it_rests(start, fake):
    remote = await fake(error_after_s=0)
    service = await start(remote, pool_limits=PoolLimits(rest=Backoff(1000, 1000)))
    [state], ready = service.pool.states, []
    for _ in range(3):
        with pytest.raises(SpeechError):
            await spoken(service, "The door is locked.")
        await settled(state)
        ready.append(pool_facts(service.pool)["ready"])
    assert ready == [True, True, False]
    assert "last 3 replies failed" in pool_facts(service.pool)["speaking"]["why"]
    rests_until, state.health.rests_until = state.health.rests_until, 0
    facts = pool_facts(service.pool)
    assert (facts["ready"], facts["verdict"]["level"]) == (True, "unknown")
    remote.error_after_s, state.health.rests_until = None, rests_until
    assert await who_speaks(service) == "fake"  # it is asked even while it rests
    assert pool_facts(service.pool)["ready"]


async def test_health_checks_find_a_remote_gone_and_back(start, fake, caplog):
    first, second = await fake(), await fake(voices=OTHER)
    service = await start(first, second, pool_limits=QUICK)
    for times in (1, 2):
        await first.stop()
        await until(lambda: service.pool.speaking.name == "r1")
        assert await who_speaks(service, "fake") == "other"
        assert "fake" in [voice.name for voice in await service.resolver.voices()]
        await first.start()
        await until(lambda: service.pool.speaking.name == "r0")
        assert await who_speaks(service) == "fake"
        assert caplog.text.count("speaks for now") == times


async def test_a_fallback_that_is_down_is_logged_once_each_time(start, fake, caplog):
    spare = await fake(voices=OTHER)
    fallback = (await start(await fake(), spare, pool_limits=QUICK)).pool.states[1]
    for times in (1, 2):
        await spare.stop()
        await until(lambda: fallback.down)
        await asyncio.sleep(0.1)
        assert caplog.text.count("Remote r1 cannot take over if another engine fails: ") == times
        await spare.start()
        await until(lambda: fallback.phase == "ready")


async def test_a_model_that_breaks_after_loading_is_loaded_anew(start, fake, tiny, caplog):
    caplog.set_level(logging.CRITICAL)  # pytest would keep the tracebacks
    values = {"model": tiny, "engine": "vibevoice,r0", "precision": "float32"}
    service = await start(await fake(), pool_limits=QUICK, **values)
    state, phases = service.pool.states[0], []
    broken = weakref.ref(state.engine.model.network)
    broken().decode = lambda *_: 1 / 0
    back = asyncio.create_task(
        service.pool.changed.until(lambda: phases.append((state.phase, state.detail)))
    )
    assert await who_speaks(service) == "fake"
    await until(lambda: state.failure and state.phase == "ready")
    back.cancel()
    assert ("failed", "ZeroDivisionError: division by zero") in phases
    gc.collect()
    assert broken() is None
    assert await who_speaks(service) == "en-Ada_woman"


async def test_an_engine_that_loads_but_gives_no_speech_stays_unavailable(start, tiny, monkeypatch):
    service = await start(model=tiny, engine="vibevoice", precision="float32", pool_limits=QUICK)
    [state] = service.pool.states

    async def broken(*_):
        yield np.full(24_000, np.nan, np.float32)

    with monkeypatch.context() as patch:
        patch.setattr(state.engine, "speak", broken)
        with pytest.raises(SpeechError):
            await spoken(service, "The front door is locked.")
        await until(lambda: state.health.retries[SOON] >= 2)
        assert "not numbers" in state.detail and not service.pool.ready
    await until(lambda: service.pool.ready)
    assert await who_speaks(service) == "en-Ada_woman"


async def test_an_engine_that_is_marked_unavailable_stays_so_until_it_is_reloaded(start, tiny):
    service = await start(model=tiny, engine="vibevoice", precision="float32", pool_limits=QUICK)
    [state] = service.pool.states
    service.pool.supervisor.mark_unavailable(state, ModelError("it only hums"), retry=False)
    await state.unloading
    with pytest.raises(SpeechError, match="VibeVoice is unavailable: it only hums"):
        await spoken(service, "Hello.")
    assert not state.engine.runtime and not state.task
    service.pool.supervisor.reload(state)
    assert await who_speaks(service) == "en-Ada_woman"


async def test_a_bad_voice_is_passed_over_and_its_engine_stays(start, fake, monkeypatch):
    remote = await fake(voices={"amy": ["en"], "bob": ["en"]})
    answer = remote._answer

    async def without_amy(request, writer):
        return writer.close() if request.voice == "amy" else await answer(request, writer)

    service = await start(remote, await fake(voices=OTHER), voice="amy")
    monkeypatch.setattr(remote, "_answer", without_amy)
    assert await who_speaks(service) == "other"
    await settled(state := service.pool.states[0])
    speaking = pool_facts(service.pool)["speaking"]
    assert (state.phase, speaking["engine"]) == ("ready", "r0")
    assert speaking["why"].startswith("amy cannot speak: ")
    assert await who_speaks(service) == speaking["voice"] != "amy"


@pytest.mark.parametrize(("failures", "bad_voice_s"), [(2, 1000), (5, 0.05)])
async def test_a_voice_that_failed_for_a_while_comes_back_without_a_request(
    start, fake, monkeypatch, failures, bad_voice_s
):
    remote = await fake(voices={"amy": ["en"], "bert": ["de"]})
    answer, failed = remote._answer, []

    async def failing_as_amy(request, writer):
        if request.voice == "amy" and len(failed) < failures:
            failed.append(request)
            return writer.close()
        return await answer(request, writer)

    limits = replace(QUICK, bad_voice_s=bad_voice_s)
    service = await start(remote, voice="amy", pool_limits=limits)
    monkeypatch.setattr(remote, "_answer", failing_as_amy)
    with pytest.raises(SpeechError):
        await spoken(service, "The door is locked.")
    await settled(service.pool.states[0])
    await until(lambda: (voice := service.pool.routing.voice) and voice.name == "amy")
    assert len(failed) == failures
    assert pool_facts(service.pool)["verdict"]["level"] == "good"


def mute_voice(monkeypatch, engine, name):
    speak = engine.speak

    async def muted(text, voice, *rest):
        async with aclosing(speak(text, voice, *rest)) as outputs:
            async for output in outputs:
                mute = voice.name == name and isinstance(output, np.ndarray)
                yield 0 * output if mute else output

    monkeypatch.setattr(engine, "speak", muted)


async def test_one_mute_voice_does_not_make_a_local_engine_unready(start, tiny, monkeypatch):
    service = await start(model=tiny, engine="vibevoice", voice="en-Ada_woman", precision="float32")
    [state] = service.pool.states
    mute_voice(monkeypatch, state.engine, "en-Ben_man")
    for _ in range(4):
        assert await who_speaks(service, "en-Ben_man") == "in-Dev_man"
        await until(lambda: service.resolver.failures and not state.health.suspect)
    assert pool_facts(service.pool)["ready"]


@pytest.fixture
def own_voice(piper_data, piper_files):
    """The settings for a Piper voice of the user's own as the default, beside the usual one."""
    (piper_data / "voices").mkdir()
    for path in piper_files:
        (piper_data / "voices" / path.name.replace(PIPER_VOICE, "en_US-own")).symlink_to(path)
    return {"data_dir": piper_data, "engine": "piper", "voice": "en_US-own"}


async def test_a_mute_default_voice_is_replaced_is_reported_and_comes_back(
    start, own_voice, monkeypatch
):
    service = await start(**own_voice, pool_limits=replace(QUICK, bad_voice_s=0.2))
    with monkeypatch.context() as patch:
        mute_voice(patch, service.engines[0], "en_US-own")
        assert await who_speaks(service) == PIPER_VOICE
        await until(lambda: service.resolver.failures)
        assert await who_speaks(service) == PIPER_VOICE
        speaking = pool_facts(service.pool)["speaking"]
        assert speaking["voice"] == PIPER_VOICE
        assert speaking["why"] == "en_US-own cannot speak: for a test sentence it gave silence."
        assert "en_US-own" not in [voice.name for voice in await service.resolver.voices()]
    await until(lambda: service.pool.routing.voice.name == "en_US-own")


async def test_a_voice_that_breaks_after_loading_is_loaded_anew(start, own_voice):
    service = await start(**own_voice)
    [state] = service.pool.states
    [loaded] = state.engine._voice_cache._loaded.values()
    loaded.synthesis = lambda _: 1 / 0
    assert await who_speaks(service) == PIPER_VOICE
    await until(lambda: loaded not in state.engine._voice_cache._loaded.values())
    assert await who_speaks(service) == "en_US-own"


async def test_an_engine_that_hangs_is_found_out_although_it_is_never_alone(start, fake):
    first = await fake()
    limits = replace(QUICK, health_check_s=0.1, probe_s=0.1)
    service = await start(first, await fake(voices=OTHER), pool_limits=limits, fallback_after_s=0.5)
    first.delay_s, replies = 1000, []
    while not service.pool.states[0].down:
        replies.append(asyncio.create_task(who_speaks(service, text=f"It is {len(replies)} now.")))
        await asyncio.sleep(0.2)
    assert set(await asyncio.gather(*replies)) == {"other"}


async def test_the_wait_for_a_whole_sentence_counts_towards_a_remotes_speed(start, fake):
    remote = await fake(whole=True)
    [state] = (service := await start(remote)).pool.states
    remote.rtf = 0.1
    await spoken(service, "The front door is locked. " * 5)
    assert state.factor_alone > 0.08  # sleeps are never short


async def test_a_slow_reader_does_not_flatter_an_engine(start, fake):
    [state] = (service := await start(await fake(program="vibevoice", rtf=0.05))).pool.states
    text = TextFeed.whole("The front door is locked. " * 10)
    async for samples in service.speak(text, SpeechRequest.of(service.settings)):
        await asyncio.sleep(0.1 * len(samples) / SAMPLE_RATE)
    assert state.factor_alone > 0.04


async def test_a_load_that_fails_half_way_leaves_nothing_in_memory(start, tiny, monkeypatch):
    halves = []

    def load(*_, **__):
        halves.append(weakref.ref(half := np.zeros(1)))
        raise ModelError(f"it broke after {len(half)} layer")

    monkeypatch.setattr(vibevoice, "LoadedModel", load)
    [state] = (await start(model=tiny, engine="vibevoice")).pool.states
    await state.unloading
    gc.collect()
    assert (state.detail, halves[0]()) == ("it broke after 1 layer", None)


async def test_replies_that_wait_while_their_engine_is_unloaded_go_to_the_next(
    start, fake, tiny, monkeypatch, caplog
):
    values = {"engine": "vibevoice,r0", "precision": "float32", "max_concurrent": 1}
    service = await start(await fake(), model=tiny, **values)
    state, reading, go_on = service.pool.states[0], threading.Event(), threading.Event()
    monkeypatch.setattr(state.engine.model, "read_voice", lambda _: reading.set() or go_on.wait(60))
    async with state.admission.take(Priority.REPLY, 0):
        replies = [spawn(who_speaks(service, voice)) for voice in (None, "en-Ben_man")]
        await until(lambda: state.admission.waiting and reading.is_set())
        service.pool.supervisor.mark_unavailable(state, ModelError("it only hums"), retry=False)
        await state.unloading
        go_on.set()
    assert await asyncio.gather(*replies) == ["fake", "fake"]
    assert "Traceback" not in caplog.text


async def test_a_model_whose_takes_are_all_mute_is_not_said_to_speak(
    start, fake, tiny, monkeypatch
):
    service = await start(await fake(), model=tiny, engine="vibevoice,r0", precision="float32")
    scripted(monkeypatch, service.engines[0], [silence(2)])
    assert await who_speaks(service) == "fake"
    await settled(state := service.pool.states[0])
    assert pool_facts(service.pool)["speaking"]["engine"] == "r0"
    assert state.detail == "for a test sentence it gave silence"


async def test_a_model_that_is_late_while_it_checks_itself_is_not_taken_for_broken(
    start, fake, tiny, monkeypatch
):
    comparing, go_on = threading.Event(), threading.Event()
    monkeypatch.setattr(
        vibevoice.VibeVoiceEngine, "_check_precision", lambda *_: comparing.set() or go_on.wait(60)
    )
    values = {"engine": "vibevoice,r0", "precision": "float32", "fallback_after_s": 0.5}
    limits = PoolLimits(self_check_quiet_s=0, probe_s=0.2)
    service = await start(await fake(), model=tiny, **values, pool_limits=limits)
    try:
        await until(comparing.is_set)
        assert await who_speaks(service) == "fake"
        await asyncio.sleep(3 * limits.probe_s)
        assert service.pool.states[0].phase == "ready"
    finally:
        go_on.set()


async def test_a_remote_that_had_to_load_its_model_is_not_taken_for_slow(start, fake):
    remote = await fake(delay_s=0.7)
    remote.samples_for = lambda _: tone(0.4)
    starting = spawn(start(remote))
    await until(lambda: remote.probes)
    await asyncio.sleep(0.1)
    remote.delay_s = 0
    [state] = (await starting).pool.states
    assert (len(remote.probes), state.too_slow) == (2, False)


async def test_the_verdict_does_not_praise_an_engine_whose_probe_is_pending(start, fake):
    service = await start(remote := await fake(), pool_limits=replace(QUICK, probe_s=1000))
    remote.fault = "zeros"
    with pytest.raises(SpeechError):
        await spoken(service, "The front door is locked.")
    assert pool_facts(service.pool)["verdict"]["level"] in ("unknown", "unavailable")
