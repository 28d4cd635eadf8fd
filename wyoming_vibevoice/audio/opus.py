"""Opus in Ogg (RFC 7845), from the libopus that comes with PyAV.

It is called directly because FFmpeg cannot change the bitrate of an open encoder, and a second
encoder would not share the state that the listener's decoder has.
"""

import ctypes
import ctypes.util
import functools
import importlib
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.audio.arrays import EMPTY, whole_blocks
from wyoming_vibevoice.audio.ogg import OggStream
from wyoming_vibevoice.audio.resampler import Resampler
from wyoming_vibevoice.errors import RequestError, SpeechError

USUAL_BITRATE = 48_000
_LOWEST_BITRATE, _HIGHEST_BITRATE = 6000, 320_000
_RATES = (8000, 12_000, 16_000, 24_000, 48_000)
_GRANULE_RATE = 48_000
_FRAMES_PER_S = 50
_PACKET_BYTES = 1276  # the most that one frame can take
_PAGE_PACKETS = 40  # even the largest then fit
_VENDOR = b"wyoming-vibevoice"
# From opus_defines.h.
_APPLICATION_AUDIO, _SET_BITRATE, _SET_COMPLEXITY, _GET_LOOKAHEAD = 2049, 4002, 4010, 4027
_COMPLEXITY = 5  # of 10; it runs on the event loop


def check(bitrate: int | None) -> None:
    if bitrate is not None and not _LOWEST_BITRATE <= bitrate <= _HIGHEST_BITRATE:
        raise RequestError(f"bitrate must be from {_LOWEST_BITRATE} to {_HIGHEST_BITRATE} for opus")


@functools.cache
def library() -> ctypes.CDLL:
    pointer, number = ctypes.c_void_p, ctypes.c_int
    for path in _places():
        with suppress(OSError, AttributeError):
            found = ctypes.CDLL(path)
            found.opus_encoder_init.argtypes = [pointer, number, number, number]
            found.opus_encoder_ctl.argtypes = [pointer, number]  # the rest is variadic
            found.opus_encode_float.argtypes = [pointer, pointer, number, pointer, number]
            return found
    raise RequestError("the format opus needs libopus, which this build of PyAV lacks")


def _places() -> Iterator[str]:
    core = Path(str(importlib.import_module("av._core").__file__))
    yield str(core)  # except on Windows, a library also answers for those that it links to
    yield from map(str, core.parent.parent.glob("av.libs/*opus*"))
    if installed := ctypes.util.find_library("opus"):
        yield installed


def _checked(result: int) -> int:
    if result < 0:
        raise SpeechError(f"the Opus encoder failed with code {result}")
    return result


class Opus:
    content_type = "audio/ogg"

    def __init__(self, sample_rate: int, bitrate: int | None) -> None:
        self._rate = rate = next(rate for rate in _RATES if rate >= sample_rate)
        self._resampler = Resampler(sample_rate, rate)
        self._frame = rate // _FRAMES_PER_S
        self._library = library()
        self._state = ctypes.create_string_buffer(self._library.opus_encoder_get_size(1))
        _checked(self._library.opus_encoder_init(self._state, rate, 1, _APPLICATION_AUDIO))
        self._control(_SET_COMPLEXITY, _COMPLEXITY)
        self.set_bitrate(bitrate or USUAL_BITRATE)
        self._control(_GET_LOOKAHEAD, ctypes.byref(lookahead := ctypes.c_int()))
        self._delay = lookahead.value
        self._rest = EMPTY
        self._encoded = 0  # samples, with the delay
        self._end = 0  # where among those the last that was pushed will be
        self._ogg = OggStream()
        self._headers = self._header_pages(sample_rate)

    def push(self, samples: Samples) -> bytes:
        self._add(self._resampler.push(samples))
        return self._pages()

    def drain(self) -> bytes:
        self._add(self._resampler.flush())
        if self._end <= self._encoded:
            return b""
        self._pad()
        return self._pages()

    def flush(self) -> bytes:
        self._add(self._resampler.flush())
        pages = self._pages()
        # The last page needs a packet, and can cut off only its own padding.
        self._end = max(self._end, self._encoded + 1, self._delay + 1)
        self._pad()
        packets = [self._packet(frame) for frame in self._rest.reshape(-1, self._frame)]
        return pages + self._ogg.page(packets, self._granule(self._end), last=True)

    def final_header(self) -> bytes:
        return b""

    def set_bitrate(self, bits: int) -> None:
        check(bits)
        self._control(_SET_BITRATE, bits)

    def _control(self, request: int, value: object) -> None:
        _checked(self._library.opus_encoder_ctl(self._state, request, value))

    def _granule(self, samples: int) -> int:
        return samples * _GRANULE_RATE // self._rate

    def _header_pages(self, sample_rate: int) -> bytes:
        skip = self._granule(self._delay)
        head = struct.pack("<8sBBHIhB", b"OpusHead", 1, 1, skip, sample_rate, 0, 0)
        tags = struct.pack("<8sI", b"OpusTags", len(_VENDOR)) + _VENDOR + bytes(4)
        return self._ogg.page([head], 0) + self._ogg.page([tags], 0)

    def _add(self, samples: Samples) -> None:
        if len(samples):
            self._rest = np.concatenate([self._rest, samples], dtype=np.float32)
            self._end = self._encoded + len(self._rest) + self._delay

    def _pad(self) -> None:
        length = self._end - self._encoded
        self._rest = np.pad(self._rest, (0, length + -length % self._frame - len(self._rest)))

    def _pages(self) -> bytes:
        pages, self._headers = self._headers, b""
        frames, self._rest = whole_blocks(self._rest, self._frame)
        for start in range(0, len(frames), _PAGE_PACKETS):
            packets = [self._packet(frame) for frame in frames[start : start + _PAGE_PACKETS]]
            pages += self._ogg.page(packets, self._granule(self._encoded))
        return pages

    def _packet(self, frame: Samples) -> bytes:
        packet = ctypes.create_string_buffer(_PACKET_BYTES)
        encode, samples = self._library.opus_encode_float, np.clip(frame, -1, 1).tobytes()
        length = _checked(encode(self._state, samples, len(frame), packet, len(packet)))
        self._encoded += len(frame)
        return packet.raw[:length]
