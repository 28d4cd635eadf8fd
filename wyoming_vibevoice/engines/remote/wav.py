"""Reads a WAV file as it arrives. Servers that stream one write any length into its header."""

import struct
from collections.abc import Callable

import numpy as np

from wyoming_vibevoice.audio import Samples, silence
from wyoming_vibevoice.engines.remote.faults import Fault
from wyoming_vibevoice.engines.remote.pcm import Format, PcmDecoder

MAX_HEADER_BYTES = 1 << 16
MAX_TRUE_LENGTH = 1 << 26  # more than any sentence has, so it stands for "unknown"
_INTEGER, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_TRAILERS = (b"LIST", b"id3 ", b"ID3 ", b"cue ", b"JUNK", b"PEAK", b"bext", b"smpl", b"C2PA")


class WavDecoder:
    def __init__(self, headerless: Format | None = None) -> None:
        """`headerless` is the format of a body that turns out to be bare samples, if one may."""
        self._headerless = headerless
        self._pcm = PcmDecoder()
        self._buffer = b""
        self._ready: list[Samples] = []
        self._format = headerless
        self._owed = 0  # bytes of audio that the header has promised
        self._padding = 0
        self._held = 0  # of the last bytes, which may turn out not to be audio
        self._step: Callable[[], bool] = self._header  # false when it needs more bytes

    def push(self, data: bytes) -> Samples:
        self._buffer += data
        while self._buffer and self._step():
            pass
        ready, self._ready = self._ready, []
        return np.concatenate([silence(0), *ready])

    def flush(self) -> Samples:
        if self._owed or (self._buffer and self._step == self._header):
            raise Fault("its WAV file was cut off")
        if self._step == self._after_audio and len(self._buffer) > self._padding:
            self._endless_audio()
        if self._held and not _is_patched_header(self._buffer):
            self._decode(self._held)
        return np.concatenate([*self._ready, self._pcm.flush()])

    def _header(self) -> bool:
        if len(self._buffer) < 12:
            return False
        if (self._buffer[:4], self._buffer[8:12]) != (b"RIFF", b"WAVE"):
            if not self._headerless:
                raise Fault("its answer is not WAV audio")
            self._step = self._endless_audio
            return True
        if not (header := _parse_header(self._buffer)):
            return False
        self._format, start, length = header
        by_ffmpeg, self._buffer = b"Lavf" in self._buffer[:start], self._buffer[start:]
        if length > MAX_TRUE_LENGTH:
            self._held = start if by_ffmpeg else 0
            self._step = self._endless_audio
        else:
            self._owed, self._padding, self._step = length, length % 2, self._promised_audio
        return True

    def _promised_audio(self) -> bool:
        self._owed -= self._decode(self._owed)
        if not self._owed:
            self._step = self._after_audio
        return True

    def _after_audio(self) -> bool:
        """Tags, another file, or more audio: the length may have been zero, or the first part's."""
        following = self._buffer[self._padding : self._padding + 4]
        if len(following) < 4:
            return False
        if following == b"RIFF":
            self._buffer, self._step = self._buffer[self._padding :], self._header
        else:
            self._step = self._tags if following in _TRAILERS else self._endless_audio
        return True

    def _endless_audio(self) -> bool:
        self._decode(max(0, len(self._buffer) - self._held))
        return False

    def _tags(self) -> bool:
        if len(self._buffer) > MAX_HEADER_BYTES:
            raise Fault("its WAV file goes on long after the audio")
        return False

    def _decode(self, most: int) -> int:
        assert self._format
        pcm, self._buffer = self._buffer[:most], self._buffer[most:]
        self._ready.append(self._pcm.push(pcm, self._format))
        return len(pcm)


def _is_patched_header(end: bytes) -> bool:
    """Kokoro-FastAPI before 0.4 ends with zeros and the two lengths that FFmpeg fills in last."""
    whole, audio = (int.from_bytes(length, "little") for length in (end[4:8], end[-4:]))
    return not any(end[:4] + end[8:-4]) and whole - audio == len(end) - 8


def _parse_header(start: bytes) -> tuple[Format, int, int] | None:
    """The format, where the audio begins and its stated length; None if more is needed."""
    at, described = 12, b""
    while at + 8 <= len(start):
        name, length = struct.unpack_from("<4sI", start, at)
        at += 8
        if name == b"data":
            return _parse_format(described), at, length
        if name == b"fmt ":
            described = start[at : at + length]
        at += length + length % 2
        if at > MAX_HEADER_BYTES:
            raise Fault("its WAV header is too long")
    return None


def _parse_format(chunk: bytes) -> Format:
    if len(chunk) < 16:
        raise Fault("its WAV header names no format")
    coding, channels, rate, _, _, bits = struct.unpack_from("<HHIIHH", chunk)
    if coding == _EXTENSIBLE:
        coding = int.from_bytes(chunk[24:26], "little")
    if coding not in (_INTEGER, _FLOAT):
        raise Fault(f"its WAV audio is compressed (format {coding})")
    return Format(rate, (bits + 7) // 8, channels, coding == _FLOAT)
