"""Changes the entries of a pronunciations file, and leaves the user's other lines alone."""

from collections.abc import Iterable
from dataclasses import replace

from wyoming_vibevoice.text.encoding import decode, encode
from wyoming_vibevoice.text.pronunciation_table import SEPARATOR_LINE, Table, language_in
from wyoming_vibevoice.text.pronunciations import (
    COMMENT,
    Entry,
    Line,
    language_of,
    parse_text,
    plain,
    read_lines,
)

_Entries = dict[tuple[str, str], Entry]  # by their keys


def make_entry(language: str, written: str, spoken: str) -> Entry:
    """As it will be read back. ValueError says why it cannot be."""
    try:
        language = language_of(f"[{language or 'all'}]")
    except ValueError:
        raise ValueError("lang must be a code such as de or en-GB, or empty for all") from None
    _pair_for(entry := Entry(language, plain(written), plain(spoken)))
    return entry


def with_entries(data: bytes, entries: Iterable[Entry]) -> bytes:
    """Each entry is from `make_entry`, and no two have the same key.

    The file keeps its layout and its encoding. ValueError says why it cannot hold them.
    """
    text, encoding = decode(data)
    wanted = {entry.key: entry for entry in entries}
    table, lines = parse_text(text)
    if table and table.doubt:  # its rows stay as they are, and new entries are pairs
        table = None
    newline = "\r\n" if "\r\n" in text else "\n"
    for spelled_out in (False, True):
        if spelled_out:
            table, lines = _spelled_out(table, lines)
        edited = _edited(table, lines, wanted)
        text = "".join(raw if raw.endswith(("\r", "\n")) else raw + newline for raw in edited)
        if _spoken(_entries(parse_text(text)[1])) == _spoken(wanted):
            return encode(text, encoding)
    raise ValueError("laid out in a way that cannot hold them; give it a header row")


def _entries(lines: list[Line]) -> _Entries:
    return {line.entry.key: line.entry for line in lines if line.entry and not line.mistake}


def _spoken(entries: _Entries) -> dict[tuple[str, str], str]:
    return {key: entry.spoken for key, entry in entries.items()}


def _spelled_out(table: Table | None, lines: list[Line]) -> tuple[Table | None, list[Line]]:
    """For an edit after which the layout would be understood differently.

    A header says what it is, every entry under it becomes a plain row, and mistakes become
    comments so that they stay out of use.
    """
    lines = [
        Line(line.number, _commented(line), line.language)
        if line.mistake and not line.heading
        else line
        for line in lines
    ]
    if not table and not any(line.table for line in lines):
        return table, lines
    table = table or Table()
    start = _header_index(lines)
    if start is None:
        start = 1 if lines and SEPARATOR_LINE.fullmatch(lines[0].raw[0].strip(" \r\n")) else 0
        names = table.line(table.cells("written", "spoken", "language"))
        lines.insert(start, Line(0, [names], "", table=table))
    return table, [*lines[:start], *(_as_row(line, table) for line in lines[start:])]


def _header_index(lines: list[Line]) -> int | None:
    return next((i for i, line in enumerate(lines) if line.table and not line.cells), None)


def _as_row(line: Line, table: Table) -> Line:
    if not (entry := line.entry) or (line.table == table and not table.aligned):
        return line
    cells = line.cells
    if line.table != table:
        comment = None if cells else COMMENT.search(line.raw[0].rstrip("\r\n"))
        spoken = entry.spoken + (comment[0] if comment else "")
        cells = table.cells(entry.written, spoken, "")
        if line.cells[2:]:  # the notes of a line with tabs
            cells[table.spoken] += f"  # {' '.join(line.cells[2:])}"
    raw = table.line([cell for cell in cells if cell or not table.aligned])
    return replace(line, raw=[raw], table=table, cells=cells)


