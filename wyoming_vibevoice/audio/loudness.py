"""Gated integrated loudness, after ITU-R BS.1770."""

import math
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples
from wyoming_vibevoice.audio.arrays import bounded

BLOCK = SAMPLE_RATE // 50
WINDOW_BLOCKS = 20  # the standard's 400 ms
RELATIVE_GATE = 0.1  # windows 10 LU under the mean are pauses
_HOP_BLOCKS = 5
_SILENT_LUFS = -70.0
_OFFSET_LU = -0.691
_ROW = 32  # samples; the filter is applied to rows of them
_LAGS = 17  # earlier rows that count
_HISTORY = _LAGS * _ROW
_STATES = 5  # two for each weighting filter, and one for the offset
_AT_ONCE = 7 * BLOCK  # a frame; for much more, BLAS would wake its threads
_REMEMBERED_BLOCKS = 10 * 60 * SAMPLE_RATE // BLOCK


def to_power(lufs: float) -> float:
    return math.pow(10, (lufs - _OFFSET_LU) / 10)


def _k_weighting() -> NDArray[np.float64]:
    """The impulse response of the two weighting filters, cut to the history."""
    half_angle = np.linspace(0, np.pi / 2, 4097)

    def s_plane(corner_hz: float) -> NDArray[np.complex128]:
        corner = math.tan(math.pi * corner_hz / SAMPLE_RATE)
        return np.asarray(1j * np.tan(half_angle) / corner)

    s, lift = s_plane(1500), 10 ** (4 / 40)
    slope = math.sqrt(2 * lift)
    shelf = lift * (lift * s**2 + slope * s + 1) / (s**2 + slope * s + lift)
    s = s_plane(38)
    response = np.fft.irfft(shelf * s**2 / (s + 1) ** 2)[: _HISTORY + 1]
    response -= response.mean()  # cutting it would let an offset through
    return response


def _as_matrices(response: NDArray[np.float64]) -> list[Samples]:
    """A convolution as four small products, which take half the time of an FFT.

    A row of output is the sum of each row of input times the matrix for its lag. The matrices
    between the first and the last see a row only through the few states that it leaves behind.
    """
    lag, source, target = np.ogrid[_LAGS:-1:-1, :_ROW, :_ROW]
    oldest, *between, own = np.pad(response, _ROW)[_ROW + lag * _ROW + target - source]
    to_states = np.linalg.svd(np.hstack(between), full_matrices=False).U[:, :_STATES]
    matrices = oldest, to_states, np.vstack(to_states.T @ between), own
    return [np.ascontiguousarray(matrix, np.float32) for matrix in matrices]


_OLDEST, _TO_STATES, _FROM_STATES, _OWN = _as_matrices(_k_weighting() / math.sqrt(BLOCK))


class Meter:
    """Measures a stream, remembering its last ten minutes."""

    def __init__(self, remembered_blocks: int | None = _REMEMBERED_BLOCKS) -> None:
        self._unread = np.zeros(_HISTORY, np.float32)
        self._powers: deque[float] = deque(maxlen=remembered_blocks)

    def push(self, samples: Samples) -> tuple[list[float], list[float]]:
        """The weighted power and the peak of each block that these samples complete."""
        joined = np.concatenate([self._unread, samples], dtype=np.float32)
        powers = _block_powers(joined)
        blocks = joined[_HISTORY : _HISTORY + len(powers) * BLOCK].reshape(-1, BLOCK)
        self._unread = joined[blocks.size :].copy()
        self._powers.extend(powers)
        return powers, np.maximum.reduce(np.abs(blocks), axis=1).tolist()

    @property
    def lufs(self) -> float | None:
        rest = len(self._unread) - _HISTORY
        last = _block_powers(np.concatenate([self._unread, np.zeros(BLOCK - rest, np.float32)]))
        powers = np.array([*self._powers, *last, *[0.0] * _HOP_BLOCKS])
        length = len(self._powers) + rest / BLOCK
        if length >= WINDOW_BLOCKS:
            blocks = round(length / _HOP_BLOCKS) * _HOP_BLOCKS
            windows = _windows(powers[:blocks], WINDOW_BLOCKS, _HOP_BLOCKS)
            return _gated(windows.sum(axis=1) / WINDOW_BLOCKS)
        return _gated(powers.sum(keepdims=True) / length) if length else None


def _windows(values: NDArray[Any], length: int, hop: int) -> NDArray[Any]:
    """As `sliding_window_view` gives them, whose checks take ten times as long."""
    shape, size = ((values.size - length) // hop + 1, length), values.itemsize
    return np.ndarray(shape, values.dtype, values, 0, (hop * size, size))


def _block_powers(samples: Samples) -> list[float]:
    """Of the whole blocks that follow the history."""
    powers: list[float] = []
    end = len(samples) - (len(samples) - _HISTORY) % BLOCK
    for start in range(_HISTORY, end, _AT_ONCE):
        rows = samples[start - _HISTORY : min(end, start + _AT_ONCE)].reshape(-1, _ROW)
        states = _windows(rows[1:-1].dot(_TO_STATES), len(_FROM_STATES), _STATES)
        weighted = states.copy().dot(_FROM_STATES)
        weighted += rows[:-_LAGS].dot(_OLDEST)
        weighted += rows[_LAGS:].dot(_OWN)
        blocks = weighted.reshape(-1, BLOCK)
        powers += np.vecdot(blocks, blocks).tolist()
    return powers


def _gated(windows: NDArray[np.float64]) -> float | None:
    windows = windows[windows > to_power(_SILENT_LUFS)]
    if not len(windows):
        return None
    return _OFFSET_LU + 10 * math.log10(windows[windows > RELATIVE_GATE * windows.mean()].mean())


def loudness(samples: Samples) -> float | None:
    """In LUFS, or None for silence. A clip under 400 ms counts as one window."""
    meter = Meter(remembered_blocks=None)
    for start in range(0, len(samples), SAMPLE_RATE):
        meter.push(bounded(samples[start : start + SAMPLE_RATE]))
    return meter.lufs
