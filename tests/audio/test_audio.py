import io
import wave

import numpy as np
import pytest

from wyoming_vibevoice.audio import to_pcm
from wyoming_vibevoice.audio.playback import Playback
from wyoming_vibevoice.audio.wav import wav_header


def test_overshoots_clip_instead_of_wrapping():
    pcm = to_pcm(np.array([0, 0.5, 1, 7, -1, -7], np.float32))
    assert np.frombuffer(pcm, "<i2").tolist() == [0, 16384, 32767, 32767, -32768, -32768]


@pytest.mark.parametrize("header", [wav_header(), wav_header(4)], ids=["streamed", "whole"])
def test_a_wav_reader_takes_the_header(header):
    with wave.open(io.BytesIO(header + b"abcd")) as file:
        assert (file.getframerate(), file.readframes(10)) == (24_000, b"abcd")


def test_a_stall_is_time_with_nothing_to_play():
    playback = Playback()
    for now in (5.0, 5.5, 7.25):
        playback.add(24_000, now)
    assert (playback.stalled_s, playback.dry_at) == (0.25, 8.25)


def test_the_header_names_another_rate():
    with wave.open(io.BytesIO(wav_header(0, sample_rate=16_000))) as file:
        assert file.getframerate() == 16_000
