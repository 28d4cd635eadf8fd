"""MP3, AAC and FLAC from FFmpeg's encoders. Their frames need no container, which would buffer."""

from collections import deque
from fractions import Fraction
from typing import TYPE_CHECKING, ClassVar, cast

import numpy as np

from wyoming_vibevoice.audio import Samples, to_pcm
from wyoming_vibevoice.audio.arrays import EMPTY, whole_blocks
from wyoming_vibevoice.errors import RequestError

if TYPE_CHECKING:
    from av import AudioCodecContext

FIXED_BITRATE = "a change of bitrate in mid-stream applies to opus and mp3"
_RATES = (8000, 11_025, 12_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000)
_MPEG1_KBITS = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_MPEG2_KBITS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_MP3_HISTORY_FRAMES = 12  # more than the encoder holds, and enough for a new one to settle
_AAC_LOWEST_BITRATE = 8000
_AAC_MOST_BITS_PER_SAMPLE = 6
_FLAC_FRAMES_PER_S = 50


def check_mp3(sample_rate: int, bitrate: int | None) -> None:
    _check_rate("mp3", sample_rate)
    kbits = _MPEG1_KBITS if sample_rate >= 32_000 else _MPEG2_KBITS
    allowed = [1000 * each for each in kbits if sample_rate >= 16_000 or each <= 64]
    if bitrate is not None and bitrate not in allowed:
        choices = ", ".join(map(str, allowed))
        raise RequestError(f"bitrate must be one of {choices} for mp3 at {sample_rate} Hz")


def check_aac(sample_rate: int, bitrate: int | None) -> None:
    _check_rate("aac", sample_rate)
    low, high = _AAC_LOWEST_BITRATE, _AAC_MOST_BITS_PER_SAMPLE * sample_rate
    if bitrate is not None and not low <= bitrate <= high:
        raise RequestError(f"bitrate must be from {low} to {high} for aac at {sample_rate} Hz")


def _check_rate(format: str, sample_rate: int) -> None:
    if sample_rate not in _RATES:
        choices = ", ".join(map(str, _RATES))
        raise RequestError(f"sample_rate must be one of {choices} for {format}")


def _usual_bitrate(sample_rate: int) -> int:
    return 96_000 if sample_rate >= 32_000 else 64_000 if sample_rate >= 16_000 else 32_000


class _FrameCodec:
    content_type: str
    _NAME: ClassVar[str]
    _SAMPLE_FORMAT: ClassVar[str] = "fltp"
    _DELAY: ClassVar[int] = 0  # samples that a decoder gives before the first that was pushed

    def __init__(self, sample_rate: int, **options: object) -> None:
        self._rate = sample_rate
        self._open(options)
        self._frame = self._codec.frame_size
        self._header = b""
        self._rest = EMPTY
        self._fed = self._sent = 0  # frames
        self._end = 0  # where in the decoded audio the last sample that was pushed will be

    def push(self, samples: Samples) -> bytes:
        joined = np.concatenate([self._rest, np.clip(samples, -1, 1)], dtype=np.float32)
        if len(samples):
            self._end = self._DELAY + self._fed * self._frame + len(joined)
        frames, self._rest = whole_blocks(joined, self._frame)
        header, self._header = self._header, b""
        return header + b"".join(map(self._feed, frames))

    def drain(self) -> bytes:
        data = b""
        while self._sent * self._frame < self._end:
            data += self._feed(np.pad(self._rest, (0, self._frame - len(self._rest))))
            self._rest = EMPTY
        return data

    def flush(self) -> bytes:
        data = self.push(EMPTY if self._end else np.zeros(self._frame, np.float32))
        if len(self._rest):
            data += self._feed(self._rest)
        return data + self._send(self._encode(None))

    def final_header(self) -> bytes:
        return b""

    def set_bitrate(self, bits: int) -> None:
        raise RequestError(FIXED_BITRATE)

    def _open(self, options: dict[str, object]) -> None:
        import av

        codec = cast("AudioCodecContext", av.CodecContext.create(self._NAME, "w"))
        codec.sample_rate, codec.time_base = self._rate, Fraction(1, self._rate)
        codec.layout, codec.format, codec.thread_count = "mono", self._SAMPLE_FORMAT, 1
        codec.options = {name: str(value) for name, value in options.items()}
        codec.open()
        self._codec = codec
        self._position = 0

    def _feed(self, samples: Samples) -> bytes:
        self._fed += 1
        return self._send(self._encode(samples))

    def _encode(self, samples: Samples | None) -> list[bytes]:
        import av

        frame = None
        if samples is not None:
            frame = av.AudioFrame(self._SAMPLE_FORMAT, "mono", len(samples))
            frame.planes[0].update(self._raw(samples))
            frame.sample_rate, frame.pts = self._rate, self._position
            self._position += len(samples)
        return [bytes(packet) for packet in self._codec.encode(frame) if packet.size]

    def _raw(self, samples: Samples) -> bytes:
        return samples.tobytes()

    def _send(self, packets: list[bytes]) -> bytes:
        self._sent += len(packets)
        return b"".join(packets)


