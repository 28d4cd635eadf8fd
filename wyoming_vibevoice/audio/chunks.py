"""Cuts a reply into the pieces that are sent."""

from wyoming_vibevoice.audio import FRAME_SAMPLES, SAMPLE_RATE, Samples
from wyoming_vibevoice.audio.arrays import EMPTY, joined, whole_blocks
from wyoming_vibevoice.settings import Sound


class Chunker:
    """Pieces of exactly `chunk_ms`; without that, whatever is ready, a frame at most at a time."""

    def __init__(self, sound: Sound) -> None:
        self._exact = sound.chunk_ms is not None
        if sound.chunk_ms is None:
            self._length = FRAME_SAMPLES * sound.sample_rate // SAMPLE_RATE
        else:
            self._length = round(sound.chunk_ms * sound.sample_rate / 1000)
        self._rest = EMPTY

    def push(self, samples: Samples) -> list[Samples]:
        if not self._exact:
            return [samples[at : at + self._length] for at in range(0, len(samples), self._length)]
        chunks, self._rest = whole_blocks(joined(self._rest, samples), self._length)
        return list(chunks)

    def flush(self) -> list[Samples]:
        rest, self._rest = self._rest, EMPTY
        return [rest] if len(rest) else []
