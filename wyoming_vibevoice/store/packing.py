"""A recording as bytes. Phrase books hold these, so the layout cannot change."""

import zlib
from typing import NamedTuple

import numpy as np

from wyoming_vibevoice.audio.recording import Recording

MAX_SEED = 2**63 - 1
_START = -1  # in place of a join's characters


class Packed(NamedTuple):
    joins: bytes  # pairs of little-endian int64
    samples: bytes  # little-endian float32
    checksum: int


def pack(recording: Recording, owner: bytes, *, timed: bool = False) -> Packed:
    """The checksum covers `owner`, so that damage cannot pass one phrase off as another.

    `timed` adds the words' starts to the joins, which only the cache may do.
    """
    starts = [(start, _START) for start in recording.starts if timed]
    joins = np.array([*recording.joins, *starts], "<i8").tobytes()
    samples = recording.samples.astype("<f4", copy=False).tobytes()
    return Packed(joins, samples, _checksum(owner, joins, samples))


def unpack(joins: object, samples: object, checksum: object, owner: bytes) -> Recording | None:
    """None if damaged. A damaged row can hold values of any type."""
    if not isinstance(joins, bytes) or not isinstance(samples, bytes):
        return None
    if checksum != _checksum(owner, joins, samples):
        return None
    pairs = np.frombuffer(joins, "<i8").reshape(-1, 2).tolist()
    return Recording(
        np.frombuffer(samples, "<f4").astype(np.float32),
        tuple((sample, chars) for sample, chars in pairs if chars != _START),
        tuple(sample for sample, chars in pairs if chars == _START),
    )


def _checksum(owner: bytes, joins: bytes, samples: bytes) -> int:
    head = b"%d %d %d %b%b" % (len(owner), len(joins), len(samples), owner, joins)
    return zlib.crc32(samples, zlib.crc32(head))
