"""From what another server did wrong to one line that is safe to log."""

import logging
import os
import socket
import ssl
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from wyoming_vibevoice.errors import RemoteError

_LOGGER = logging.getLogger(__name__)

CONNECT_S = 5.0
MAX_CAUSE_CHARS = 300
ITSELF = "it is this server itself"


class Fault(Exception):
    """The cause alone, and any `words` of the server's own. `blaming` makes it a `RemoteError`."""

    def __init__(self, cause: str, words: str = "") -> None:
        super().__init__(cause)
        self.words = words


@contextmanager
def blaming(who: str, secrets: Iterable[str] = (), *, private: bool = True) -> Iterator[None]:
    """`private` says that the server is sent what someone said, which its words could quote."""
    try:
        yield
    except Fault as fault:
        cause, words = (_without(secrets, text) for text in (str(fault), fault.words))
        if words and private:
            _LOGGER.debug("%s: %s: %s", who, cause, words)
        elif words:
            cause, words = f"{cause}: {words}", ""
        # Not chained, because a traceback would show the cause as it came.
        raise RemoteError(who, cause, words) from None


def _without(secrets: Iterable[str], text: str) -> str:
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, "***")
    return one_line(text, MAX_CAUSE_CHARS)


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
