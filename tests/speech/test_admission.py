"""Turns, priorities, refusals, and one rendering for identical requests."""

import asyncio
from contextlib import aclosing
from unittest.mock import AsyncMock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from wyoming.client import AsyncClient

from tests.remotes import tone
from tests.support import PIPER_VOICE, spoken, until, who_speaks
from tests.wyoming_client import ask, audio_of, read_until, send, stream_like_home_assistant
from wyoming_vibevoice.engines import Boundary
from wyoming_vibevoice.engines.request import Listener, SpeechRequest
from wyoming_vibevoice.errors import BusyError
from wyoming_vibevoice.model.runtime.scheduler import AMPLE_LEAD_S, Scheduler
from wyoming_vibevoice.priority import Priority
from wyoming_vibevoice.server.wyoming.listener import WyomingServer
from wyoming_vibevoice.settings import Address
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.pool.admission import AdmissionQueue, Capacity
from wyoming_vibevoice.speech.pool.limits import PoolLimits
from wyoming_vibevoice.tasks import cancel, spawn

ALERT, REPLY, BACKGROUND = Priority
TEXT = "Dinner is ready. Please come to the kitchen."


async def settle():
    for _ in range(5):
        await asyncio.sleep(0)


@given(st.lists(st.sampled_from(Priority) | st.integers(0, 9), max_size=40))
def test_turns_keep_their_limits_and_order_whoever_comes_and_goes(moves):
    async def play():
        admission, holders = AdmissionQueue(lambda: Capacity(2, 4, 3, "two")), []

        async def hold(priority):
            async with admission.take(priority, 1000):
                await asyncio.Future()

        for move in moves:
            if isinstance(move, Priority):
                holders.append(spawn(hold(move)))
            elif holders:
                await cancel(holders.pop(move % len(holders)))
            await settle()
            assert all(isinstance(h.exception(), BusyError) for h in holders if h.done())
            holders = [holder for holder in holders if not holder.done()]
            running = [turn.priority for turn in admission.turns]
            waiting = [turn.priority for line in admission._waiting for turn in line]
            assert (admission.active, admission.waiting) == (len(running), len(waiting))
            assert len(running) + len(waiting) == len(holders)
            assert len(running) <= 4 and len(waiting) <= 3
            assert max(map(running.count, Priority)) <= 2 and running.count(BACKGROUND) <= 1
            assert ALERT not in waiting or ALERT in running
            assert REPLY not in waiting or running.count(ALERT) + running.count(REPLY) >= 2
        await cancel(*holders)
        assert (admission.active, admission.waiting) == (0, 0)

    asyncio.run(play())


async def test_a_full_queue_refuses_at_once_and_says_when_to_retry(start, fake):
    remote = await fake(hang_after_s=0)
    service = await start(remote, max_concurrent=1, max_queue=1)
    admission = service.pool.states[0].admission
    first = spawn(spoken(service, "One."))
    await until(lambda: admission.active)
    lowly = spawn(spoken(service, "Two.", priority=BACKGROUND))
    await until(lambda: admission.waiting)
    second = spawn(spoken(service, "Three."))
    with pytest.raises(BusyError, match="queue is full"):
        await lowly
    async with WyomingServer(service, Address("127.0.0.1", 0)) as server:
        [error] = await ask(server.uri, "synthesize", None, text="Four.")
        assert error.data == {
            "code": "limit",
            "text": "busy: the queue is full (--max-concurrent is 1); try again in 4 s",
        }
        alert = spawn(
            ask(server.uri, "synthesize", "audio-stop", text="Fire!", context={"priority": "alert"})
        )
        await until(lambda: len(remote.requests) == 2)
        remote.hang_after_s = None
        await asyncio.gather(first, second, alert)
    assert [request.text for request in remote.requests] == ["One.", "Fire!", "Three."]


