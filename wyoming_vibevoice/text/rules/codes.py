"""What is not a quantity and not a word: phone numbers, versions, addresses and identifiers."""

import re

from wyoming_vibevoice.text.cursor import Cursor
from wyoming_vibevoice.text.language import Context, Language
from wyoming_vibevoice.text.rules import Reading, look_ahead
from wyoming_vibevoice.text.rules.measures import take_symbol

_PHONE_DIGITS = range(7, 16)
_PHONE_GROUP = re.compile(r"\(\d{1,5}\)(?:[-.]?\d+(?:[-./]\d+)*)?|\d+(?:[-./]\d+)*(?![\d:]|,\d)")
_PHONE_SHAPE = re.compile(
    r"\+.*|(?:1 )?\(\d+\)[-. ]?\d+[-. ]\d+|(?:1[-.])?\d{3}[-.]\d{3}[-.]\d{4}|\d{3}-0\d{3}"
    r"|\d{3}-\d{3}-\d{3}|0\d(?:\.\d\d){4}|\(?0[^.]*"
)
_DECIMAL = re.compile(r"(?<![\d.])\d+\.\d+(?![\d.])")
_TEN_DIGITS = re.compile(r"(?<![\d.])\d{3}(?:\)[-. ]?|[-.])\d{3}[-.]\d{4}\Z")
_CODE = re.compile(r"\d{2,}(?:-\d{3,})*(?![\d:/]|[-.,]\d)")
_FOUR_DIGITS = re.compile(r"\d{4}(?!\d|[-.,:/]\d)")
_ONE_NUMBER = re.compile(r"\d+(?: \d{3})*")
_DOTTED = re.compile(r"\d+(?:\.\d+)+(?::\d{2,5}|/\d\d?)?(?!\d)")
_CHAINED = re.compile(r"\d+(?:-\d+){2,}(?![\d:]|[.,]\d)")
_YEAR = re.compile(r"(?:19|20)?\d\d|\d*00")  # or round, as in a list of amounts
_PADDED = re.compile(r"0[1-9]\.\d\d")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:\.\d{3})+")
_LABEL = r"[^\W_](?:[\w-]*[^\W_])?"
_PATH = r"(?:[^\s\x00-\x1f\u3000-\uffff\"<>]*[A-Za-z0-9])"
_ADDRESS = re.compile(
    rf"(?:[a-zA-Z]+://({_PATH})/?"
    rf"|([\w.+-]+@{_LABEL}(?:\.{_LABEL})+"
    rf"|{_LABEL}(?:\.{_LABEL})*\.[a-z][a-z0-9]+(?::\d{{2,5}})?(?:/{_PATH})?)(?!\w))",
    re.ASCII,
)
_ENTITY_ID = re.compile(
    r"([a-z_]+)\.[a-z0-9_]*[a-z0-9](?!\w|\.\w)|[a-zA-Z]\w*_\w+(?![\w@]|\.\w)", re.ASCII
)
_HEX = "[0-9A-Fa-f]"
_HEXADECIMAL = re.compile(
    rf"(?:{_HEX}{{2}}([:-]){_HEX}{{2}}(?:\1{_HEX}{{2}}){{4,6}}"
    rf"|#(?=\d*[A-Fa-f]){_HEX}{{6}}|0x(?=\d*[A-Fa-f]|0\d){_HEX}{{2,16}})(?!\w|[:-]\d)"
)
_PARTS = re.compile(r"[0-9]+|[^\W\d_]+|.")


def code(cursor: Cursor, language: Language) -> Reading | None:
    """Digits that name something and count nothing, such as a card's or a postal code's."""
    before = cursor.before
    if not (match := cursor.take(_CODE)) or len(match[0]) < 3:
        return None
    written = match[0] + (_take_card_groups(cursor) if len(match[0]) == 4 else "")
    context = Context(before, ahead=look_ahead(cursor))
    if not (choice := language.choose(language.tables["code"], written, context)):
        return None
    if language.begins(cursor.next_words(), "<unit_word>|<multitude>"):
        return None
    with cursor.looking_ahead():
        if not choice.ahead and take_symbol(cursor, language, language.units.symbols):
            return None
    groups = re.findall(r"\d+", written)
    if choice.say:
        return Reading(language.fill(choice.say, n=groups[0], a=written[:2], b=groups[0][2:]))
    spoken = (language.numerals.say(group, "digits") for group in groups)
    return Reading(language.word("phone_gap").join(spoken))


def _take_card_groups(cursor: Cursor) -> str:
    """Three more groups of four digits, or nothing."""
    start = cursor.at
    for _ in range(3):
        if not (cursor.take_space() and cursor.peek().isdigit() and cursor.take(_FOUR_DIGITS)):
            cursor.at = start
            break
    return cursor.text[start : cursor.at].replace("\u00a0", " ")


