"""The servers: Wyoming, HTTP and the agent port."""

import asyncio
import socket
import struct
from contextlib import suppress

from wyoming_vibevoice.speech.service import SpeechService

# For the kernel and for asyncio each: left alone, they would queue minutes for a client that
# does not read.
SEND_BUFFER_BYTES = 32 << 10


def limit_send_buffer(transport: asyncio.WriteTransport | None) -> None:
    if transport:
        transport.set_write_buffer_limits(SEND_BUFFER_BYTES)
        _set_option(transport, socket.SO_SNDBUF, struct.pack("i", SEND_BUFFER_BYTES))


def reset_connection(transport: asyncio.WriteTransport) -> None:
    """No client takes that for success."""
    _set_option(transport, socket.SO_LINGER, struct.pack("ii", 1, 0))
    transport.abort()


def _set_option(transport: asyncio.WriteTransport, option: int, value: bytes) -> None:
    with suppress(OSError, AttributeError):  # the client may be gone already
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, option, value)


async def reloaded(service: SpeechService) -> None:
    """Returns once the settings have been replaced, which the pool announces."""
    before = service.settings
    await service.pool.changed.until(lambda: service.settings is not before)
