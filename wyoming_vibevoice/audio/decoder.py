"""From an audio file in any of FFmpeg's formats to mono samples at 24 kHz."""

import importlib.util
from collections.abc import Generator
from contextlib import closing, suppress
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples
from wyoming_vibevoice.audio.arrays import EMPTY, bounded
from wyoming_vibevoice.errors import SoundError

if TYPE_CHECKING:
    import av

_LOWEST_RATE = 1000  # one frame at a lower one could fill the memory


def decode(file: BinaryIO, most: int) -> Samples:
    """It stops once it has more than `most` samples."""
    if not importlib.util.find_spec("av"):
        raise SoundError("reading it needs PyAV; install the [codecs] extra")
    import av

    blocks, length = [EMPTY], 0
    try:
        with closing(_blocks(file)) as decoded:
            for block in decoded:
                blocks.append(block)
                if (length := length + len(block)) > most:
                    break
    except (av.FFmpegError, ValueError):
        if not length:  # else it is cut short or changes its format, and the start will do
            raise SoundError("it is damaged, or no audio file") from None
    if not length:
        raise SoundError("it holds no audio")
    return bounded(np.concatenate(blocks))


def _blocks(file: BinaryIO) -> Generator[Samples]:
    import av

    resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE)
    # A playlist would have FFmpeg open the addresses and paths that it names.
    options = {"protocol_whitelist": "none"}
    with av.open(file, "r", options=options, metadata_errors="replace") as container:
        for packet in container.demux(audio=0) if container.streams.audio else ():
            with suppress(av.InvalidDataError):  # such as a tag at the end of an MP3
                for frame in packet.decode():
                    assert isinstance(frame, av.AudioFrame)
                    if frame.sample_rate < _LOWEST_RATE:
                        raise SoundError(f"its sample rate is only {frame.sample_rate} Hz")
                    yield from map(_samples, resampler.resample(frame))
    yield from map(_samples, resampler.resample(None))


def _samples(frame: "av.AudioFrame") -> Samples:
    return np.asarray(frame.to_ndarray()[0], np.float32)
