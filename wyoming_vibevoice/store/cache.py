"""Takes that can be made again, bounded in size. Whatever goes wrong is only a miss."""

import contextlib
import logging
import sqlite3
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from wyoming_vibevoice.audio import SAMPLE_RATE
from wyoming_vibevoice.audio.recording import Recording
from wyoming_vibevoice.errors import SaveError
from wyoming_vibevoice.settings.space import SLACK_BYTES, cache_path, free_bytes, held_bytes
from wyoming_vibevoice.store.database import Format, number
from wyoming_vibevoice.store.disposable import DisposableDatabase
from wyoming_vibevoice.store.packing import MAX_SEED, pack, unpack

_LOGGER = logging.getLogger(__name__)

MAX_TAKES = 8
ROW_BYTES = 512  # charged on top of a take's audio, for its rows and index entries
_MAX_LOG_BYTES = 4 << 20

# Audio has its own table, so that ranking takes and noting uses never touch it.
_FORMAT = Format(
    application_id=int.from_bytes(b"VVtc"),
    version=1,
    schema=(
        "CREATE TABLE takes (id INTEGER PRIMARY KEY AUTOINCREMENT, key BLOB NOT NULL, "
        "seed INTEGER, length INTEGER NOT NULL, bytes INTEGER NOT NULL, used INTEGER NOT NULL, "
        "heard TEXT, errors REAL)",
        "CREATE INDEX takes_by_key ON takes (key)",
        "CREATE TABLE audio (id INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, "
        "joins BLOB NOT NULL, samples BLOB NOT NULL)",
    ),
)
# Flawless, then unchecked, then flawed. The oldest wins a tie, so what users hear stays the same.
_RANK = "CASE WHEN errors <= 0 THEN -1 ELSE coalesce(errors, 0) END"
_BEST_FIRST = f"{_RANK}, id"
_WORST_FIRST = f"{_RANK} DESC, id DESC"


@dataclass(frozen=True)
class TakeInfo:
    id: int
    seed: int | None
    seconds: float
    heard: str | None  # a transcript, once the take has been checked
    errors: float | None  # the transcript's error rate


