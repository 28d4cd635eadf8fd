import contextlib
import sqlite3
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

from wyoming_vibevoice.audio.recording import Recording

ROOT = Path(__file__).parents[2]

_PRELUDE = """
import logging, os, resource, sys
from pathlib import Path
from tests.store.support import same, take
from wyoming_vibevoice.errors import StoreError
from wyoming_vibevoice.store.book import PhraseBook
from wyoming_vibevoice.store.cache import TakeCache

os.chdir(sys.argv[1])
folder = Path.cwd()

def limit_files(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))

def make_read_only():
    '''Root ignores modes until it gives up its capabilities.'''
    for path in [*folder.rglob("*"), folder]:
        path.chmod(0o500 if path.is_dir() else 0o400)
    if os.geteuid() == 0:
        import ctypes
        header, nothing = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
        assert ctypes.CDLL(None).capset(header, nothing) == 0

def make_writable():
    for path in [folder, *folder.rglob("*")]:
        path.chmod(0o700 if path.is_dir() else 0o600)
"""


def take(number, length=2400):
    """Every bit pattern turns up, NaNs included. Plain arithmetic, as a frozen file holds some."""
    bits = (np.arange(length, dtype=np.uint64) + number * 7919) * 2654435761 % 2**32
    return Recording(bits.astype(np.uint32).view(np.float32), ((length // 2, number), (length, 99)))


def same(found, wanted):
    return (
        found is not None
        and found.samples.dtype == np.float32
        and (found.samples.tobytes(), found.joins) == (wanted.samples.tobytes(), wanted.joins)
    )


def start(folder, code, *arguments, launcher=()):
    command = [sys.executable, "-c", _PRELUDE + textwrap.dedent(code), folder, *map(str, arguments)]
    pipe = subprocess.PIPE
    return subprocess.Popen([*launcher, *command], cwd=ROOT, stdout=pipe, stderr=pipe, text=True)


def finish(child):
    """What it logged."""
    _, logged = child.communicate()
    assert child.returncode == 0, logged
    return logged


def sql(path, script):
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def damaged(whole, rng):
    """Half of the damage lands where pages begin or end, which is where their structure is."""
    page = rng.randrange(len(whole) // 4096) * 4096
    offset = page + rng.choice([rng.randrange(4096), rng.randrange(-120, 120) % 4096])
    if rng.random() < 0.1:
        return whole[: max(offset, 2)]
    noise = rng.randbytes(rng.choice([1, 1, 8, 600]))
    return whole[:offset] + noise + whole[offset + len(noise) :]


def disk_bytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
