"""The user's own phrases and pinned takes. Every later version must open this format."""

import contextlib
import sqlite3
import unicodedata
import zlib
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from wyoming_vibevoice.audio import SAMPLE_RATE
from wyoming_vibevoice.audio.recording import Recording
from wyoming_vibevoice.errors import LimitError, RequestError, SaveError, SpeechError, StoreError
from wyoming_vibevoice.file_identity import identity
from wyoming_vibevoice.store.database import (
    FAILURES,
    DamagedError,
    Format,
    NewerFormatError,
    is_damage,
    result_code,
)
from wyoming_vibevoice.store.durable import DurableDatabase
from wyoming_vibevoice.store.packing import MAX_SEED, pack, unpack

MAX_PHRASES = 1000
MAX_CHARACTERS = 300
MAX_PIN_SECONDS = 60

# `seed`, `length` (in samples) and `pin_checksum` describe the row of `pins` with the same id.
_FORMAT = Format(
    application_id=int.from_bytes(b"VVpb"),
    version=1,
    schema=(
        "CREATE TABLE phrases (id INTEGER PRIMARY KEY, text TEXT NOT NULL, voice TEXT NOT NULL, "
        "seed INTEGER, length INTEGER, pin_checksum INTEGER, checksum INTEGER NOT NULL, "
        "UNIQUE (text, voice))",
        "CREATE TABLE pins (id INTEGER PRIMARY KEY, joins BLOB NOT NULL, samples BLOB NOT NULL)",
    ),
)
# The words that each pin says. A book may lack this table, and a release that does not know it
# leaves it alone, so a row counts only if its checksum fits the pin that is there now.
_SPOKEN_TABLE = "spoken (id INTEGER PRIMARY KEY, words TEXT NOT NULL, checksum INTEGER NOT NULL)"


class ConflictError(SpeechError):
    code = "conflict"


@dataclass(frozen=True)
class Phrase:
    text: str
    voice: str
    pinned: bool
    seed: int | None
    seconds: float | None
    revision: str = field(default="", compare=False)  # differs for each recording that is pinned
    spoken: str | None = field(default=None, compare=False)  # what that says, if it is known


@dataclass(frozen=True)
class _Entry:
    id: int
    phrase: Phrase
    pin_checksum: int | None


_Key = tuple[str, str]  # text and voice
_Index = dict[_Key, _Entry]


