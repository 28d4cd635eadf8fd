"""One reply inside the model: when it can take a step, and when its passages end."""

import logging
import math
from collections.abc import Callable

import numpy as np

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples
from wyoming_vibevoice.audio.playback import Playback
from wyoming_vibevoice.model.generation import Generation
from wyoming_vibevoice.model.passages import WINDOW_FRAMES, WINDOW_TOKENS, Passages
from wyoming_vibevoice.text import Piece

_LOGGER = logging.getLogger(__name__)

MAX_UNREAD_S = 2.0  # audio made ahead for a listener that does not take it
CLOSE_MARGIN_S = 0.25  # stop waiting for the next sentence this long before the listener runs dry
JOIN_WAIT_S = 0.25  # how long a sentence shorter than a window waits for a neighbour
BURST_GAP_S = 0.02  # text that is still pouring in has not paused, however late the listener is
GROUP_FRAMES = 3  # decoded together, which reads the decoder's weights once for all
FRAME_S = 3200 / SAMPLE_RATE
QUIET_PEAK = 0.03
CAP_FRAMES = 32  # the end of speech can fail to fire, and the model then babbles for minutes
CAP_FRAMES_PER_TOKEN = 4


class Stream:
    """Not thread-safe, except that `step` may run while text and reads are being added."""

    def __init__(self, passages: Passages, new_generation: Callable[[], Generation]) -> None:
        self.passages = passages
        self.playback = Playback()
        self.unread_samples = 0
        self._new_generation = new_generation
        self._generation: Generation | None = None
        self._text_at = -math.inf
        self._speech_ended = False
        self._quiet = False

    def add_text(self, piece: Piece, now: float) -> None:
        self.passages.push(piece)
        self._text_at = now

    def ready_at(self, now: float) -> float:
        """When `step` may run, unless text or a read makes that earlier."""
        if self.unread_samples >= MAX_UNREAD_S * SAMPLE_RATE:
            return math.inf
        if not self._between_windows or self.passages.prepare_window():
            return now
        if not self.passages.can_close:
            return math.inf
        patience_s = BURST_GAP_S if self._generation else JOIN_WAIT_S
        close_at = max(self.playback.dry_at - CLOSE_MARGIN_S, self._text_at + patience_s)
        if close_at <= now:
            self.passages.close_at_sentence_end()
        return close_at

    def step(self, now: float) -> list[Samples]:
        """Make one frame, or end a passage. Returns the frames that are ready to be heard."""
        generation = self._generation = self._generation or self._new_generation()
        text_was_read = self.passages.all_read
        window = self.passages.take_window() if self._between_windows else []
        self._speech_ended |= generation.advance(window) and text_was_read
        frames = self._decode(generation) if self._speech_ended else []
        if self._tail_is_over or self._overran(generation):
            frames += self._decode(generation)
            self._generation, self._speech_ended = None, False
            self.passages.begin_next()
            return frames
        generation.sample()
        held = len(generation.undecoded)
        # A group grows only if the listener could wait for all of it to be made at speaking pace.
        can_wait = self.playback.dry_at - now >= (held + 1) * FRAME_S
        if self._between_windows or held >= GROUP_FRAMES or not can_wait:
            frames += self._decode(generation)
        return frames

    @property
    def _between_windows(self) -> bool:
        return self._generation is None or self._generation.frames % WINDOW_FRAMES == 0

    @property
    def _tail_is_over(self) -> bool:
        # The classifier often fires before the sound has died; a further window invents words.
        return self._speech_ended and (self._quiet or self._between_windows)

    def _overran(self, generation: Generation) -> bool:
        cap = CAP_FRAMES + CAP_FRAMES_PER_TOKEN * self.passages.tokens_read
        if generation.frames < cap and generation.free_positions > WINDOW_TOKENS:
            return False
        _LOGGER.warning("The model did not end a passage; cut it at %d frames", generation.frames)
        return True

    def _decode(self, generation: Generation) -> list[Samples]:
        frames = generation.decode()
        if frames:
            self._quiet = bool(np.abs(frames[-1]).max() < QUIET_PEAK)
        return frames