def _edited(table: Table | None, lines: list[Line], wanted: _Entries) -> list[str]:
    unplaced, had = dict(wanted), _entries(lines)
    gone, fresh = had.keys() - wanted.keys(), wanted.keys() - had.keys()
    # One entry in place of another was renamed, and keeps its line with the note on it.
    renamed = {gone.pop(): wanted[fresh.pop()]} if len(gone) == len(fresh) == 1 else {}
    rows = [_edited_line(line, wanted, renamed, unplaced) for line in lines]

    ends, top, tail = _section_ends(lines), list[str](), dict[str, list[str]]()
    has_header = _header_index(lines) is not None
    for entry in unplaced.values():
        old = next((line for line in lines if _key(line) in renamed), None) if renamed else None
        old = old if old and table in (None, old.table) else None
        layout = old.table if old else table
        section = "" if _has_column(layout, entry) else entry.language
        raw = _line_for(entry, layout, old)
        if section in ends:
            rows[ends[section]].append(raw)
        elif section or has_header:
            tail.setdefault(section, ["", f"[{section or 'all'}]"]).append(raw)
        else:
            top.append(raw)
    return [raw for row in (top, *rows, *tail.values()) for raw in row]


def _edited_line(line: Line, wanted: _Entries, renamed: _Entries, unplaced: _Entries) -> list[str]:
    if not (old := line.entry):
        return list(line.raw)
    new = wanted.get(old.key)
    if line.mistake:  # it contradicts an entry, and must not come to count in its place
        return list(line.raw) if new and new.spoken != old.spoken else _commented(line)
    if not (new := new or renamed.get(old.key)):
        return []
    by_column = _has_column(line.table, new) and (new.language or not line.language)
    if new.language != line.language and not by_column and new != old:
        return []  # it belongs under another heading
    is_first = unplaced.pop(new.key, None)
    if new == old:
        return list(line.raw)
    return [_line_for(new, line.table, line)] if is_first else []


def _key(line: Line) -> tuple[str, str] | None:
    return line.entry and line.entry.key


def _commented(line: Line) -> list[str]:
    return [f"# {raw}" for raw in line.raw]


def _has_column(table: Table | None, entry: Entry) -> bool:
    return bool(table and table.language is not None) and language_in(entry.language) is not None


def _section_ends(lines: list[Line]) -> dict[str, int]:
    """The line after which each language's new entries go."""
    ends, at_top = dict[str, int](), True
    for index, line in enumerate(lines):
        at_top &= not line.heading
        # Lower down, a comment after the last entry is likely about the next section.
        preface = at_top and line.raw[0].strip() and ends.get("", -1) == index - 1
        if line.language is not None and (line.entry or line.table or line.heading or preface):
            ends[line.language] = index
    header = _header_index(lines) or 0  # no row may stand above it
    return {language: end for language, end in ends.items() if end >= header}


def _line_for(entry: Entry, table: Table | None, old: Line | None) -> str:
    """With the notes or the comment of the line that it replaces."""
    if table:
        cells = old.cells if old else ()
        comment = COMMENT.search(cells[table.spoken]) if cells else None
        language = entry.language if _has_column(table, entry) else ""
        if cells and table.language is not None and table.language < len(cells):
            spelled = cells[table.language]  # such as "German"
            language = spelled if language_in(spelled) == language else language
        spoken = entry.spoken + (comment[0] if comment else "")
        new = table.cells(entry.written, spoken, language, cells)
        return table.line([cell for cell in new if cell or not table.aligned])
    comment = COMMENT.search(old.raw[0].rstrip("\r\n")) if old else None
    commented = _pair_for(entry) + (comment[0] if comment else "")
    return commented if _read(commented, entry) == entry else _pair_for(entry)


def _pair_for(entry: Entry) -> str:
    usual = f"{entry.written} = {entry.spoken}"
    for raw in (usual, f'"{entry.written}" = "{entry.spoken}"'):
        if _read(raw, entry) == entry:
            return raw
    if not entry.written:
        raise ValueError("the written form is missing")
    if not entry.spoken:
        raise ValueError("the spoken form is missing")
    mistake = next(read_lines([usual], None)).mistake
    raise ValueError(mistake or "the file cannot hold a lone = or →, or a comment's #, there")


def _read(raw: str, like: Entry) -> Entry | None:
    # A quoted cell with the divider in it would make a sheet of the file.
    entry = (parse_text(raw)[1][0] if '"' in raw else next(read_lines([raw], None))).entry
    return entry and entry._replace(language=like.language)
