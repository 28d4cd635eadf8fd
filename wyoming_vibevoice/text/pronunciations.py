"""The user's own pronunciations, from a file that is typed by hand or saved by a spreadsheet."""

import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.settings import storage
from wyoming_vibevoice.text.characters import clean_text
from wyoming_vibevoice.text.encoding import decode, is_unread
from wyoming_vibevoice.text.glossary import key_of
from wyoming_vibevoice.text.pronunciation_table import (
    ADD_HEADER,
    DIVIDER,
    SEPARATOR_LINE,
    SPACED_DIVIDER,
    Row,
    Table,
    find_table,
    is_pair,
    language_in,
)

FILE_NAME = "pronunciations.txt"
MAX_FILE_BYTES = 256 << 10
MAX_WRITTEN_CHARS = 100
MAX_SPOKEN_CHARS = 300

_UNREAD = "not UTF-8, and its code page is unclear; save the file as UTF-8 (in Excel, CSV UTF-8)"
_TOO_LONG = f"the limits are {MAX_WRITTEN_CHARS} and {MAX_SPOKEN_CHARS} characters"
_BRACKETED = re.compile(r"(\[[^]]*\])\s+#.*|(\[.*\])")
_HEADING = re.compile(r"\[\s*(?:all|([a-z]{2,3}(?:[-_][a-z]{2})?))\s*\]", re.IGNORECASE)
_COMMENT_LINE = re.compile(r"#(?!\d)")
COMMENT = re.compile(r"(?<!\s)\s+#(?!\d).*", re.DOTALL)  # starting once in a run keeps it linear
_TABS = Table()


class Entry(NamedTuple):
    language: str  # "" is every language
    written: str
    spoken: str

    @property
    def key(self) -> tuple[str, str]:
        return self.language, key_of(self.written)


@dataclass
class Line:
    number: int
    raw: list[str]  # with their line ends; several, if a cell has line breaks
    language: str | None  # of the heading above; None under a wrong one
    heading: bool = False
    table: Table | None = None  # if it is a row of one
    cells: Sequence[str] = ()
    entry: Entry | None = None  # it counts only without a mistake
    mistake: str | None = None


@dataclass
class Pronunciations:
    by_language: dict[str, dict[str, str]] = field(default_factory=dict)  # "" is every language
    mistakes: list[str] = field(default_factory=list)  # each with its line; the rest still count


def read_pronunciations(path: Path) -> Pronunciations:
    try:
        lines = parse(storage.read(path, MAX_FILE_BYTES))
    except SettingsError as error:
        return Pronunciations(mistakes=[str(error)])

    found = Pronunciations()
    for line in lines:
        if line.mistake:
            found.mistakes.append(f"{path}, line {line.number}: {line.mistake}")
        elif entry := line.entry:
            language, written = entry.key
            found.by_language.setdefault(language, {})[written] = entry.spoken
    return found


def parse(data: bytes) -> list[Line]:
    try:
        text = decode(data).text
    except ValueError as error:
        return [Line(1, [], "", mistake=f"the file is {error}")]
    return parse_text(text)[1]


def parse_text(text: str) -> tuple[Table | None, list[Line]]:
    lines = [line.removeprefix("\ufeff") for line in io.StringIO(text, newline="")]
    table = find_table(lines)
    return table, list(read_lines(lines, table))


def read_lines(lines: Sequence[str], table: Table | None) -> Iterator[Line]:
    language: str | None = ""
    known: dict[tuple[str, str], str] = {}
    index = 0
    while index < len(lines):
        line = Line(index + 1, [lines[index]], language)
        try:
            _read(line, lines, table)
        except ValueError as error:
            line.mistake = str(error)
        if (entry := line.entry) and known.setdefault(entry.key, entry.spoken) != entry.spoken:
            line.mistake = f"{entry.key[1]!r} already has the pronunciation {known[entry.key]!r}"
        yield line
        language, index = line.language, index + len(line.raw)


def language_of(heading: str) -> str:
    if not (match := _HEADING.fullmatch(heading)):
        raise ValueError("a heading is a language code such as [de] or [en-GB], or [all]")
    return (match[1] or "").lower().replace("_", "-")


def plain(text: str) -> str:
    if len(" ".join(text.split())) > 10 * MAX_SPOKEN_CHARS:  # NFC sorts accents in quadratic time
        raise ValueError(_TOO_LONG)
    text = " ".join(clean_text(unicodedata.normalize("NFC", text)).split())
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] == '"' else text


def _read(line: Line, lines: Sequence[str], table: Table | None) -> None:
    """Fills `line` in."""
    index, text = line.number - 1, line.raw[0].strip()
    if table and index == table.header:
        line.raw = list(lines[index : index + table.row_at(lines, index).lines])
        line.table = table
        return
    if _COMMENT_LINE.match(text):
        if table and _may_be_row(text, index, table):
            raise ValueError('it may be an entry or a comment; write "#tag" in quotes, or # tag')
        return
    if not text or _read_heading(line, text):
        return
    if index == 0 and SEPARATOR_LINE.fullmatch(line.raw[0].strip(" \r\n")):
        return
    if table and table.is_row(text, index):
        row = table.row_at(lines, index)
        line.raw = list(lines[index : index + row.lines])
        _read_row(line, table, row, lines)
    elif "\t" in text and not is_pair(text, "\t"):
        _read_row(line, _TABS, _TABS.row_at(line.raw, 0), lines)
    else:
        _read_pair(line, text)


