"""Matches the progress that another instance of ours reports with the sentences it was sent."""

import re
from collections import deque
from typing import Any

from wyoming_vibevoice.engines import Boundary
from wyoming_vibevoice.text import Piece

_UP_TO_LAST_WORD = re.compile(r".*\w", re.DOTALL)


class Progress:
    """Counts two texts: ours, and the one sent, which has its spaces in other places."""

    def __init__(self) -> None:
        self.faithful = True
        self._chars = 0
        self._sent = 0
        self._last_word_end = 0  # in the text sent
        self._spaced = True  # that text ends in a space, or is empty
        self._ends: deque[tuple[int, int]] = deque()  # of each sentence: last word sent, our count

    def to_send(self, piece: Piece) -> str:
        """A sentence's end gets its space at once, so that the other side need not wait for it."""
        text = piece.text.lstrip() if self._spaced else piece.text
        text += " " * piece.ends_sentence
        if words := _UP_TO_LAST_WORD.match(text):
            self._last_word_end = self._sent + words.end()
        self._chars += len(piece.text)
        self._sent += len(text)
        self._spaced = text[-1].isspace() if text else self._spaced
        if piece.ends_sentence:
            self._ends.append((self._last_word_end, self._chars))
        return text

    def reported(self, data: dict[str, Any]) -> Boundary | None:
        """The last sentence end that a `synthesize-progress` event newly passes."""
        # It stays false, since the other side's sentences need not be ours.
        self.faithful &= data.get("faithful") is not False
        spoken, chars = data.get("chars"), None
        while self._ends and type(spoken) is int and self._ends[0][0] <= spoken:
            chars = self._ends.popleft()[1]
        return None if chars is None else Boundary(chars, self.faithful)
