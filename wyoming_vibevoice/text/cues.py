"""Cues such as `[sigh]`, which only some voices act out, and `[pause]`."""

import re
from collections.abc import Collection, Iterable

from wyoming_vibevoice.text import Cue
from wyoming_vibevoice.text.characters import is_wide
from wyoming_vibevoice.text.cursor import Cursor
from wyoming_vibevoice.text.tags import MAX_BREAK_S
from wyoming_vibevoice.text.unspoken import DATA

_CLOSERS = {"[": "]", "【": "】", "(": ")", "（": "）", "*": "*"}
_TIMED = re.compile(
    r"(\w+)[ :=]{1,2}(?:for )?(\d{1,5}(?:[.,]\d{1,3})?) ?(ms|s|secs?|seconds?)?[]】]", re.IGNORECASE
)
_TIMED_END = re.compile(r"[]】\n]")
_CLAUSE_START = re.compile(r"""(?:\A|[\n.!?…。！？,\]】)*])["'” ]*\Z""")
_SENTENCE_START = re.compile(r"""(?:\A|[\n.!?…。！？])["'” ]*\Z""")


def _names(table: dict[str, str]) -> dict[str, str]:
    return {form: name for name, forms in table.items() for form in f"{name}, {forms}".split(", ")}


_MOODS = _names(DATA["moods"])
_PAUSES_S = {form: s for forms, s in DATA["pauses"].items() for form in forms.split(", ")}
_MEANINGS: dict[str, str | float] = {**_names(DATA["sounds"]), **_MOODS, **_PAUSES_S}
_PREFIXES = {form[:end] for form in _MEANINGS for end in range(1, len(form) + 1)}
OPENERS = frozenset(_CLOSERS)
NAMES = frozenset({*DATA["sounds"], *DATA["moods"]})


def take_cue(cursor: Cursor) -> str | float | None:
    """At one of the `OPENERS`: a cue's name, or a pause's seconds."""
    opener, written = cursor.peek(), ""
    square = opener in "[【"
    while (letter := cursor.peek(1 + len(written))) and _form(written + letter) in _PREFIXES:
        written += letter
    if not written or cursor.previous == opener:
        return None
    length, form = len(written) + 2, _form(written)
    if letter != _CLOSERS[opener]:
        return _take_timed_pause(cursor) if square and form.strip() in _PAUSES_S else None
    if form not in _MEANINGS or cursor.peek(length) in ("(", opener * (not square) or "("):
        return None  # the label of a link, or bold type
    if form in _MOODS and not (square and _CLAUSE_START.search(cursor.before)):
        return None
    if not square and not _is_direction(cursor, written, length):
        return None
    cursor.at += length
    return _MEANINGS[form]


def with_cues(text: str, cues: Iterable[Cue], acted: Collection[str]) -> str:
    """The text as a voice gets it that acts out those cues."""
    parts, start = [], 0
    for place, name in cues:
        if name in acted:
            parts += text[start:place], f" [{name}]", " " * text[place : place + 1].isalnum()
            start = place
    if not parts:
        return text
    cued = re.sub(" {2,}", " ", "".join(parts) + text[start:])
    return cued if text[:1] in ("", " ") else cued.lstrip()


def _form(written: str) -> str:
    return written.lower().replace("_", " ")


def _is_direction(cursor: Cursor, written: str, length: int) -> bool:
    """Stars and round brackets also hold words of the sentence: "Don't *laugh*", "*Cough* is"."""
    following = cursor.peek(length).strip(" ") or cursor.peek(length + 1)
    if is_wide(written):  # "(笑)" closes a sentence
        return len(written) == 1 and not following.isalnum()
    if not _SENTENCE_START.search(cursor.before) or following.islower() or following == ":":
        return False
    return written.islower() or following.isupper()


def _take_timed_pause(cursor: Cursor) -> float | None:
    with cursor.looking_ahead():
        cursor.at += 1
        found = cursor.look(_TIMED, _TIMED_END, 32)
    if not found:
        return None
    cursor.at, amount = found.end(), float(found[2].replace(",", "."))
    in_ms = found[3].lower() == "ms" if found[3] else amount >= 100
    return min(amount / 1000 if in_ms else amount, MAX_BREAK_S)
