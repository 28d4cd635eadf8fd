"""Ogg pages (RFC 3533), written as soon as their packets exist."""

import secrets
import struct
import zlib
from collections.abc import Sequence

_FIRST, _LAST = 2, 4
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class OggStream:
    def __init__(self) -> None:
        # Replies that a client plays back to back form a chain, whose links must differ in this.
        self._serial = secrets.randbits(31)
        self._pages = 0

    def page(self, packets: Sequence[bytes], granule: int, *, last: bool = False) -> bytes:
        """It has room for 255 segments; a packet takes one, and one more for each 255 bytes."""
        lacing = b"".join(b"\xff" * (len(p) // 255) + bytes([len(p) % 255]) for p in packets)
        flags = (0 if self._pages else _FIRST) | (_LAST if last else 0)
        head = struct.pack("<4sBBqII", b"OggS", 0, flags, granule, self._serial, self._pages)
        body = b"".join([bytes([len(lacing)]), lacing, *packets])
        self._pages += 1
        return head + _checksum(head + bytes(4) + body) + body


def _checksum(page: bytes) -> bytes:
    """Ogg's CRC is zlib's with the bits in the other order, and without its inversions."""
    mirrored = zlib.crc32(page.translate(_MIRRORED), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return mirrored.to_bytes(4, "big").translate(_MIRRORED)
