"""One client's connection: its limits, and errors that repeat nothing of what it sent.

aiohttp quotes a request that it cannot parse, in its log and its answer. URLs hold text and tokens.
"""

import asyncio
import logging
import socket
import time
from contextlib import suppress
from typing import Any, cast

from aiohttp import web
from aiohttp.http_exceptions import LineTooLong

from wyoming_vibevoice.errors import LimitError, RequestError, SpeechError
from wyoming_vibevoice.server.http.errors import Failure
from wyoming_vibevoice.server.limits import ServerLimits

_LOGGER = logging.getLogger(__name__)

MAX_URL_BYTES = 1 << 20
MAX_HEADER_BYTES = 32 << 10  # ingress passes on cookies of up to 24 KiB
MAX_HEADERS = 64


def check_headers(request: web.BaseRequest) -> None:
    """Those that aiohttp reads later, and fails on. A cookie may hold any bytes."""
    for name in ("Upgrade", "Connection", "Sec-WebSocket-Key", "Sec-WebSocket-Version"):
        if not request.headers.get(name, "").isascii():
            raise RequestError(f"the {name} header must be ASCII")
    try:
        _ = request.if_modified_since, request.if_unmodified_since, request.if_range
    except OverflowError:
        raise RequestError("a date in a header is out of range") from None


class Connection(web.RequestHandler):
    def __init__(self, server: web.Server, limits: ServerLimits) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]
            keepalive_timeout=limits.keep_alive_s,
            max_line_size=MAX_URL_BYTES,
            max_field_size=MAX_HEADER_BYTES,
            max_headers=MAX_HEADERS,
            auto_decompress=False,
        )
        self.surplus = False
        self._server, self._limits = server, limits
        self._unasked_since: float | None = time.monotonic()
        self._deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        limits = self._limits
        over = len(self._server.connections) - limits.max_connections
        self.surplus = over > 0 and not self._make_room()
        refused_s = limits.refused_s if over <= limits.max_refused else 0
        wait_s = refused_s if self.surplus else limits.headers_s
        abort = cast(asyncio.Transport, transport).abort
        self._deadline = asyncio.get_running_loop().call_later(wait_s, abort)
        with suppress(OSError, AttributeError):  # the client is gone, or this is not Linux
            transport.get_extra_info("socket").setsockopt(
                socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(1000 * limits.tcp_unread_s)
            )

    def _make_room(self) -> bool:
        """Drops the connection that has asked for nothing the longest, if there is one."""
        unasked = {
            other: since
            for other in cast(list[Connection], self._server.connections)
            if (since := other._unasked_since) is not None and not other.surplus
        }
        for other in sorted(unasked, key=unasked.__getitem__):
            silent = time.monotonic() - unasked[other] >= self._limits.unasked_s
            if (
                silent
                and other is not self
                and other.transport
                and not other.transport.get_write_buffer_size()
            ):
                other._unasked_since = None
                other.transport.abort()
                return True
        return False

    def request_arrived(self) -> None:
        self._unasked_since = None
        if self._deadline and not self.surplus:
            self._deadline.cancel()

    async def finish_response(
        self, request: web.BaseRequest, resp: web.StreamResponse, start_time: float | None
    ) -> tuple[web.StreamResponse, bool]:
        finished = await super().finish_response(request, resp, start_time)
        self._unasked_since = time.monotonic()
        return finished

    def connection_lost(self, exc: BaseException | None) -> None:
        if self._deadline:
            self._deadline.cancel()
        super().connection_lost(exc)

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        if request.writer.output_size:
            raise ConnectionError("the answer has begun, so it can only be cut off")
        error = SpeechError(f"the request failed with {type(exc).__name__}")
        if isinstance(exc, LineTooLong):
            limits = f"{MAX_URL_BYTES >> 20} MiB for the URL, {MAX_HEADER_BYTES >> 10} KiB a header"
            error = LimitError(f"a line is too long; the limits are {limits}")
        elif status < 500 or isinstance(exc, UnicodeError):  # aiohttp could not quote a header
            status = 400
            error = RequestError(f"this is not plain HTTP/1.1 with up to {MAX_HEADERS} headers")
        _LOGGER.log(logging.DEBUG if status < 500 else logging.WARNING, "HTTP: %s", error)
        response = Failure.of(error).response()
        response.force_close()
        return response

    def log_exception(self, *args: Any, **kw: Any) -> None:
        _LOGGER.debug("An HTTP connection ended with %s", type(kw.get("exc_info")).__name__)
