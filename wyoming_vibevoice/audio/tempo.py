"""Changes speed at the same pitch, with FFmpeg's atempo."""

import importlib.util
from contextlib import suppress
from fractions import Fraction

import numpy as np

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples
from wyoming_vibevoice.audio.arrays import EMPTY, whole_blocks
from wyoming_vibevoice.errors import SettingsError

_SLOWEST, _FASTEST = 0.5, 2.0
_SLICE = 320  # atempo answers in pieces as long as those it is fed, so long ones come out late


class Tempo:
    """Does nothing, and needs no FFmpeg, for a part that stays at speed 1."""

    def __init__(self, speed: float) -> None:
        self._filter: _Atempo | None = None
        self.set_speed(speed)

    def set_speed(self, speed: float) -> None:
        if not _SLOWEST <= speed <= _FASTEST:
            raise SettingsError(f"speed must be from {_SLOWEST:g} to {_FASTEST:g}, not {speed:g}")
        if speed != 1:
            if not importlib.util.find_spec("av"):
                raise SettingsError("a speed other than 1 needs PyAV; install the [codecs] extra")
            importlib.import_module("av.filter")  # now, since a caller can do this on a thread
        self._speed = speed
        if self._filter:
            self._filter.set_speed(speed)

    def push(self, samples: Samples) -> Samples:
        if not self._filter and self._speed != 1:
            self._filter = _Atempo(self._speed)
        return self._filter.push(samples) if self._filter else samples

    def flush(self) -> Samples:
        ending, self._filter = self._filter, None
        return ending.flush() if ending else EMPTY


class _Atempo:
    def __init__(self, speed: float) -> None:
        import av.filter

        self._graph = av.filter.Graph()
        self._graph.threads = 1
        source = self._graph.add_abuffer(
            format="flt", sample_rate=SAMPLE_RATE, layout="mono", time_base=Fraction(1, SAMPLE_RATE)
        )
        self._atempo = self._graph.add("atempo", str(speed))
        self._graph.link_nodes(source, self._atempo, self._graph.add("abuffersink")).configure()
        self._rest = EMPTY

    def set_speed(self, speed: float) -> None:
        self._atempo.process_command("tempo", str(speed))

    def push(self, samples: Samples) -> Samples:
        slices, self._rest = whole_blocks(np.concatenate([self._rest, samples]), _SLICE)
        for samples in slices:
            self._feed(samples)
        return self._ready()

    def flush(self) -> Samples:
        if len(self._rest):
            self._feed(self._rest)
        self._graph.push(None)
        return self._ready()

    def _feed(self, samples: Samples) -> None:
        import av

        frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.sample_rate = SAMPLE_RATE
        self._graph.push(frame)

    def _ready(self) -> Samples:
        pieces = [EMPTY]
        with suppress(BlockingIOError, EOFError):
            while True:
                pieces.append(np.asarray(self._graph.pull().to_ndarray()[0], np.float32))
        return np.concatenate(pieces)
