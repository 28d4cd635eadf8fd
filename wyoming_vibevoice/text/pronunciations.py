"""The user's own pronunciations, from a file that is edited by hand."""

import codecs
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.settings import storage
from wyoming_vibevoice.text.characters import clean_text
from wyoming_vibevoice.text.cursor import Lexicon
from wyoming_vibevoice.text.language import Language
from wyoming_vibevoice.text.preparer import Preparer, sentences

FILE_NAME = "pronunciations.txt"
MAX_FILE_BYTES = 256 << 10
MAX_WRITTEN_CHARS = 100
MAX_SPOKEN_CHARS = 300
NOT_UTF8 = "not UTF-8; save it in that encoding"

_TOO_LONG = f"the limits are {MAX_WRITTEN_CHARS} and {MAX_SPOKEN_CHARS} characters"
_BRACKETED = re.compile(r"(\[[^]]*\])\s+#\s.*|(\[.*\])")
_HEADING = re.compile(r"\[\s*(?:all|([a-z]{2,3}(?:[-_][a-z]{2})?))\s*\]", re.IGNORECASE)
# The first that a line has divides it, so that "E=mc2 = e equals m c squared" works.
_DIVIDERS = [re.compile(d) for d in (r"\s(?:=>?|->|→)\s", r"=>|->|→|=", r"\t")]


class Entry(NamedTuple):
    language: str  # "" is every language
    written: str
    spoken: str

    @property
    def key(self) -> tuple[str, str]:
        return self.language, self.written.casefold()


class Line(NamedTuple):
    number: int
    raw: bytes
    language: str | None  # None under a wrong heading
    heading: bool
    entry: Entry | None  # it counts only without a mistake
    mistake: str | None


@dataclass
class Pronunciations:
    by_language: dict[str, dict[str, str]] = field(default_factory=dict)  # "" is every language
    mistakes: list[str] = field(default_factory=list)  # each with its line; the rest still count

    def lexicon(self, tag: str | None, language: Language | None) -> Lexicon[str]:
        tag = (tag or "").lower().replace("_", "-")
        entries: dict[str, str] = {}
        for section in ("", tag.partition("-")[0], tag):
            entries |= self.by_language.get(section, {})
        return Lexicon({key: _in_words(v, language) for key, v in entries.items()}, any_case=True)


def read_pronunciations(path: Path) -> Pronunciations:
    try:
        data = as_utf8(storage.read(path, MAX_FILE_BYTES))
    except SettingsError as error:
        return Pronunciations(mistakes=[str(error)])
    if data is None:
        return Pronunciations(mistakes=[f"{path} is {NOT_UTF8}"])

    found = Pronunciations()
    for line in parse(data):
        if line.mistake:
            found.mistakes.append(f"{path}, line {line.number}: {line.mistake}")
        elif entry := line.entry:
            language, written = entry.key
            found.by_language.setdefault(language, {})[written] = entry.spoken
    return found


def as_utf8(data: bytes) -> bytes | None:
    """Without a byte order mark; None if it is no text. Single lines may still be wrong."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # Notepad's "Unicode"
        with suppress(UnicodeError):
            data = data.decode("utf-16").encode()
    return None if b"\0" in data else data.removeprefix(codecs.BOM_UTF8)


def parse(data: bytes) -> Iterator[Line]:
    language: str | None = ""
    known: dict[tuple[str, str], str] = {}
    for number, raw in enumerate(data.splitlines(), 1):
        entry, heading, mistake = None, False, None
        try:
            text = raw.decode("utf-8-sig").strip()
            if bracketed := _BRACKETED.fullmatch(text):
                # What stands under a wrong heading must not apply to all languages.
                heading, language = True, None
                language = language_of(bracketed[1] or bracketed[2])
            elif text and not re.match(r"#(?!\d)", text):
                pair = _pair(text)
                entry = None if language is None else Entry(language, *pair)
        except UnicodeDecodeError:
            mistake = NOT_UTF8
        except ValueError as error:
            mistake = str(error)
        if entry and known.setdefault(entry.key, entry.spoken) != entry.spoken:
            mistake = f"{entry.key[1]!r} already has the pronunciation {known[entry.key]!r}"
        yield Line(number, raw, language, heading, entry, mistake)


def language_of(heading: str) -> str:
    if not (match := _HEADING.fullmatch(heading)):
        raise ValueError("a heading is a language code such as [de] or [en-GB], or [all]")
    return (match[1] or "").lower().replace("_", "-")


def _pair(line: str) -> tuple[str, str]:
    divider = next((found for d in _DIVIDERS if (found := d.search(line))), None)
    if not divider:
        raise ValueError("expected: written = spoken")
    written = plain(line[: divider.start()])
    spoken = plain(re.split(r"\s#\s", line[divider.end() :])[0])
    if not written:
        raise ValueError("the written form is missing")
    if not any(map(str.isalnum, spoken)):
        raise ValueError("the spoken form is missing")
    if len(written) > MAX_WRITTEN_CHARS or len(spoken) > MAX_SPOKEN_CHARS:
        raise ValueError(_TOO_LONG)
    return written, spoken


def plain(text: str) -> str:
    if len(" ".join(text.split())) > 10 * MAX_SPOKEN_CHARS:  # NFC sorts accents in quadratic time
        raise ValueError(_TOO_LONG)
    text = " ".join(clean_text(unicodedata.normalize("NFC", text)).split())
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] == '"' else text


def _in_words(spoken: str, language: Language | None) -> str:
    """The user's spelling stands, but an engine cannot read digits or symbols."""
    if re.fullmatch(r"(?:[^\W\d_]|[-' ,.!?])*", spoken):
        return spoken
    words = " ".join(said for _, said in sentences(spoken, Preparer(language)))
    return words.rstrip(".。") or spoken
