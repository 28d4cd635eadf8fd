"""From the fragments a client sends to the pieces an engine reads. `preparer` is the way in."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the `text` command starts quickly without it
    import numpy as np
    from numpy.typing import NDArray

Span = tuple[int, int]  # the start and the end of something in the client's text
Cue = tuple[int, str]  # a place in a text, and the name of a cue there, such as "laugh"


@dataclass(frozen=True, slots=True)
class Style:
    """How words are spoken, against what their request says. A change ends the sentence."""

    voice: str | None = None
    language: str | None = None
    rate: float = 1.0
    volume: float = 1.0
    borrowed: bool = False  # nobody asked for the voice: it only has the words' script
    # What the presets in <voice> tags have set, which `rate` and `volume` include.
    preset_speed: float | None = field(default=None, compare=False)
    preset_db: float | None = field(default=None, compare=False)

    @property
    def speaker(self) -> tuple[str | None, str | None]:
        return self.voice, self.language


PLAIN = Style()


@dataclass(frozen=True, slots=True)
class Piece:
    """Whole words that later text cannot change. Pieces carry their own spaces, in front."""

    text: str
    ends_sentence: bool = False
    written_end: int = field(default=0, compare=False)  # of the sentence, in the client's text
    style: Style = PLAIN
    # What its letters were read from. All pieces of one reading, such as a date's, share that.
    written: tuple[Span, ...] = field(default=(), compare=False)
    # Those behind the last sentence before a pause or the end come in a piece without text.
    cues: tuple[Cue, ...] = ()


@dataclass(frozen=True, slots=True)
class Pause:
    """Silence or a sound that the text asks for. It comes only between sentences."""

    seconds: float
    sound: "NDArray[np.float32] | None" = field(default=None, compare=False)  # first; at 24 kHz
    volume: float = 1.0  # of the sound
