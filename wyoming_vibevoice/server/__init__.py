"""The servers: Wyoming, HTTP and the agent port."""

import asyncio
import socket
import struct
from contextlib import suppress

from wyoming_vibevoice.speech.service import SpeechService

# For the kernel and for asyncio each: left alone, they would queue minutes of unread audio.
SEND_BUFFER_BYTES = 32 << 10


def limit_send_buffer(transport: asyncio.WriteTransport | None) -> None:
    if transport:
        transport.set_write_buffer_limits(SEND_BUFFER_BYTES)
        set_option(transport, socket.SO_SNDBUF, SEND_BUFFER_BYTES)


def reset_connection(transport: asyncio.WriteTransport) -> None:
    """No client takes that for success."""
    set_option(transport, socket.SO_LINGER, struct.pack("ii", 1, 0))
    transport.abort()


def set_option(
    transport: asyncio.WriteTransport,
    option: int,
    value: int | bytes,
    level: int = socket.SOL_SOCKET,
) -> None:
    with suppress(OSError, AttributeError):  # the client may be gone already
        transport.get_extra_info("socket").setsockopt(level, option, value)


async def reloaded(service: SpeechService) -> None:
    """Returns once the settings have been replaced, which the pool announces."""
    before = service.settings
    await service.pool.changed.until(lambda: service.settings is not before)
