"""One reply's text, from fragments as they are written to pieces as they are spoken."""

import bisect
import functools
import math
import re
from collections import deque
from collections.abc import Iterator, Sequence
from operator import itemgetter

from wyoming_vibevoice.text import Pause, Piece, Span, stops
from wyoming_vibevoice.text.cursor import CONTEXT_CHARS
from wyoming_vibevoice.text.glossary import Glossary, Section
from wyoming_vibevoice.text.language import Language
from wyoming_vibevoice.text.markup import Markup
from wyoming_vibevoice.text.script_runs import ScriptReader
from wyoming_vibevoice.text.scripts import ALL_SCRIPTS, has_foreign_letters
from wyoming_vibevoice.text.ssml import Element, Lookups, OpenElements, Rules

MAX_SOUND_CONTENT_CHARS = 2000  # past this, an <audio> is taken not to have been closed

_OPEN_SIGN = re.compile(r"(?<![^\W_])[-−–+$€£]+\Z")
_ONLY_WORDS = re.compile(r"(?:[^\W\d_]|[-' ,.!?])*")

Item = Element | tuple[str, list[Span]]  # or text without markup, and each character's origin


class Preparer:
    """Gives the same pieces however the text is cut, unless `stall` is called."""

    def __init__(
        self,
        language: Language | None,
        pronunciations: Sequence[Section] = (),
        lookups: Lookups | None = None,
        text_format: str | None = None,
    ) -> None:
        self.language = language
        rules = language, list(pronunciations)
        self._chars_written = self._plain_chars = 0
        self._markup = Markup(language, _glossary(rules), text_format)
        self._lookups = lookups = lookups or Lookups()
        self._open = OpenElements(rules, lookups)
        self._reader = ScriptReader(self._open, lookups, _glossary)
        self.reads_files = False  # from now on, since other voices may have to be found
        self._unread: deque[Item] = deque()
        self._ended = False
        self._sound_end: int | None = None  # of the <audio> whose content is next, if it played

    def push(self, text: str) -> list[Piece | Pause]:
        self.write(text)
        return self.read()

    def flush(self) -> list[Piece | Pause]:
        """The text has ended."""
        self.write("", final=True)
        return self.read()

    def write(self, text: str, *, final: bool = False) -> bool:
        """The first half of `push`. Tells whether `read`, the second, may have to read files."""
        plain, origins = self._markup.push(text, final=final)
        self._chars_written += len(text)
        self._plain_chars += len(plain)
        for origin, name in self._markup.cues:
            self._reader.out.cue(origin, name)
        self._markup.cues.clear()
        self._ended, start = final, 0
        for element in self._markup.elements:
            end = bisect.bisect_right(origins, element.end, start, key=itemgetter(1))
            self._unread += (plain[start:end], origins[start:end]), element
            start = end
        self._markup.elements.clear()
        self._unread.append((plain[start:], origins[start:]))
        self.reads_files |= has_foreign_letters(text + plain, self._reader.known)
        return self.reads_files or any(isinstance(i, Element) and i.opens for i in self._unread)

    def keep_voice(self) -> None:
        """Whatever the text's script."""
        self._reader.known = ALL_SCRIPTS

    def read(self) -> list[Piece | Pause]:
        reader = self._reader
        while self._unread and self._skip_sound_content():
            if isinstance(item := self._unread.popleft(), Element):
                self._follow(item)
            else:
                reader.push(*item)
        if self._ended:
            reader.push("", [], final=True)
            reader.out.end_sentence(reader.full_stop)
            reader.out.close_cues(math.inf)
        return reader.out.take()

    def stall(self) -> list[Piece | Pause]:
        """End the sentence here, because the text has paused. More may be pushed.

        Half a tag stays unspoken, and a sign stays with the number that is still to come.
        """
        ready = []
        if self._markup.held_chars:
            self.write("", final=True)
            self._ended = False
            ready = self.read()
        self._reader.end_line()
        cursor = self._reader.cursor
        sign = _OPEN_SIGN.search(cursor.text, cursor.at)
        kept = sign[0] if sign else ""
        cursor.text = cursor.text.removesuffix(kept)
        self._reader.push("", [], final=True)
        cursor.text += kept
        self._reader.out.origin = self._chars_written - len(kept)
        self._reader.out.end_sentence()
        return ready + self._reader.out.take()

    @property
    def chars_to_speak(self) -> int:
        """So far, without markup."""
        return self._plain_chars + self._markup.held_chars

    @property
    def holding(self) -> bool:
        """Whether `stall` would release anything."""
        cursor = self._reader.cursor
        unread = any(map(str.isalnum, cursor.text[cursor.at :]))
        return self._reader.out.holding or unread or bool(self._markup.held_chars)

    @property
    def looks_finished(self) -> bool:
        """What it holds is very likely the end of a sentence."""
        if self._markup.held_chars or self._reader.lines.holding:
            return False  # the next word has begun, though the reader has not seen it
        return stops.looks_finished(self._reader.cursor.text[-CONTEXT_CHARS:], self._open.rules[0])

    def _follow(self, element: Element) -> None:
        reader, opened = self._reader, self._open
        if element.name == "audio":
            if element.opens and (sound := opened.sound(element)):
                reader.push("", [], final=True)
                reader.out.origin = element.end
                reader.out.play(sound)
                self._sound_end = None if element.closes else element.end
            return
        reader.end_run()
        style, rules = opened.style, opened.rules
        opened.follow(element)
        if opened.style.speaker != style.speaker or opened.rules is not rules:
            reader.push("", [], final=True)  # no reading runs on into another speaker's words
            reader.set_rules(opened.rules[0], _glossary(opened.rules))
            self._reader.known, self.reads_files = self._lookups.scripts(opened.style), True
        if opened.style != style:
            reader.out.restyle(element.end, opened.style)

    def _skip_sound_content(self) -> bool:
        """False until it is known whether the tag is closed. If not, no words must be lost."""
        if self._sound_end is None:
            return True
        limit, depth = self._sound_end + MAX_SOUND_CONTENT_CHARS, 1
        for count, item in enumerate(self._unread):
            if isinstance(item, Element) and item.name == "audio" and item.end <= limit:
                depth += item.opens - item.closes
                if not depth:
                    for _ in range(count):
                        self._unread.popleft()
                    break
        else:
            if not self._ended and self._markup.chars_read <= limit:
                return False
        self._sound_end = None
        return True


