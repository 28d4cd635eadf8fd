"""Turns the parts of one reply, whichever engines made them, into one stream in one format.

Speed and rate change first. Each part is then trimmed and faded as it will be heard, silences have
exactly their stated length, and nothing comes after the limiter that could overshoot.
"""

import math
from collections.abc import Iterator

import numpy as np

from wyoming_vibevoice.audio import FRAME_SAMPLES, SAMPLE_RATE, Samples
from wyoming_vibevoice.audio.arrays import EMPTY, bounded, joined
from wyoming_vibevoice.audio.compressor import Compressor
from wyoming_vibevoice.audio.joins import Joiner
from wyoming_vibevoice.audio.leveler import REFERENCE_LUFS
from wyoming_vibevoice.audio.limiter import Limiter
from wyoming_vibevoice.audio.placement import Placement
from wyoming_vibevoice.audio.resampler import Resampler
from wyoming_vibevoice.audio.tempo import Tempo
from wyoming_vibevoice.audio.trim import NoTrimmer, Trimmer
from wyoming_vibevoice.settings import Sound

_SOUND_BLOCK = 3 * FRAME_SAMPLES


class Chain:
    """Takes 24 kHz audio, levelled to `REFERENCE_LUFS` unless `sound.loudness` is None."""

    def __init__(self, sound: Sound) -> None:
        self._sound, rate = sound, sound.sample_rate
        self.placement = Placement(0, rate, sound.speed)  # of the latest part
        self._given = 0  # samples
        self._tempo = Tempo(sound.speed)
        self._resampler = Resampler(SAMPLE_RATE, rate)
        self._trimmer: Trimmer | NoTrimmer | None = None  # of the open part
        self._compressor = Compressor(rate) if sound.compress else None
        gain_db = 0 if sound.loudness is None else sound.loudness - REFERENCE_LUFS
        self._gain = math.pow(10, gain_db / 20)
        self._volume = 1.0
        self._joiner = Joiner(rate, sound.crossfade_ms, sound.sentence_gap_ms)
        self._limiter = Limiter(rate)
        self._spoke = False
        self._gap_due = False
        self._gap_given = 0  # samples of it, which a pause that follows takes as its own

    def push(self, samples: Samples) -> Samples:
        """More of the current part, or the start of the next."""
        if not len(samples):
            return EMPTY
        gap, self._gap_given = self.gap(), 0
        if self._trimmer is None:
            self._trimmer = Trimmer(self._sound.sample_rate) if self._sound.trim else NoTrimmer()
            lead_in = 0 if self._spoke else len(self._silence(self._sound.lead_in_ms / 1000))
            self.placement = self.placement.next(self._given + lead_in)
        self.placement.pushed += len(samples)
        shaped = self._shape(self._trimmer, self._tempo.push(bounded(samples)))
        return joined(gap, self._lead_in(self._limiter.push(shaped)))

    def end_part(self) -> Samples:
        """Releases the part, but for what the next one will overlap. It may end in mid-word."""
        trimmer, self._trimmer = self._trimmer, None
        if trimmer is None:
            return EMPTY
        shaped = self._shape(trimmer, self._tempo.flush(), last=True)
        ready = self._limiter.push(np.concatenate([shaped, self._joiner.end_part()]))
        if not self._joiner.holding:
            ready = np.concatenate([ready, self._limiter.flush()])
        return self._lead_in(ready)

    def gap(self) -> Samples:
        """The gap after an ended part, ahead of the `push` that would otherwise bring it."""
        if self._trimmer or self._joiner.holding or not self._gap_due:
            return EMPTY
        gap = self._silence(self._sound.sentence_gap_ms / 1000)
        self._gap_due, self._gap_given = False, len(gap)
        self._given += len(gap)
        return gap

    def pause(self, seconds: float) -> Samples:
        """Releases everything, then gives silence in place of the gap. With 0, the gap stays."""
        ready = self._release()
        if seconds <= 0:
            return ready
        silence = self._silence(seconds)[self._gap_given :]
        self._gap_due, self._gap_given = False, 0
        self._given += len(silence)
        return np.concatenate([ready, silence])

    def sound(self, samples: Samples, volume: float) -> Iterator[Samples]:
        """Releases everything, then gives that audio at its own speed, and uncut. A gap follows."""
        ready = self._release()
        yield joined(ready, self.gap())
        resampler = Resampler(SAMPLE_RATE, self._sound.sample_rate)
        gain, limiter = self._gain * volume, self._limiter
        for start in range(0, len(samples), _SOUND_BLOCK):
            block = resampler.push(samples[start : start + _SOUND_BLOCK])
            yield self._lead_in(limiter.push(gain * block))
        self._gap_due, self._gap_given = True, 0
        yield self._lead_in(joined(limiter.push(gain * resampler.flush()), limiter.flush()))

    def go_on_after(self, words: str) -> None:
        """If they end in mid-sentence, the next part follows them without a gap."""
        self._gap_due &= not words[-1:].isalnum()

    def flush(self) -> Samples:
        ready = self._release()
        tail_ms = self._sound.tail_ms if self._spoke else 0
        return np.concatenate([ready, self._silence(tail_ms / 1000)])

    def set_speed(self, speed: float) -> None:
        self._tempo.set_speed(speed)
        self.placement.set_speed(speed)

    def set_volume(self, volume: float) -> None:
        """It comes after trimming and compression, which would undo it, and before the limiter."""
        self._volume = volume

    def _shape(self, trimmer: Trimmer | NoTrimmer, samples: Samples, last: bool = False) -> Samples:
        samples = self._resampler.push(samples)
        if last:
            samples = np.concatenate([samples, self._resampler.flush()])
        samples = trimmer.push(samples)
        if not len(samples):
            return EMPTY
        self._gap_due = True
        self.placement.trimmed = trimmer.dropped
        self.placement.length += len(samples)
        if self._compressor:
            samples = self._compressor.push(samples)
        samples = samples * (self._gain * self._volume)
        return self._joiner.push(samples, trimmer.quiet_start, trimmer.quiet_end)

    def _release(self) -> Samples:
        ended = self.end_part()
        rest = np.concatenate([self._limiter.push(self._joiner.flush()), self._limiter.flush()])
        return np.concatenate([ended, self._lead_in(rest)])

    def _lead_in(self, ready: Samples) -> Samples:
        if len(ready) and not self._spoke:
            self._spoke = True
            ready = np.concatenate([self._silence(self._sound.lead_in_ms / 1000), ready])
        self._given += len(ready)
        return ready

    def _silence(self, seconds: float) -> Samples:
        return np.zeros(round(seconds * self._sound.sample_rate), np.float32)
