"""Gated integrated loudness, after ITU-R BS.1770."""

import math
from collections import deque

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
_FFT = 1024
_HISTORY = _FFT - BLOCK
_REMEMBERED_BLOCKS = 10 * 60 * SAMPLE_RATE // BLOCK


def to_power(lufs: float) -> float:
    return math.pow(10, (lufs - _OFFSET_LU) / 10)


def _k_weighting() -> NDArray[np.complex128]:
    """The spectrum of the two weighting filters, cut to a response that numpy can convolve."""
    half_angle = np.linspace(0, np.pi / 2, 4097)

    def s_plane(corner_hz: float) -> NDArray[np.complex128]:
        return 1j * np.tan(half_angle) / math.tan(math.pi * corner_hz / SAMPLE_RATE)

    s, lift = s_plane(1500), 10 ** (4 / 40)
    slope = math.sqrt(2 * lift)
    shelf = lift * (lift * s**2 + slope * s + 1) / (s**2 + slope * s + lift)
    s = s_plane(38)
    response = np.fft.irfft(shelf * s**2 / (s + 1) ** 2)[: _HISTORY + 1]
    return np.fft.rfft(response - response.mean(), _FFT)  # cutting it would let an offset through


_K_WEIGHTING = _k_weighting() / _FFT / math.sqrt(BLOCK)  # scaled so that a sum of squares is a mean


class Meter:
    """Measures a stream, remembering its last ten minutes."""

    def __init__(self, remembered_blocks: int | None = _REMEMBERED_BLOCKS) -> None:
        self._unread = np.zeros(_HISTORY)
        self._powers: deque[float] = deque(maxlen=remembered_blocks)

    def push(self, samples: Samples) -> tuple[list[float], list[float]]:
        """The weighted power and the peak of each block that these samples complete."""
        joined = np.concatenate([self._unread, samples])
        powers = _block_powers(joined)
        blocks = joined[_HISTORY : _HISTORY + len(powers) * BLOCK].reshape(-1, BLOCK)
        self._unread = joined[blocks.size :].copy()
        self._powers.extend(powers)
        return powers, np.maximum.reduce(np.abs(blocks), axis=1).tolist()

    @property
    def lufs(self) -> float | None:
        rest = len(self._unread) - _HISTORY
        last = _block_powers(np.concatenate([self._unread, np.zeros(BLOCK - rest)]))
        powers = np.array([*self._powers, *last, *[0.0] * _HOP_BLOCKS])
        length = len(self._powers) + rest / BLOCK
        if length >= WINDOW_BLOCKS:
            blocks = round(length / _HOP_BLOCKS) * _HOP_BLOCKS
            windows = _windows(powers[:blocks], WINDOW_BLOCKS, _HOP_BLOCKS)
            return _gated(windows.sum(axis=1) / WINDOW_BLOCKS)
        return _gated(powers.sum(keepdims=True) / length) if length else None


def _windows(values: NDArray[np.float64], length: int, hop: int) -> NDArray[np.float64]:
    """As `sliding_window_view` gives them, whose checks take ten times as long."""
    shape, size = ((len(values) - length) // hop + 1, length), values.itemsize
    return np.ndarray(shape, values.dtype, values.data, strides=(hop * size, size))


def _block_powers(samples: NDArray[np.float64]) -> list[float]:
    if len(samples) < _FFT:
        return []
    spectra = np.fft.rfft(_windows(samples, _FFT, BLOCK))
    spectra *= _K_WEIGHTING
    weighted = np.fft.irfft(spectra, norm="forward")[:, _HISTORY:]
    powers: list[float] = np.vecdot(weighted, weighted).tolist()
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
