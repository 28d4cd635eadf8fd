"""Having enough file descriptors for the clients, and getting by when they run out."""

import asyncio
import errno
import logging
import math
import resource
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_LOGGER = logging.getLogger(__name__)

WANTED = 8192  # every port at its limit, with a connection to a remote for each reply
QUIET_S = 60.0  # a shortage has ended once it has not been felt for so long
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)


def raise_limit() -> None:
    """The usual soft limit is 1,024, and 256 on macOS."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = WANTED if hard == resource.RLIM_INFINITY else min(WANTED, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def on_shortage(make_room: Callable[[], None]) -> None:
    """Calls that whenever a client cannot be accepted, and logs once for each shortage."""
    felt_at = -math.inf

    def handle(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        nonlocal felt_at
        error = context.get("exception")
        if not ("socket" in context and isinstance(error, OSError) and error.errno in _SHORTAGES):
            loop.default_exception_handler(context)
            return
        if loop.time() - felt_at > QUIET_S:
            _LOGGER.error(
                "New clients have to wait: %s; the limit on open files (ulimit -n) is %d",
                error.strerror,
                resource.getrlimit(resource.RLIMIT_NOFILE)[0],
            )
        felt_at = loop.time()
        make_room()

    asyncio.get_running_loop().set_exception_handler(handle)