class Mp3(_FrameCodec):
    """Without the bit reservoir no frame waits for the next, or needs the one before it."""

    content_type = "audio/mpeg"
    _NAME, _DELAY = "libmp3lame", 1105

    def __init__(self, sample_rate: int, bitrate: int | None) -> None:
        super().__init__(sample_rate, b=bitrate or _usual_bitrate(sample_rate), reservoir=0)
        self._history: deque[Samples] = deque(maxlen=_MP3_HISTORY_FRAMES)
        self._repeats = 0  # frames to come from a new encoder that the old one has given

    def set_bitrate(self, bits: int) -> None:
        """A new encoder starts a little way back, so that its frames overlap the old one's."""
        check_mp3(self._rate, bits)
        self._open({"b": bits, "reservoir": 0})
        self._repeats = self._sent - (self._fed - len(self._history))
        for samples in self._history:
            self._header += self._send(self._encode(samples))

    def _feed(self, samples: Samples) -> bytes:
        self._history.append(samples.copy())
        return super()._feed(samples)

    def _send(self, packets: list[bytes]) -> bytes:
        new = packets[self._repeats :]
        self._repeats -= len(packets) - len(new)
        return super()._send(new)


class Aac(_FrameCodec):
    content_type = "audio/aac"
    _NAME, _DELAY = "aac", 1024

    def __init__(self, sample_rate: int, bitrate: int | None) -> None:
        super().__init__(sample_rate, b=bitrate or _usual_bitrate(sample_rate), aac_coder="fast")
        rate_index = 11 - _RATES.index(sample_rate)
        # ADTS: sync and no CRC, the LC profile, the rate, one channel, a variable bitrate.
        self._adts = 0xFFF1 << 40 | 1 << 38 | rate_index << 34 | 1 << 30 | 0x7FF << 2

    def _send(self, packets: list[bytes]) -> bytes:
        return super()._send([(self._adts | (len(p) + 7) << 13).to_bytes(7) + p for p in packets])


class Flac(_FrameCodec):
    content_type = "audio/flac"
    _NAME, _SAMPLE_FORMAT = "flac", "s16"

    def __init__(self, sample_rate: int) -> None:
        super().__init__(sample_rate, frame_size=sample_rate // _FLAC_FRAMES_PER_S)
        self._info = self._codec.extradata or b""  # STREAMINFO, with no length or checksum
        self._header = self._header_for(0)

    def final_header(self) -> bytes:
        return self._header_for(self._position)

    def _header_for(self, samples: int) -> bytes:
        """The count is the 36 bits before the checksum's 128. Zero stands for "unknown"."""
        info = (int.from_bytes(self._info) | samples << 128).to_bytes(len(self._info))
        return b"fLaC\x80" + len(info).to_bytes(3) + info

    def _raw(self, samples: Samples) -> bytes:
        return to_pcm(samples)
