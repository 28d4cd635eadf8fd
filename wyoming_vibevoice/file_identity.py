"""Telling that a file has changed, without reading it."""

from pathlib import Path


def identity(path: Path) -> str:
    """Differs once the file has been written to or replaced."""
    try:
        status = path.stat()
    except OSError as error:
        return f"error {error.errno}"
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