async def test_a_busy_engine_leaves_the_reply_to_the_next(start, fake):
    first, second = await fake(hang_after_s=0), await fake(voices={"other": ["en"]})
    service = await start(first, second, max_concurrent=1, max_queue=0)
    stuck = spawn(spoken(service, "One."))
    await until(lambda: first.requests)
    assert await who_speaks(service) == "other"
    assert not service.pool.states[0].resting
    await cancel(stuck)


async def test_an_alert_takes_the_next_frame_from_replies_that_fill_every_turn(
    start, tiny, monkeypatch
):
    service = await start(model=tiny, engine="vibevoice", max_concurrent=1, precision="float32")
    choose, steps = Scheduler.choose, []

    def watched(scheduler, ready, now):
        chosen = choose(scheduler, ready, now)
        wanting = [s for s in ready if s.priority != ALERT or s.lead_s < AMPLE_LEAD_S]
        steps.append([{stream.priority for stream in some} for some in (wanting, chosen)])
        return chosen

    monkeypatch.setattr(Scheduler, "choose", watched)
    reply = spawn(spoken(service, f"{TEXT} " * 100))
    await until(lambda: steps)
    await spoken(service, TEXT, priority=ALERT)
    assert not reply.done()
    await cancel(reply)
    contested = [chosen for ready, chosen in steps if ready == {ALERT, REPLY}]
    assert contested and all(chosen == {ALERT} for chosen in contested)


async def test_one_announcement_to_five_speakers_is_generated_once(start, fake):
    remote = await fake(hang_after_s=0.3)
    service = await start(remote, max_concurrent=1, max_queue=0)

    async def hear():
        async with AsyncClient.from_uri(server.uri) as client:
            return audio_of(await stream_like_home_assistant(client, [TEXT]))

    async with WyomingServer(service, Address("127.0.0.1", 0)) as server:
        async with AsyncClient.from_uri(server.uri) as leaver:
            await send(leaver, "synthesize", text=TEXT)
            await read_until(leaver, "audio-chunk")
            hearing = [spawn(hear()) for _ in range(5)]
            [shared] = service.syntheses
            await until(lambda: len(shared.channel.subscriptions) == 6)
        remote.hang_after_s = None
        heard = await asyncio.gather(*hearing)
        assert len(remote.requests) == 2  # its two sentences
        alone = await hear()
    assert len(remote.requests) == 4
    for audio in heard:
        np.testing.assert_array_equal(audio, heard[0])
        assert len(audio) == len(alone)


async def test_a_listener_that_reads_nothing_does_not_hold_up_those_who_share(start, fake):
    remote = await fake()
    service = await start(remote)
    async with aclosing(
        service.speak(TextFeed.whole(TEXT), SpeechRequest.of(service.settings))
    ) as slow:
        first = await anext(slow)
        quick = await spoken(service, TEXT, seed=None)
        np.testing.assert_array_equal(np.concatenate([first, *[s async for s in slow]]), quick)
    assert len(remote.requests) == 2


@pytest.mark.parametrize(
    "other", [{"voice": "b"}, {"text": f"{TEXT} Now."}, {"fresh": True}, {"priority": ALERT}]
)
async def test_different_requests_are_not_shared(start, fake, other):
    remote = await fake(voices={"a": ["en"], "b": ["en"]})
    service = await start(remote)
    async with aclosing(
        service.speak(TextFeed.whole(TEXT), SpeechRequest.of(service.settings, voice="a"))
    ) as slow:
        await anext(slow)
        await spoken(service, **{"text": TEXT, "voice": "a", "seed": None} | other)
        assert len(remote.requests) >= 3


async def test_a_turn_tells_how_many_ran_beside_it():
    admission, end = AdmissionQueue(lambda: Capacity(1024, 1026, 0, "many")), asyncio.Event()

    async def hold(priority):
        async with admission.take(priority, 0) as turn:
            await end.wait()
        return turn.at_once

    async def at_once(*priorities):
        end.clear()
        holders = [spawn(hold(priority)) for priority in priorities]
        await until(lambda: admission.active == len(holders))
        await asyncio.sleep(0.05)
        end.set()
        return await asyncio.gather(*holders)

    assert await at_once(REPLY) == [1]
    assert await at_once(ALERT, REPLY) == [1, 0]
    counts = await at_once(*[REPLY] * 1024)
    assert 256 < min(counts) <= max(counts) <= 1024


