"""Turns a reply's samples into a file that can be played while it is still being written."""

import importlib
import importlib.util
from typing import Protocol

from wyoming_vibevoice.audio import SAMPLE_BYTES, Samples, frame_codecs, opus, to_pcm
from wyoming_vibevoice.audio.wav import wav_header
from wyoming_vibevoice.errors import RequestError

FORMATS = ("pcm", "wav", "opus", "mp3", "flac", "aac")
_PLAIN = ("pcm", "wav")
_LOWEST_RATE, _HIGHEST_RATE = 8000, 48_000


class Encoder(Protocol):
    """Serves one reply. All that it returns, joined, is one file; any piece may be empty."""

    content_type: str

    def push(self, samples: Samples) -> bytes: ...

    def drain(self) -> bytes:
        """Makes all that was pushed playable, padding it with silence if the codec needs that."""

    def flush(self) -> bytes:
        """Ends the file."""

    def final_header(self) -> bytes:
        """After `flush`: what may replace the file's first bytes, so that they state its length."""

    def set_bitrate(self, bits: int) -> None:
        """For what is not encoded yet. If it raises `RequestError`, nothing has changed."""


def check_format(format: str, sample_rate: int, bitrate: int | None = None) -> None:
    if format not in FORMATS:
        raise RequestError(f"format must be one of {', '.join(FORMATS)}")
    if not _LOWEST_RATE <= sample_rate <= _HIGHEST_RATE:
        raise RequestError(f"sample_rate must be from {_LOWEST_RATE} to {_HIGHEST_RATE}")
    if format == "opus":
        opus.check(bitrate)
    elif format == "mp3":
        frame_codecs.check_mp3(sample_rate, bitrate)
    elif format == "aac":
        frame_codecs.check_aac(sample_rate, bitrate)
    elif bitrate is not None:
        raise RequestError(f"bitrate applies to opus, mp3 and aac, not to {format}")
    if format not in _PLAIN and not importlib.util.find_spec("av"):
        raise RequestError(f"the format {format} needs PyAV; install the [codecs] extra")


def preload(format: str) -> None:
    """Does the slow imports that `make_encoder` would do. Call it in a thread."""
    if format not in _PLAIN and importlib.util.find_spec("av"):
        importlib.import_module("av")
        if format == "opus":
            opus.library()


def make_encoder(format: str, sample_rate: int, bitrate: int | None = None) -> Encoder:
    check_format(format, sample_rate, bitrate)
    match format:
        case "opus":
            return opus.Opus(sample_rate, bitrate)
        case "mp3":
            return frame_codecs.Mp3(sample_rate, bitrate)
        case "aac":
            return frame_codecs.Aac(sample_rate, bitrate)
        case "flac":
            return frame_codecs.Flac(sample_rate)
        case "wav":
            return _Wav(sample_rate)
    return _Pcm()


class _Pcm:
    content_type = "audio/pcm"

    def push(self, samples: Samples) -> bytes:
        return to_pcm(samples)

    def drain(self) -> bytes:
        return b""

    def flush(self) -> bytes:
        return b""

    def final_header(self) -> bytes:
        return b""

    def set_bitrate(self, bits: int) -> None:
        raise RequestError(frame_codecs.FIXED_BITRATE)


class _Wav(_Pcm):
    content_type = "audio/wav"

    def __init__(self, sample_rate: int) -> None:
        self._rate, self._samples = sample_rate, 0
        self._header = wav_header(sample_rate=sample_rate)

    def push(self, samples: Samples) -> bytes:
        self._samples += len(samples)
        return self.flush() + to_pcm(samples)

    def flush(self) -> bytes:
        header, self._header = self._header, b""
        return header

    def final_header(self) -> bytes:
        return wav_header(self._samples * SAMPLE_BYTES, sample_rate=self._rate)
