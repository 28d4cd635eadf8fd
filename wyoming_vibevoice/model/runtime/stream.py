"""One reply inside the model: when it can make a frame, and when its passages end."""

import logging
import math
from collections.abc import Callable

import numpy as np

from wyoming_vibevoice.audio import FRAME_SAMPLES, SAMPLE_RATE, Samples
from wyoming_vibevoice.audio.playback import Playback
from wyoming_vibevoice.model.loading.voice import VoicePrefix
from wyoming_vibevoice.model.network.config import WINDOW_FRAMES
from wyoming_vibevoice.model.network.solvers import Sampling
from wyoming_vibevoice.model.runtime.generation import Generation, checked
from wyoming_vibevoice.model.runtime.listener import ListenerState
from wyoming_vibevoice.model.runtime.noise import Noise
from wyoming_vibevoice.model.runtime.passages import Passages
from wyoming_vibevoice.text import Piece

_LOGGER = logging.getLogger(__name__)

MAX_UNREAD_S = 2.0  # audio made ahead for a listener that does not take it
CLOSE_MARGIN_S = 0.25  # stop waiting for the next sentence this long before the listener runs dry
JOIN_WAIT_S = 0.25  # how long a sentence shorter than a window waits for a neighbour
BURST_GAP_S = 0.02  # text that is still pouring in has not paused, however late the listener is
FRAME_S = FRAME_SAMPLES / SAMPLE_RATE
QUIET_PEAK = 0.03
CAP_FRAMES = 32  # the end of speech can fail to fire, and the model then babbles for minutes
CAP_FRAMES_PER_TOKEN = 4
PASSAGE_POSITIONS = 3072  # in each of a slot's caches


class Stream:
    """Not thread-safe, but the batch may work on its generation while text is being added."""

    def __init__(
        self,
        tokenize: Callable[[str], list[int]],
        voice: VoicePrefix,
        sampling: Sampling,
        noise: Noise,
        listener: ListenerState | None = None,
    ) -> None:
        room = PASSAGE_POSITIONS - voice.upper.shape[3] - CAP_FRAMES
        self.passages = Passages(tokenize, max_tokens=room // (1 + CAP_FRAMES_PER_TOKEN))
        self.listener = listener or ListenerState()
        self.playback = Playback()
        self.unread_samples = 0
        self.slot = 0
        self.generation: Generation | None = None
        self._voice, self._sampling = voice, sampling
        self._noise = noise
        self._text_at = -math.inf
        self._text_was_read = False  # before the newest frame was ordered
        self._tail_from: int | None = None  # the first frame after the end of speech
        self._quiet = False

    def add_text(self, piece: Piece, now: float) -> None:
        self.passages.push(piece)
        self._text_at = now

    def end_text(self) -> None:
        self.passages.end_text()

    def note_read(self, frame: Samples) -> None:
        self.unread_samples -= len(frame)

    def lead_s(self, now: float) -> float:
        if self.listener.playback:  # trimming and speed make it differ from what was made here
            return self.listener.lead_s(now, self.unread_samples / SAMPLE_RATE)
        return self.playback.dry_at - now

    def is_starting(self, now: float) -> bool:
        """Its listener is between passages, with nothing left to hear."""
        return self.generation is None and self.lead_s(now) <= 0

    @property
    def held(self) -> int:
        return self.generation.held if self.generation else 0

    def needs_audio(self, now: float) -> bool:
        """Frames are held only if the listener could wait for one more at speaking pace."""
        return self._tail_from is not None or self.lead_s(now) < (self.held + 1) * FRAME_S

    def ready_at(self, now: float) -> float:
        """When a frame may be ordered, unless text, a read or the decoder makes that earlier."""
        self._note_the_end()
        if self.unread_samples >= MAX_UNREAD_S * SAMPLE_RATE:
            return math.inf
        if self.held and (self._tail_from is not None or self._overran):
            return math.inf
        if not self._between_windows or self.passages.prepare_window():
            return now
        if not self.passages.can_close:
            return math.inf
        patience_s = BURST_GAP_S if self.generation else JOIN_WAIT_S
        close_at = max(now + self.lead_s(now) - CLOSE_MARGIN_S, self._text_at + patience_s)
        if close_at <= now:
            self.passages.close_at_sentence_end()
        return close_at

    def order_frame(self) -> Generation:
        if self.generation is None:
            # Noise of its own, or frames made past the last passage's end would shift it.
            noise, self._noise = self._noise, self._noise.jumped()
            self.generation = Generation(self.slot, self._voice, noise)
        self._text_was_read = self.passages.all_read
        window = self.passages.take_window() if self._between_windows else []
        self.generation.order_frame(window, self._sampling)
        return self.generation

    def accept(self, frames: list[Samples], now: float) -> list[Samples]:
        """Of the frames just decoded, those that are to be heard."""
        assert self.generation
        self._note_the_end()
        index, heard = self.generation.decoded - len(frames), []
        for frame in frames:
            if self._tail_is_over(index):
                break
            heard.append(checked(frame))
            self.playback.add(len(frame), now)
            self.unread_samples += len(frame)
            index, self._quiet = index + 1, bool(np.abs(frame).max() < QUIET_PEAK)
        if self._tail_is_over(index):
            self._end_passage()
        elif self._overran:
            _LOGGER.warning("The model did not end a passage; cut it at %d frames", index)
            self._end_passage()
        return heard

    def _note_the_end(self) -> None:
        generation = self.generation
        if generation and generation.ended and self._text_was_read and self._tail_from is None:
            self._tail_from = generation.frames - 1

    def _tail_is_over(self, index: int) -> bool:
        # The classifier often fires before the sound has died; a further window invents words.
        in_tail = self._tail_from is not None and index >= self._tail_from
        return in_tail and (self._quiet or index % WINDOW_FRAMES == 0)

    def _end_passage(self) -> None:
        self.generation, self._tail_from = None, None
        self.passages.begin_next()

    @property
    def _between_windows(self) -> bool:
        return self.generation is None or self.generation.frames % WINDOW_FRAMES == 0

    @property
    def _overran(self) -> bool:
        assert self.generation
        cap = CAP_FRAMES + CAP_FRAMES_PER_TOKEN * self.generation.tokens
        return self.generation.frames >= cap or not self.generation.fits(PASSAGE_POSITIONS)
