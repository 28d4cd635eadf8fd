"""Where `say` puts its audio, and in which format."""

import fcntl
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples
from wyoming_vibevoice.audio.encoders import FORMATS, Encoder, make_encoder
from wyoming_vibevoice.errors import RequestError, SettingsError, SpeechError

_FORMAT_BY_ENDING = {format: format for format in FORMATS} | {"ogg": "opus", "raw": "pcm"}
_ENDING = re.compile(r"\.([a-z][a-z0-9]{1,5})")  # unlike those of take.2 and tmp.h3Xk9aB2qZ


@contextmanager
def audio_output(name: str, sample_rate: int = SAMPLE_RATE) -> Iterator[Callable[[Samples], None]]:
    """Gives a function that writes samples. A file appears only once it is whole."""
    encoder = _encoder_for(name, sample_rate)
    with output_file(name) as out:
        start = out.tell() if _can_be_rewritten(out) else None

        def write(samples: Samples) -> None:
            out.write(encoder.push(samples))
            out.flush()

        yield write
        out.write(encoder.flush())
        out.flush()
        if start is not None:
            os.pwrite(out.fileno(), encoder.final_header(), start)


@contextmanager
def output_file(name: str) -> Iterator[BinaryIO]:
    try:
        with _opened(name) as out:
            yield out
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SpeechError(f"cannot write {name}: {error.strerror}") from error


def _encoder_for(name: str, sample_rate: int) -> Encoder:
    ending = _ENDING.fullmatch(Path(name).suffix.lower())
    if not (format := _FORMAT_BY_ENDING.get(ending[1] if ending else "wav")):
        known = ", ".join(f".{ending}" for ending in sorted(_FORMAT_BY_ENDING))
        raise SettingsError(f"cannot write {name}: its ending must be one of {known}")
    try:
        return make_encoder(format, sample_rate)
    except RequestError as error:
        raise SettingsError(f"cannot write {name}: {error}") from None


def _opened(name: str) -> AbstractContextManager[BinaryIO]:
    path = Path(name)
    if name == "-":
        return nullcontext(sys.stdout.buffer)
    if path.exists() and not path.is_file():  # a pipe or a device
        return path.open("wb")
    return _replacing(path.resolve())


def _can_be_rewritten(out: BinaryIO) -> bool:
    """Standard output may be a file too. After `>>`, every write goes to its end."""
    appends = fcntl.fcntl(out, fcntl.F_GETFL) & os.O_APPEND
    return stat.S_ISREG(os.fstat(out.fileno()).st_mode) and not appends


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("wb") as out:
            yield out
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
