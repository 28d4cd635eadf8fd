"""All that passes between the model's thread and its users. None of it changes once it is sent.

A `key` is the sender's number for one stream, and is never used again.
"""

import math
from typing import NamedTuple

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.model.loading.voice import VoicePrefix
from wyoming_vibevoice.model.network.solvers import Sampling
from wyoming_vibevoice.priority import Priority
from wyoming_vibevoice.text import Piece


class Start(NamedTuple):
    key: int
    voice: VoicePrefix
    seed: int | None
    sampling: Sampling
    priority: Priority = Priority.REPLY


class Text(NamedTuple):
    key: int
    piece: Piece


class EndText(NamedTuple):
    key: int


class ChangeSampling(NamedTuple):
    key: int
    sampling: Sampling


class Progress(NamedTuple):
    """Where a stream's listener stands. Trimming and speed make that differ from what was made."""

    key: int
    taken_samples: int = 0  # of the stream, in all
    dry_at: float = -math.inf  # when the audio that was sent to the listener runs out
    held_s: float = 0.0  # taken, but kept back from the listener for now
    speed: float = 1.0


class Cancel(NamedTuple):
    key: int


Message = Start | Text | EndText | ChangeSampling | Progress | Cancel


class PassageEnd(NamedTuple):
    chars: int  # of the text, spoken so far
    cut: bool = False  # the model did not end it


Delivery = Samples | PassageEnd | Exception | None  # the last two end the stream


class Handover(NamedTuple):
    """What one step gave, for all of its streams."""

    deliveries: list[tuple[int, Delivery]]  # each with its key
    fitting: int | None = None  # memory ran out, and only so many streams are known to fit
