"""What root makes in the data folder goes to that folder's owner, so `sudo` shuts nobody out."""

import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO


def make_folder(folder: Path, mode: int = 0o777) -> None:
    """With any parents that are missing. It survives a power cut."""
    if folder.is_dir():
        return
    make_folder(folder.parent)
    try:
        folder.mkdir(mode)
    except FileExistsError:
        if not folder.is_dir():
            raise
        return
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        _hand_over(handle, folder.parent)
    finally:
        os.close(handle)
    sync_folder(folder.parent)


def new_file(path: Path, mode: int = 0o666) -> BinaryIO:
    """Takes the place of any that is there. It is never written through a link."""
    path.unlink(missing_ok=True)
    return _create(path, mode)


def ensure_file(path: Path, mode: int = 0o666) -> None:
    """Makes an empty one, unless it is there."""
    # An existing file must not be opened: closing it would drop this process's SQLite locks.
    with suppress(FileExistsError):
        _create(path, mode).close()


def sync_folder(folder: Path) -> None:
    with suppress(OSError):  # not every file system can
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def _create(path: Path, mode: int) -> BinaryIO:
    handle = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    _hand_over(handle, path.parent)
    return os.fdopen(handle, "wb")


def _hand_over(handle: int, folder: Path) -> None:
    """By its handle, since the folder's owner could swap the name for a link to any file."""
    if os.geteuid() == 0:
        with suppress(OSError):  # FAT has no owners, and NFS may not trust root
            status = folder.stat()
            if status.st_uid:
                os.fchown(handle, status.st_uid, status.st_gid)
