"""Subtitles for what `say` has spoken, as WebVTT or SRT."""

import html
import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import groupby
from math import ceil
from pathlib import Path

import numpy as np

from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.speech.estimates import wide_chars
from wyoming_vibevoice.speech.events import Event, Progress, Word
from wyoming_vibevoice.text.glossary import Glossary
from wyoming_vibevoice.text.markup import Markup

LINE_CHARS = 42  # a cue has about two lines

_UNSPOKEN = re.compile(r"[^\W_](?:.*[^\W_])?[.!?]*", re.DOTALL)  # such as a sound's description
_OPENING = re.compile(r"(?<= )(?:« )?\S*\Z|[(“‘「『（]{0,8}\Z")
_LOOSE_MARK = re.compile(r" (?=[.,;:!?])")
_NO_TEXT = re.compile(r"[\0-\x08\x0e-\x1b\x7f-\x9f\ud800-\udfff]")
_SRT_MARKUP = re.compile(r"<(?=\S)|\{(?=\\|\w:)")
_CLAUSE_END = re.compile(r"[,;:–—、，；：]\s*\Z")


class Subtitles:
    def __init__(self, name: str, sample_rate: int) -> None:
        ending = Path(name).suffix.lower()
        if ending not in (".vtt", ".srt"):
            raise SettingsError(f"cannot write {name}: its ending must be .vtt or .srt")
        self._is_vtt, self._rate = ending == ".vtt", sample_rate
        self._words: list[Word] = []
        self._samples = 0
        self._ends: list[int] = []  # samples at which some speech is over

    def add(self, event: Event) -> None:
        if isinstance(event, np.ndarray):
            self._samples += len(event)
        elif isinstance(event, Word):
            self._words.append(event)
        elif isinstance(event, Progress):
            self._ends.append(self._samples)

    def of(self, written: str) -> str:
        """The file, given the text that was spoken."""
        words, shown = self._words, list(_shown(self._words, written))
        blocks = ["WEBVTT\n"] if self._is_vtt else []
        for number, cue in enumerate(_cues(words, shown), 1):
            start, last = words[cue.start].sample, words[cue.stop - 1].sample
            over = bisect_right(self._ends, last)
            following = [word.sample for word in words[cue.stop : cue.stop + 1]]
            end = min([*self._ends[over : over + 1], *following, self._samples])
            lines = _lines("".join(shown[cue]).strip())
            times = f"{self._time(start)} --> {self._time(max(end, start + self._rate // 500))}"
            lines = html.escape(lines, quote=False) if self._is_vtt else _for_srt(lines)
            blocks.append(f"{number}\n{times}\n{lines}\n")
        return "".join(f"{block}\n" for block in blocks)

    def _time(self, sample: int) -> str:
        seconds, ms = divmod(1000 * sample // self._rate, 1000)
        mark = "." if self._is_vtt else ","
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{mark}{ms:03}"


def _for_srt(text: str) -> str:
    """SRT has no escapes, so an invisible character keeps text from being taken for a tag."""
    return _SRT_MARKUP.sub("\\g<0>\u2060", text.replace("-->", "→"))


def _shown(words: list[Word], written: str) -> Iterator[str]:
    """Each word with its punctuation and its space, but without markup."""
    kept = _without_markup(written)

    def between(start: int, end: int) -> tuple[str, str]:
        """The marks that close one word, and those that open the next."""
        gap = re.sub(r"\s+", " ", _UNSPOKEN.sub("", "".join(kept[start:end])))
        if not all(kept[start:end]):
            gap = _LOOSE_MARK.sub("", gap) or " " * any(map(str.isspace, written[start:end]))
        found = _OPENING.search(gap) if end < len(written) else None
        cut = found.start() if found else len(gap)
        return gap[:cut], gap[cut:]

    opening = "".join(between(0, words[0].start)).lstrip() if words else ""
    starts = [*(word.start for word in words[1:]), len(written)]
    for word, following in zip(words, starts, strict=False):
        text = "".join(kept[word.start : word.end]) or html.unescape(word.text)
        closing, next_opening = between(word.end, following)
        yield _NO_TEXT.sub("", opening + " ".join(text.split()) + closing)
        opening = next_opening


def _without_markup(written: str) -> list[str]:
    """What is left of each character. Markup is what speech takes for it."""
    kept = [""] * (len(written) + 1)
    plain, origins = Markup(None, Glossary([], str)).push(written, final=True)
    for letter, (start, end) in zip(plain, origins, strict=True):
        source = written[start : min(end, start + 2)]
        if start == end:  # a line break that is put in, as for <br>
            kept[start - 1] += " "
        elif source == "|" != letter:
            kept[start] = " "
        elif len(source) == 1:
            kept[start] = source  # with its own form of quotes
        elif not source.startswith("<"):  # a <sub> is shown as its content
            kept[start] += letter
    return kept


def _cues(words: list[Word], shown: list[str]) -> Iterator[slice]:
    """A sentence each. A long one is cut into even parts, at a comma if one is near."""
    for _, sentence in groupby(range(len(words)), lambda index: words[index].sentence):
        start, *others = sentence
        stop = start + len(others) + 1
        while (width := _width("".join(shown[start:stop]).strip())) > 2 * LINE_CHARS:
            even, costs = width / ceil(width / (2 * LINE_CHARS)), dict[int, float]()
            for cut in range(start + 1, stop):
                if (length := _width("".join(shown[start:cut]))) > 2 * LINE_CHARS and costs:
                    break
                costs[cut] = abs(length - even) - 25 * bool(_CLAUSE_END.search(shown[cut - 1]))
            if not costs:
                break
            yield slice(start, cut := min(costs, key=costs.__getitem__))
            start = cut
        yield slice(start, stop)


def _lines(text: str) -> str:
    """Two of about the same length, if one would be too long."""
    spaces = [space.start() for space in re.finditer(" ", text)]
    if _width(text) <= LINE_CHARS or not spaces:
        return text
    cut = min(spaces, key=lambda at: abs(2 * at - len(text)))
    return f"{text[:cut]}\n{text[cut + 1 :]}"


def _width(text: str) -> int:
    return len(text) + wide_chars(text)
