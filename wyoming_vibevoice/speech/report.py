"""How a reply went, for its client, the log and the metrics."""

import logging
import math
import secrets
import time
from dataclasses import dataclass, field
from typing import Literal

from wyoming_vibevoice.audio.playback import Playback
from wyoming_vibevoice.priority import Priority
from wyoming_vibevoice.speech.feed import TextFeed

_LOGGER = logging.getLogger(__name__)

_UNHINDERED = 0.05  # of a reply's length may be spent on its reader, for its RTF to count

Source = Literal["made", "shared", "stored", "apology"]


@dataclass
class Report:
    """It is filled in as the reply goes. Times count from the reply's first words."""

    door: str
    priority: Priority
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    outcome: str = "cancelled"  # or "done", "busy", or an error's code
    chars: int = 0
    text: str = field(default="", repr=False)  # private; its first few hundred characters
    engine: str | None = None  # that spoke last
    voice: str | None = None
    wanted_voice: str | None = None  # which would have, without a fallback
    source: Source | None = None
    fell_back: bool = False  # some of it was not in the voice that was wanted
    missed: set[str] = field(default_factory=set)  # the names of the voices that others spoke for
    remote_voices: dict[str, bool] = field(default_factory=dict)  # whether each was faithful
    first_audio_s: float | None = None
    audio_s: float = 0.0
    total_s: float = 0.0
    rtf: float | None = None  # known only if it was made here and never waited for text or reader
    stalls: int = 0  # times that a listener who plays audio as it comes had none
    stalled_s: float = 0.0
    jitter_s: float | None = None  # the standard deviation of the time between chunks
    backpressure_s: float = 0.0  # spent waiting for the listener to read

    def __str__(self) -> str:
        words = f"Reply {self.id} ({self.door}) {self.outcome}: {self.chars} characters"
        if self.voice:
            words += f" as {self.voice} ({self.engine}, {self.source})"
        elif self.source == "apology":
            words += " (apology)"
        if self.first_audio_s is not None:
            words += f", first audio {1000 * self.first_audio_s:.0f} ms"
            words += f", {self.audio_s:.1f} s of audio in {self.total_s:.1f} s"
        return words + (f", stalled {self.stalled_s:.2f} s" if self.stalls else "")


class Stopwatch:
    """Follows one listener, and keeps the times of its report."""

    def __init__(self, report: Report, feed: TextFeed, sample_rate: int) -> None:
        self.playback = Playback()
        self.samples = 0
        self.had_sounds = False  # which cost no time to make
        self._report, self._feed, self._sample_rate = report, feed, sample_rate
        self._started_at = 0.0
        self._had_its_text = False
        self._gaps = self._gaps_s = self._gaps_squared = 0.0

    def start(self) -> None:
        self._started_at = time.monotonic()

    def chunk(self, samples: int, now: float) -> None:
        report, playback = self._report, self.playback
        if self.samples:
            self._gaps += 1
            self._gaps_s += now - playback.fed_at
            self._gaps_squared += (now - playback.fed_at) ** 2
        else:
            report.first_audio_s, self._had_its_text = now - self._began_at, self._feed.ended
        playback.add(samples, now, self._sample_rate)
        self.samples += samples
        report.stalls += playback.stalled_s > report.stalled_s
        report.audio_s, report.stalled_s = self.samples / self._sample_rate, playback.stalled_s
        _LOGGER.debug(
            "Reply %s: %d samples, %.3f s ahead", report.id, samples, playback.dry_at - now
        )

    def stop(self) -> None:
        report = self._report
        report.total_s = time.monotonic() - self._began_at
        if self._gaps:
            variance = self._gaps_squared / self._gaps - (self._gaps_s / self._gaps) ** 2
            report.jitter_s = math.sqrt(max(0.0, variance))
        unhindered = self._had_its_text and report.backpressure_s <= _UNHINDERED * report.audio_s
        if (
            (report.outcome, report.source) == ("done", "made")
            and unhindered
            and not self.had_sounds
        ):
            report.rtf = report.total_s / report.audio_s

    @property
    def _began_at(self) -> float:
        return max(self._started_at, self._feed.began_at or 0.0)
