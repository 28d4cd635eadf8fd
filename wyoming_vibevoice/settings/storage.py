"""Reading and replacing a small file, so that a crash leaves the old one or the new."""

import fcntl
import hashlib
import os
import secrets
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from wyoming_vibevoice.errors import SaveError, SettingsError
from wyoming_vibevoice.settings.ownership import make_folder
from wyoming_vibevoice.settings.space import make_room

MAX_BYTES = 64 * 1024
LOCK_TIMEOUT_S = 10.0
_LOCK_RETRY_S = 0.005
# Keyed, or a revision would let its reader test guesses at the secrets in the file.
_REVISION_KEY = secrets.token_bytes(16)


class StaleError(SettingsError):
    code = "conflict"


def revision(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=8, key=_REVISION_KEY).hexdigest()


def check_revision(content: bytes, expected: str | None) -> None:
    if expected not in (None, revision(content)):
        raise StaleError(
            "revision is not the latest: the file has changed, or the server restarted"
        )


def read(path: Path, max_bytes: int = MAX_BYTES) -> bytes:
    """Nothing, if there is no such file."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe would wait for ever
            raise SettingsError(f"{path} is not a file")
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except (FileNotFoundError, NotADirectoryError):
        _refuse_broken_link(path)
        return b""
    except OSError as error:
        raise SettingsError(f"{path} cannot be read: {error.strerror}") from None
    if len(content) > max_bytes:
        raise SettingsError(f"{path} is larger than {max_bytes // 1024} KiB")
    return content


def _refuse_broken_link(path: Path) -> None:
    """It stands for a file that is out of reach, as on a disk that is not mounted."""
    for link in (path, *path.parents):
        if link.is_symlink() and not link.exists():
            target = os.path.realpath(link)
            raise SettingsError(
                f"{path} cannot be read: a link leads to {target}, which is missing"
            )


def change(
    path: Path,
    edit: Callable[[bytes], bytes],
    max_bytes: int = MAX_BYTES,
    wait_s: float = LOCK_TIMEOUT_S,
) -> bytes:
    """Replaces the content by `edit(content)` and gives that, with no other writer in between."""
    target = Path(os.path.realpath(path))  # a symlink stays one
    try:
        _refuse_broken_link(path)
        make_folder(target.parent)
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            _lock(folder, path, wait_s)
            old = read(path, max_bytes)
            if len(new := edit(old)) > max_bytes:
                raise SettingsError(f"{path} would be larger than {max_bytes // 1024} KiB")
            if new != old:
                make_room(path.parent, len(new))
                _replace(target, new)
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        raise SaveError(f"{path} cannot be written: {error.strerror}") from None
    return new


def _lock(folder: int, path: Path, wait_s: float) -> None:
    # On the folder: the file is replaced, and a lock file left by root would shut the service out.
    deadline = time.monotonic() + wait_s
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(_LOCK_RETRY_S)
    raise SaveError(f"{path} is being written by another program; try again")


def _replace(target: Path, content: bytes) -> None:
    # One name under the lock, so each write clears what a killed one left.
    draft = target.with_name(f".{target.name}.new")
    draft.unlink(missing_ok=True)
    exists = target.exists()
    model = (target if exists else target.parent).stat()
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            # After `sudo`, the service must still be able to read its file.
            with suppress(OSError):
                os.fchown(file.fileno(), model.st_uid, model.st_gid)
            with suppress(PermissionError):  # FAT has no modes
                os.fchmod(file.fileno(), stat.S_IMODE(model.st_mode) if exists else 0o600)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
