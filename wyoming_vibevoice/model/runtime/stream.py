"""One reply inside the model: when it can make a frame, and when its passages end."""

import logging
import math
from collections.abc import Callable

import numpy as np

from wyoming_vibevoice.audio import FRAME_SAMPLES, SAMPLE_RATE, Samples
from wyoming_vibevoice.audio.trim import SPEECH_PEAK
from wyoming_vibevoice.model.network.config import WINDOW_FRAMES
from wyoming_vibevoice.model.runtime.generation import Generation, checked
from wyoming_vibevoice.model.runtime.messages import (
    ChangeSampling,
    EndText,
    PassageEnd,
    Progress,
    Start,
    Text,
)
from wyoming_vibevoice.model.runtime.noise import Noise
from wyoming_vibevoice.model.runtime.passages import Passages

_LOGGER = logging.getLogger(__name__)

MAX_UNREAD_S = 2.0  # audio made ahead for a listener that does not take it
CLOSE_MARGIN_S = 0.25  # stop waiting for the next sentence this long before the listener runs dry
JOIN_WAIT_S = 0.25  # how long a sentence shorter than a window waits for a neighbour
BURST_GAP_S = 0.02  # text that is still pouring in has not paused, however late the listener is
FRAME_S = FRAME_SAMPLES / SAMPLE_RATE
SILENT_FRAMES = 3  # speech seldom starts before the last of these, so they are decoded in one pass
TAIL_FRAMES = 2  # at most, after the end of speech; more may invent words
_FRAME_END, _DYING_PEAK = FRAME_SAMPLES // 4, 0.01  # well over the peaks of the room noise
CAP_FRAMES = 32  # the end of speech can fail to fire, and the model then babbles for minutes
CAP_FRAMES_PER_TOKEN = 4
PASSAGE_POSITIONS = 3072  # in each of a slot's caches


