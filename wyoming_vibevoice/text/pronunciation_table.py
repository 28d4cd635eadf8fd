"""Pronunciations as a spreadsheet saves them: what divides the cells, and which column is what."""

import csv
import functools
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from babel import Locale

from wyoming_vibevoice.text.language import FOLDER

MAX_ROW_LINES = 50  # a quoted cell may have line breaks
MAX_HEADER_ROW = 10  # a title may stand above it

SPACED_DIVIDER, DIVIDER = re.compile(r"\s(?:=>?|->|→)\s"), re.compile(r"=>|->|→|=")
NO_ROW = re.compile(r"\s*(?:#(?!\d)|\[.*\]\s*(?:#|\Z)|\Z)")  # a comment, a heading or nothing
SEPARATOR_LINE = re.compile(r'"?sep=([,;\t])"?[,;\t]*', re.IGNORECASE)  # Excel's own
_DELIMITERS = "\t;,"
_TAG = re.compile(r"([a-z]{2,3})(?:[-_]([a-z]{2}))?", re.IGNORECASE | re.ASCII)
_HEADER_WORDS = {
    "language": "lang|languages?|locale|sprache|langue|idioma|lingua|taal|jezyk|言語|언어",
    "spoken": r"spoken|pronunciations?|pronounced?|say|said|speak|sounds?|phonetics?|alias|to"
    r"|replacement|replace with|read as|reading|respelling|how|output|aussprache|gesprochen"
    r"|lautschrift|ersetzung|prononciation|prononce|pronunciacion|pronuncia|uitspraak|wymowa"
    r"|読み方?|よみ|発音|발음|읽기",
    "written": r"written|words?|terms?|text|phrases?|names?|original|graphemes?|spelling|from"
    r"|abbreviations?|acronyms?|find|input|wort|worter|begriff|geschrieben|schreibweise|mots?"
    r"|terme|ecrit|palabras?|termino|parola|termine|palavras?|termo|texto|woord|słowo|wyraz"
    r"|単語|表記|단어|표기",
}
_HEADER_NAMES = {
    name: re.compile(rf"(?:{words})(?![^\W_])") for name, words in _HEADER_WORDS.items()
}


class Row(NamedTuple):
    lines: int  # how many it takes up
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True)
class Table:
    delimiter: str = "\t"
    written: int = 0
    spoken: int = 1
    language: int | None = None
    width: int = 2
    header: int | None = None  # the index of its line
    aligned: bool = True  # by hand, so that several tabs count as one

    def row_at(self, lines: Sequence[str], index: int) -> Row:
        """ValueError if a quote is never closed."""
        line = lines[index]
        rows = csv.reader(
            lines[index : index + MAX_ROW_LINES],
            delimiter=self.delimiter,
            skipinitialspace=True,
            strict=line.count('"') % 2 == 1,  # or an open quote would swallow the next rows
        )
        try:
            cells, taken = next(rows), rows.line_num
        except csv.Error:
            if self.delimiter != "\t":
                raise ValueError("a cell's opening quote is not closed") from None
            cells, taken = line.rstrip("\r\n").split("\t"), 1
        return Row(taken, [cell for cell in cells if cell.strip() or not self.aligned])

    def line(self, cells: Sequence[str]) -> str:
        """With all cells quoted if the first could pass for something else."""
        first = cells[0]
        doubtful = first.startswith(("#", "[")) or any(map(DIVIDER.search, cells))
        out = io.StringIO()
        csv.writer(
            out, delimiter=self.delimiter, quoting=csv.QUOTE_ALL if doubtful else csv.QUOTE_MINIMAL
        ).writerow(cells)
        return out.getvalue().removesuffix("\r\n")

    def cells(self, written: str, spoken: str, language: str, old: Sequence[str] = ()) -> list[str]:
        cells = [*old, *[""] * (self.width - len(old))]
        cells[self.written], cells[self.spoken] = written, spoken
        if self.language is not None:
            cells[self.language] = language
        return cells


def find_table(lines: Sequence[str]) -> Table | None:
    """None for a file of `written = spoken`."""
    stated = SEPARATOR_LINE.fullmatch(lines[0].strip(" \r\n")) if lines else None
    places = [i for i, line in enumerate(lines) if not NO_ROW.match(line)][bool(stated) :]
    delimiters = stated[1] if stated else _DELIMITERS
    for index in [i for i in places if lines[i].strip(_DELIMITERS + ' "\r\n')][:MAX_HEADER_ROW]:
        for delimiter in delimiters:
            if table := _under_header(lines, index, delimiter):
                return table
    delimiter = stated[1] if stated else _commonest_delimiter([lines[i] for i in places])
    return _without_header(lines, delimiter) if delimiter else None


def is_pair(line: str, delimiter: str) -> bool:
    """Whether a line among a table's rows was typed as `written = spoken`."""
    first, found, rest = line.strip().partition(delimiter)
    if first.startswith('"'):
        return bool(re.match(rf'"[^"]*"{SPACED_DIVIDER.pattern}', line.strip()))
    if not found:
        return bool(DIVIDER.search(first))
    if delimiter == "\t":  # "a⇥=⇥b", "a=⇥b", "a=b⇥# c"
        beside = DIVIDER.match(rest.strip()) or first.rstrip().endswith(("=", "=>", "->", "→"))
        return bool(beside or (DIVIDER.search(first) and rest.strip().startswith("#")))
    return bool(SPACED_DIVIDER.search(first)) and rest.startswith(" ")  # "a = b, c"


