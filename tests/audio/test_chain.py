import sys
import tracemalloc

import numpy as np
import pytest

from tests.audio.signals import (
    FRAME,
    in_frames,
    joined,
    largest_step,
    noise,
    reply,
    rms,
    room,
    tone,
)
from wyoming_vibevoice.audio import SAMPLE_RATE, silence
from wyoming_vibevoice.audio.chain import Chain
from wyoming_vibevoice.audio.leveler import Leveler
from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.settings import Sound

MS = SAMPLE_RATE // 1000
JOINS = [(0, 0), (0, 250), (20, 250), (200, 250), (1, 0), (20, 0), (200, 0), (120, 100)]


def pitch_hz(samples, rate=SAMPLE_RATE):
    return np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)


def test_the_first_frame_comes_out_at_once():
    assert len(Chain(Sound()).push(noise(1, 0.05)[:FRAME])) >= FRAME - 10 * MS


def test_silence_around_a_part_goes_and_a_pause_inside_it_stays():
    part = joined(tone(0.3), room(1.5), tone(0.3))
    heard = reply(joined(room(0.7), part, room(0.5)), loudness=None)
    assert 0 < len(heard) - len(part) <= 150 * MS
    assert len(reply(joined(room(0.7), part), trim=False)) == len(part) + 700 * MS


@pytest.mark.parametrize("crossfade_ms", [0, 20, 200])
def test_a_soft_onset_and_a_final_consonant_are_untouched(crossfade_ms):
    word = joined(noise(0.15, 0.003), tone(0.2), room(0.12), noise(0.02, 0.005))
    heard = reply(joined(room(0.4), word, room(0.4)), loudness=None, crossfade_ms=crossfade_ms)
    assert word.tobytes() in heard.tobytes()


@pytest.mark.parametrize("sound", [-0.018 * np.exp(-np.arange(480) / 72), noise(0.1, 0.004)])
def test_a_click_or_a_breath_in_the_leading_silence_goes_with_it(sound):
    heard = reply(joined(sound.astype(np.float32), room(0.2), tone(0.3)), loudness=None)
    assert len(heard) == 340 * MS


def test_a_soft_first_word_and_a_quiet_voice_are_kept():
    for words in (joined(tone(0.06, peak=0.01), room(0.12), tone(0.2)), tone(0.3, peak=0.01)):
        heard = reply(joined(room(0.4), words, room(0.4)), loudness=None)
        assert words.tobytes() in heard.tobytes()


def test_a_long_crossfade_leaves_words_next_to_a_gap_at_full_level():
    heard = reply(tone(0.5), tone(0.5), crossfade_ms=200, loudness=None)
    assert heard.tobytes().count(tone(0.5)[5 * MS : -5 * MS].tobytes()) == 2


def test_an_overlap_keeps_the_power():
    parts = noise(0.5, 0.05, seed=1), noise(0.5, 0.05, seed=2)
    heard = reply(*parts, crossfade_ms=200, sentence_gap_ms=0, loudness=None)
    assert len(heard) == 800 * MS
    assert [rms(piece) for piece in np.split(heard, 16)] == pytest.approx([0.05] * 16, rel=0.1)


@pytest.mark.parametrize(("crossfade_ms", "gap_ms"), JOINS)
@pytest.mark.parametrize(
    "extra", [{}, {"speed": 1.4, "sample_rate": 44_100}], ids=["plain", "fast"]
)
def test_no_join_steps_more_than_the_speech_around_it(speech, crossfade_ms, gap_ms, extra):
    sound = Sound(crossfade_ms=crossfade_ms, sentence_gap_ms=gap_ms, **extra)
    near = sound.sample_rate // 100
    loudest = int(speech[0].argmax())
    cut_off, cut_into = speech[0][: loudest + 1], speech[0][loudest:]
    for first, second in [(speech[1], speech[2]), (cut_off, speech[1]), (cut_off, cut_into)]:
        chain = Chain(sound)
        before = joined(chain.push(first), chain.end_part())
        heard = joined(before, chain.gap(), chain.push(second), chain.flush())
        start = len(before) - near
        end = len(before) + max(gap_ms, crossfade_ms) * sound.sample_rate // 1000 + near
        ending, opening = (reply(part, **extra) for part in (first, second))
        around = ending[-30 * near :], opening[: 30 * near]
        assert largest_step(heard[start:end]) <= max(map(largest_step, around)) + 1e-3


@pytest.mark.parametrize(("crossfade_ms", "gap_ms"), JOINS)
@pytest.mark.parametrize("seconds", [0.002, 0.03, 0.3])
def test_parts_that_start_and_stop_at_a_peak_do_not_click(crossfade_ms, gap_ms, seconds):
    parts = tone(0.3, 100), tone(seconds, 100), tone(0.3, 100), tone(seconds, 100)
    heard = reply(*parts, crossfade_ms=crossfade_ms, sentence_gap_ms=gap_ms, loudness=None)
    assert largest_step(np.pad(heard, 1)) < 3 * largest_step(parts[0])  # a click would be 38 times


