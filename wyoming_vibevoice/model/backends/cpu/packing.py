"""Weights in the order in which the kernels read them.

A panel holds the weights of `Target.panel` outputs. In float32, it has those of each input in turn.
A rounded panel is a row of blocks: the outputs' scales, then pairs of vectors of integers. Each
lane of such a vector belongs to one output, and its 32 bits hold the weights of several inputs.
"""

import numpy as np
from numpy.typing import NDArray

from wyoming_vibevoice.model.backends.cpu.formats import Format, integer_formats, linear_kernel
from wyoming_vibevoice.model.backends.cpu.rounding import round_blocks
from wyoming_vibevoice.model.backends.cpu.targets import Target
from wyoming_vibevoice.model.backends.pages import Bytes
from wyoming_vibevoice.model.network.backend import PRECISION_BITS, LinearSpec
from wyoming_vibevoice.model.network.stored import Floats, Stored, widened

_VALUES_AT_ONCE = 1 << 17  # converted in slices that fit the cache, with no float32 copy of all


class Packing:
    def __init__(self, spec: LinearSpec, target: Target) -> None:
        self._spec, self._target = spec, target
        self._format = integer_formats(target).get(linear_kernel(spec))
        self._order = _panel_order(spec, target.lanes)
        self.panels = len(self._order) // target.panel
        width, block = spec.shape[1], self._format.block if self._format else 0
        self._padded_width = width + -width % block if block else width
        scale_bytes = 2 * self._padded_width // block if block else 0
        self._row_bytes = self._padded_width * PRECISION_BITS[spec.precision] // 8 + scale_bytes
        self.weight_bytes = len(self._order) * self._row_bytes  # the balance follows the weights
        self.size = self.weight_bytes + (4 * self._padded_width if block else 0)

    def bias(self) -> Floats:
        if self._spec.bias is None:
            return np.zeros(len(self._order), np.float32)
        return self._rows(self._spec.bias[:, None], self._order)[:, 0]

    def pack(self, into: Bytes) -> None:
        weight, panel = self._spec.read(), self._target.panel
        gain = self._spec.norm.gain if self._spec.norm else np.ones(weight.shape[1], np.float32)
        step = max(1, _VALUES_AT_ONCE // (panel * self._padded_width)) * panel
        balance = _column_sizes(weight, step) if self._format else gain
        for start in range(0, len(self._order), step):
            rows = self._rows(weight, self._order[start : start + step])
            if self._format:
                packed = self._rounded_panels(self._padded(rows / balance), self._format)
            else:
                packed = (rows * gain).reshape(-1, panel, weight.shape[1]).swapaxes(1, 2)
            into[start * self._row_bytes :][: packed.nbytes] = packed.ravel().view(np.uint8)
        if self._format:
            into[self.weight_bytes :] = self._padded((balance * gain)[None])[0].view(np.uint8)

    def _rows(self, matrix: Stored, numbers: NDArray[np.intp]) -> Floats:
        rows = widened(matrix[numbers])
        rows[numbers < 0] = 0
        return rows

    def _padded(self, rows: Floats) -> Floats:
        missing = self._padded_width - rows.shape[1]
        return np.pad(rows, [(0, 0), (0, missing)]) if missing else rows

    def _rounded_panels(self, rows: Floats, form: Format) -> NDArray[np.generic]:
        target, bits, block = self._target, form.bits, form.block
        whole, scales = round_blocks(rows.reshape(-1, block), form)
        # A lane is a few elements of `input_bits`, for neighbouring inputs. Each element has a
        # field for each of some such groups, which a shift and a mask take out all at once.
        fields, elements = form.input_bits // bits, 32 // form.input_bits
        stored = whole.astype(np.int8).view(np.uint8) + np.uint8(form.offset)
        by_field = stored.reshape(-1, fields, elements).swapaxes(0, 1)
        lanes = by_field[0].astype(f"<u{form.input_bits // 8}")
        for field in range(1, fields):
            lanes |= by_field[field].astype(lanes.dtype) << (bits * field)
        shape = (len(rows) // target.panel, target.panel, rows.shape[1] // block, -1)
        parts = [(scales.view(np.uint32) >> 16).astype("<u2"), lanes.view("<u4")]
        by_block = [np.moveaxis(part.reshape(shape), 1, 3).copy() for part in parts]
        return np.concatenate(
            [p.reshape(*p.shape[:2], -1).view(np.uint8) for p in by_block], axis=2
        )


def _panel_order(spec: LinearSpec, lanes: int) -> NDArray[np.intp]:
    """The weight's row for each place, or -1. With SwiGLU, a panel's halves are gates and gated."""
    halves = 2 if spec.activation == "swiglu" else 1
    rows = np.arange(spec.shape[0]).reshape(halves, -1)
    rows = np.pad(rows, [(0, 0), (0, -rows.shape[1] % (2 * lanes // halves))], constant_values=-1)
    return rows.reshape(halves, -1, lanes).swapaxes(0, 1).ravel()


def _column_sizes(weight: Stored, step: int) -> Floats:
    """The size of each input's weights, which moves from the weights to the inputs.

    Trained networks pair their loudest channels with small weights, which a shared scale would
    round to nothing. Evening out the columns prevents that, and needs no calibration data.
    """
    squares = np.zeros(weight.shape[1], np.float32)
    for start in range(0, len(weight), step):
        rows = widened(weight[start : start + step])
        squares += np.einsum("ij,ij->j", rows, rows)
    return np.asarray(np.maximum(np.sqrt(squares / len(weight)), np.float32(1e-12)))
