"""From what another server did wrong to one line that is safe to log."""

import os
import socket
import ssl
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from wyoming_vibevoice.errors import RemoteError

CONNECT_S = 5.0
SILENCE_S = 300.0  # a last resort: whoever waits for the audio gives up sooner
MAX_CAUSE_CHARS = 300


class Fault(Exception):
    """The cause alone, perhaps in the server's own words. `blaming` makes it a `RemoteError`."""


@contextmanager
def blaming(who: str, secrets: Iterable[str] = ()) -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        cause = str(fault)
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            cause = cause.replace(secret, "***")
        # Not chained, because a traceback would show the cause as it came.
        raise RemoteError(f"{who}: {one_line(cause, MAX_CAUSE_CHARS)}") from None


def one_line(text: str, max_chars: int) -> str:
    printable = "".join(char if char.isprintable() else " " for char in text[: 4 * max_chars])
    line = " ".join(printable.split())
    return line if len(line) <= max_chars else f"{line[: max_chars - 1]}…"


def reason(error: BaseException) -> str:
    """Why a connection failed. asyncio's own wording has the address in place of the reason."""
    numbered_apart = isinstance(error, ssl.SSLError | socket.gaierror)
    if isinstance(error, OSError) and error.errno and not numbered_apart:
        return os.strerror(error.errno)
    return str(error) or type(error).__name__
