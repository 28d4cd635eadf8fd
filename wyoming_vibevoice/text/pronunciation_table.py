"""Pronunciations as a spreadsheet saves them: what divides the cells, and which column is what."""

import csv
import functools
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from typing import NamedTuple

from babel import Locale

from wyoming_vibevoice.text.language import FOLDER
from wyoming_vibevoice.text.pronunciation_header import columns_in

MAX_ROW_LINES = 50  # a quoted cell may have line breaks
MAX_HEADER_ROW = 10  # a title may stand above it

SPACED_DIVIDER, DIVIDER = re.compile(r"\s(?:=>?|->|→)\s"), re.compile(r"=>|->|→|=")
NO_ROW = re.compile(r"\s*(?:#(?!\d)|\[.*\]\s*(?:#|\Z)|\Z)")  # a comment, a heading or nothing
SEPARATOR_LINE = re.compile(r'"?sep=([,;\t])"?[,;\t]*', re.IGNORECASE)  # Excel's own
ADD_HEADER = "name the columns in a first row, such as: written, spoken, language, notes"
_DELIMITERS = "\t;,"
_TAG = re.compile(r"([a-z]{2,3})(?:[-_]([a-z]{2}))?", re.IGNORECASE | re.ASCII)
_QUOTED_PAIR = re.compile(rf'"[^"]*"\s*(?:{DIVIDER.pattern})')
_QUOTED_CELL = {
    d: re.compile(rf'(?:^|(?<={d})) *+"(?:[^"]|"")*+"(?= *+(?:{d}|$))') for d in _DELIMITERS
}
_MASK = "\0"  # in place of a quoted cell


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
    notes: frozenset[int] = frozenset()  # after how many tabs some rows have a note
    stated: bool = False  # by a `sep=` line
    doubt: str | None = None  # why no row can be read

    def is_row(self, line: str, index: int) -> bool:
        """Or else it is read as in a file of `written = spoken`."""
        declared = self.stated or (self.header is not None and index >= self.header)
        if self.delimiter == "\t" and self.header is not None and not declared:
            return not DIVIDER.search(line) and len(re.findall(r'[^\t"\r\n]+', line)) < 2  # a title
        return not is_pair(line, self.delimiter, declared=declared and not self.doubt)

    def row_at(self, lines: Sequence[str], index: int) -> Row:
        """ValueError if a quote is never closed, or a cell could be in either of two columns."""
        line = lines[index]
        rows = csv.reader(
            lines[index : index + MAX_ROW_LINES],
            delimiter=self.delimiter,
            skipinitialspace=True,
            # Or an open quote would swallow the next rows, and `"Big" Al` lose its quotes.
            strict=line.count('"') % 2 == 1 or self.delimiter == "\t",
        )
        try:
            cells, taken = next(rows), rows.line_num
        except csv.Error:
            if self.delimiter != "\t":
                raise ValueError("a cell's opening quote is not closed") from None
            cells, taken = line.rstrip("\r\n").split("\t"), 1
        if self.delimiter == "\t" and taken > 1 and "\t" in cells[0]:  # `"⇥inch` opens no cell
            cells, taken = line.rstrip("\r\n").split("\t"), 1
        filled = _filled(cells)
        if len(filled) > 1 and filled[1] - filled[0] in self.notes:
            cell = cells[filled[1]].strip()[:40]
            raise ValueError(
                f"{cell!r} may be the spoken form or a note; a spoken form takes one tab"
            )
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
    places = [
        index
        for index, line in enumerate(lines)
        if line.strip(_DELIMITERS + ' "\r\n') and (not NO_ROW.match(line) or _is_numbered(line))
    ][bool(stated) :]
    headed = (
        _with_header(lines, places, Table(delimiter, aligned=False, stated=bool(stated)))
        for delimiter in (stated[1] if stated else _DELIMITERS)
    )
    if table := min(filter(None, headed), key=lambda table: table.header or 0, default=None):
        return table
    rows = [lines[index] for index in places if not NO_ROW.match(lines[index])]
    if not (found := stated[1] if stated else _commonest_delimiter(rows)):
        return None
    return _without_header(lines, Table(found, aligned=False, stated=bool(stated)))


def is_pair(line: str, delimiter: str, *, declared: bool = False) -> bool:
    """Whether a line among a table's rows was typed as `written = spoken`.

    Unless the table is `declared`, by a header or `sep=`, a doubt goes to the pair.
    """
    text = _unquoted(line, delimiter)
    first, found, rest = text.partition(delimiter)
    if _QUOTED_PAIR.match(text):
        return True
    if first == _MASK:
        return False
    if not found:
        return bool(DIVIDER.search(first)) or "\t" in first
    if delimiter == "\t":  # "a⇥=⇥b", "a=⇥b", "a=b⇥# c", "a = b⇥c"
        beside = DIVIDER.match(rest.strip()) or first.rstrip().endswith(("=", "=>", "->", "→"))
        commented = DIVIDER.search(first) and rest.strip().startswith("#")
        return bool(beside or commented or (not declared and SPACED_DIVIDER.search(first)))
    if declared:  # "a = b, c"
        return bool(SPACED_DIVIDER.search(first)) and rest.startswith(" ")
    typed = text.partition(_MASK)[0]
    if SPACED_DIVIDER.search(typed) or "\t" in typed:  # "1,000 = a thousand"
        return True
    if DIVIDER.search(first):  # "a=b, c", but not "E=mc2,e equals"
        return rest.startswith(" ")
    return bool(DIVIDER.search(rest)) and delimiter not in rest  # "1,000=a thousand"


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