async def test_piper_waits_while_a_running_reply_is_short_of_audio(
    start, tiny, piper_data, monkeypatch
):
    values = {"pacing": True, "max_concurrent": 1, "fallback_after_s": 0.5, "precision": "float32"}
    service = await start(model=tiny, data_dir=piper_data, **values)
    first, piper = service.pool.states
    monkeypatch.setattr(first.rtf, "_factors", lambda now: {})
    service.pool.judge_speed(first)
    running, worked = Listener(held_s=0.3), []

    async def prepare(voice):
        worked.append(running.held_s)

    async def speak(text, voice, request, listener):
        worked.append(running.held_s)
        chars = sum([len(piece.text) async for piece in text])
        yield tone(2)
        yield Boundary(chars)

    monkeypatch.setattr(piper.engine, "prepare", prepare)
    monkeypatch.setattr(piper.engine, "speak", speak)
    piper.phase = "ready"
    async with first.admission.take(REPLY, 0, running):
        patient = spawn(who_speaks(service))
        await asyncio.sleep(0.7)
        assert (first.admission.waiting, worked) == (1, [])
    assert (await patient, worked) == ("en-Ada_woman", [])

    async with first.admission.take(REPLY, 0, running):
        await spoken(service, "Fire!", PIPER_VOICE, priority=ALERT)
        assert set(worked) == {0.3}
        worked.clear()
        patient = spawn(who_speaks(service))
        await until(lambda: first.admission.waiting)
        running.held_s = 2
        assert (await patient, set(worked)) == (PIPER_VOICE, {2})


async def test_piper_waits_longer_to_load_a_voice_than_to_speak(
    start, tiny, piper_data, monkeypatch
):
    limits = PoolLimits(make_way_s=0.1, make_way_to_load_s=1000)
    values = {"pacing": True, "precision": "float32", "pool_limits": limits}
    service = await start(model=tiny, data_dir=piper_data, **values)
    first, piper = service.pool.states
    monkeypatch.setattr(first.rtf, "_factors", lambda now: {})
    service.pool.judge_speed(first)
    monkeypatch.setattr(piper.engine, "prepare", prepare := AsyncMock(wraps=piper.engine.prepare))
    piper.phase, running = "ready", Listener(held_s=0.3)
    async with first.admission.take(REPLY, 0, running):
        waiting = spawn(who_speaks(service, PIPER_VOICE))
        await asyncio.sleep(5 * limits.make_way_s)
        prepare.assert_not_called()
        running.held_s = 2
        assert await waiting == PIPER_VOICE
        running.held_s = 0.3
        assert await asyncio.wait_for(who_speaks(service, PIPER_VOICE), 30) == PIPER_VOICE


async def test_piper_does_not_wait_for_an_engine_that_is_too_slow_anyway(
    start, tiny, piper_data, monkeypatch
):
    limits = PoolLimits(make_way_s=1000, make_way_to_load_s=1000)
    values = {"pacing": True, "precision": "float32", "pool_limits": limits}
    service = await start(model=tiny, data_dir=piper_data, **values)
    first = service.pool.states[0]
    monkeypatch.setattr(first.rtf, "_factors", lambda now: {1: 3.0})
    service.pool.judge_speed(first)

    async def speak(*_):
        yield await asyncio.Future()

    monkeypatch.setattr(first.engine, "speak", speak)
    running = spawn(spoken(service, TEXT, engine="vibevoice"))
    await until(lambda: first.admission.active)
    assert await asyncio.wait_for(who_speaks(service, PIPER_VOICE), 20) == PIPER_VOICE
    await cancel(running)
