"""The user's own pronunciations, from a file that is edited by hand."""

import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

from wyoming_vibevoice.text.characters import clean_text
from wyoming_vibevoice.text.cursor import Lexicon
from wyoming_vibevoice.text.language import Language
from wyoming_vibevoice.text.preparer import Preparer, sentences

FILE_NAME = "pronunciations.txt"
MAX_FILE_BYTES = 256 << 10
MAX_WRITTEN_CHARS = 100
MAX_SPOKEN_CHARS = 300

_HEADING = re.compile(r"\[\s*(?:all|([a-z]{2,3}(?:[-_][a-z]{2})?))\s*\]", re.IGNORECASE)
# The first that a line has divides it, so that "E=mc2 = e equals m c squared" works.
_DIVIDERS = [re.compile(d) for d in (r"\s(?:=>?|->|→)\s", r"=>|->|→|=", r"\t")]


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
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError):
        return Pronunciations()
    except OSError as error:
        return Pronunciations(mistakes=[f"cannot read {path}: {error.strerror}"])
    if len(data) > MAX_FILE_BYTES:
        return Pronunciations(mistakes=[f"{path} is larger than {MAX_FILE_BYTES >> 10} KiB"])
    if b"\0" in data:
        return Pronunciations(mistakes=[f"{path} is not UTF-8; save it in that encoding"])

    found, section = Pronunciations(), dict[str, str]()
    found.by_language[""] = section
    for number, raw in enumerate(data.splitlines(), 1):
        try:
            line = raw.decode("utf-8-sig").strip()
            if line.startswith("[") and line.endswith("]"):
                section = {}  # what stands under a wrong heading must not apply to all languages
                section = found.by_language.setdefault(_language_of(line), section)
            elif line and not re.match(r"#(?!\d)", line):
                _add_entry(section, line)
        except UnicodeDecodeError:
            found.mistakes.append(f"{path}, line {number}: not UTF-8; save it in that encoding")
        except ValueError as error:
            found.mistakes.append(f"{path}, line {number}: {error}")
    return found


def _language_of(heading: str) -> str:
    if not (match := _HEADING.fullmatch(heading)):
        raise ValueError("a heading is a language code such as [de] or [en-GB], or [all]")
    return (match[1] or "").lower().replace("_", "-")


def _add_entry(section: dict[str, str], line: str) -> None:
    divider = next((found for d in _DIVIDERS if (found := d.search(line))), None)
    if not divider:
        raise ValueError("expected: written = spoken")
    written = _plain(line[: divider.start()]).casefold()
    spoken = _plain(re.split(r"\s#\s", line[divider.end() :])[0])
    if not written:
        raise ValueError("the written form is missing")
    if not any(map(str.isalnum, spoken)):
        raise ValueError("the spoken form is missing")
    if len(written) > MAX_WRITTEN_CHARS or len(spoken) > MAX_SPOKEN_CHARS:
        raise ValueError(f"the limits are {MAX_WRITTEN_CHARS} and {MAX_SPOKEN_CHARS} characters")
    if section.setdefault(written, spoken) != spoken:
        raise ValueError(f"{written!r} already has the pronunciation {section[written]!r}")


def _plain(text: str) -> str:
    text = " ".join(clean_text(unicodedata.normalize("NFC", text)).split())
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] == '"' else text


def _in_words(spoken: str, language: Language | None) -> str:
    """The user's spelling stands, but an engine cannot read digits or symbols."""
    if re.fullmatch(r"(?:[^\W\d_]|[-' ,.!?])*", spoken):
        return spoken
    words = " ".join(said for _, said in sentences(spoken, Preparer(language)))
    return words.rstrip(".。") or spoken
