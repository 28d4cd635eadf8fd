"""What both stores need of SQLite: opening, marking the format, and telling failures apart."""

import sqlite3
from dataclasses import dataclass
from pathlib import Path

# Damaged text, a damaged schema's error message included, fails to decode.
FAILURES = (sqlite3.Error, OSError, UnicodeDecodeError)

_NOT_THE_FILES_FAULT = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
}


class DamagedError(sqlite3.DatabaseError):
    """SQLite can read the file, but it does not hold what we wrote."""


class NewerFormatError(DamagedError):
    pass


@dataclass(frozen=True)
class Format:
    application_id: int
    version: int
    schema: tuple[str, ...]

    def create(self, db: sqlite3.Connection) -> None:
        """Call inside a transaction, so that a crash leaves all of it or none."""
        for statement in self.schema:
            db.execute(statement)
        db.execute(f"PRAGMA application_id = {self.application_id}")
        db.execute(f"PRAGMA user_version = {self.version}")

    def found_in(self, db: sqlite3.Connection) -> bool:
        """False for a database with nothing in it yet. Any other format raises."""
        owner, version = number(db, "PRAGMA application_id"), number(db, "PRAGMA user_version")
        if owner == self.application_id and version > self.version:
            raise NewerFormatError(f"format {version}; this version reads format {self.version}")
        schema = {sql for (sql,) in db.execute("SELECT sql FROM sqlite_master")}
        if not (owner or version or schema):
            return False
        if (owner, version) != (self.application_id, self.version):
            raise DamagedError("it is some other database")
        if not schema.issuperset(self.schema):
            raise DamagedError("its tables are not as expected")
        return True


def connect(path: Path, wait_s: float, options: str = "mode=rw") -> sqlite3.Connection:
    """Never creates the file. The caller begins transactions, and keeps threads apart."""
    return sqlite3.connect(
        f"{path.absolute().as_uri()}?{options}",
        timeout=wait_s,
        isolation_level=None,
        check_same_thread=False,
        uri=True,
    )


def inode(path: Path) -> tuple[int, int] | None:
    """Which file has that name now, if any."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_dev, status.st_ino


def number(db: sqlite3.Connection, query: str) -> int:
    return int(db.execute(query).fetchone()[0] or 0)


def result_code(error: Exception) -> int:
    """SQLite's primary code, or 0."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def is_damage(error: Exception) -> bool:
    """Whether the file's contents are at fault, and not the disk or another process."""
    if isinstance(error, OSError | MemoryError):
        return False
    return result_code(error) not in _NOT_THE_FILES_FAULT
