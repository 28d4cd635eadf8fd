"""A database of the user's own data: one file, every change synced, never thrown away."""

import contextlib
import fcntl
import os
import sqlite3
import threading
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import Generic, TypeVar

from wyoming_vibevoice.file_identity import identity
from wyoming_vibevoice.settings.ownership import make_folder, new_file, sync_folder
from wyoming_vibevoice.settings.space import make_room
from wyoming_vibevoice.store.database import (
    FAILURES,
    DamagedError,
    Format,
    connect,
    inode,
    number,
)

_WAIT_S = 10
_MOST_JOURNAL_BYTES = 12_000_000  # the longest pin's pages, and those that move into their place

Index = TypeVar("Index")
T = TypeVar("T")


class DurableDatabase(Generic[Index]):
    """Raises any of `FAILURES`.

    A write-ahead log would keep changes outside the file that users back up. Without one a commit
    locks readers out, so they use an index in memory, which `load` reads after every change.
    """

    def __init__(
        self, path: Path, form: Format, load: Callable[[sqlite3.Connection], Index], empty: Index
    ) -> None:
        self._path, self._format, self._load, self._empty = path, form, load, empty
        self._write_lock = threading.Lock()
        self._read_lock = threading.Lock()  # guards everything below
        self._reader: sqlite3.Connection | None = None
        self._seen: tuple[str, int] | None = None  # the file's identity and SQLite's data version
        self._index = empty
        self._loads = 0
        self._changing = False

    def revision(self) -> Hashable:
        with self._read_lock:
            if not self._changing:
                self._refresh()
            return self._seen, self._loads

    def index(self) -> Index:
        with self._read_lock:
            if not self._changing:
                self._refresh()
            return self._index

    def read(self, work: Callable[[sqlite3.Connection, Index], T]) -> T:
        """Run `work` on the file and the index that matches it. Waits for a commit to end."""
        with self._write_lock, contextlib.closing(connect(self._path, _WAIT_S)) as db:
            db.execute("BEGIN")
            return work(db, self._read_index(db))

    def peek(self, work: Callable[[sqlite3.Connection], T]) -> T | None:
        """Run `work` at once. It may see half a commit, so it must verify what it reads."""
        with contextlib.suppress(*FAILURES):
            with self._read_lock:
                if self._reader and not self._changing:
                    return work(self._reader)
            with contextlib.closing(connect(self._path, 0, "mode=ro&immutable=1")) as db:
                # The header may already count pages that a commit has yet to write.
                db.execute("PRAGMA writable_schema = ON")
                return work(db)
        return None

    @contextlib.contextmanager
    def change(self) -> Iterator[tuple[sqlite3.Connection, Index]]:
        """One transaction, on the disk by the time the block is left."""
        with self._write_lock, contextlib.closing(self._open_for_writing()) as db:
            db.execute("BEGIN IMMEDIATE")
            # Nobody else can write now, so this index holds until the commit ends.
            with self._read_lock:
                self._refresh()
                self._changing = True
            try:
                if not self._format.found_in(db):
                    self._format.create(db)
                yield db, self._index
                self._make_room(number(db, "PRAGMA page_count") * number(db, "PRAGMA page_size"))
                db.execute("COMMIT")
            finally:
                with self._read_lock:
                    self._changing = False

    def close(self) -> None:
        with self._write_lock, self._read_lock:
            self._forget()

    def _open_for_writing(self) -> sqlite3.Connection:
        if not inode(self._path):
            make_room(self._path.parent, 0)
            make_folder(self._path.parent)
            _create(self._path.resolve(), self._format)
        self._make_room()
        db = connect(self._path, _WAIT_S)
        try:
            # Deleting the journal is the commit, and only EXTRA syncs the folder after that.
            db.execute("PRAGMA synchronous = EXTRA")
            db.execute("PRAGMA fullfsync = ON")  # macOS's plain fsync stops at the drive's cache
            # A change stays in memory until its commit, before which room is made for it.
            db.execute(f"PRAGMA cache_size = -{2 * _MOST_JOURNAL_BYTES // 1024}")
        except BaseException:
            db.close()
            raise
        return db

    def _make_room(self, new_size: int = 0) -> None:
        size = self._path.stat().st_size
        make_room(self._path.parent, min(size, _MOST_JOURNAL_BYTES) + max(0, new_size - size))

    def _read_index(self, db: sqlite3.Connection) -> Index:
        # SQLite takes such a file for a new database, but ours are whole from their first moment.
        if not number(db, "PRAGMA page_count"):
            raise DamagedError("the file is empty")
        return self._load(db) if self._format.found_in(db) else self._empty

    def _refresh(self) -> None:
        # SQLite misses a file that was replaced; timestamps miss two commits in one clock tick.
        file = identity(self._path)
        try:
            if self._reader and self._seen == (file, number(self._reader, "PRAGMA data_version")):
                return
        except FAILURES:
            pass  # if it is not just the old file's fault, it happens again below
        self._forget()
        if not inode(self._path):
            if self._path.is_symlink():  # as to a disk that is not mounted
                raise FileNotFoundError(f"it is a link to {self._path.resolve()}, which is missing")
            return
        self._reader = db = connect(self._path, _WAIT_S)
        with db:
            db.execute("BEGIN")
            self._index = self._read_index(db)
            self._seen = file, number(db, "PRAGMA data_version")
            self._loads += 1

    def _forget(self) -> None:
        if self._reader:
            self._reader.close()
        self._reader, self._seen, self._index = None, None, self._empty


def _create(path: Path, form: Format) -> None:
    """The file appears with its tables, or not at all."""
    draft = path.with_name(f".{path.name}.new")
    with contextlib.ExitStack() as stack:
        folder = os.open(path.parent, os.O_RDONLY)
        stack.callback(os.close, folder)
        fcntl.flock(folder, fcntl.LOCK_EX)
        if inode(path):
            return
        stack.callback(draft.unlink, missing_ok=True)
        new_file(draft, 0o600).close()  # SQLite gives its journals this mode and owner
        with contextlib.closing(connect(draft, _WAIT_S)) as db:
            db.executescript(
                "PRAGMA journal_mode = OFF; PRAGMA fullfsync = ON; PRAGMA auto_vacuum = FULL; BEGIN"
            )
            form.create(db)
            db.execute("COMMIT")
        Path(f"{path}-journal").unlink(missing_ok=True)  # of a file that was moved away
        draft.replace(path)
        sync_folder(path.parent)