@pytest.mark.parametrize("extra", [{}, {"speed": 0.8, "sample_rate": 16_000, "compress": True}])
def test_an_ended_part_is_heard_whole_while_the_reply_waits(extra):
    chain = Chain(Sound(**extra))
    assert len(joined(chain.push(tone(0.5)), chain.end_part()))
    assert not len(joined(chain.end_part(), chain.flush()))


def test_lead_in_gap_and_tail_have_their_lengths():
    chain = Chain(Sound(lead_in_ms=100, sentence_gap_ms=300, tail_ms=200))
    assert not len(joined(chain.push(room(0.5)), chain.end_part(), chain.gap()))
    first = joined(chain.push(tone(0.5)), chain.end_part())
    assert (np.flatnonzero(first)[0], len(first)) == (100 * MS, 600 * MS)
    assert [len(chain.gap()), len(chain.gap())] == [300 * MS, 0]
    assert len(joined(chain.push(tone(0.5)), chain.flush())) == 700 * MS


def test_nothing_audible_gives_nothing():
    assert not len(reply(room(1), silence(1), lead_in_ms=100, tail_ms=100))


@pytest.mark.parametrize(("seconds", "gap_first", "ms"), [(0.1, 0, 100), (1, 1, 1000), (0, 0, 250)])
def test_a_pause_takes_the_place_of_the_gap(seconds, gap_first, ms):
    chain = Chain(Sound())
    heard = [chain.push(tone(0.5))]
    if gap_first:
        heard += [chain.end_part(), chain.gap()]
    heard += [chain.pause(seconds), chain.push(tone(0.5)), chain.flush()]
    assert len(joined(*heard)) == (1000 + ms) * MS


def test_a_pause_before_speech_is_exact_at_any_speed_and_rate():
    chain = Chain(Sound(speed=2, sample_rate=22_050, lead_in_ms=100))
    np.testing.assert_array_equal(chain.pause(0.4), np.zeros(8820))


def test_a_pause_releases_what_waited_for_an_overlap():
    chain = Chain(Sound(crossfade_ms=200, sentence_gap_ms=0))
    assert len(joined(chain.push(tone(0.5)), chain.pause(0))) == 500 * MS


@pytest.mark.parametrize("speed", [0.5, 0.75, 1.3, 2])
def test_speed_changes_the_length_and_not_the_pitch(speed):
    heard = reply(tone(3), speed=speed)
    assert len(heard) == pytest.approx(3 * SAMPLE_RATE / speed, rel=0.01)
    assert pitch_hz(heard) == pytest.approx(220, abs=1.5)


@pytest.mark.parametrize("speeds", [(1, 2, 1), (0.5, 1, 2), (1, 0.6, 1.7)])
def test_speed_changes_in_mid_part_without_a_click(speeds):
    chain, heard = Chain(Sound(loudness=None)), []
    for speed, piece in zip(speeds, np.array_split(tone(3.01), 3), strict=True):
        chain.set_speed(speed)
        heard.append(chain.push(piece))
    heard = joined(*heard, chain.flush())
    assert len(heard) / SAMPLE_RATE == pytest.approx(sum(1 / speed for speed in speeds), rel=0.05)
    assert largest_step(heard) < 1.2 * largest_step(tone(1))


def test_only_another_speed_needs_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    assert len(reply(tone(0.1)))
    with pytest.raises(SettingsError, match=r"\[codecs\]"):
        Chain(Sound(speed=1.2))


@pytest.mark.parametrize("speed", [0, 2.1, float("nan")])
def test_a_speed_out_of_range_is_refused(speed):
    with pytest.raises(SettingsError, match=r"from 0\.5 to 2"):
        Chain(Sound()).set_speed(speed)


@pytest.mark.parametrize("rate", [8000, 22_050, 48_000])
def test_resampling_keeps_length_and_pitch(rate):
    heard = reply(tone(1), sample_rate=rate)
    assert (len(heard), pitch_hz(heard, rate)) == (rate, 220)


@pytest.mark.parametrize("rate", [8000, 24_000, 48_000])
def test_extreme_input_never_reaches_full_scale(rate):
    broken = np.array([np.nan, np.inf, -np.inf, 1e30] * 50, np.float32)
    heard = reply(joined(np.sign(tone(0.2)), broken, noise(0.2, 50)), sample_rate=rate)
    assert 0.5 < np.abs(heard).max() < 0.9


def test_the_limiter_turns_a_loud_tone_down_without_squaring_it():
    heard = reply(tone(1, peak=3), loudness=None)[1200:-1200]
    assert np.abs(heard).max() / rms(heard) == pytest.approx(np.sqrt(2), rel=0.02)


def test_endless_silence_takes_no_memory():
    chain, leveler, minute = Chain(Sound()), Leveler(None), silence(60)
    tracemalloc.start()
    try:
        for samples in (minute, tone(0.1), minute):
            in_frames(chain, leveler.push(samples))
        assert tracemalloc.get_traced_memory()[0] < minute.nbytes / 5
    finally:
        tracemalloc.stop()
