"""Weights as the kernels read them. 8-bit ones have a scale for each output and block of inputs.

Activations keep 16 bits, with scales of their own for each row and block. So the real model's
outliers cost next to nothing, and a row's result does not depend on the other rows.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from wyoming_vibevoice.model.cpu.arithmetic import BLOCK, PANEL
from wyoming_vibevoice.model.cpu.language import LANES
from wyoming_vibevoice.model.kernels import Product
from wyoming_vibevoice.model.pages import Bytes

_ROWS_AT_ONCE = 64  # converted in slices that fit the cache, with no float32 copy of the whole
_GROUP_TYPES = {1: torch.int8, 2: torch.int16, 4: torch.int32}


class Packed(NamedTuple):
    values: Tensor
    scales: Tensor
    balance: Tensor  # multiplies the inputs

    @staticmethod
    def sizes(product: Product) -> list[int]:
        """The bytes of each part, in 8 bits."""
        weights = padded_outputs(product) * product.shape[1]
        return [weights, 4 * weights // BLOCK, 4 * product.shape[1]]

    @classmethod
    def inside(cls, blob: Bytes, product: Product) -> "Packed":
        values, scales, balance = torch.split(torch.from_numpy(blob), cls.sizes(product))
        outputs = padded_outputs(product)
        return cls(
            values.view(torch.int8).view(outputs, -1),
            scales.view(torch.float32).view(outputs, -1),
            balance.view(torch.float32),
        )


def padded_outputs(product: Product) -> int:
    return product.shape[0] + -product.shape[0] % PANEL


def panel_order(rows: Tensor, product: Product) -> Tensor:
    """Whole panels of rows. For SwiGLU, each has eight gates and the eight that they gate."""
    padding = padded_outputs(product) - len(rows)
    if product.activation != "swiglu":
        return functional.pad(rows, (0, 0, 0, padding)) if padding else rows
    halves = functional.pad(rows.view(2, -1, rows.shape[1]), (0, 0, 0, padding // 2))
    return halves.view(2, -1, LANES, rows.shape[1]).transpose(0, 1).flatten(0, 2)


def pack_exact(product: Product) -> Packed:
    weight = panel_order(product.read().float(), product)
    gain = product.norm.gain if product.norm else 1
    return Packed(_in_panels(weight * gain), torch.empty(0), torch.empty(0))


def pack_rounded(product: Product, group: int, into: Packed) -> None:
    """`group` neighbouring inputs stay side by side."""
    weight = panel_order(product.read(), product)
    balance = _column_sizes(weight)
    for start in range(0, len(weight), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        blocks = (weight[rows] / balance).reshape(*into.scales[rows].shape, BLOCK)
        scales = blocks.abs().amax(dim=-1).clamp_min(1e-12) / 127
        whole = blocks.div_(scales[..., None]).round_().to(torch.int8).flatten(1)
        into.values[rows] = _in_panels(whole.view(_GROUP_TYPES[group])).view(torch.int8)
        into.scales[rows] = _in_panels(scales)
    into.balance[:] = balance * (product.norm.gain if product.norm else 1)


def _column_sizes(weight: Tensor) -> Tensor:
    """The size of each input's weights, which moves from the weights to the activations.

    Trained networks pair their loudest channels with small weights, which a shared scale would
    round to nothing. Evening out the columns prevents that, and needs no calibration data.
    """
    squares = torch.zeros(weight.shape[1])
    for rows in torch.split(weight, _ROWS_AT_ONCE):
        squares += rows.float().square().sum(dim=0)
    return (squares / len(weight)).sqrt().clamp_min(1e-12)


def _in_panels(matrix: Tensor) -> Tensor:
    """The same shape, with each panel's 16 rows stored column by column."""
    panels = matrix.reshape(-1, PANEL, matrix.shape[1])
    return panels.transpose(1, 2).contiguous().view(matrix.shape)
