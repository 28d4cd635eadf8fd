"""Goes through text without markup, token by token, and tells the assembler what to say."""

import re
import unicodedata

from wyoming_vibevoice.text import stops, tags
from wyoming_vibevoice.text.assembler import MAX_WORD_CHARS, Assembler
from wyoming_vibevoice.text.characters import SUPERSCRIPTS, VULGAR_FRACTIONS, WIDE, is_wide
from wyoming_vibevoice.text.cursor import Cursor, Lexicon, UnsettledError
from wyoming_vibevoice.text.language import Context, Language
from wyoming_vibevoice.text.rules import (
    Reading,
    Rule,
    amounts,
    codes,
    first_reading,
    symbols,
    words,
)

_NUMBER_RULES: tuple[Rule, ...] = (words.list_number, codes.address, *symbols.NUMBER_RULES)
_WORD_RULES: tuple[Rule, ...] = (
    words.abbreviation,
    codes.identifier,
    codes.address,
    amounts.amount,  # "USD 5"
    amounts.bare_unit,
    words.shortened_ending,
    words.initials,
    words.acronym,
)
_SYMBOL_RULES: tuple[Rule, ...] = (codes.phone, amounts.amount, amounts.bare_unit, symbols.symbol)
_LETTERS = re.compile(
    rf"(?:(?![{SUPERSCRIPTS}{VULGAR_FRACTIONS}{WIDE}])[^\W\d_]|[\u0300-\u036f]){{1,{MAX_WORD_CHARS}}}"
)
_PLAIN_NUMBER = re.compile(r"\d+(?:[.,:]\d+)*")
_BREAK, _BREAK_END = re.compile(r".(\d+)."), re.compile(rf"(?<=\d){tags.BREAK}")
_PUNCTUATION = "\"'(),:;-–—¿¡、・「」『』ー"
_MODES = tags.AS_CHARACTERS + tags.AS_DIGITS + tags.AS_ORDINAL + tags.AS_CARDINAL + tags.AS_USUAL


class Reader:
    def __init__(self, language: Language | None, pronunciations: Lexicon[str]) -> None:
        self.out = Assembler()
        self.cursor = Cursor()
        self._language, self._pronunciations = language, pronunciations
        self.full_stop: str = language.data["full_stop"] if language else "."
        self._origins: list[int] = []  # of each character in the cursor
        self._last: Reading | None = None  # if only spaces have come since
        self._mode = tags.AS_USUAL
        self._in_quotes = False

    def push(self, text: str, origins: list[int], *, final: bool = False) -> None:
        cursor = self.cursor
        cursor.text, cursor.final = cursor.text + text, final
        self._origins += origins
        while cursor.at < len(cursor.text):
            start = cursor.at
            self.out.origin = self._origins[start]
            try:
                self._read_token(cursor.peek())
            except UnsettledError:
                cursor.at = start
                break
        del self._origins[: cursor.forget()]

    def _read_token(self, character: str) -> None:
        """Changes nothing but the cursor until the token is settled."""
        if character.isalnum():
            self.out.begin_word()  # the word before need not wait for this one to settle
        if character <= " " or character.isspace():
            self._read_gap(character)
        elif reading := self._reading(character):
            self._say(reading)
        elif character in stops.STOPS:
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
        self.out.add(" ")

    def _reading(self, character: str) -> Reading | None:
        cursor, language = self.cursor, self._language
        if self._mode != tags.AS_USUAL and (reading := self._as_told(character)):
            return reading
        if reading := self._pronounced():
            return reading
        if not language or is_wide(character):
            return None
        if character in SUPERSCRIPTS:
            rules: tuple[Rule, ...] = (symbols.power,)
        elif character.isdigit() or character in VULGAR_FRACTIONS:
            rules = _NUMBER_RULES
        elif character.isalpha():
            rules = _WORD_RULES
        elif character in stops.STOPS:  # ".5"
            rules = (amounts.amount,) if cursor.previous in " \n(-−–+=<>~$€£" else ()
        else:
            after_number = bool(self._last and self._last.numeric)
            rules = (lambda c, lang: symbols.dash(c, lang, after_number), *_SYMBOL_RULES)
        reading = first_reading(rules, cursor, language)
        return reading and Reading(
            language.tidy(reading.text), reading.numeric, reading.stop_before
        )

    def _pronounced(self) -> Reading | None:
        cursor, start = self.cursor, self.cursor.at
        if not self._pronunciations.entries or _one_word(cursor.previous, cursor.peek()):
            return None
        if found := cursor.take_entry(self._pronunciations):
            number_goes_on = cursor.previous.isdigit() and cursor.peek() in (".", ",", ":")
            following = (
                cursor.peek(1) if number_goes_on and cursor.peek(1).isdigit() else cursor.peek()
            )
            if not _one_word(cursor.previous, following):
                return Reading(found[1], stop_before="starter" if found[0][-1] == "." else None)
        cursor.at = start
        return None

    def _as_told(self, character: str) -> Reading | None:
        """Inside `say-as`."""
        cursor, language, mode = self.cursor, self._language, self._mode
        if character.isascii() and character.isdigit():
            limit = 1 if mode in (tags.AS_CHARACTERS, tags.AS_DIGITS) else 0
            digits = cursor.take_one_of(character) if limit else ""
            if not language:
                return Reading(digits) if digits else None
            if digits:
                return Reading(language.numerals.say(digits, "digits"))
            whole = cursor.look(_PLAIN_NUMBER)
            if whole and whole[0].isdigit():
                cursor.at = whole.end()
                table = "ordinal" if mode == tags.AS_ORDINAL else "cardinal"
                return Reading(
                    language.say(
                        table, whole[0], Context(cursor.before[: -len(whole[0]) - 1]), n=whole[0]
                    )
                )
        elif mode == tags.AS_CHARACTERS and character.isalpha():
            return Reading(cursor.take_one_of(character).upper())
        return None

    def _take_plain(self, character: str) -> str:
        cursor = self.cursor
        if character.isalpha() and not is_wide(character) and (word := cursor.take(_LETTERS)):
            return word[0]
        if not self._language and character.isdigit() and (number := cursor.take(_PLAIN_NUMBER)):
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
        language = self._language
        ends = (
            reading.stop_before
            and language
            and stops.also_ends_sentence(self.cursor, language, reading.stop_before)
        )
        spaced = not language or language.data["spaced"]
        self.out.add(
            reading.text if spaced else re.sub(r" (?![A-Za-z])|(?<![A-Za-z]) ", "", reading.text),
            apart=True,
        )
        self._last = reading
        if ends:
            self._end_sentence()

    def _pass(self, text: str) -> None:
        self.out.add(text, apart=bool(self._last))
        self._in_quotes ^= text.count('"') % 2 == 1
        self._last = None

    def _end_sentence(self) -> None:
        if self.cursor.at < len(self._origins) and self.cursor.previous != "\n":
            self.out.origin = self._origins[self.cursor.at]
        self.out.end_sentence(self.full_stop)
        self._last, self._mode = None, tags.AS_USUAL


def _one_word(left: str, right: str) -> bool:
    return left.isalnum() and right.isalnum() and not (is_wide(left) or is_wide(right))
