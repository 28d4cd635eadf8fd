"""Products with 8-bit weights, which have a scale for each output and block of 128 inputs.

Activations keep at least 16 bits, with scales of their own for each row and block. So the real
model's outliers cost next to nothing, and a row's result does not depend on the other rows.
"""

import torch
from torch import Tensor
from torch.nn import functional

from wyoming_vibevoice.model.cpu import product
from wyoming_vibevoice.model.cpu.product import BLOCK, PANEL, TASK_ROWS, Arithmetic
from wyoming_vibevoice.model.cpu.team import Team, compiled, floats

_ROWS_AT_ONCE = 64  # converted in slices that fit the cache, with no float32 copy of the whole
_TASKS_PER_THREAD = 4
_MIN_TASK_PANELS = 4  # each task prepares its inputs anew


class PackedLinear:
    def __init__(
        self, team: Team, arithmetic: Arithmetic, weight: Tensor, bias: Tensor | None, gelu: bool
    ) -> None:
        self._team, self._kernel = team, compiled(product.write_product, arithmetic)
        self._outputs, self._width = weight.shape
        self._panels = -(-self._outputs // PANEL)
        if padding := self._panels * PANEL - self._outputs:
            weight = functional.pad(weight, (0, 0, 0, padding))
        padded_bias = torch.zeros(len(weight))
        padded_bias[: self._outputs] = 0 if bias is None else bias
        if arithmetic is product.EXACT:
            values, scales, balance = _in_panels(weight.float()).clone(), *torch.empty(2, 0)
        else:
            balance = _column_sizes(weight)
            values, scales = _quantise(weight, balance, arithmetic is product.BYTES_BY_SHORTS)
        self._tensors = (values, scales, balance, padded_bias)  # kept alive for their addresses
        self._constants = (self._width, len(weight), gelu, *map(Tensor.data_ptr, self._tensors))

    def __call__(self, x: Tensor) -> Tensor:
        x, outer = x.contiguous(), x.shape[:-1]
        rows, y = outer.numel(), x.new_empty((*outer, self._panels * PANEL))
        tasks_down = -(-rows // TASK_ROWS)
        share = self._panels * tasks_down // (self._team.threads * _TASKS_PER_THREAD)
        task_panels = max(share, _MIN_TASK_PANELS)
        self._team.run(
            self._kernel,
            tasks_down * -(-self._panels // task_panels),
            *self._constants,
            *(rows, task_panels * PANEL, floats(x, *outer, self._width), y.data_ptr()),
        )
        return y[..., : self._outputs].contiguous() if self._outputs % PANEL else y


def _column_sizes(weight: Tensor) -> Tensor:
    """The size of each input's weights, which moves from the weights to the activations.

    Trained networks pair their loudest channels with small weights, which a shared scale would
    round to nothing. Evening out the columns prevents that, and needs no calibration data.
    """
    squares = torch.zeros(weight.shape[1])
    for rows in torch.split(weight, _ROWS_AT_ONCE):
        squares += rows.float().square().sum(dim=0)
    return (squares / len(weight)).sqrt().clamp_min(1e-12)


def _quantise(weight: Tensor, balance: Tensor, in_pairs: bool) -> tuple[Tensor, Tensor]:
    """Values and scales, in panels. Neighbouring inputs may stay side by side `in_pairs`."""
    values = torch.empty(weight.shape, dtype=torch.int8)
    scales = torch.empty(len(weight), len(balance) // BLOCK)
    for start in range(0, len(weight), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        blocks = (weight[rows] / balance).reshape(*scales[rows].shape, BLOCK)
        scales[rows] = blocks.abs().amax(dim=-1).clamp_min(1e-12) / 127
        whole = blocks.div_(scales[rows, :, None]).round_().to(torch.int8).flatten(1)
        groups = whole.view(torch.int16) if in_pairs else whole
        values[rows] = _in_panels(groups).view(torch.int8)
    return values, _in_panels(scales)


def _in_panels(matrix: Tensor) -> Tensor:
    """The same shape, with each panel's 16 rows stored column by column."""
    panels = matrix.reshape(-1, PANEL, matrix.shape[1])
    return panels.transpose(1, 2).contiguous().view(matrix.shape)
