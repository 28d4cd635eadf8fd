"""Deals a reply's text out to the model: windows of tokens, grouped into passages.

A passage is one generation from the voice's prefix. A short window tells the model that its text
is over, so only a closed passage may give one.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from wyoming_vibevoice.model.loading.tokenizer import END_OF_TEXT, split_open, split_settled
from wyoming_vibevoice.model.network.config import WINDOW_TOKENS
from wyoming_vibevoice.text import Piece

PASSAGE_TOKENS = 200  # a passage closes at the first sentence end past this: about a minute
SHORT_WORDS = 3  # the model is unstable on so few, so a text's last words stay with the rest


@dataclass
class _SentenceEnd:
    """A place that the model has not read past, so the passage can still close there."""

    unread_before: int
    punctuation: str
    pieces_after: list[Piece] = field(default_factory=list)


class Passages:
    def __init__(
        self,
        tokenize: Callable[[str], list[int]],
        max_tokens: int,
        usual_tokens: int = PASSAGE_TOKENS,
    ) -> None:
        """A passage ends at `max_tokens` even in mid-sentence, since its caches are full."""
        self._tokenize, self._max_tokens, self._usual_tokens = tokenize, max_tokens, usual_tokens
        self._waiting: deque[Piece] = deque()
        self._text_ended = False
        self._chars_taken = 0
        self.begin_next()

    def begin_next(self) -> None:
        self.chars_before = self._chars_taken  # of the text, in the passages that have ended
        self.tokens_read = 0
        self._unread: list[int] = []
        self._punctuation = ""  # behind the unread tokens, and not settled yet
        self._sentence_end: _SentenceEnd | None = None
        self._closed = False

    def push(self, piece: Piece) -> None:
        self._waiting.append(piece)

    def end_text(self) -> None:
        self._text_ended = True

    @property
    def all_read(self) -> bool:
        """The model has seen this passage to its end."""
        return self._closed and not self._unread

    @property
    def exhausted(self) -> bool:
        """No passage is open, and none will follow."""
        return self._text_ended and not self._waiting and self._empty

    @property
    def can_close(self) -> bool:
        return self._sentence_end is not None

    def prepare_window(self) -> bool:
        """Tokenise as much as the next window needs. False if it has to wait for more text."""
        while not self._closed and len(self._unread) < WINDOW_TOKENS:
            if self._full and len(self._waiting) > SHORT_WORDS:
                self._close()
            elif self._full and not self._text_ended:
                return False
            elif self._waiting:
                self._take_in(self._waiting.popleft())
            elif self._text_ended and not self._empty:
                self._close()
            else:
                return False
        return True

    def take_window(self) -> list[int]:
        window, self._unread = self._unread[:WINDOW_TOKENS], self._unread[WINDOW_TOKENS:]
        self.tokens_read += len(window)
        if self._sentence_end:
            self._sentence_end.unread_before -= len(window)
            if self._sentence_end.unread_before < 0:
                self._sentence_end = None
        return window

    def close_at_sentence_end(self) -> None:
        """Stop waiting for text. Words behind the last sentence end go to the next passage."""
        assert self._sentence_end is not None
        del self._unread[self._sentence_end.unread_before :]
        self._punctuation = self._sentence_end.punctuation
        self._waiting.extendleft(reversed(self._sentence_end.pieces_after))
        self._chars_taken -= sum(len(piece.text) for piece in self._sentence_end.pieces_after)
        self._close()

    @property
    def _empty(self) -> bool:
        return not (self.tokens_read or self._unread or self._punctuation)

    @property
    def _full(self) -> bool:
        at_sentence_end = self._sentence_end is not None and not self._sentence_end.pieces_after
        return at_sentence_end and self.tokens_read + len(self._unread) >= self._usual_tokens

    def _take_in(self, piece: Piece) -> None:
        self._chars_taken += len(piece.text)
        text = piece.text.lstrip() if self._empty else self._punctuation + piece.text
        settled, self._punctuation = (
            split_settled(text) if piece.ends_sentence else split_open(text, self._tokenize)
        )
        self._unread += self._tokenize(settled)
        if self._sentence_end:
            self._sentence_end.pieces_after.append(piece)
        if piece.ends_sentence and not self._empty:
            self._sentence_end = _SentenceEnd(len(self._unread), self._punctuation)
        if self.tokens_read + len(self._unread) >= self._max_tokens:
            self._close()

    def _close(self) -> None:
        self._unread += self._tokenize(self._punctuation + END_OF_TEXT)
        self._punctuation, self._sentence_end, self._closed = "", None, True
