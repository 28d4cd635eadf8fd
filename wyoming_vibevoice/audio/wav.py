"""WAV headers for audio whose length is not known yet, which `wave` cannot write to a pipe."""

import struct

from wyoming_vibevoice.audio import SAMPLE_BYTES, SAMPLE_RATE

_UNKNOWN = 0xFFFFFFFF


def wav_header(pcm_bytes: int = _UNKNOWN, *, sample_rate: int = SAMPLE_RATE) -> bytes:
    return struct.pack(
        "<4sI4s 4sIHHIIHH 4sI",
        *(b"RIFF", min(36 + pcm_bytes, _UNKNOWN), b"WAVE"),
        *(b"fmt ", 16, 1, 1, sample_rate, sample_rate * SAMPLE_BYTES, SAMPLE_BYTES, 16),
        *(b"data", min(pcm_bytes, _UNKNOWN)),
    )
