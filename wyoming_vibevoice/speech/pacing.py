"""With an engine slower than real time, holds a sentence back until it can play through."""

import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing

import numpy as np

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples
from wyoming_vibevoice.engines import Boundary, Output
from wyoming_vibevoice.engines.request import Listener
from wyoming_vibevoice.speech.estimates import expected_s
from wyoming_vibevoice.speech.pool.rtf import TOO_SLOW
from wyoming_vibevoice.speech.segments import Segment
from wyoming_vibevoice.text import Piece

MAX_HOLD_S = 4.0  # of silence for the listener; some speakers give up after five
HOPELESS_HOLD_S = 2.0  # when no hold would be long enough
LENGTH_CAUTION = 1.15
SPEED_CAUTION = 1.05
_MARGIN_S = 0.3  # of audio: it comes in frames, and not evenly
_AUDIBLE_PEAK = 0.03


class TextSpan:
    """The text that an engine gets in one go: all the rest, or else a sentence."""

    def __init__(self, segment: Segment, start: int, *, one_sentence: bool) -> None:
        self.segment, self.start = segment, start
        self.end: int | None = None  # known once the engine has read that far
        self._one_sentence = one_sentence

    async def pieces(self) -> AsyncIterator[Piece]:
        place = self.start
        async for piece in self.segment.read(self.start):
            place += len(piece.text)
            if self._one_sentence and piece.ends_sentence:
                self.end = place if self.segment.stops_well_at(self.start, place) else None
            yield piece
            if self.end:
                return
        self.end = place

    @property
    def expected_s(self) -> float | None:
        return expected_s(self.segment.text(self.start, self.end)) if self.end else None


def lead_needed_s(remaining_s: float, factor: float, speed: float) -> float:
    """So that the last of the remaining audio is made before it is due."""
    behind_s = max(0.0, remaining_s) * max(0.0, SPEED_CAUTION * factor - 1 / speed)
    return behind_s + _MARGIN_S * factor


async def paced(
    outputs: AsyncGenerator[Output],
    length_s: Callable[[], float | None],
    factor: Callable[[], float],
    listener: Listener,
) -> AsyncGenerator[Output]:
    """Of one sentence, whose length is None while it is still being written."""
    held: list[Samples] = []
    silent_from = time.monotonic() + listener.lead_s(time.monotonic())

    def can_play_through() -> bool:
        now, length = time.monotonic(), length_s()
        hopeless = factor() * listener.speed > TOO_SLOW
        if now - silent_from >= (HOPELESS_HOLD_S if hopeless else MAX_HOLD_S):
            return True
        if length is None or not listener.held_s:
            return False
        remaining_s = LENGTH_CAUTION * length - listener.held_s
        return listener.lead_s(now) >= lead_needed_s(remaining_s, factor(), listener.speed)

    async with aclosing(outputs):
        try:
            async for output in outputs:
                if isinstance(output, Boundary):
                    last: list[Output] = [output]
                    break
                held.append(output)
                if listener.held_s or np.abs(output).max() >= _AUDIBLE_PEAK:  # else it gets trimmed
                    listener.held_s += len(output) / SAMPLE_RATE
                if can_play_through():
                    last = []
                    break
            else:
                last = []
        finally:
            listener.held_s = 0.0
        for output in [np.concatenate(held), *last] if held else last:
            yield output
        async for output in outputs:
            yield output
