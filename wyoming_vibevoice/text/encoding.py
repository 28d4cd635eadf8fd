"""A user's file as text, and back again in the encoding that it came in."""

import codecs
import re
from contextlib import suppress
from typing import NamedTuple

import chardet

# What Notepad and Excel write. The more code pages there are, the more often one is mistaken.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("cp1250", "cp1251", "cp1252", "cp932", "cp949"),
)
_AS_LIKELY = 0.9  # of the best encoding's confidence
_UNREAD = re.compile("[\udc80-\udcff]")
_KEEP_BYTES = "surrogateescape"


class Decoded(NamedTuple):
    text: str  # bytes whose meaning is unclear stay in it, so that saving keeps them
    encoding: str


def decode(data: bytes) -> Decoded:
    """ValueError if it is no text."""
    found = chardet.detect_all(
        data, ignore_threshold=True, include_encodings=_ENCODINGS, max_bytes=len(data) + 1
    )
    least = _AS_LIKELY * found[0]["confidence"]
    names = [each["encoding"] or "utf-8" for each in found if each["confidence"] >= least]
    if _is_code_page(names[0]) and _has_utf8_lines(data):
        names = ["utf-8"]
    with suppress(UnicodeError):
        text = data.decode(names[0], _KEEP_BYTES) if len(names) == 1 else _agreed(data, names)
        if "\0" not in text:
            marked = names[0] == "utf-8" and text.startswith("\ufeff")
            return Decoded(text.removeprefix("\ufeff"), "utf-8-sig" if marked else names[0])
    raise ValueError("not text, or is cut short; save it as CSV or as text, in UTF-8")


def encode(text: str, encoding: str) -> bytes:
    """In UTF-8 where `encoding` lacks a letter, or would not be recognised again."""
    with suppress(ValueError):
        data = text.encode("utf-8" if encoding == "ascii" else encoding, _KEEP_BYTES)
        lines = zip(text.split("\n"), decode(data).text.split("\n"), strict=True)
        if all(old == new or (is_unread(old) and _is_code_page(encoding)) for old, new in lines):
            return data
    # Without the mark, Excel would go on reading the file in its code page.
    return text.encode("utf-8-sig", _KEEP_BYTES)


def is_unread(text: str) -> bool:
    return bool(_UNREAD.search(text))


def printable(text: str) -> str:
    return _UNREAD.sub("\ufffd", text)


def _is_code_page(encoding: str) -> bool:
    return encoding.lower().startswith(("windows", "cp"))


def _agreed(data: bytes, encodings: list[str]) -> str:
    """One byte is ñ in Spain and ń in Poland. A line on which they differ is left unread."""
    lines = []
    for line in data.splitlines(keepends=True):
        readings = {line.decode(name, _KEEP_BYTES) for name in encodings}
        lines.append(readings.pop() if len(readings) == 1 else line.decode("ascii", _KEEP_BYTES))
    return "".join(lines)


def _has_utf8_lines(data: bytes) -> bool:
    """Format 1 is read line by line, so a stray byte must not change what the others mean."""
    lines = [line.decode("utf-8", _KEEP_BYTES) for line in data.splitlines() if not line.isascii()]
    marked = data.startswith(codecs.BOM_UTF8)
    return marked or 10 * sum(not is_unread(line) for line in lines) >= len(lines)
