"""Changes the entries of a pronunciations file, and leaves the user's other lines alone."""

import re
from collections.abc import Iterable

from wyoming_vibevoice.text.pronunciations import Entry, Line, language_of, parse, plain

_COMMENT = re.compile(rb"(?<!\s)\s+#\s.*")  # starting only once in a run keeps it linear


def make_entry(language: str, written: str, spoken: str) -> Entry:
    """As it will be read back. ValueError says why it cannot be."""
    try:
        entry = Entry(language_of(f"[{language or 'all'}]"), plain(written), plain(spoken))
    except ValueError:
        raise ValueError("lang must be a code such as de or en-GB, or empty for all") from None
    _line_for(entry)
    return entry


def with_entries(data: bytes, entries: Iterable[Entry]) -> bytes:
    """`data` is from `as_utf8`. Each entry is from `make_entry`, and no two have the same key."""
    lines = list(parse(data))
    unplaced = {entry.key: entry for entry in entries}
    wanted = dict(unplaced)
    rows = [_edited(line, wanted, unplaced) for line in lines]
    ends, tail = _section_ends(lines), dict[str, list[bytes]]()
    top: list[bytes] = []
    for entry in unplaced.values():
        if entry.language in ends:
            rows[ends[entry.language]].append(_line_for(entry))
        elif entry.language:
            heading = f"[{entry.language}]".encode()
            tail.setdefault(entry.language, [b"", heading]).append(_line_for(entry))
        else:
            top.append(_line_for(entry))
    newline = b"\r\n" if b"\r\n" in data else b"\n"
    return b"".join(raw + newline for row in (top, *rows, *tail.values()) for raw in row)


def _edited(
    line: Line, wanted: dict[tuple[str, str], Entry], unplaced: dict[tuple[str, str], Entry]
) -> list[bytes]:
    if not (old := line.entry):
        return [line.raw]
    new = wanted.get(old.key)
    if line.mistake:  # it contradicts an entry, and must not come to count in its place
        return [line.raw if new and new.spoken != old.spoken else b"# " + line.raw]
    if not new:
        return []
    is_first = unplaced.pop(old.key, None)
    if new == old:
        return [line.raw]
    comment = _COMMENT.search(line.raw)
    commented = _line_for(new) + (comment[0] if comment else b"")
    return [commented if _read(commented, new) == new else _line_for(new)] if is_first else []


def _section_ends(lines: list[Line]) -> dict[str, int]:
    """The line after which each language's new entries go."""
    ends, at_top = dict[str, int](), True
    for index, line in enumerate(lines):
        at_top &= not line.heading
        # Lower down, a comment after the last entry is likely about the next section.
        preface = at_top and line.raw.strip() and ends.get("", -1) == index - 1
        if line.language is not None and (line.entry or line.heading or preface):
            ends[line.language] = index
    return ends


def _line_for(entry: Entry) -> bytes:
    usual = f"{entry.written} = {entry.spoken}".encode()
    for raw in (usual, f'"{entry.written}" = "{entry.spoken}"'.encode()):
        if _read(raw, entry) == entry:
            return raw
    if not entry.written:
        raise ValueError("the written form is missing")
    if not entry.spoken:
        raise ValueError("the spoken form is missing")
    raise ValueError(next(parse(usual)).mistake or "the file cannot hold a lone =, → or # there")


def _read(raw: bytes, like: Entry) -> Entry | None:
    entry = next(parse(raw)).entry
    return entry and entry._replace(language=like.language)
