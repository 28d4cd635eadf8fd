"""Follows a listener who plays audio as soon as it arrives, as Home Assistant's speakers do."""

import math
from dataclasses import dataclass

from wyoming_vibevoice.audio import SAMPLE_RATE


@dataclass(slots=True)
class Playback:
    dry_at: float = -math.inf  # when the audio sent so far runs out
    fed_at: float = -math.inf  # when it last took some
    stalled_s: float = 0.0  # time spent with nothing to play, after the first audio

    def add(self, samples: int, now: float, sample_rate: int = SAMPLE_RATE) -> None:
        if -math.inf < self.dry_at < now:
            self.stalled_s += now - self.dry_at
        self.fed_at = now
        self.dry_at = max(self.dry_at, now) + samples / sample_rate
