import numpy as np
import pyloudnorm
import pytest
import soxr
from bench_audio import heard_lufs

from tests.audio.signals import in_frames, joined, noise, reply, rms, room, tone
from wyoming_vibevoice.audio import SAMPLE_RATE, silence
from wyoming_vibevoice.audio.leveler import REFERENCE_LUFS, Leveler
from wyoming_vibevoice.audio.loudness import BLOCK, Meter, _k_weighting, loudness
from wyoming_vibevoice.settings import Sound

reference_meter = pyloudnorm.Meter(SAMPLE_RATE).integrated_loudness


def gains_db(leveler, samples):
    sounding = np.abs(samples) > 1e-5
    return 20 * np.log10(in_frames(leveler, samples)[sounding] / samples[sounding])


def test_loudness_agrees_with_an_independent_meter(speech):
    gapped = joined(speech[0], silence(2), speech[1] / 8)
    for clip in (*speech, gapped, noise(1.23, 0.1), tone(1, 60), tone(0.47, 9000)):
        assert loudness(clip) == pytest.approx(reference_meter(clip), abs=0.1)


@pytest.mark.parametrize("seconds", [0.015, 0.1, 0.39])
def test_a_short_clip_is_as_loud_as_a_long_one(seconds):
    assert loudness(tone(seconds, 1000)) == pytest.approx(loudness(tone(2, 1000)), abs=0.2)


@pytest.mark.parametrize("seconds", [0, 0.1, 2])
def test_silence_has_no_loudness(seconds):
    assert loudness(silence(seconds)) is None


def test_the_first_sentence_of_any_voice_lands_within_one_unit_of_the_others(speech):
    for sentence in speech:
        voices = [soxr.resample(sentence, SAMPLE_RATE, rate) for rate in (20_000, 24_000, 31_000)]
        takes = [joined(room(0.4), voice * gain) for voice in voices for gain in (0.25, 1, 4)]
        levels = [heard_lufs(take, None, Sound()) for take in takes]
        assert np.ptp(levels) <= 1
        assert np.mean(levels) == pytest.approx(Sound().loudness, abs=0.5)


@pytest.mark.parametrize("gain", [0.25, 4])
def test_a_known_voice_starts_near_its_gain_and_settles(speech, gain):
    take = joined(*speech) * gain
    leveler = Leveler(loudness(take))
    assert np.abs(gains_db(leveler, take) - (REFERENCE_LUFS - loudness(take))).max() < 4.5
    assert leveler.measured_lufs == pytest.approx(loudness(take))
    assert np.ptp(gains_db(leveler, take)) < 1.5  # a second time through
    assert heard_lufs(take, loudness(take), Sound()) == pytest.approx(Sound().loudness, abs=0.4)


def test_speech_that_swells_is_followed(speech):
    steady = np.tile(joined(*speech), 8)
    swelling = steady * np.geomspace(1, 2, len(steady), dtype=np.float32)
    end = Leveler(loudness(steady)).push(swelling)[-len(steady) // 8 :]
    assert loudness(end) == pytest.approx(REFERENCE_LUFS, abs=1.5)


def test_room_noise_a_click_and_a_soft_onset_are_not_blown_up():
    assert np.ptp(gains_db(Leveler(None), room(0.7))) == 0
    assert gains_db(Leveler(None), joined(tone(0.005, peak=0.05), room(0.7))).max() < 1
    assert gains_db(Leveler(None), joined(room(0.3), noise(0.12, 0.01), tone(0.1))).max() < 6


def test_a_long_pause_does_not_move_the_gain(speech):
    leveler = Leveler(loudness(speech[0]))
    leveler.push(speech[0])
    assert np.ptp(gains_db(leveler, room(10))) < 0.2


def test_the_leveler_recovers_from_samples_that_are_not_numbers():
    broken = np.array([np.nan, np.inf, -np.inf] * 300, np.float32)
    assert np.isfinite(Leveler(None).push(joined(broken, tone(1)))).all()


def test_compression_narrows_the_range_and_keeps_the_loudness(speech):
    def range_db(samples):
        levels = [rms(piece) for piece in np.array_split(samples, len(samples) // 1200)]
        return 20 * np.log10(np.percentile(levels, 95) / np.percentile(levels, 35))

    take = joined(*speech)
    take *= 10 ** ((REFERENCE_LUFS - loudness(take)) / 20)
    compressed = reply(take, compress=True)
    assert range_db(compressed) < range_db(reply(take)) - 2
    assert reference_meter(compressed) == pytest.approx(Sound().loudness, abs=0.5)


def test_the_meters_matrix_products_are_the_convolution():
    samples = np.random.default_rng(0).normal(0.3, 0.1, 20 * BLOCK).astype(np.float32)
    blocks = np.convolve(samples, _k_weighting())[: len(samples)].reshape(-1, BLOCK)
    powers, peaks = Meter().push(samples)
    np.testing.assert_allclose(powers, np.square(blocks).mean(axis=1), rtol=1e-5)
    np.testing.assert_array_equal(peaks, np.abs(samples).reshape(-1, BLOCK).max(axis=1))