class PhraseBook:
    """Safe to share between threads and processes. A change is on the disk when it returns.

    A change that is given a phrase's `revision` is refused unless the phrase still has it.
    """

    def __init__(self, data_dir: Path, max_phrases: int = MAX_PHRASES) -> None:
        self._max_phrases = max_phrases
        self.path = data_dir / "phrases.db"
        self._database = DurableDatabase[_Index](self.path, _FORMAT, _load, {})

    def phrases(self) -> list[Phrase]:
        """In the order they were added."""
        with self._explained("read"):
            return [entry.phrase for entry in self._database.index().values()]

    def phrase(self, text: str, voice: str) -> Phrase | None:
        with self._explained("read"):
            entry = self._database.index().get(_key(text, voice))
        return entry.phrase if entry else None

    def pinned(self, text: str, voice: str) -> Recording | None:
        key = _key(text, voice)

        def surely(db: sqlite3.Connection, index: _Index) -> Recording | None:
            if not (entry := index.get(key)) or not entry.phrase.pinned:
                return None
            if recording := _read_pin(db, entry):
                return recording
            raise StoreError(
                f"the take pinned for {key[0]!r} in the phrase book {self.path} is damaged; "
                "pin another, unpin it, or restore the file from a backup"
            )

        with self._explained("read"):
            if not (known := self._database.index().get(key)) or not known.phrase.pinned:
                return None
            quick = self._database.peek(lambda db: _read_pin(db, known))
            return quick or self._database.read(surely)

    def revision(self) -> Hashable:
        """Differs after any change, by anyone. Leaves failures for the other methods to raise."""
        try:
            return self._database.revision()
        except FAILURES:
            return identity(self.path)

    def add(self, text: str, voice: str) -> None:
        key = _checked_key(text, voice)
        with self._explained("write"), self._database.change() as (db, index):
            if key not in index:
                _write_phrase(db, _place(key, index, self._max_phrases), key)

    def pin(
        self,
        text: str,
        voice: str,
        recording: Recording,
        seed: int | None,
        spoken: str | None = None,
        revision: str | None = None,
    ) -> None:
        """Add the phrase if it is new, and replace any take pinned before."""
        key = _checked_key(text, voice)
        _check_take(recording, seed)
        joins, samples, checksum = pack(recording, _owner(*key))
        with self._explained("write"), self._database.change() as (db, index):
            _check_revision(index.get(key), revision)
            row = _place(key, index, self._max_phrases)
            _write_phrase(db, row, key, seed, len(recording.samples), checksum)
            db.execute("REPLACE INTO pins VALUES (?, ?, ?)", (row, joins, samples))
            if spoken:
                _write_spoken(db, row, checksum, spoken)

    def note_spoken(self, words: dict[Phrase, str]) -> None:
        """For pins that were stored without their words, unless they have been replaced since."""
        with self._explained("write"), self._database.change() as (db, index):
            for phrase, spoken in words.items():
                entry = index.get((phrase.text, phrase.voice))
                if entry and entry.phrase.revision == phrase.revision and not entry.phrase.spoken:
                    _write_spoken(db, entry.id, entry.pin_checksum, spoken)

    def unpin(self, text: str, voice: str, revision: str | None = None) -> bool:
        """Whether a take was pinned. The phrase stays."""
        key = _key(text, voice)
        with self._explained("write"):
            if key not in self._database.index():
                return False
            with self._database.change() as (db, index):
                if not (entry := index.get(key)) or not entry.phrase.pinned:
                    return False
                _check_revision(entry, revision)
                _write_phrase(db, entry.id, key)
                _delete_pin(db, entry.id)
                return True

    def remove(self, text: str, voice: str, revision: str | None = None) -> bool:
        """Whether the phrase was there. Its pinned take goes too."""
        key = _key(text, voice)
        with self._explained("write"):
            if key not in self._database.index():
                return False
            with self._database.change() as (db, index):
                if entry := index.get(key):
                    _check_revision(entry, revision)
                    db.execute("DELETE FROM phrases WHERE id = ?", (entry.id,))
                    _delete_pin(db, entry.id)
                return entry is not None

    def close(self) -> None:
        """A later call opens the file again."""
        self._database.close()

    @contextlib.contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except FAILURES as error:
            message = f"cannot {verb} the phrase book {self.path} ({error}); {_advice(error)}"
            refused = verb == "write" and not is_damage(error)
            raise (SaveError if refused else StoreError)(message) from error


def _advice(error: Exception) -> str:
    if isinstance(error, NewerFormatError):
        return "a newer version wrote it, so upgrade, or restore an older backup"
    if is_damage(error):
        return "it is damaged, so restore it from a backup, or move it away to start a new one"
    if result_code(error) == sqlite3.SQLITE_BUSY:
        return "close the other program that has it open, and try again"
    return "check the disk's free space, and the permissions of the file and its folder"


def _key(text: str, voice: str) -> _Key:
    return unicodedata.normalize("NFC", text.strip()), voice


def _checked_key(text: str, voice: str) -> _Key:
    key = _key(text, voice)
    for what, value in zip(("text", "voice name"), key, strict=True):
        if not value:
            raise RequestError(f"the phrase's {what} is empty")
        if len(value) > MAX_CHARACTERS:
            raise LimitError(
                f"the phrase's {what} has {len(value)} characters; the limit is {MAX_CHARACTERS}"
            )
        if any("\ud800" <= character <= "\udfff" for character in value):
            raise RequestError(f"the phrase's {what} is not valid Unicode: it has a lone surrogate")
    return key


