"""Cues such as `[sigh]`, which only some voices act out, and `[pause]`."""

import re
from collections.abc import Collection, Iterable

from wyoming_vibevoice.text import Cue
from wyoming_vibevoice.text.characters import is_wide
from wyoming_vibevoice.text.cursor import Cursor
from wyoming_vibevoice.text.tags import MAX_BREAK_S
from wyoming_vibevoice.text.unspoken import DATA

_MAX_CHARS = 32
_CLOSERS = {"(": ")", "（": "）", "*": "*"}
_BRACKETED, _BRACKETED_END = re.compile(r"([^]】]+)[]】]"), re.compile(r"[^\w :=.,]")
_BEHIND, _DIRECTION_END = re.compile(DATA["behind_cue"]), re.compile(r"[^\w ]")
_MODIFIED = re.compile(rf"(?:(?:{DATA['before_cue']}) )?(.+?)(?: (?:{DATA['behind_cue']}))?")
_BEFORE_BUTTON = re.compile(rf"\b(?:{DATA['before_button']})(?: the| on)? \Z", re.IGNORECASE)
_TIMED = re.compile(r"(\w+)[ :=]+(?:for )?(\d+(?:[.,]\d+)?) ?(ms|s|secs?|seconds?)?")
_CLAUSE_START = re.compile(r"""(?:\A|[\n.!?…。！？,\]】)*])["'” ]*\Z""")
_SENTENCE_START = re.compile(r"""(?:\A|[\n.!?…。！？])["'” ]*\Z""")


def _names(table: dict[str, str]) -> dict[str, str]:
    return {
        form: name
        for name, forms in table.items()
        for form in f"{name}, {forms}".split(", ")
        if form
    }


_MOODS = _names(DATA["moods"])
_PAUSES_S = {form: s for forms, s in DATA["pauses"].items() for form in forms.split(", ")}
_MEANINGS: dict[str, str | float] = {**_names(DATA["sounds"]), **_MOODS, **_PAUSES_S}
_PLAIN_NAMES = {*DATA["sounds"], "pause", "pausa", "pauze", "pauza"}
_PREFIXES = {f"{form} "[: end + 1] for form in _MEANINGS for end in range(len(form) + 1)}
OPENERS = frozenset(("[", "【", *_CLOSERS))


def take_cue(cursor: Cursor) -> str | float | None:
    """At one of the `OPENERS`: a cue's name, or a pause's seconds."""
    start, opener, before = cursor.at, cursor.peek(), cursor.before
    cursor.at += 1
    take = _take_bracketed if opener in "[【" else _take_direction
    if not before.endswith(opener) and (meaning := take(cursor, before)) is not None:
        return meaning
    cursor.at = start
    return None


def with_cues(text: str, cues: Iterable[Cue], acted: Collection[str]) -> str:
    """The text as a voice gets it that acts out those cues."""
    parts, start = list[str](), 0
    for place, name in cues:
        if name in acted:
            parts += text[start:place], f" [{name}]", " " * text[place : place + 1].isalnum()
            start = place
    if not parts:
        return text
    cued = re.sub(" {2,}", " ", "".join(parts) + text[start:])
    return cued if text[:1] in ("", " ") else cued.lstrip()


def _take_bracketed(cursor: Cursor, before: str) -> str | float | None:
    found = cursor.take(_BRACKETED, _BRACKETED_END, _MAX_CHARS)
    if not found or _BEFORE_BUTTON.search(before):
        return None
    form = found[1].lower().replace("_", " ").strip()
    if (timed := _TIMED.fullmatch(form)) and timed[1] in _PAUSES_S:
        amount = float(timed[2].replace(",", "."))
        in_ms = timed[3] == "ms" if timed[3] else amount >= 100
        return min(amount / 1000 if in_ms else amount, MAX_BREAK_S)
    if form not in _MEANINGS and (modified := _MODIFIED.fullmatch(form)):
        form = modified[1]
    if form not in _MEANINGS or (form in _MOODS and not _CLAUSE_START.search(before)):
        return None
    if _is_value(cursor, before, found[1]):
        return None
    return None if cursor.peek() == "(" else _MEANINGS[form]  # the label of a link


def _is_value(cursor: Cursor, before: str, written: str) -> bool:
    """As in "Status: [Pause]" and "Playing [Smile] by Lily"."""
    if written.lower() not in _PLAIN_NAMES:
        return False
    if before.endswith(": "):
        return cursor.peek() in "\r\n.,"
    in_sentence = before[-2:-1].isalpha() and written.lower() not in _PAUSES_S
    return in_sentence and written.istitle() and cursor.peek() == " " and cursor.peek(1).islower()


def _take_direction(cursor: Cursor, before: str) -> str | float | None:
    """Stars and round brackets also hold words of the sentence: "Don't *laugh*", "*Cough* is"."""
    closer, written = _CLOSERS[cursor.previous], ""
    while (letter := cursor.peek()) and (written + letter).lower() in _PREFIXES:
        written, cursor.at = written + letter, cursor.at + 1
    form = written.lower().strip()
    if form in _MEANINGS and written.endswith(" "):
        cursor.take(_BEHIND, _DIRECTION_END, _MAX_CHARS)
    if form not in _MEANINGS or form in _MOODS or not cursor.skip(closer):
        return None
    following = cursor.peek().strip(" ") or cursor.peek(1)
    if is_wide(written):  # "(笑)" closes a sentence
        apart = len(written) == 1 and not following.isalnum()
    else:
        in_sentence = following.islower() or following in (":", closer)
        apart = bool(_SENTENCE_START.search(before)) and not in_sentence
        apart &= written.islower() or following.isupper()
        if not apart and _MEANINGS[form] != form and _MEANINGS[form] in DATA["frequent_sounds"]:
            ends_line = following < " " or following.isupper()
            apart = written.islower() and (
                closer != "*" or ends_line or bool(_CLAUSE_START.search(before))
            )
    return _MEANINGS[form] if apart else None
