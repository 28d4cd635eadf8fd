"""What a reply tells its front door, between its chunks of audio."""

from dataclasses import dataclass

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.speech.report import Source


@dataclass(frozen=True)
class Voiced:
    """Who speaks from here on."""

    voice: Voice | None  # None for an apology, or a pinned take whose voice is gone
    source: Source


@dataclass(frozen=True)
class Sentence:
    index: int
    written: str
    spoken: str


@dataclass(frozen=True)
class Progress:
    """The audio so far holds the first `chars` characters of the client's text."""

    chars: int
    sentences: int
    faithful: bool
    waiting: bool  # for more text


@dataclass(frozen=True)
class Word:
    """The client's text from `start` to `end` is heard from that sample of the reply on."""

    text: str
    start: int
    end: int
    sample: int
    estimated: bool
    sentence: int  # its index


Event = Samples | Voiced | Sentence | Progress | Word
