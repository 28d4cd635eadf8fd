"""Rounds blocks of weights to small integers, with a bfloat16 scale for each block."""

import numpy as np

from wyoming_vibevoice.model.backends.cpu.formats import SHORT_LENGTH, Format
from wyoming_vibevoice.model.network.stored import Floats

# What a block's largest weight is mapped to. Past 8 it is clipped, and the rest get finer steps.
_INT4_PEAKS = (7.6, 8.0, 8.4, 8.8, 9.2)
_TINY = np.float32(1e-20)


def round_blocks(blocks: Floats, form: Format) -> tuple[Floats, Floats]:
    """From (blocks, size) to whole numbers of that shape, and the (blocks,) scales."""
    return _to_int8(blocks, form.run) if form.bits == 8 else _to_int4(blocks)


def _to_int8(blocks: Floats, run: int) -> tuple[Floats, Floats]:
    steps = np.abs(blocks).max(axis=1) / 127
    if run:
        places = np.arange(blocks.shape[1])
        short_sum = places // run * 2 + places // 2 % 2  # that each place belongs to
        members = np.eye(short_sum[-1] + 1, dtype=np.float32)[:, short_sum]
        lengths = np.sqrt((members @ np.square(blocks).T).max(axis=0))
        steps = np.maximum(steps, lengths / (SHORT_LENGTH - 1))  # less, as the scale is rounded
    # Rounding the scale moves the largest weight by less than half a step, so it stays at 127.
    scales = _as_bfloat16(steps + _TINY)
    return np.rint(blocks / scales[:, None]), scales


def _to_int4(blocks: Floats) -> tuple[Floats, Floats]:
    """Of a few ways to round each block, the one with the least squared error."""
    peaks = blocks[np.arange(len(blocks)), np.abs(blocks).argmax(axis=1)]
    # The largest weight becomes negative, since the steps go from -8 to 7.
    units = blocks / -(peaks + np.copysign(_TINY, peaks))[:, None]

    def rounded(peak: Floats | float) -> tuple[Floats, Floats, Floats]:
        whole = np.rint(units * peak).clip(-8, 7)
        overlap = np.einsum("ij,ij->i", whole, blocks)
        scales = overlap / np.maximum(np.einsum("ij,ij->i", whole, whole), 1)
        return whole, scales, overlap * scales  # the last is the power that it accounts for

    best = np.argmax([rounded(peak)[2] for peak in _INT4_PEAKS], axis=0)
    whole, scales, _ = rounded(np.array(_INT4_PEAKS, np.float32)[best, None])
    return whole, _as_bfloat16(scales)


def _as_bfloat16(values: Floats) -> Floats:
    bits = values.view(np.uint32)
    return ((bits + 0x8000) & 0xFFFF0000).view(np.float32)
