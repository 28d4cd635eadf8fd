"""From another server's raw audio, cut anywhere, to our samples."""

from dataclasses import dataclass

import numpy as np

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples
from wyoming_vibevoice.audio.resampler import Resampler
from wyoming_vibevoice.engines.remote.faults import Fault

RATES = range(4_000, 384_001)
CHANNELS = range(1, 9)


@dataclass(frozen=True)
class Format:
    """Little-endian, and unsigned if one byte wide, as in a WAV file."""

    rate: int
    width: int  # in bytes
    channels: int
    floating: bool = False

    def __post_init__(self) -> None:
        widths = (4, 8) if self.floating else (1, 2, 3, 4)
        whole = all(type(number) is int for number in (self.rate, self.width, self.channels))
        if not (
            whole and self.rate in RATES and self.width in widths and self.channels in CHANNELS
        ):
            raise Fault(
                "its audio format cannot be played",
                f"rate {self.rate}, width {self.width}, channels {self.channels}",
            )


class PcmDecoder:
    def __init__(self) -> None:
        self._format: Format | None = None
        self._resampler = Resampler(SAMPLE_RATE, SAMPLE_RATE)
        self._rest = b""  # less than a frame

    def push(self, pcm: bytes, form: Format) -> Samples:
        if form is not self._format and form != self._format:
            earlier = self.flush()
            self._format, self._resampler = form, Resampler(form.rate, SAMPLE_RATE)
            return np.concatenate([earlier, self.push(pcm, form)])
        pcm = self._rest + pcm
        whole = len(pcm) - len(pcm) % (form.width * form.channels)
        self._rest = pcm[whole:]
        return self._resampler.push(_mono(pcm[:whole], form))

    def flush(self) -> Samples:
        """What the resampler still holds. More may be pushed afterwards."""
        self._rest = b""
        return self._resampler.flush()


def _mono(pcm: bytes, form: Format) -> Samples:
    if form.floating:
        values = np.frombuffer(pcm, f"<f{form.width}")
        if not np.isfinite(values).all():
            raise Fault("it sent samples that are not numbers")
        values = np.clip(values, -1, 1)
    elif form.width == 2:
        values = np.frombuffer(pcm, "<i2") * np.float32(2**-15)
    elif form.width == 1:
        values = np.frombuffer(pcm, np.uint8) / 128 - 1
    else:
        # As the high bytes of 32-bit numbers, because numpy has none of 24 bits.
        wide = np.zeros((len(pcm) // form.width, 4), np.uint8)
        wide[:, 4 - form.width :] = np.frombuffer(pcm, np.uint8).reshape(-1, form.width)
        values = wide.view("<i4").ravel() / 2**31
    if form.channels > 1:
        values = values.reshape(-1, form.channels).mean(axis=1)
    return values.astype(np.float32, copy=False)
