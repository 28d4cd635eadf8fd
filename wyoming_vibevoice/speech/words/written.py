"""Which of the client's words each spoken piece stands for."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from wyoming_vibevoice.text import Piece, Span

Written = Callable[[int, int], str]  # gives that part of the client's text

_TAG_OR_WORD = re.compile(r"</?[A-Za-z][\w:-]*(?:\s[^<>]*)?/?>|(<?[^\s<]+)")
_TAG = re.compile(r"<[^<>]*>")
_ENTITY_END = re.compile(r"&#?\w+;\Z")
_LETTERS = re.compile(r"[^\W_]+")


def reading_end(pieces: Sequence[Piece]) -> int:
    """How many pieces were read from the same written words as the first, as for a date."""
    reach = -1
    for index, piece in enumerate(pieces):
        # "R2" is one word though it is read as two. Japanese words touch, and are read so too.
        touch = piece.text.startswith(" ")
        if index and not (piece.written and piece.written[0][0] < reach + touch):
            return index
        reach = max([reach, *(end for _, end in piece.written)])
    return len(pieces)


def written_words(reading: Sequence[Piece], written: Written) -> list[Span]:
    """Without the marks and tags around them."""
    words: list[Span] = []
    for span in sorted({span for piece in reading for span in piece.written}):
        for start, end in _outside_tags(span, written):
            between = _TAG.sub("", written(words[-1][1], start)) if words else " "
            if not any(map(str.isspace, between)):  # as in "don't"
                start = words.pop()[0]
            words.append((start, end))
    return [(start, start + len(_bare(written(start, end)))) for start, end in words]


def first_pieces(reading: Sequence[Piece], alone: list[str]) -> list[int]:
    """With which piece each written word begins, given how each would be read on its own."""
    said = [_first_word(piece.text) for piece in reading]
    starts = list(accumulate((len(piece.text) for piece in reading), initial=0))
    shares = list(accumulate((len(words) + 1 for words in alone), initial=0))
    firsts = [0]
    for words, share in zip(alone[1:], shares[1:], strict=False):
        place, free = starts[-1] * share / shares[-1], range(firsts[-1] + 1, len(reading))
        same = [index for index in free if said[index] == _first_word(words)]
        firsts.append(min(same or free, key=lambda at: abs(starts[at] - place), default=firsts[-1]))
    return firsts


def _outside_tags(span: Span, written: Written) -> Iterator[Span]:
    """A tag that is read in place of its content, such as `<sub>`, stands for that content."""
    start, text = span[0], written(*span)
    if not text.startswith("<"):
        yield span
        return
    words = [word.span() for word in _TAG_OR_WORD.finditer(text) if word[1]]
    yield from [(start + first, start + last) for first, last in words] or [span]


def _bare(word: str) -> str:
    return word if _ENTITY_END.search(word) else word.rstrip(",;:") or word


def _first_word(text: str) -> str:
    return found[0].casefold() if (found := _LETTERS.search(text)) else ""
