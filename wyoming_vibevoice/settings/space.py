"""The cache's files, and how they give way when the user's own need the disk."""

import logging
import os
import shutil
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from filelock import FileLock

from wyoming_vibevoice.settings.ownership import ensure_file

_LOGGER = logging.getLogger(__name__)

SLACK_BYTES = 128 << 10  # for whole blocks, a journal's header and the log's index
_WAIT_S = 2.0


def cache_path(data_dir: Path) -> Path:
    return data_dir / "cache" / "takes.db"


def files_of(database: Path) -> list[Path]:
    """Itself, its log, the log's index, and a damaged one that was set aside."""
    return [Path(f"{database}{ending}") for ending in ("", "-wal", "-shm", ".corrupt")]


def held_bytes(database: Path) -> int:
    held = 0
    for path in files_of(database):
        with suppress(OSError):
            held += path.stat().st_size
    return held


def free_bytes(path: Path) -> int:
    """On the disk where it is, or would be made."""
    place = path.absolute()
    return shutil.disk_usage(next(p for p in (place, *place.parents) if p.exists())).free


def naming(database: Path, wait_s: float) -> AbstractContextManager[object]:
    """Held to open or remove the files, so that no database gets another's log."""
    ensure_file(path := Path(f"{database}.lock"), 0o600)
    return FileLock(path, mode=0o600).acquire(timeout=wait_s, poll_interval=0.001)


def discard(database: Path) -> None:
    """Unlike deleting rows, this works on a full disk. Raises `OSError` if a file stays."""
    main, log, log_index, aside = files = files_of(database)
    if not any(path.exists() for path in files):
        return
    with naming(database, _WAIT_S):
        for path in (main, log, aside):
            _remove_and_free(path)
        log_index.unlink(missing_ok=True)  # others have it mapped, so it must keep its length


def make_room(data_dir: Path, needed_bytes: int) -> None:
    """Call it before a save. If there is still no room, the save will tell."""
    cache = cache_path(data_dir)
    with suppress(OSError):
        if held_bytes(cache) and free_bytes(data_dir) < needed_bytes + SLACK_BYTES:
            discard(cache)
            _LOGGER.warning("The disk of %s is full, so the cache was cleared", data_dir)


def _remove_and_free(path: Path) -> None:
    """A deleted file would keep its space for as long as a server has it open."""
    try:
        handle = os.open(path, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        path.unlink(missing_ok=True)
        return
    try:
        path.unlink()
        if not os.fstat(handle).st_nlink:
            os.ftruncate(handle, 0)
    finally:
        os.close(handle)