def language_in(cell: str) -> str | None:
    """The tag for "de", "en_GB", "German" or "Deutsch"; "" for all; None for anything else."""
    name = cell.strip().casefold()
    if name in ("", "*", "all", "any", "alle"):
        return ""
    if (tag := _TAG.fullmatch(name)) and tag[1] in Locale("en").languages:
        return name.replace("_", "-")
    return _language_names().get(name)


@functools.cache
def _codes_with_rules() -> list[str]:
    return [path.stem for path in FOLDER.glob("??.toml")]


@functools.cache
def _language_names() -> dict[str, str]:
    return {
        name.casefold(): code.lower().replace("_", "-")
        for speaker in _codes_with_rules()
        for code, name in Locale(speaker).languages.items()
        if re.fullmatch("[a-z]{2}(?:_[A-Z]{2})?", code)
    }


def _rows(lines: Sequence[str], table: Table, start: int) -> Iterator[list[str]]:
    """Those with two cells or more."""
    index = start
    while index < len(lines):
        row, line = Row(1, []), lines[index]
        if not (NO_ROW.match(line) or is_pair(line, table.delimiter)):
            try:
                row = table.row_at(lines, index)
            except ValueError:
                row = Row(1, [])
        if sum(bool(cell.strip()) for cell in row.cells) > 1:
            yield row.cells
        index += row.lines


def _under_header(lines: Sequence[str], index: int, delimiter: str) -> Table | None:
    table = Table(delimiter, header=index, aligned=False)
    cells = next(_rows(lines[index : index + 1], table, 0), [])
    names = list(map(_column_name, cells))
    if not {"written", "spoken"} <= set(names) or is_pair(lines[index], delimiter):
        return None
    filled = [name for name, cell in zip(names, cells, strict=True) if cell.strip()]
    widths = {len(row) for row in _rows(lines, table, index)}
    if delimiter == "\t" and len(filled) == 2 and len(widths) > 1:
        names, table = filled, replace(table, aligned=True)
    return replace(
        table,
        written=names.index("written"),
        spoken=names.index("spoken"),
        language=names.index("language") if "language" in names else None,
        width=len(names),
    )


def _column_name(cell: str) -> str | None:
    if len(cell) > 40:
        return None
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", cell.strip().casefold()))
    bare = unicodedata.normalize("NFC", bare)
    return next((name for name, words in _HEADER_NAMES.items() if words.match(bare)), None)


def _commonest_delimiter(lines: Sequence[str]) -> str | None:
    """It must divide more lines than `=` does. A line that both would divide says nothing."""
    votes = {}
    for delimiter in _DELIMITERS:
        rows = [line for line in lines if _is_surely_row(line, delimiter)]
        pairs = sum(is_pair(line, delimiter) for line in lines)
        # A spreadsheet puts no space behind a delimiter, as a writer does behind a comma.
        tight = sum(bool(re.search(f"{delimiter}(?! )", line)) for line in rows)
        if len(rows) > pairs or (delimiter != "\t" and tight == len(rows) > 1):
            votes[delimiter] = len(rows), delimiter == "\t", tight
    return max(votes, key=votes.__getitem__, default=None)


def _is_surely_row(line: str, delimiter: str) -> bool:
    first, _, rest = line.strip().strip(delimiter).partition(delimiter)
    if not rest or is_pair(line, delimiter):
        return False
    divider = SPACED_DIVIDER if delimiter == "\t" else DIVIDER
    return first.startswith('"') or not divider.search(first)


def _without_header(lines: Sequence[str], delimiter: str) -> Table:
    """The first two columns in use, and a column of languages wherever it is."""
    table = Table(delimiter, aligned=False)
    rows = list(_rows(lines, table, 0))
    widths = Counter(map(len, rows))
    if delimiter == "\t" and len(widths) > 1:
        table = replace(table, aligned=True)
        rows = list(_rows(lines, table, 0))
        widths = Counter(map(len, rows))
    columns: dict[int, list[str]] = {}
    for row in rows:
        for place, cell in enumerate(row):
            if cell.strip():
                columns.setdefault(place, []).append(cell.strip())
    used, language = sorted(columns), None
    if len(used) > 2:
        order = [*used[2:], *used[:2]]
        language = next((p for p in order if _are_languages(columns[p], p in used[:2])), None)
    written, spoken, *_ = [place for place in used if place != language] or (0, 1)
    usual = min(widths, key=lambda width: (-widths[width], width), default=2)
    width = max(usual, spoken + 1, (language or 0) + 1)
    return replace(table, written=written, spoken=spoken, language=language, width=width)


def _are_languages(cells: list[str], could_be_words: bool) -> bool:
    """Many short words are also a language's code: "HA", "IT", "new"."""
    distinct = set(cells)
    for cell in distinct:
        tag = language_in(cell)
        if tag is None or len(tag.partition("-")[0]) > 2:
            return False
        if could_be_words and tag and tag[:2] not in _codes_with_rules():
            return False
    repeated = len(distinct) < len(cells)
    return not could_be_words or repeated or not any(map(str.isupper, distinct))