def _unquoted(line: str, delimiter: str) -> str:
    text = line.strip()
    return text if _QUOTED_PAIR.match(text) else _QUOTED_CELL[delimiter].sub(_MASK, text)


def _is_numbered(line: str) -> bool:
    """A header whose first column is "#" looks like a comment."""
    return line.startswith(("#,", "#;", "#\t"))


def _filled(cells: Sequence[str]) -> list[int]:
    return [place for place, cell in enumerate(cells) if cell.strip()]


def _rows(lines: Sequence[str], table: Table, start: int) -> Iterator[list[str]]:
    """Those with two cells or more."""
    index = start
    while index < len(lines):
        row, line = Row(1, []), lines[index]
        if not NO_ROW.match(line) and table.is_row(line, index):
            with suppress(ValueError):
                row = table.row_at(lines, index)
        if len(_filled(row.cells)) > 1:
            yield row.cells
        index += row.lines


def _with_header(lines: Sequence[str], places: list[int], table: Table) -> Table | None:
    unpaired = (i for i in places if not DIVIDER.search(_unquoted(lines[i], table.delimiter)))
    first = True
    for passed, index in enumerate(islice(unpaired, MAX_HEADER_ROW)):
        # Among pairs, a line with one tab is most likely another.
        among_pairs = index != places[passed] and lines[index].strip().count("\t") == 1
        if headed := _under_header(lines, table, index, first and not among_pairs):
            return headed
        first &= not _is_surely_row(lines[index], table.delimiter)
    return None


def _under_header(lines: Sequence[str], table: Table, index: int, first: bool) -> Table | None:
    tabs = table.delimiter == "\t"
    table = replace(table, header=index)
    try:
        cells = table.row_at(lines, index).cells
    except ValueError:
        return None
    filled = _filled(cells)
    if tabs and _is_numbered(lines[index]) and len(filled) > 2:  # or a comment on what follows
        following = next(_rows(lines, table, index + 1), [""])
        filled = filled if following[0].strip().isdigit() else []
    if len(filled) < 2 or (not tabs and "\t" in _unquoted(lines[index], table.delimiter)):
        return None
    if not (columns := columns_in(cells, first=first, could_be_entry=tabs)):
        return None
    table = replace(table, width=len(cells), **columns._asdict())
    rows = list(_rows(lines, table, index))
    if tabs and len(filled) == 2 and _are_uneven(rows):
        written, spoken = filled.index(table.written), filled.index(table.spoken)
        return replace(_aligned(table, rows), written=written, spoken=spoken, width=2)
    return table


def _uncommented(row: list[str]) -> list[str]:
    return [row[0], *takewhile(lambda cell: not cell.lstrip().startswith("# "), row[1:])]


def _are_uneven(rows: list[list[str]]) -> bool:
    """A spreadsheet gives every row the same number of cells."""
    return len({len(_uncommented(row)) for row in rows}) > 1 or len(set(map(len, rows))) > 1


def _aligned(table: Table, rows: list[list[str]]) -> Table:
    notes = set[int]()
    for filled in (_filled(_uncommented(row)) for row in rows):
        if len(filled) > 2 and filled[1] == filled[0] + 1:
            notes.update(place - filled[0] for place in filled[2:])
    return replace(table, aligned=True, notes=frozenset(notes))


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
    text = _unquoted(line, delimiter).strip(delimiter)
    if delimiter not in text or is_pair(line, delimiter):
        return False
    return delimiter == "\t" or not (DIVIDER.search(text) or "\t" in text)


def _without_header(lines: Sequence[str], table: Table) -> Table:
    """The first two columns in use, and a column of languages wherever it is."""
    rows = list(_rows(lines, table, 0))
    if table.delimiter == "\t" and _are_uneven(rows):
        table = _aligned(table, rows)
        rows = list(_rows(lines, table, 0))
    widths = Counter(map(len, rows))
    columns: dict[int, list[str]] = {}
    for row in rows:
        for place, cell in enumerate(_uncommented(row)):
            if cell.strip():
                columns.setdefault(place, []).append(cell.strip())
    used, language = sorted(columns), None
    if len(used) > 2:
        order = [*used[2:], *used[:2]]
        language = next((p for p in order if _are_languages(columns[p], p in used[:2])), None)
    others = [place for place in used if place != language]
    written, spoken, *notes = others if len(others) > 1 else (0, 1)
    if notes and len(columns[notes[0]]) == len(rows) and _are_row_numbers(columns[written]):
        table = replace(table, doubt=f"the first column may number the rows; {ADD_HEADER}")
    usual = min(widths, key=lambda width: (-widths[width], width), default=2)
    width = max(usual, spoken + 1, (language or 0) + 1)
    return replace(table, written=written, spoken=spoken, language=language, width=width)


def _are_row_numbers(cells: list[str]) -> bool:
    numbers = cells if cells[0] == "1" else cells[1:]  # under a name that is not known
    return len(numbers) > 1 and numbers == [str(n + 1) for n in range(len(numbers))]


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