def _check_take(recording: Recording, seed: int | None) -> None:
    seconds = len(recording.samples) / SAMPLE_RATE
    if not seconds:
        raise RequestError("the take to pin is empty")
    if seconds > MAX_PIN_SECONDS:
        raise LimitError(f"the take lasts {seconds:.1f} s; the limit is {MAX_PIN_SECONDS} s")
    if abs(seed or 0) > MAX_SEED:
        raise RequestError(f"the take's seed is too large; the limit is {MAX_SEED}")


def _check_revision(entry: _Entry | None, revision: str | None) -> None:
    if revision is not None and not (entry and entry.phrase.revision == revision):
        what = "the phrase's pin has changed" if entry else "the phrase has been removed"
        raise ConflictError(f"{what} since that revision")


def _place(key: _Key, index: _Index, most: int) -> int:
    """The phrase's row id, or a free one."""
    if key in index:
        return index[key].id
    if len(index) >= most:
        raise LimitError(f"the phrase book is full, at {most} phrases; remove one first")
    return max((entry.id for entry in index.values()), default=0) + 1


def _owner(text: str, voice: str) -> bytes:
    return f"{len(text)} {text}{voice}".encode()


def _row_checksum(*columns: object) -> int:
    return zlib.crc32("\0".join(map(str, columns)).encode())


def _write_phrase(
    db: sqlite3.Connection,
    row: int,
    key: _Key,
    seed: int | None = None,
    length: int | None = None,
    pin_checksum: int | None = None,
) -> None:
    columns = (row, *key, None if seed is None else int(seed), length, pin_checksum)
    query = "REPLACE INTO phrases VALUES (?, ?, ?, ?, ?, ?, ?)"
    db.execute(query, (*columns, _row_checksum(*columns)))


def _write_spoken(db: sqlite3.Connection, row: int, pin_checksum: int | None, words: str) -> None:
    db.execute(f"CREATE TABLE IF NOT EXISTS {_SPOKEN_TABLE}")
    query = "REPLACE INTO spoken VALUES (?, ?, ?)"
    db.execute(query, (row, words, _row_checksum(pin_checksum, words)))


def _has_spoken(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = 'spoken'").fetchall())


def _delete_pin(db: sqlite3.Connection, row: int) -> None:
    db.execute("DELETE FROM pins WHERE id = ?", (row,))
    if _has_spoken(db):
        db.execute("DELETE FROM spoken WHERE id = ?", (row,))


def _load(db: sqlite3.Connection) -> _Index:
    index = {}
    noted = db.execute("SELECT * FROM spoken").fetchall() if _has_spoken(db) else []
    said = {row: (words, checksum) for row, words, checksum in noted}
    for *columns, checksum in db.execute("SELECT * FROM phrases ORDER BY id").fetchall():
        if checksum != _row_checksum(*columns):
            raise DamagedError("a phrase has the wrong checksum")
        row, text, voice, seed, length, pin_checksum = columns
        words, words_checksum = said.get(row, (None, None))
        phrase = Phrase(
            *(text, voice, length is not None, seed, length and length / SAMPLE_RATE),
            revision=f"{length or 0:x}-{pin_checksum or 0:x}",
            spoken=words if words_checksum == _row_checksum(pin_checksum, words) else None,
        )
        index[text, voice] = _Entry(row, phrase, pin_checksum)
    # A damaged page can hide rows without an error, but not from SQLite's own index too.
    [(listed,)] = db.execute(
        "SELECT count(text) FROM phrases INDEXED BY sqlite_autoindex_phrases_1"
    )
    if listed != len(index):
        raise DamagedError("phrases are missing")
    return index


def _read_pin(db: sqlite3.Connection, entry: _Entry) -> Recording | None:
    """None unless the audio is exactly what `entry` describes."""
    rows = db.execute("SELECT joins, samples FROM pins WHERE id = ?", (entry.id,)).fetchall()
    joins, samples = rows[0] if rows else (None, None)
    return unpack(joins, samples, entry.pin_checksum, _owner(entry.phrase.text, entry.phrase.voice))
