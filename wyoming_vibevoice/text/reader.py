"""Goes through text without markup, token by token, and tells the assembler what to say."""

import re
import unicodedata
from functools import partial

from wyoming_vibevoice.text import Span, latex, stops, tags
from wyoming_vibevoice.text.assembler import MAX_WORD_CHARS, Assembler
from wyoming_vibevoice.text.characters import STOPS, SUPERSCRIPTS, VULGAR_FRACTIONS, WIDE, is_wide
from wyoming_vibevoice.text.cursor import Cursor, UnsettledError
from wyoming_vibevoice.text.glossary import Glossary
from wyoming_vibevoice.text.language import Language
from wyoming_vibevoice.text.lines import Lines
from wyoming_vibevoice.text.rules import (
    Reading,
    Rule,
    amounts,
    codes,
    dates,
    notations,
    numbers,
    ranges,
    symbols,
    told,
    words,
)

_NUMBER_RULES: tuple[Rule, ...] = (
    words.list_number,
    codes.hexadecimal,
    codes.address,
    notations.feet_and_inches,
    *numbers.RULES,
)
_WORD_RULES: tuple[Rule, ...] = (
    codes.hexadecimal,
    notations.iso_duration,
    dates.weekday,
    words.abbreviation,
    dates.month_first_date,
    codes.identifier,
    codes.address,
    amounts.currency_first,  # "USD 5"
    amounts.bare_unit,
    words.shortened_ending,
    words.roman,
    words.initials,
    words.acronym,
)
# Most words. No word rule reads one unless it begins an entry of the language.
_ORDINARY_WORD = re.compile(r"([A-HJ-UWYZa-zÀ-ÖØ-öø-ɏ][a-zß-öø-ɏ]{1,40})(?: |(?=, )|\Z)")
_SYMBOL_RULES: tuple[Rule, ...] = (
    codes.phone,
    codes.hexadecimal,
    symbols.power,
    amounts.currency_first,
    amounts.bare_unit,
    symbols.symbol,
)
_LETTERS = re.compile(
    rf"(?:(?![{SUPERSCRIPTS}{VULGAR_FRACTIONS}{WIDE}])[^\W\d_]|[\u0300-\u036f]){{1,{MAX_WORD_CHARS}}}"
)
_BREAK, _BREAK_END = re.compile(r".(\d+)."), re.compile(rf"(?<=\d){tags.BREAK}")
_WRITTEN_WORD = re.compile(r"[^\s\x00-\x1f]+")
_SPACE_OUTSIDE_LATIN = re.compile(r" (?![A-Za-z])|(?<![A-Za-z]) ")
_PUNCTUATION = "\"'(),:;-–—¿¡、・「」『』ー"
_MODES = tags.AS_CHARACTERS + tags.AS_DIGITS + tags.AS_ORDINAL + tags.AS_CARDINAL + tags.AS_USUAL


