"""How one try of an engine went. Health, speed and routing are derived from these."""

from dataclasses import dataclass
from typing import Literal

from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.speech.pool.state import EngineState

# "engine": it broke, was late on its own, or gave audio that cannot be speech.
# "voice": that voice's file or download, or its takes of that text; the engine may be well.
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
    held_up: bool = False  # by text or listener: it could work ahead, so the times flatter it
    finished: bool = False  # it spoke all of its text. If not, and without a fault, it was stopped
    failure: Exception | None = None
    fault: Fault | None = None
