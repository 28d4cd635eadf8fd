"""From the fragments a client sends to the pieces an engine reads. `preparer` is the way in."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Piece:
    """Whole words that later text cannot change. Pieces carry their own spaces, in front."""

    text: str
    ends_sentence: bool = False
    written_end: int = field(default=0, compare=False)  # of the sentence, in the client's text


@dataclass(frozen=True, slots=True)
class Pause:
    """Silence that the text asks for. It comes only between sentences."""

    seconds: float