def _glossary(rules: Rules) -> Glossary:
    return Glossary(rules[1], functools.partial(_in_words, rules[0]))


def whole_pieces(text: str, preparer: Preparer) -> list[Piece]:
    ready = preparer.push(text) + preparer.flush()
    return [piece for piece in ready if isinstance(piece, Piece) and piece.text]


def spoken_form(text: str, preparer: Preparer) -> str:
    return "".join(piece.text for piece in whole_pieces(text, preparer)).strip()


def sentences(text: str, preparer: Preparer) -> Iterator[tuple[str, str]]:
    """Each sentence of a whole text, as it is written and as it is spoken."""
    pieces = whole_pieces(text, preparer)
    start, spoken = 0, ""
    for piece in pieces:
        spoken += piece.text
        if piece.ends_sentence:
            end = len(text) if piece is pieces[-1] else piece.written_end
            yield text[start:end].strip(), spoken.strip()
            start, spoken = end, ""


@functools.lru_cache(1024)
def _in_words(language: Language | None, spoken: str) -> str:
    """A pronunciation's spelling stands, but an engine cannot read digits or symbols."""
    if _ONLY_WORDS.fullmatch(spoken):
        return spoken
    words = " ".join(said for _, said in sentences(spoken, Preparer(language)))
    return words.rstrip(".。")
