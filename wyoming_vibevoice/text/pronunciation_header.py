"""Whether a sheet's row names its columns, and which of them is what."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

# These names settle the matter. The weak ones count only where no column has one of these.
_SURE = {
    "written": "written|words?|terms?|graphemes?|wort|worter|begriff|geschrieben|mots?|terme|ecrit"
    "|palabras?|termino|parola|termine|palavras?|termo|woord|słowo|wyraz|単語|表記|단어|표기",
    "spoken": "spoken|pronunciations?|pronounced?|sounds like|aussprache|gesprochen|prononciation"
    "|prononce|pronunciacion|pronuncia|uitspraak|wymowa|読み方?|よみ|発音|발음|읽기",
    "language": "lang|languages?|locale|sprache|langue|idioma|lingua|taal|jezyk|言語|언어",
    "other": "notes?|comments?|remarks?|notiz|notizen|bemerkung|kommentar|file|no|nr|number|id",
}
_WEAK = {
    "written": "text|texto|phrases?|names?|original|spelling|schreibweise|from|abbreviations?"
    "|acronyms?|find|input|source|(?:device|entity)(?: name)?",
    "spoken": "say|said|speak|sounds?|phonetics?(?: spelling)?|alias|to|replace(?:ment| with)?"
    "|read as|reading|respelling|how(?: to say| it sounds)?|output|target|lautschrift|ersetzung"
    "|so klingt es|klingt wie",
}
_ENDING = "(?: (?:it|as|like|form|text)){0,2}"  # "Say it as", "Written form"
_SURELY, _WEAKLY, _IN_PART = range(3)


class Columns(NamedTuple):
    written: int = 0
    spoken: int = 1
    language: int | None = None
    doubt: str | None = None  # why no row can be read


class _Name(NamedTuple):
    role: str
    how: int


def columns_in(cells: Sequence[str], *, first: bool, could_be_entry: bool) -> Columns | None:
    """None if the row is no header. It takes more to be one below the `first` row."""
    bare = {place: _bare(cell) for place, cell in enumerate(cells) if cell.strip()}
    names = {place: name for place, cell in bare.items() if (name := _name(cell))}
    sure = {name.role for name in names.values() if name.how == _SURELY}
    whole = {name.role for name in names.values() if name.how != _IN_PART}
    places = {role: _places(names, role) for role in ("written", "spoken", "language")}
    unnamed = [place for place in bare if place not in names and bare[place]]

    if places["written"] and places["spoken"]:
        needed = {"written", "spoken"}
        if first:
            is_header = not could_be_entry or needed <= whole or bool(needed & sure)
        else:
            is_header = needed <= sure if could_be_entry else bool(needed & sure)
    elif "spoken" in sure:  # "Thing, Pronunciation", but not the entry "pron., pronunciation"
        said = places["spoken"][0]
        places["written"] = unnamed
        is_header = first and any(p < said and not bare[said].startswith(bare[p]) for p in unnamed)
    else:  # "Word, Robot says, Notes"
        places["spoken"] = unnamed
        is_header = first and "written" in sure and len(sure) > 1 and bool(unnamed)
    if not is_header:
        return None

    for role, found in places.items():
        if len(found) > 1:
            one, other = (cells[place].strip()[:40] for place in found[:2])
            return Columns(
                doubt=f"the {role} column may be {one!r} or {other!r}; "
                f"name only the right one {role!r}"
            )
    return Columns(places["written"][0], places["spoken"][0], next(iter(places["language"]), None))


def _places(names: dict[int, _Name], role: str) -> list[int]:
    found = [place for place, name in names.items() if name.role == role]
    return [place for place in found if names[place].how == _SURELY] or found


def _bare(cell: str) -> str:
    """Without case, accents, marks at its end or a remark in brackets."""
    text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", cell[:80].casefold()))
    text = re.sub(r"\(.*\)", "", unicodedata.normalize("NFC", text))
    return " ".join(re.sub("[-_/]", " ", text).split()).rstrip(" .:*?#")


def _name(bare: str) -> _Name | None:
    for how, names in ((_SURELY, _SURE), (_WEAKLY, _WEAK)):
        for role, words in names.items():
            if re.fullmatch(f"(?:{words}){_ENDING}", bare):
                return _Name(role, how)
    # In this order, "Pronunciation notes" are notes, and a "Word language" is a language.
    for role in ("other", "language", "spoken", "written"):
        if re.search(rf"\b(?:{_SURE[role]})\b", bare):
            return _Name(role, _IN_PART)
    return None
