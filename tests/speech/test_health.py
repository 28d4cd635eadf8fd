"""An engine's state follows from its replies and probes, and every report of it says the same."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest

from tests.remotes import FakeOpenAiServer
from tests.support import PIPER_VOICE, spoken, until, who_speaks
from wyoming_vibevoice.engines.piper_voice import Synthesis
from wyoming_vibevoice.errors import ModelError, SpeechError
from wyoming_vibevoice.server.http.api.engine_facts import pool_facts
from wyoming_vibevoice.speech.pool.limits import Backoff, PoolLimits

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
        assert caplog.text.count("Remote r1 cannot stand in: ") == times
        await spare.start()
        await until(lambda: fallback.phase == "ready")


async def test_a_model_that_breaks_after_loading_is_loaded_anew(start, fake, tiny):
    values = {"model": tiny, "engine": "vibevoice,r0", "precision": "float32"}
    service = await start(await fake(), pool_limits=QUICK, **values)
    state, phases = service.pool.states[0], []
    broken = state.engine.model
    broken.network.decode = lambda *_: 1 / 0
    back = asyncio.create_task(
        service.pool.changed.until(lambda: phases.append((state.phase, state.detail)))
    )
    assert await who_speaks(service) == "fake"
    await until(lambda: state.failure and state.phase == "ready")
    back.cancel()
    assert ("failed", "ZeroDivisionError: division by zero") in phases
    assert state.engine.model is not broken
    assert await who_speaks(service) == "en-Ada_woman"


async def test_an_engine_that_loads_but_gives_no_speech_stays_unavailable(
    start, piper_data, monkeypatch
):
    service = await start(data_dir=piper_data, engine="piper", pool_limits=QUICK)
    [state] = service.pool.states
    with monkeypatch.context() as patch:
        patch.setattr(Synthesis, "say", lambda *_: np.full(24_000, np.nan, np.float32))
        with pytest.raises(SpeechError):
            await spoken(service, "The door is locked.")
        await until(lambda: state.health.retries[SOON] >= 2)
        assert "not numbers" in state.detail and not service.pool.ready
    await service.pool.changed.until(lambda: service.pool.ready)
    assert await who_speaks(service) == PIPER_VOICE


async def test_an_engine_that_is_marked_unavailable_stays_so_until_it_is_reloaded(start, tiny):
    service = await start(model=tiny, engine="vibevoice", pool_limits=QUICK)
    [state] = service.pool.states
    service.pool.mark_unavailable(state, ModelError("it only hums"), retry=False)
    await state.unloading
    with pytest.raises(SpeechError, match="VibeVoice is unavailable: it only hums"):
        await spoken(service, "Hello.")
    assert not state.engine.runtime and not state.task
    service.pool.reload(state)
    assert await who_speaks(service) == "en-Ada_woman"