class Reader:
    def __init__(self, language: Language | None, glossary: Glossary) -> None:
        self.out = Assembler()
        self.cursor = Cursor()
        self.lines = Lines()
        self.set_rules(language, glossary)
        self._origins: list[Span] = []  # of each character in the cursor
        self._start = 0  # of the token, in the cursor
        self._last: Reading | None = None  # if only spaces have come since
        self._mode = tags.AS_USUAL
        self._in_quotes = False

    def set_rules(self, language: Language | None, glossary: Glossary) -> None:
        """For the text that has yet to be read."""
        self._language, self.cursor.glossary = language, glossary
        self._ruled_out = 0  # rules that need not be tried again when more of the token has come
        self.lines.language = language
        self.full_stop: str = language.data["full_stop"] if language else "."

    def push(self, text: str, origins: list[Span], *, final: bool = False) -> None:
        self._read(*self.lines.push(text, origins, final=final), final=final)

    def end_line(self) -> None:
        """Stop waiting to see whether the last line break lies inside a sentence."""
        self._read(*self.lines.push("", [], final=True), final=False)

    def _read(self, text: str, origins: list[Span], *, final: bool) -> None:
        cursor = self.cursor
        cursor.text, cursor.final = cursor.text + text, final
        self._origins += origins
        while cursor.at < len(cursor.text):
            start = self._start = cursor.at
            self.out.origin = self._origins[start][0]
            try:
                self._read_token(cursor.text[start])
            except UnsettledError:
                cursor.at = start
                break
            self._ruled_out = 0
        del self._origins[: cursor.forget()]

    def _read_token(self, character: str) -> None:
        """Changes nothing but the cursor until the token is settled."""
        if character.isalnum():
            self.out.begin_word(character)  # the word before need not wait for this one to settle
            if self._is_ordinary_letter(character):
                self.out.add_word(character, self._origins[self.cursor.at])
                self.cursor.at, self._last = self.cursor.at + 1, None
                return
            if word := self._take_ordinary_word():
                origins = self._origins
                if self._last:
                    self._pass(word[0])
                else:
                    self.out.add_word(word[0], (self.out.origin, origins[word.end(1) - 1][1]))
                self.out.origin = origins[word.end() - 1][0]
                return
        elif character == " ":
            self._read_gap(character)
            return
        if character == "$" and latex.blank_dollars(self.cursor):
            character = " "
        if character == tags.AS_ENTRY and (reading := told.as_entry(self.cursor)):
            self._say(reading)
        elif character <= " " or character.isspace():
            self._read_gap(character)
        elif reading := self._reading(character):
            self._say(reading)
        elif character in STOPS:
            marks, ends = stops.take_stop(
                self.cursor,
                after_reading=bool(self._last),
                in_quotes=self._in_quotes,
                language_known=bool(self._language),
            )
            self._pass(marks)
            if ends:
                self._end_sentence()
        else:
            self._pass(self._take_plain(character))

    def _take_ordinary_word(self) -> re.Match[str] | None:
        """With the space behind it. It is only a short cut: the rules would pass it on too."""
        cursor, language = self.cursor, self._language
        word = self._mode == tags.AS_USUAL and _ORDINARY_WORD.match(cursor.text, cursor.at)
        if word and word.end(1) == len(cursor.text):
            cursor.peek(len(word[1]))  # a streamed word waits here, before any rule is tried
            return None
        if not word or (language and word[1] in language.entry_starts):
            return None
        if cursor.glossary.has_entry_from(word[1]):
            return None
        cursor.at = word.end()
        return word

    def _is_ordinary_letter(self, character: str) -> bool:
        """The same short cut, for scripts that are read a letter at a time."""
        if not is_wide(character) or self._mode != tags.AS_USUAL or self._rules_for(character):
            return False
        return not self.cursor.glossary.has_entry_from(character)

    def _read_gap(self, character: str) -> None:
        if character == tags.BREAK and (match := self.cursor.take(_BREAK, _BREAK_END)):
            self.out.pause(int(match[1]) / 1000)
            self._last = None
            return
        self.cursor.at += 1
        if character in _MODES:
            self._mode = character
            return
        if character == "\n":
            self._end_sentence()
        if not (self._last and self._last.text.endswith("'")):  # "1 ora" is "un'ora"
            self.out.add(" ")

    def _reading(self, character: str) -> Reading | None:
        cursor, language = self.cursor, self._language
        if self._mode != tags.AS_USUAL and (reading := told.said_as(cursor, language, self._mode)):
            return reading
        if reading := told.pronounced(cursor, language):
            return reading
        if not language:
            return None
        start = cursor.at
        for rule in self._rules_for(character)[self._ruled_out :]:
            if reading := rule(cursor, language):
                return Reading(language.tidy(reading.text), reading.numeric, reading.stop_before)
            cursor.at, self._ruled_out = start, self._ruled_out + 1
        return None

    def _rules_for(self, character: str) -> tuple[Rule, ...]:
        if is_wide(character):  # "月〜金"
            is_day = self._language and character in self._language.weekdays.entries
            return (dates.weekday,) if is_day else ()
        if character in SUPERSCRIPTS:
            return (symbols.power,)
        if character.isdigit() or character in VULGAR_FRACTIONS:
            return _NUMBER_RULES
        if character.isalpha():
            return _WORD_RULES
        if character in STOPS:  # ".5"
            return (amounts.amount,) if self.cursor.previous in " \n(-−–+=<>~$€£" else ()
        after_number = bool(self._last and self._last.numeric)
        return (partial(ranges.dash, after_number=after_number), *_SYMBOL_RULES)

    def _take_plain(self, character: str) -> str:
        cursor = self.cursor
        if character.isalpha() and not is_wide(character) and (word := cursor.take(_LETTERS)):
            return word[0]
        if (
            not self._language
            and character.isdigit()
            and (number := cursor.take(told.PLAIN_NUMBER))
        ):
            return number[0]
        cursor.at += 1
        if (
            character.isalnum()
            or character in _PUNCTUATION
            or unicodedata.category(character)[0] == "M"
        ):
            return character
        # Without a language, symbols are the engine's to read.
        return " " if self._language or character in "_{}" else character

    def _say(self, reading: Reading) -> None:
        language, text, ends = self._language, reading.text, False
        if language and reading.stop_before:
            ends = stops.also_ends_sentence(self.cursor, language, reading.stop_before)
        if language and not language.data["spaced"]:
            text = _SPACE_OUTSIDE_LATIN.sub("", text)
        self._add(text, apart=True)
        self._last = reading
        if ends:
            self._end_sentence()

    def _pass(self, text: str) -> None:
        self._add(text, apart=bool(self._last))
        self._in_quotes ^= text.count('"') % 2 == 1
        self._last = None

    def _add(self, text: str, *, apart: bool) -> None:
        """What the token that has just been taken stands for."""
        origins, source = self._origins, list[Span]()
        for word in _WRITTEN_WORD.finditer(self.cursor.text, self._start, self.cursor.at):
            source.append((origins[word.start()][0], origins[word.end() - 1][1]))
        self.out.source = tuple(source)
        self.out.add(text, apart=apart)

    def _end_sentence(self) -> None:
        if self.cursor.at < len(self._origins) and self.cursor.previous != "\n":
            self.out.origin = self._origins[self.cursor.at][0]
        self.out.end_sentence(self.full_stop)
        self._last, self._mode = None, tags.AS_USUAL
