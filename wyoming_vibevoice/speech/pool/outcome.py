"""How one try of an engine went. Health, speed and routing are derived from these."""

from dataclasses import dataclass
from typing import Literal

from wyoming_vibevoice.errors import SpeechError
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.speech.pool.rtf import STRAINED
from wyoming_vibevoice.speech.pool.state import EngineState

_BRIEF_S = 2.5

# "engine": it broke, was late on its own, or gave bad takes or audio that cannot be speech.
# "voice": that voice's file or download failed; the engine may be well.
# "load": it had no turn free, or was late while it spoke other replies.
Fault = Literal["engine", "voice", "load"]


@dataclass(frozen=True)
class Outcome:
    """Times leave out all waiting for a turn, for text and for the listener."""

    state: EngineState  # of the engine that was tried
    voice: Voice
    first_audio_s: float | None = None  # from when it had a sentence; None if no audio came
    spent_s: float = 0.0  # waiting for its audio, each sentence's first chunk included
    audio_s: float = 0.0
    at_once: int = 1  # replies that the engine spoke together, on average
    finished: bool = False  # it spoke all of its text. If not, and without a fault, it was stopped
    failure: Exception | None = None
    fault: Fault | None = None

    @property
    def cause(self) -> str:
        """For anyone to see. An unforeseen error's message could quote the text."""
        foreseen = isinstance(self.failure, SpeechError)
        words = str(self.failure) if foreseen else f"{type(self.failure).__name__}; see the log"
        return words.removeprefix(f"{self.state.engine.title}: ")

    @property
    def timing(self) -> tuple[int, float, float] | None:
        """The replies at once, the time spent and the audio, if they show the engine's speed."""
        if not (self.audio_s and self.at_once) or self.fault in ("engine", "voice"):
            return None
        spent_s = self.spent_s
        if self.state.steady:
            spent_s = max(0.0, spent_s - (self.first_audio_s or 0))
        elif STRAINED * self.audio_s < spent_s < _BRIEF_S:
            return None  # that is the delay of any request, and no listener minds it
        return self.at_once, spent_s, self.audio_s
