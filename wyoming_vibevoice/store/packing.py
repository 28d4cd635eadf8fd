"""A recording as bytes. Phrase books hold these, so the layout cannot change."""

import zlib
from typing import NamedTuple

import numpy as np

from wyoming_vibevoice.audio.recording import Recording

MAX_SEED = 2**63 - 1


class Packed(NamedTuple):
    joins: bytes  # pairs of little-endian int64
    samples: bytes  # little-endian float32
    checksum: int


def pack(recording: Recording, owner: bytes) -> Packed:
    """The checksum covers `owner`, so that damage cannot pass one phrase off as another."""
    joins = np.array(recording.joins, "<i8").tobytes()
    samples = recording.samples.astype("<f4", copy=False).tobytes()
    return Packed(joins, samples, _checksum(owner, joins, samples))


def unpack(joins: object, samples: object, checksum: object, owner: bytes) -> Recording | None:
    """None if damaged. A damaged row can hold values of any type."""
    if not isinstance(joins, bytes) or not isinstance(samples, bytes):
        return None
    if checksum != _checksum(owner, joins, samples):
        return None
    pairs = np.frombuffer(joins, "<i8").reshape(-1, 2).tolist()
    return Recording(np.frombuffer(samples, "<f4").astype(np.float32), tuple(map(tuple, pairs)))


def _checksum(owner: bytes, joins: bytes, samples: bytes) -> int:
    head = b"%d %d %d %b%b" % (len(owner), len(joins), len(samples), owner, joins)
    return zlib.crc32(samples, zlib.crc32(head))
