"""The compiled kernels, ready to be called.

LLVM runs in a process of its own, so the server never holds its 80 MB. What it makes is kept on
disk, so only the first start waits for it.
"""

import ctypes
import functools
import hashlib
import logging
import mmap
import os
import struct
import subprocess
import sys
from array import array
from contextlib import suppress
from pathlib import Path

from wyoming_vibevoice.errors import ModelError, explain
from wyoming_vibevoice.model.backends.cpu.kernels import KERNELS
from wyoming_vibevoice.model.backends.cpu.targets import Target
from wyoming_vibevoice.settings.ownership import make_folder

_LOGGER = logging.getLogger(__name__)

_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
_DIGEST_BYTES = hashlib.sha256().digest_size
_COMPILE_LIMIT_S = 600


class MachineCode:
    def __init__(self, image: bytes) -> None:
        self._pages = mmap.mmap(-1, len(image), mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        self._pages.write(image)
        start = ctypes.addressof(ctypes.c_char.from_buffer(self._pages))
        protection = mmap.PROT_READ | mmap.PROT_EXEC
        if ctypes.CDLL(None).mprotect(ctypes.c_void_p(start), len(image), protection):
            raise ModelError(
                "int8 and int4 run kernels that are compiled for this processor, but this system "
                "forbids executable memory (SELinux's execmem, systemd's MemoryDenyWriteExecute); "
                "allow it or use --engine piper"
            )
        self.addresses = {name: start + offset for name, offset in entry_points(image).items()}
        self._functions = {name: _SIGNATURE(at) for name, at in self.addresses.items()}

    def call(self, kernel: str, arguments: "array[int]", number: int) -> None:
        """Other threads run Python meanwhile."""
        self._functions[kernel](arguments.buffer_info()[0], number)


def entry_points(image: bytes) -> dict[str, int]:
    """An image starts with the offset of each kernel in it."""
    return dict(zip(KERNELS, struct.unpack_from(f"<{len(KERNELS)}q", image), strict=True))


def kernel_image(target: Target, folder: Path | None) -> bytes:
    """From the folder if it is there, whole, and made by this release. Else it is compiled."""
    if folder is None:
        return _compiled(target)
    # Nobody runs another user's file, so root keeps one of its own beside the service's.
    path = folder / f"{target.name}-{os.geteuid()}.bin"
    with suppress(OSError), path.open("rb") as file:
        status = os.fstat(file.fileno())
        # It is run as it is, so it must be ours alone to change.
        if status.st_uid == os.geteuid() and not status.st_mode & 0o022:
            digest, image = file.read(_DIGEST_BYTES), file.read()
            if digest == _digest(target, image):
                return image
    image = _compiled(target)
    try:
        make_folder(folder)
        path.unlink(missing_ok=True)
        with open(path, "xb", opener=functools.partial(os.open, mode=0o644)) as new:
            new.write(_digest(target, image) + image)
    except OSError as error:
        _LOGGER.warning("Starts stay slow: cannot write %s: %s", path, explain(error))
    return image


def _digest(target: Target, image: bytes) -> bytes:
    """It covers the kernels' source too, so that any change to that outdates the file."""
    return hashlib.sha256(b"".join([_running_source(), target.name.encode(), image])).digest()


def _source_on_disk() -> bytes:
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))]
    return hashlib.sha256(b"".join(sources)).digest()


_running_source = functools.cache(_source_on_disk)
_running_source()  # now: an upgrade may replace the files while the server runs


@functools.cache
def _compiled(target: Target) -> bytes:
    command = [sys.executable, "-P", "-m", f"{__package__}.compiler", target.name]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=environment,
            timeout=_COMPILE_LIMIT_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ModelError(f"cannot compile the kernels: {explain(error)}") from error
    if _source_on_disk() != _running_source():  # its kernels would misread our arguments
        raise ModelError("this program was upgraded while it ran; restart it")
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        cause = said or f"the compiler ended with status {done.returncode}"
        raise ModelError(f"cannot compile the kernels for {target.name}: {cause}")
    return done.stdout
