"""The server's data folder, on a small disk of its own where this system allows that."""

import os
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil

_PRIVATE = ["unshare", "--user", "--map-root-user", "--mount"]
_MARK = "SOAK_HAS_OWN_MOUNTS"


def take_own_mounts():
    """Start this program again where what it mounts is seen by nobody else, and ends with it."""
    with suppress(OSError):
        trial = [*_PRIVATE, "mount", "-t", "tmpfs", "none", "/mnt"]
        if _MARK not in os.environ and not subprocess.run(trial, capture_output=True).returncode:
            os.execvpe("unshare", [*_PRIVATE, *sys.orig_argv], os.environ | {_MARK: "1"})


def has_own_mounts():
    return _MARK in os.environ


@contextmanager
def _mounted(folder, *how):
    subprocess.run(["mount", *how, folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def small_disk(folder):
    folder.mkdir()
    if not has_own_mounts():
        yield folder
        return
    with _mounted(folder, "-t", "tmpfs", "-o", "size=64m", "none"):
        yield folder


@contextmanager
def full(folder):
    ballast = folder / "ballast"
    with suppress(OSError), ballast.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(1 << 20))
    try:
        yield
    finally:
        ballast.unlink(missing_ok=True)


def read_only(folder):
    return _mounted(folder, "--bind", "-o", "ro", folder)


@contextmanager
def unwritable(process):
    """Unlike a read-only mount, this also stops writes to files that are open already."""
    limits = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        process.rlimit(psutil.RLIMIT_FSIZE, limits)