class TakeCache:
    """Safe to share between threads and processes. Only `clear` raises.

    Whatever `max_bytes` allows, it holds no more than it leaves free on its disk.
    """

    def __init__(self, data_dir: Path, max_bytes: int) -> None:
        self.path = cache_path(data_dir)
        self.max_bytes = max_bytes  # setting it does no I/O: see `trim`
        self._applied_bytes = max_bytes
        self._database = DisposableDatabase(self.path, _FORMAT)
        self._clearing_lock = threading.Lock()
        self._to_clear = self._told_of_leftovers = False
        # What reads have learnt, kept for the next write.
        self._notes_lock = threading.Lock()
        self._uses: dict[bytes, None] = {}  # the latest last
        self._spoilt: set[int] = set()

    def put(self, key: str, recording: Recording, seed: int | None) -> int | None:
        """Add a take and return its id, or None if it was not stored."""
        share, name, most = self.give_way(), _name(key), self.max_bytes
        limit = min(most, share)
        joins, samples, checksum = pack(recording, name, timed=True)
        size = len(samples) + len(joins) + ROW_BYTES
        if not samples or size > min(most / 4, share / 2) or abs(seed or 0) > MAX_SEED:
            if most < self._applied_bytes:
                self.trim()
            return None

        def add(db: sqlite3.Connection) -> int:
            used = _note_uses(db, [name])
            _drop(db, _surplus(db, name))
            _evict(db, limit - size)
            take = _next_id(db)
            db.execute(
                "INSERT INTO takes VALUES (?, ?, ?, ?, ?, ?, NULL, NULL)",
                (take, name, seed, len(recording.samples), size, used),
            )
            db.execute("INSERT INTO audio VALUES (?, ?, ?, ?)", (take, checksum, joins, samples))
            return take

        if take := self._write(add, share, create=True):
            self._applied_bytes = most
        return take

    def best(self, key: str) -> Recording | None:
        """The take to play. Counts as a use."""
        name = _name(key)
        found = self._database.read(lambda db: self._first_sound(db, name, _ranked(db, name)))
        if found:
            with self._notes_lock:
                self._uses.pop(name, None)
                self._uses[name] = None
        return found

    def recording(self, key: str, id: int) -> Recording | None:
        name = _name(key)
        return self._database.read(
            lambda db: self._first_sound(db, name, [id] if id in _ranked(db, name) else [])
        )

    def takes(self, key: str) -> list[TakeInfo]:
        """The best first."""
        name = _name(key)

        def listed(db: sqlite3.Connection) -> list[TakeInfo]:
            columns = "id, seed, length, heard, errors"
            query = f"SELECT {columns} FROM takes WHERE key = ? ORDER BY {_BEST_FIRST}"
            return [
                TakeInfo(take, seed, length / SAMPLE_RATE, heard, errors)
                for take, seed, length, heard, errors in db.execute(query, (name,)).fetchall()
                if take not in self._spoilt
            ]

        return self._database.read(listed) or []

    def replaced_next(self, key: str) -> int | None:
        """The take that another would push out."""
        return next(iter(self._database.read(lambda db: _surplus(db, _name(key))) or []), None)

    def judge(self, id: int, heard: str | None, errors: float | None) -> None:
        """Record what a take was heard to say. The take may be gone by now."""
        if not 0 < id < 2**63:
            return
        # A transcript comes from another server, and JSON can carry lone surrogates.
        text = heard and heard.encode(errors="replace").decode()
        row = (text, None if errors is None else float(errors), id)
        query = "UPDATE takes SET heard = ?, errors = ? WHERE id = ?"
        self._write(lambda db: db.execute(query, row).rowcount)

    def size(self) -> tuple[int, int]:
        """The number of takes, and the bytes that count against the limit."""

        def measured(db: sqlite3.Connection) -> tuple[int, int]:
            return number(db, "SELECT count(*) FROM takes"), _stored_bytes(db)

        return self._database.read(measured) or (0, 0)

    def trim(self) -> None:
        """Apply `max_bytes` now. Otherwise a lower limit waits for the next `put` or `close`."""
        self.give_way()
        limit = self._applied_bytes = self.max_bytes
        self._write(lambda db: _evict(db, limit), share=0)

    def clear(self) -> None:
        try:
            self._database.delete()
        except OSError as error:
            raise SaveError(
                f"the cache {self.path} cannot be cleared: {error.strerror or error}"
            ) from error

    def clear_soon(self) -> None:
        """Does no I/O: `give_way` does it, and tries until it has worked."""
        self._to_clear, self._told_of_leftovers = True, False

    def give_way(self) -> int:
        """Shrink, if other files have filled the disk. Gives the bytes that the cache may take."""
        share = self._share_of_disk(held := held_bytes(self.path))
        # Dropping rows goes through the log, which takes room of its own.
        no_room_to_shrink = held > 1.5 * share
        with self._clearing_lock:
            if self._to_clear or no_room_to_shrink:
                self._clear_unasked()
                return share
        if held > share and self.size()[1] > share:
            self._write(lambda db: _evict(db, share), share=0)
        return share

    def close(self) -> None:
        """Write what reads have noted. A later call opens the file again."""
        if self.max_bytes < self._applied_bytes:
            self.trim()
        elif self._uses or self._spoilt:
            self._write(lambda db: 0)
        self._database.close()

    def _share_of_disk(self, held: int) -> int:
        with contextlib.suppress(OSError):
            return max(0, (held + free_bytes(self.path) - SLACK_BYTES) // 2)
        return self.max_bytes

    def _clear_unasked(self) -> None:
        try:
            self.clear()
        except SaveError as error:
            if not self._told_of_leftovers:
                _LOGGER.warning("Stored audio stays on the disk for now: %s", error)
            self._told_of_leftovers = True
        else:
            self._to_clear = False

    def _first_sound(
        self, db: sqlite3.Connection, name: bytes, takes: list[int]
    ) -> Recording | None:
        for take in takes:
            if take in self._spoilt:
                continue
            query = "SELECT joins, samples, checksum FROM audio WHERE id = ?"
            joins, samples, checksum = db.execute(query, (take,)).fetchone() or (None,) * 3
            if recording := unpack(joins, samples, checksum, name):
                return recording
            if self._database.cleared_under_reader():
                return None
            _LOGGER.warning("A recording in the cache %s is damaged, so it is removed", self.path)
            with self._notes_lock:
                self._spoilt.add(take)
        return None

    def _write(
        self,
        work: Callable[[sqlite3.Connection], int],
        share: int | None = None,
        create: bool = False,
    ) -> int | None:
        """`share` is that of the disk, if known; with 0, the file shrinks as far as it can."""
        with self._notes_lock:
            uses, self._uses = self._uses, {}
            spoilt = list(self._spoilt)

        def with_notes(db: sqlite3.Connection) -> int:
            _drop(db, spoilt)
            _note_uses(db, list(uses))
            return work(db)

        # The main file only shrinks when the log is emptied into it.
        if self.max_bytes < self._applied_bytes:
            share = 0
        elif share is None:
            share = self._share_of_disk(held_bytes(self.path))
        max_log_bytes = min(self.max_bytes // 8, share // 8, _MAX_LOG_BYTES)
        result = self._database.write(with_notes, max_log_bytes, create)
        with self._notes_lock:
            if result is None:
                self._uses = uses | self._uses
            else:
                self._spoilt.difference_update(spoilt)
        return result


def _name(key: str) -> bytes:
    return key.encode(errors="surrogatepass")


def _ranked(db: sqlite3.Connection, name: bytes) -> list[int]:
    query = f"SELECT id FROM takes WHERE key = ? ORDER BY {_BEST_FIRST}"
    return [take for (take,) in db.execute(query, (name,))]


def _surplus(db: sqlite3.Connection, name: bytes) -> list[int]:
    """The worst, then the oldest; but neither the one that plays nor the latest, just heard."""
    ranked = _ranked(db, name)
    if len(ranked) < MAX_TAKES:
        return []
    query = f"SELECT id FROM takes WHERE key = ? AND id NOT IN (?, ?) ORDER BY {_RANK} DESC, id"
    spare = [take for (take,) in db.execute(query, (name, ranked[0], max(ranked)))]
    return spare[: len(ranked) - MAX_TAKES + 1]


def _next_id(db: sqlite3.Connection) -> int:
    """A new file starts from the clock, so a late verdict on an old take cannot hit a new one."""
    return (number(db, "SELECT max(seq) FROM sqlite_sequence") or time.time_ns() // 1000) + 1


def _note_uses(db: sqlite3.Connection, names: list[bytes]) -> int:
    """Return the last use's number. Uses are counted, not timed, because clocks jump."""
    if not names:
        return 0
    latest = number(db, "SELECT max(used) FROM takes")
    db.executemany("UPDATE takes SET used = ? WHERE key = ?", enumerate(names, latest + 1))
    return latest + len(names)


def _stored_bytes(db: sqlite3.Connection) -> int:
    return number(db, "SELECT sum(bytes) FROM takes")


def _evict(db: sqlite3.Connection, limit: int) -> int:
    """Return how many went. The takes of a key age together, so its best is the last to go."""
    excess, doomed = _stored_bytes(db) - limit, []
    if excess > 0:
        query = f"SELECT id, bytes FROM takes ORDER BY used, {_WORST_FIRST}"
        for take, size in db.execute(query).fetchall():
            doomed.append(take)
            if (excess := excess - size) <= 0:
                break
    _drop(db, doomed)
    return len(doomed)


def _drop(db: sqlite3.Connection, takes: list[int]) -> None:
    for take in takes:
        db.execute("DELETE FROM takes WHERE id = ?", (take,))
        db.execute("DELETE FROM audio WHERE id = ?", (take,))
