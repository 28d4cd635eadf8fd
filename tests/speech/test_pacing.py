"""Slow engines. The clock is simulated, or the speed is set, so nothing here is timed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.remotes import tone
from tests.support import spoken, until, who_speaks
from wyoming_vibevoice.audio import silence
from wyoming_vibevoice.audio.playback import Playback
from wyoming_vibevoice.engines.request import Listener
from wyoming_vibevoice.model.runtime.stream import FRAME_S
from wyoming_vibevoice.speech import pacing
from wyoming_vibevoice.speech.phrases import prerender
from wyoming_vibevoice.speech.pool import memory, rtf
from wyoming_vibevoice.speech.pool.limits import Backoff, PoolLimits
from wyoming_vibevoice.speech.pool.rtf import RtfEstimator

TEXT = "Hello. The front door is locked. Rain is expected this afternoon. Bye now."


def simulate(lengths_s, factor, guess=1.0, speed=1.0, silent_frames=0):
    """When each sentence began, and how long the listener was left silent inside it."""
    now, playback, results = 0.0, Playback(), []
    listener = Listener(playback=playback, speed=speed)
    for length_s in lengths_s:
        pacer, began = pacing.Pacer(listener, now), None
        frames = [silence(FRAME_S)] * silent_frames + [tone(FRAME_S)] * round(length_s / FRAME_S)
        for part in [*frames, None]:
            if part is None:
                part = pacer.flush()
            else:
                now += factor * FRAME_S
                part = pacer.push(part, guess * length_s, factor, now) if pacer.holding else part
            if part.any():
                audible = len(part) - (silent_frames * 3200 if began is None else 0)
                playback.add(round(audible / speed), now)
                if began is None:
                    began, playback.stalled_s = now, 0.0
        results.append((began, playback.stalled_s))
    return results


@given(
    st.lists(st.floats(0.5, 6), min_size=1, max_size=5),
    st.sampled_from([(1.0, 1), (1.3, 1), (0.65, 2), (2.6, 0.5)]),
    st.floats(0.8, 1.3),
    st.integers(0, 3),
)
def test_a_little_slower_than_real_time_leaves_no_gap_inside_a_sentence(
    heard_s, pace, guess, silent_frames
):
    factor, speed = pace
    results = simulate([s * speed for s in heard_s], factor, guess, speed, silent_frames)
    assert [stalled_s for _, stalled_s in results] == [0] * len(heard_s)


def test_no_more_is_held_than_is_needed():
    [(began, _)] = simulate([3], 1.3)
    assert 0.3 * 3 < began < 0.5 * 1.3 * 3


@pytest.mark.parametrize(("factor", "limit_s"), [(4, 3), (1.6, 4.5)])
def test_the_hold_ends_before_a_speaker_gives_up(factor, limit_s):
    [(began, stalled_s)] = simulate([20], factor)
    assert began < limit_s and stalled_s > 0


def test_slots_step_down_under_load_and_back_up_later():
    meter = RtfEstimator()
    for replies, factor in ((1, 0.1), (2, 0.7), (4, 1.4)):
        assert meter.capacity(1, now=0) > 4
        meter.record(replies, 5 * factor, 5, now=0)
    assert (meter.capacity(1, now=0), meter.capacity(2, now=0)) == (2, 1)
    assert [meter.factor(n, now=0) for n in (1, 3, 5)] == pytest.approx([0.1, 0.7, 1.4])
    assert meter.capacity(1, now=rtf.LOAD_EXPIRES_S + 1) > 4


@pytest.mark.parametrize(("alone", "replies"), [(0.3, 4), (0.4, 3), (0.55, 2), (0.65, 1), (3, 1)])
def test_a_first_burst_is_limited_by_the_pace_of_one_reply(alone, replies):
    meter = RtfEstimator()
    meter.record(1, alone, 1, now=0)
    assert meter.capacity(1, now=0) == replies


def set_speed(monkeypatch, state, factor):
    monkeypatch.setattr(state.rtf, "_factors", lambda now: {1: factor})


async def test_speed_is_measured_at_the_start_and_while_speaking(start, fake):
    remote = await fake(rtf=1.0)
    [state] = (service := await start(remote, pacing=True)).pool.states
    assert (measured := state.factor_alone) > 0.9  # sleeps are never short
    remote.rtf = 0
    await spoken(service, f"{TEXT} " * 5)
    assert 0 < state.factor_alone < measured


async def test_a_strained_vibevoice_takes_fewer_steps_and_a_sentence_at_a_time(
    start, tiny, monkeypatch
):
    service = await start(model=tiny, engine="vibevoice", pacing=True, cache=True, steps=10)
    [state], calls = service.pool.states, []
    speak = state.engine.speak

    def watched(text, voice, request, listener):
        calls.append(call := [request.sampling.steps, ""])

        async def copied():
            async for piece in text:
                call[1] += piece.text
                yield piece

        return speak(copied(), voice, request, listener)

    monkeypatch.setattr(state.engine, "speak", watched)
    for factor in (1.3, 0.5):
        assert service.phrases.cache.size()[0] == 0  # the lesser take was not kept
        set_speed(monkeypatch, state, factor)
        await spoken(service, TEXT)
        await until(lambda: not service.syntheses)
    assert calls == [
        [5, "Hello. The front door is locked."],
        [5, " Rain is expected this afternoon. Bye now."],
        [10, TEXT],
    ]


async def test_far_too_slow_gives_live_replies_to_the_next_engine_and_says_why(
    start, fake, tiny, monkeypatch, caplog
):
    limits = PoolLimits(quiet_s=0.02, retime=Backoff(0, 0))
    factor = 4.0
    monkeypatch.setattr(
        RtfEstimator, "_factors", lambda self, now: {1: factor if self is slow else 0}
    )
    monkeypatch.setattr(prerender, "stock_phrases", lambda language: ["Turned on the light"])
    slow = None
    service = await start(
        await fake(), model=tiny, engine="vibevoice,r0", pacing=True, cache=True, pool_limits=limits
    )
    state = service.pool.states[0]
    slow = state.rtf
    service.pool.judge_speed(state)
    assert await who_speaks(service) == "fake"
    assert "it takes 4.0 s for each second of speech. What would help is a GPU" in caplog.text
    assert "too slow" in str(service.pool)
    # The apology, the stock phrase and the reply above are made in the wanted voice meanwhile.
    await until(lambda: service.phrases.cache.size()[0] == 3)
    assert await who_speaks(service) == "en-Ada_woman"
    factor = 0.5
    await until(lambda: not state.too_slow)
    assert await who_speaks(service, text=TEXT) == "en-Ada_woman"


async def test_short_memory_leaves_one_turn_until_it_passes(start, tiny, monkeypatch):
    limits = PoolLimits(memory_check_s=0.01)
    [state] = (
        await start(model=tiny, engine="vibevoice", pacing=True, pool_limits=limits)
    ).pool.states
    set_speed(monkeypatch, state, 0.1)
    for free, turns in ((100e6, 1), (1e9, 4)):
        monkeypatch.setattr(memory, "available_bytes", lambda free=free: free)
        await until(lambda turns=turns: state._capacity().turns == turns)