def phone(cursor: Cursor, language: Language) -> Reading | None:
    before, start = cursor.before, cursor.at
    cued = language.ends(before, "<phone_cue>")
    plus, groups = cursor.take_one_of("+"), list[str]()
    may_have_spaces = cued or plus or cursor.peek() in ("0", "(")
    end = cursor.at
    while len(groups) < 7 and cursor.peek() in tuple("(0123456789"):
        if not (group := cursor.take(_PHONE_GROUP)):
            break
        if sum(map(str.isdigit, "".join(groups) + group[0])) > _PHONE_DIGITS[-1]:
            break
        groups.append(group[0])
        end = cursor.at
        may_have_spaces = may_have_spaces or (group[0].isdigit() and len(group[0]) in (2, 3))
        if not (may_have_spaces and cursor.take_space()):
            break
        if cursor.peek() == "/" and cursor.peek(1) == " ":  # "089 / 123456"
            cursor.at += 2
    cursor.at, written = end, cursor.text[start:end].replace("\u00a0", " ")
    if sum(map(str.isdigit, written)) not in _PHONE_DIGITS:
        return None
    if _DECIMAL.search(written) and not _TEN_DIGITS.search(written):
        return None
    if not (cued or _PHONE_SHAPE.fullmatch(written) or _is_local_phone(cursor, language, written)):
        return None
    spoken = [language.say("phone", d, Context(), n=d) for d in re.findall(r"\d+", written)]
    sign = f"{language.word('plus')} " if plus else ""
    return Reading(sign + language.word("phone_gap").join(spoken))


def _is_local_phone(cursor: Cursor, language: Language, written: str) -> bool:
    """Such a shape could be an amount or a range too, but those are round or have a unit."""
    if "000" in written or not language.pattern("<phone_shape>").fullmatch(written):
        return False
    if _ONE_NUMBER.fullmatch(written) and cursor.next_words().islower():  # it counts something
        return False
    with cursor.looking_ahead():
        return not take_symbol(cursor, language, language.units.symbols)


def hexadecimal(cursor: Cursor, language: Language) -> Reading | None:
    """A MAC or Zigbee address, or a colour: character by character."""
    if cursor.peek() not in "#0123456789ABCDEFabcdef" or not (match := cursor.take(_HEXADECIMAL)):
        return None
    groups = [
        " ".join(language.numerals.say(c, "digits") if c.isdigit() else c for c in group)
        for group in re.findall(r"\w+", match[0].upper())
    ]
    return Reading(", ".join(groups))


def dotted(cursor: Cursor, language: Language) -> Reading | None:
    """A version or an IP address."""
    cued = language.ends(cursor.before, "<version_cue>")
    if not (match := cursor.take(_DOTTED)):
        return None
    numbers = re.split("[:/]", match[0])[0].split(".")
    is_address = len(numbers) == 4 and all(len(n) <= 3 and int(n) <= 255 for n in numbers)
    is_number = len(numbers) == 2 or bool(_THOUSANDS.fullmatch(match[0]))
    if len(numbers) == 2 and _PADDED.fullmatch(match[0]):  # a date or a time, but no decimal
        with cursor.looking_ahead():
            is_number = bool(take_symbol(cursor, language, language.units.symbols))
    if not cued and is_number and not (is_address and "000" not in numbers):
        return None
    names = language.data["names"] | {".": language.word("dot" if is_address else "version_dot")}
    parts = _PARTS.findall(match[0])
    return Reading(" ".join(_say_part(p, language) if p.isdigit() else names[p] for p in parts))


def chained(cursor: Cursor, language: Language) -> Reading | None:
    """Such as "4-2-8", which is no range."""
    if not (match := cursor.take(_CHAINED)):
        return None
    numbers = match[0].split("-")
    is_code = max(map(len, numbers)) > 3 and not all(_YEAR.fullmatch(n) for n in numbers)
    parts = [
        language.numerals.say(n, "digits") if is_code else _say_part(n, language) for n in numbers
    ]
    return Reading(language.word("phone_gap").join(parts))


def identifier(cursor: Cursor, language: Language) -> Reading | None:
    """An entity id, or a state such as `not_home`."""
    if not (match := cursor.take(_ENTITY_ID)):
        return None
    if "_" not in match[0] and match[1] not in language.data["domains"].split():
        return None
    return Reading(_spell(re.sub("[._]", " ", match[0]), language))


def address(cursor: Cursor, language: Language) -> Reading | None:
    """A URL without its scheme, an e-mail address, or a file's name."""
    if not (match := cursor.take(_ADDRESS)):
        return None
    written = match[1] or match[2]
    if not match[1] and "@" not in written and not language.pattern("<host>").match(written):
        return None
    return Reading(_spell(written, language))


def _say_part(digits: str, language: Language) -> str:
    return language.say("version_part", digits, Context(), n=digits)


def _spell(written: str, language: Language) -> str:
    def say(part: str) -> str:
        if part.isascii() and part.isdigit():
            return _say_part(part, language)
        if part == ".":
            return language.word("dot")
        if part.isalpha():
            return " ".join(part.upper()) if part.upper() in language.spelled else part
        return str(language.data["names"].get(part, ""))

    return " ".join(filter(None, map(say, _PARTS.findall(written))))