def _may_be_row(comment: str, index: int, table: Table) -> bool:
    """Such as `#tag,hash tag`. With a tab and no header, it is an entry that was switched off."""
    in_sheet = table.delimiter != "\t" if table.header is None else index > table.header
    return in_sheet and bool(re.search(rf"^#\w.*{table.delimiter}[^\s,;]", comment))


def _read_heading(line: Line, text: str) -> bool:
    if bracketed := _BRACKETED.fullmatch(text):
        # What stands under a wrong heading must not apply to all languages.
        line.heading, line.language = True, None
        line.language = language_of(bracketed[1] or bracketed[2])
    return line.heading


def _read_pair(line: Line, text: str) -> None:
    # Spaces decide first, so that "E=mc2 = e equals m c squared" works, and a comment last.
    parts = (COMMENT.sub("", text), text)
    searches = (pattern.search(part) for part in parts for pattern in (SPACED_DIVIDER, DIVIDER))
    if not (divider := next(filter(None, searches), None)):
        if text.strip(",;\t "):
            raise ValueError("expected: written = spoken")
        return
    _set_entry(line, line.language, text[: divider.start()], text[divider.end() :])


def _read_row(line: Line, table: Table, row: Row, lines: Sequence[str]) -> None:
    filled = [cell.strip() for cell in row.cells if cell.strip()]
    if not filled or (len(filled) == 1 and _read_lone_cell(line, filled[0])):
        return
    if table.header is not None:
        if line.raw[0].strip() == lines[table.header].strip():
            line.table = table
            return
        if line.number <= table.header:
            if len(filled) == 1:  # a title
                return
            raise ValueError(f"it stands above the header, which is line {table.header + 1}")
    if table.doubt:
        raise ValueError(table.doubt)
    if table.delimiter == "," and any(map(str.strip, row.cells[table.width :])):
        raise ValueError(
            f"it has more than {table.width} cells; put one that has a comma in quotes, "
            f"or {ADD_HEADER}"
        )
    if _runs_on(table, row, line.raw[0]):
        raise ValueError(
            f"what follows {row.cell(table.spoken)[:40]!r} may be spoken or a note; put a spoken "
            f"form that has a {'comma' if table.delimiter == ',' else 'semicolon'} in quotes, "
            f"or {ADD_HEADER}"
        )
    line.table, line.cells = table, row.cells
    language = _language(table, row) or line.language
    _set_entry(line, language, row.cell(table.written), row.cell(table.spoken))


def _runs_on(table: Table, row: Row, raw: str) -> bool:
    """Whether the spoken form seems to go on in the next cell, as in `MQTT,M, Q, T, T`."""
    spoken, following = row.cell(table.spoken), row.cell(table.spoken + 1).strip()
    if table.delimiter == "\t" or table.language == table.spoken + 1 or not (spoken and following):
        return False
    unquoted = f"{spoken}{table.delimiter}"
    if table.header is not None:  # only where the row is not spaced throughout
        return f"{unquoted} " in raw and f"{table.delimiter}{unquoted}" in raw
    spelled = spoken.isupper() and following.isupper() and len(spoken + following) == 2
    return f"{unquoted} " in raw or (spelled and unquoted in raw)


def _read_lone_cell(line: Line, text: str) -> bool:
    """A spreadsheet fills every line up with empty cells."""
    if text.startswith("# ") or _read_heading(line, text):
        return True
    if paired := bool(SPACED_DIVIDER.search(text)):
        _read_pair(line, text)
    return paired


def _language(table: Table, row: Row) -> str:
    if table.language is not None:
        if (tag := language_in(cell := row.cell(table.language))) is None:
            raise ValueError(f"{cell[:40]!r} is no language; use a code such as de or en-GB")
        return tag
    if table.header is None:
        for cell in row.cells[table.spoken + 1 :]:
            if re.fullmatch("[a-z]{2}(?:[-_][A-Za-z]{2})?", cell.strip()) and language_in(cell):
                raise ValueError(f"{cell.strip()!r} may be a language or a note; {ADD_HEADER}")
    return ""


def _set_entry(line: Line, language: str | None, written: str, spoken: str) -> None:
    spoken = "" if spoken.lstrip().startswith("# ") else COMMENT.sub("", spoken.strip())
    if is_unread(written + spoken):
        raise ValueError(_UNREAD)
    written, spoken = plain(written), plain(spoken)
    if not written:
        raise ValueError("the written form is missing")
    if not any(map(str.isalnum, spoken)):
        raise ValueError("the spoken form is missing")
    if len(written) > MAX_WRITTEN_CHARS or len(spoken) > MAX_SPOKEN_CHARS:
        raise ValueError(_TOO_LONG)
    if language is not None:
        line.entry = Entry(language, written, spoken)
