"""Plays encoded audio as a listener's FFmpeg would."""

import io

import av
import numpy as np
import soxr

_DEMUXERS = {"wav": "wav", "opus": "ogg", "mp3": "mp3", "flac": "flac", "aac": "aac"}


def decode(data, format, rate):
    if format == "pcm":
        return np.frombuffer(data, "<i2") / np.float32(32768)
    with av.open(io.BytesIO(data), format=_DEMUXERS[format]) as file:
        frames = list(file.decode(audio=0))
    assert {frame.layout.nb_channels for frame in frames} == {1}
    assert {frame.sample_rate for frame in frames} == {48_000 if format == "opus" else rate}
    samples = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    samples = samples / np.float32(32768) if samples.dtype == np.int16 else samples
    return soxr.resample(samples, 48_000, rate) if format == "opus" else samples


def aligned(heard, format):
    """MP3 and ADTS streams have no way to tell a decoder of their delay."""
    return heard[{"mp3": 1105, "aac": 1024}.get(format, 0) :]


def snr_db(heard, said):
    error = heard[: len(said)] - said
    return 10 * np.log10(np.sum(said**2) / (np.sum(error**2) + 1e-20))
