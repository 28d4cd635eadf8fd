"""From the fragments a client sends to the pieces an engine reads."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Piece:
    """Whole words that later text cannot change. Pieces carry their own spaces, in front."""

    text: str
    ends_sentence: bool = False
