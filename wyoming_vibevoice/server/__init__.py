"""The front doors on the network."""

import asyncio
import os
import socket
import struct
from contextlib import suppress

from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.speech.service import SpeechService

# For the kernel and for asyncio each: left alone, they would queue minutes for a deaf client.
SEND_BUFFER_BYTES = 32 << 10


def hold_little(transport: asyncio.WriteTransport | None) -> None:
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


def cannot_listen(flag: str, address: object, error: OSError) -> SettingsError:
    cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
    return SettingsError(f"cannot listen on {address}: {cause}; choose another {flag}")
