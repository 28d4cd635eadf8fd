"""Piper's Japanese phonemiser is 350 MB, so it is installed only for those who ask for it."""

import hashlib
import logging
import shutil
import subprocess
import sys
from pathlib import Path

_LOGGER = logging.getLogger(__name__)

_PINS = Path(__file__).with_suffix(".txt")
_PIP = ("python3", "-m", "pip", "--python", sys.executable)  # the image has only the base's pip


def provide(data: Path, *, wanted: bool, pins: Path = _PINS) -> Path | None:
    """The folder to import it from. It is among the downloads, which backups leave out."""
    home = data / "models" / "japanese"
    folder = (
        home
        / hashlib.sha256(pins.read_bytes() + sys.implementation.cache_tag.encode()).hexdigest()[:16]
    )
    if wanted and folder.is_dir():
        return folder
    shutil.rmtree(home, ignore_errors=True)
    if not wanted:
        return None
    _LOGGER.info("Installing the Japanese phonemiser, a download of 115 MB")
    unfinished = home / "unfinished"
    flags = ["--no-deps", "--no-cache-dir", "--only-binary=:all:", "--retries=1", "--quiet"]
    command = [*_PIP, "install", *flags, f"--target={unfinished}", f"--requirement={pins}"]
    if (done := subprocess.run(command, capture_output=True, text=True, check=False)).returncode:
        _LOGGER.warning(
            "Piper cannot speak Japanese, as its phonemiser could not be installed. Check the "
            "internet connection and the free disk space, then restart the add-on. pip said: %s",
            done.stderr.strip().rpartition("\n")[2],
        )
        shutil.rmtree(home, ignore_errors=True)
        return None
    return unfinished.rename(folder)
