"""Where `say` puts its audio."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from wyoming_vibevoice.audio import SAMPLE_RATE
from wyoming_vibevoice.audio.wav import wav_header
from wyoming_vibevoice.errors import SpeechError


@contextmanager
def wav_output(name: str, sample_rate: int = SAMPLE_RATE) -> Iterator[Callable[[bytes], None]]:
    """Gives a function that writes PCM. A file appears only once it is whole."""
    path = Path(name)
    try:
        if name == "-":
            yield _start_wav(sys.stdout.buffer, sample_rate)
        elif path.exists() and not path.is_file():  # a pipe or a device
            with path.open("wb") as out:
                yield _start_wav(out, sample_rate)
        else:
            with _replacing(path.resolve()) as out:
                yield _start_wav(out, sample_rate)
                pcm_bytes = out.tell() - len(wav_header())
                out.seek(0)
                out.write(wav_header(pcm_bytes, sample_rate=sample_rate))
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SpeechError(f"cannot write {name}: {error.strerror}") from error


def _start_wav(out: BinaryIO, sample_rate: int) -> Callable[[bytes], None]:
    # Held back, so that a failure before any audio writes nothing.
    header = wav_header(sample_rate=sample_rate)

    def write(pcm: bytes) -> None:
        nonlocal header
        out.write(header + pcm)
        out.flush()
        header = b""

    return write


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("wb") as out:
            yield out
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