class Stream:
    """It belongs to the model's thread."""

    def __init__(
        self,
        start: Start,
        slot: int,
        noise: Noise,
        tokenize: Callable[[str], list[int]],
        starts_silent: bool = False,
    ) -> None:
        """`starts_silent` is what is expected of a passage, and then what the last one did."""
        room = PASSAGE_POSITIONS - start.voice.upper.shape[3] - CAP_FRAMES
        self.passages = Passages(tokenize, max_tokens=room // (1 + CAP_FRAMES_PER_TOKEN))
        self.key, self.slot = start.key, slot
        self.priority, self.sampling = start.priority, start.sampling
        self.lead_s = 0.0  # when it was last measured
        self.timer_at = math.inf  # when the runner looks at it again, unless a message comes
        self.generation: Generation | None = None
        self.starts_silent = starts_silent
        self.speaking = False  # its passage is past the leading silence
        self._voice, self._noise = start.voice, noise
        self._progress = Progress(start.key)
        self._given_samples = 0
        self._trimmed_samples = 0  # where the last leading silence ends, which is no lead
        self._text_at = -math.inf
        self._text_was_read = False  # before the newest frame was ordered
        self._tail_from: int | None = None  # the first frame after the end of speech

    def update(self, message: Progress | Text | EndText | ChangeSampling, now: float) -> None:
        if isinstance(message, Progress):
            self._progress = message
        elif isinstance(message, Text):
            self.passages.push(message.piece)
            self._text_at = now
        elif isinstance(message, EndText):
            self.passages.end_text()
        else:
            self.sampling = message.sampling

    def measure_lead(self, now: float) -> None:
        """How long the listener could play on if nothing more were made."""
        _, taken_samples, dry_at, held_s, speed = self._progress
        unread_s = (self._given_samples - max(taken_samples, self._trimmed_samples)) / SAMPLE_RATE
        self.lead_s = (dry_at - now if dry_at > now else 0.0) + (held_s + unread_s) / speed

    @property
    def is_starting(self) -> bool:
        """Its listener is between passages, with nothing left to hear."""
        return self.generation is None and self.lead_s <= 0

    @property
    def held(self) -> int:
        return self.generation.held if self.generation else 0

    def needs_audio(self, spent_s: float) -> bool:
        """Frames are held only if the listener could wait for one more at speaking pace."""
        if self._tail_from is not None:
            return True
        if self.starts_silent and self.generation and self.generation.frames < SILENT_FRAMES:
            return False
        return self.lead_s - spent_s < (self.held + 1) * FRAME_S

    def ready_at(self, now: float) -> float:
        """When a frame may be ordered, unless text, a read or the decoder makes that earlier."""
        self._note_the_end()
        if self._given_samples - self._progress.taken_samples >= MAX_UNREAD_S * SAMPLE_RATE:
            return math.inf
        if self.held and (self._tail_from is not None or self._overran):
            return math.inf
        if not self._between_windows or self.passages.prepare_window():
            return now
        if not self.passages.can_close:
            return math.inf
        patience_s = BURST_GAP_S if self.generation else JOIN_WAIT_S
        close_at = max(now + self.lead_s - CLOSE_MARGIN_S, self._text_at + patience_s)
        if close_at <= now:
            self.passages.close_at_sentence_end()
        return close_at

    def order_frame(self) -> Generation:
        if self.generation is None:
            if self.passages.chars_before:  # or frames past the last passage's end would shift it
                self._noise = self._noise.jumped()
            self.generation = Generation(self.slot, self._voice, self._noise)
        self._text_was_read = self.passages.all_read
        window = self.passages.take_window() if self._between_windows else []
        self.generation.order_frame(window, self.sampling)
        return self.generation

    def accept(self, frames: Samples, peaks: list[float]) -> list[Samples | PassageEnd]:
        """Of the frames just decoded, a row each, those that are to be heard."""
        assert self.generation
        self._note_the_end()
        first = index = self.generation.decoded - len(peaks)
        heard, ended = list[Samples](), False
        for frame, peak in zip(frames, peaks, strict=True):
            # A copy, or one slow listener would keep the audio of whole steps in memory.
            heard.append(frame.copy() if math.isfinite(peak) else checked(frame))
            self._given_samples += len(frame)
            self.speaking |= peak >= SPEECH_PEAK
            if not self.speaking:
                self._trimmed_samples = self._given_samples
            index += 1
            if ended := self._ends_with(frame, index):
                break
        if not first:
            self.starts_silent = peaks[0] < SPEECH_PEAK
            if self.starts_silent:  # or all but the first would seem to have taken no time
                heard = [np.concatenate(heard)]
        if not ended:
            if not self._overran:
                return [*heard]
            _LOGGER.warning("VibeVoice went on far longer than its text, so it was cut off")
        self.generation, self._tail_from, self.speaking = None, None, False
        self.passages.begin_next()
        return [*heard, PassageEnd(self.passages.chars_before, cut=not ended)]

    def _note_the_end(self) -> None:
        generation = self.generation
        if generation and generation.ended and self._text_was_read and self._tail_from is None:
            self._tail_from = generation.frames - 1

    def _ends_with(self, frame: Samples, frames: int) -> bool:
        """The classifier often fires a frame early, even in the silence before a final "t"."""
        if self._tail_from is None or frames <= self._tail_from:
            return False
        sounding = np.abs(frame[-_FRAME_END:]).max() >= _DYING_PEAK
        return not sounding or frames >= self._tail_from + TAIL_FRAMES

    @property
    def _between_windows(self) -> bool:
        return self.generation is None or self.generation.frames % WINDOW_FRAMES == 0

    @property
    def _overran(self) -> bool:
        assert self.generation
        cap = CAP_FRAMES + CAP_FRAMES_PER_TOKEN * self.generation.tokens
        return self.generation.frames >= cap or not self.generation.fits(PASSAGE_POSITIONS)
