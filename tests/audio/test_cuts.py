"""Every stage gives the same output however its input is cut."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.audio.signals import joined, noise, tone
from wyoming_vibevoice.audio.chain import Chain
from wyoming_vibevoice.audio.chunks import Chunker
from wyoming_vibevoice.audio.leveler import Leveler
from wyoming_vibevoice.audio.limiter import CEILING
from wyoming_vibevoice.settings import Sound

speeds = st.just(1.0) | st.floats(0.5, 2)
sounds = st.builds(
    Sound,
    trim=st.booleans(),
    crossfade_ms=st.integers(0, 200),
    sentence_gap_ms=st.sampled_from([0, 30, 250]),
    lead_in_ms=st.sampled_from([0, 70]),
    tail_ms=st.sampled_from([0, 90]),
    loudness=st.none() | st.floats(-30, -10),
    compress=st.booleans(),
    speed=speeds,
    sample_rate=st.sampled_from([24_000, 8000, 11_025, 16_000, 22_050, 44_100, 48_000]),
    chunk_ms=st.none() | st.integers(10, 300),
)
seconds = st.sampled_from([0.3, 0.0001, 0.004, 0.03, 0.1, 0.8])
stretches = st.tuples(seconds, st.sampled_from([0.05, 0, 0.0007, 0.002, 0.5, 20]))
audio = st.lists(stretches, min_size=1, max_size=4).map(
    lambda spans: joined(*(noise(length, rms) + tone(length, peak=rms) for length, rms in spans))
)
steps = st.one_of(
    st.tuples(st.just("push"), audio),
    st.tuples(st.just("push"), audio),
    st.tuples(st.just("end_part")),
    st.tuples(st.just("pause"), st.sampled_from([0, 0.3])),
    st.tuples(st.just("set_speed"), speeds),
)
seeds = st.integers(0, 2**16)


def cut(samples, seed):
    """Into pieces of any length, some of them empty or a single sample."""
    at = np.random.default_rng(seed).integers(0, len(samples) + 1, 5)
    return np.split(samples, np.sort([0, 1, *at, at[0], at[1] + 1]))


def run(sound, script, seed=None):
    chain, heard = Chain(sound), []
    for name, *arguments in script:
        if name == "set_speed":
            chain.set_speed(*arguments)
        elif name == "push" and seed is not None:
            for piece in cut(*arguments, seed):
                heard += [chain.push(piece[:0]), chain.gap(), chain.gap(), chain.push(piece)]
        else:
            heard.append(getattr(chain, name)(*arguments))
    return joined(*heard, chain.flush())


@settings(max_examples=100)
@given(sounds, st.lists(steps, min_size=3, max_size=9), seeds)
def test_a_reply_is_the_same_however_it_is_cut_and_never_reaches_full_scale(sound, script, seed):
    whole = run(sound, script)
    np.testing.assert_allclose(run(sound, script, seed), whole, atol=1e-6, strict=True)
    assert whole.dtype == np.float32
    assert np.abs(whole).max(initial=0) <= CEILING + 1e-6


@settings(max_examples=40)
@given(st.none() | st.floats(-60, 0), audio, seeds)
def test_levelling_is_the_same_however_it_is_cut_and_holds_nothing(expected, samples, seed):
    whole, pieces = Leveler(expected), Leveler(expected)
    heard = [pieces.push(piece) for piece in cut(samples, seed)]
    assert [len(piece) for piece in heard] == [len(piece) for piece in cut(samples, seed)]
    np.testing.assert_allclose(joined(*heard), whole.push(samples), rtol=1e-5, strict=True)
    assert pieces.measured_lufs == pytest.approx(whole.measured_lufs)


@settings(max_examples=40)
@given(sounds, audio, seeds)
def test_chunks_have_the_chosen_length_and_lose_nothing(sound, samples, seed):
    chunker = Chunker(sound)
    chunks = [chunk for piece in cut(samples, seed) for chunk in chunker.push(piece)]
    last = chunker.flush()
    np.testing.assert_array_equal(joined(*chunks, *last), samples)
    if sound.chunk_ms is None:
        assert not last
        assert all(0 < len(chunk) <= sound.sample_rate * 3200 / 24_000 for chunk in chunks)
    else:
        length = round(sound.chunk_ms * sound.sample_rate / 1000)
        assert all(len(chunk) == length for chunk in chunks)
        assert all(0 < len(chunk) < length for chunk in last)
