"""Rules that recognise something written and say it. None of them knows a language.

A rule takes what it reads from the cursor. If it returns None, its caller puts the cursor back.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from wyoming_vibevoice.text.cursor import Cursor, Lexicon
from wyoming_vibevoice.text.language import Choice, Context, Language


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
    return Context(before, cursor.next_words())


def take_choice(
    cursor: Cursor, language: Language, lexicon: Lexicon[list[Choice]]
) -> tuple[str, Choice] | None:
    """The entry here as it is written, and the first of its choices that fits."""
    before = cursor.before
    if not (found := cursor.take_entry(lexicon)):
        return None
    written, choices = found
    context = context_after(cursor, before) if any(c.after for c in choices) else Context(before)
    choice = language.choose(choices, written, context)
    return (written, choice) if choice else None


def take_marked(
    cursor: Cursor, language: Language, table: str, digits: str, before: str
) -> Reading | None:
    """By the first choice whose `mark` stands behind the number, and that fits."""
    start = cursor.at
    for choice in language.tables[table]:
        if mark := cursor.take(language.pattern(rf"(?:{choice.mark})(?![^\W_])")):
            if language.fits(choice, digits, context_after(cursor, before)):
                words = language.fill(choice.say, n=digits)
                return Reading(words, True, "starter" if mark[0].endswith(".") else None)
            cursor.at = start
    return None
