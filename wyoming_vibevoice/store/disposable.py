"""A database that is thrown away when it is damaged, and whose failures stop nothing."""

import contextlib
import logging
import os
import sqlite3
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from wyoming_vibevoice.settings.ownership import ensure_file, make_folder
from wyoming_vibevoice.settings.space import discard, files_of, naming
from wyoming_vibevoice.store.database import (
    Format,
    connect,
    inode,
    is_damage,
    number,
    result_code,
)

_LOGGER = logging.getLogger(__name__)
_WARN_EVERY_S = 3600

T = TypeVar("T")


@dataclass
class _Link:
    """A connection, for one thread at a time."""

    wait_s: float
    lock: threading.Lock = field(default_factory=threading.Lock)
    db: sqlite3.Connection | None = None
    inode: tuple[int, int] | None = None
    schema_version: int = 0

    def close(self) -> None:
        db, self.db, self.inode = self.db, None, None
        if db:
            with contextlib.suppress(sqlite3.Error):
                db.close()


class DisposableDatabase:
    """With a write-ahead log and a connection of their own, reads never wait for a write."""

    def __init__(self, path: Path, form: Format) -> None:
        self._path, self._format = path, form
        _, self._log, self._log_index, self._aside = files_of(path)
        self._reader, self._writer = _Link(wait_s=0.05), _Link(wait_s=2)
        self._quiet_until = 0.0

    def read(self, work: Callable[[sqlite3.Connection], T]) -> T | None:
        """The result of `work`, or None if there is no database or it fails."""
        with self._reader.lock:
            return self._attempt(self._reader, work, create=False)

    def cleared_under_reader(self) -> bool:
        """For `work` to ask. Clearing empties the file, so what it has read may be zeros."""
        return bool(self._reader.inode and _is_gone(self._path, self._reader.inode))

    def write(
        self, work: Callable[[sqlite3.Connection], T], max_log_bytes: int, create: bool = False
    ) -> T | None:
        """Like `read`, in one transaction. `work` runs again if it finds the file damaged."""
        with self._writer.lock:
            result = self._attempt(self._writer, work, create, retry=create)
            try:
                if self._writer.db and self._log.stat().st_size > max_log_bytes:
                    self._writer.db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            except FileNotFoundError:
                self._writer.close()
            except Exception as error:
                self._recover(self._writer, error)
            return result

    def delete(self) -> None:
        """Unlike the other methods, it raises `OSError`: whoever asks must know what stays."""
        with self._writer.lock:
            discard(self._path)
        self.close()

    def close(self) -> None:
        # The last connection to close empties the log, which no read should wait for.
        for link in (self._reader, self._writer):
            with link.lock:
                link.close()

    def _attempt(
        self,
        link: _Link,
        work: Callable[[sqlite3.Connection], T],
        create: bool,
        retry: bool = False,
    ) -> T | None:
        try:
            if not (db := self._connection(link, create)):
                return None
            with db:
                db.execute("BEGIN IMMEDIATE" if link is self._writer else "BEGIN")
                return work(db) if self._has_tables(link, db) else None
        except Exception as error:  # damaged rows can hold anything, and so raise anything
            set_aside = self._recover(link, error)
        return self._attempt(link, work, create) if set_aside and retry else None

    def _has_tables(self, link: _Link, db: sqlite3.Connection) -> bool:
        """Asked every time, since another program may change the format while it is open."""
        schema_version = number(db, "PRAGMA schema_version")
        same = schema_version and schema_version == link.schema_version
        if same and number(db, "PRAGMA user_version") == self._format.version:
            return True
        if self._format.found_in(db):
            link.schema_version = schema_version
            return True
        if link is self._writer:
            self._format.create(db)
        return link is self._writer

    def _connection(self, link: _Link, create: bool) -> sqlite3.Connection | None:
        current = inode(self._path)
        if link.db and link.inode == current:
            return link.db
        link.close()
        if link is self._reader:
            self._release_stale_writer(current)
        if not (current or create):
            return None
        make_folder(self._path.parent, 0o700)
        with naming(self._path, link.wait_s):
            if not inode(self._path):
                if not create:
                    return None
                # Whoever still has a deleted database open must not share its log with this one.
                _unlink(self._log, self._log_index)
                # SQLite gives its log the mode and the owner of this file.
                ensure_file(self._path.resolve(), 0o600)
            link.inode, link.schema_version = inode(self._path), 0
            link.db = db = connect(self._path, link.wait_s)
            db.execute("PRAGMA synchronous = OFF")  # for now: a read may be waiting for the lock
            # The first query opens the log, so it belongs under the lock.
            if not number(db, "PRAGMA page_count") and link is self._writer:
                db.execute("PRAGMA page_size = 8192")  # half the system calls for a take
                db.execute("PRAGMA auto_vacuum = FULL")
            if link is self._writer:
                db.execute("PRAGMA journal_mode = WAL").fetchall()
                db.execute("PRAGMA secure_delete = FAST")  # or evicting writes as much as adding
                number(db, "PRAGMA schema_version")
            db.execute("PRAGMA synchronous = NORMAL")
        return db

    def _release_stale_writer(self, current: tuple[int, int] | None) -> None:
        """A deleted file takes up its space until the last connection closes."""
        if self._writer.lock.acquire(blocking=False):
            if self._writer.inode != current:
                self._writer.close()
            self._writer.lock.release()

    def _recover(self, link: _Link, error: Exception) -> bool:
        """Whether the file is now out of the way, so that a new one may work."""
        if link.inode and _is_gone(self._path, link.inode):  # cleared in the middle of the work
            link.close()
            return True
        if not (link.inode and (is_damage(error) or self._header_forbids_writing(error))):
            self._warn(error)
            if link is self._writer or not link.schema_version:
                link.close()
            return False
        try:
            with naming(self._path, link.wait_s):
                # Another thread or process may have rebuilt it already.
                if inode(self._path) == link.inode:
                    self._path.replace(self._aside)
                    _unlink(self._log, self._log_index)
                    _LOGGER.warning(
                        "The phrase cache is damaged (%s), so it starts again. The old one is %s",
                        error,
                        self._aside,
                    )
        except Exception as failure:
            self._warn(failure)
            return False
        finally:
            link.close()
        return True

    def _header_forbids_writing(self, error: Exception) -> bool:
        """SQLite reports one damaged byte of the header as a read-only file."""
        paths = (self._path.parent, self._path, self._log, self._log_index)
        return result_code(error) == sqlite3.SQLITE_READONLY and all(
            os.access(path, os.W_OK) or not os.access(path, os.F_OK) for path in paths
        )

    def _warn(self, error: Exception) -> None:
        if (now := time.monotonic()) >= self._quiet_until:
            self._quiet_until = now + _WARN_EVERY_S
            _LOGGER.warning(
                "Cannot use the phrase cache %s (%s). Speech is generated afresh until it works; "
                "check the disk's free space and the folder's permissions",
                self._path,
                error,
            )


def _is_gone(path: Path, known: tuple[int, int]) -> bool:
    try:
        return inode(path) != known
    except OSError:
        return False


def _unlink(*paths: Path) -> None:
    for path in paths:
        path.unlink(missing_ok=True)
