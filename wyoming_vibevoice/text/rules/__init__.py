"""Rules that recognise something written and say it. None of them knows a language.

A rule takes what it reads from the cursor. If it returns None, its caller puts the cursor back.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from wyoming_vibevoice.text.characters import NO_BREAK_SPACE, SPACES, is_wide
from wyoming_vibevoice.text.cursor import CONTEXT_CHARS, Cursor, Lexicon
from wyoming_vibevoice.text.language import Choice, Context, Language

_WORDS_AHEAD = 4
_WIDE_AHEAD = 6  # characters


@dataclass(frozen=True)
class Reading:
    text: str
    numeric: bool = False
    # It took a full stop, which also ends the sentence before any capital or a typical first word.
    stop_before: Literal["capital", "starter"] | None = None


Rule = Callable[[Cursor, Language], Reading | None]


def first_reading(rules: Iterable[Rule], cursor: Cursor, language: Language) -> Reading | None:
    start = cursor.at
    for rule in rules:
        if reading := rule(cursor, language):
            return reading
        cursor.at = start
    return None


def text_before(cursor: Cursor) -> str:
    """Without a sign, so that "do -5" agrees as "do 5" does."""
    return cursor.before.rstrip("-−–+") if cursor.before[-2:-1] == " " else cursor.before


def context_after(cursor: Cursor, before: str) -> Context:
    return Context(before, cursor.next_words(), look_ahead(cursor))


def look_ahead(cursor: Cursor) -> Callable[[], str]:
    """Gives the next few words as written. Speech waits for them, so it looks only when called."""
    return partial(_text_from, cursor, cursor.at)


def _text_from(cursor: Cursor, start: int) -> str:
    text, words, wide = "", 0, 0
    while len(text) < CONTEXT_CHARS and words < _WORDS_AHEAD and wide < _WIDE_AHEAD:
        character = cursor.peek(start - cursor.at + len(text))
        if character < " " or character in "!?。！？":
            break
        words += bool(text) and character in SPACES
        wide += is_wide(character)
        text += character
    return text.replace(NO_BREAK_SPACE, " ")


def take_choice(
    cursor: Cursor, language: Language, lexicon: Lexicon[list[Choice]]
) -> tuple[str, Choice] | None:
    """The entry here as it is written, and the first of its choices that fits."""
    before = cursor.before
    if not (found := cursor.take_entry(lexicon)):
        return None
    written, choices = found
    after = cursor.next_words() if any(c.after for c in choices) else ""
    choice = language.choose(choices, written, Context(before, after, look_ahead(cursor)))
    return (written, choice) if choice else None


def take_marked(
    cursor: Cursor, language: Language, table: str, digits: str, before: str
) -> Reading | None:
    """By the first choice whose `mark` stands behind the number, and that fits."""
    start = cursor.at
    unmarked = cursor.peek() in SPACES
    for choice in language.tables[table]:
        if unmarked and choice.mark:
            continue
        if mark := cursor.take(language.pattern(rf"(?:{choice.mark})(?![^\W_])")):
            if language.fits(choice, digits, context_after(cursor, before)):
                words = language.fill(choice.say, n=digits)
                return Reading(words, True, "starter" if mark[0].endswith(".") else None)
            cursor.at = start
    return None
