"""A product as one call of a compiled kernel, with its norm, activation and residual sum."""

import struct

import torch
from torch import Tensor

from wyoming_vibevoice.model.cpu.arithmetic import PANEL, Arithmetic
from wyoming_vibevoice.model.cpu.jit import compiled
from wyoming_vibevoice.model.cpu.packing import Packed, padded_outputs, panel_order
from wyoming_vibevoice.model.cpu.product import ACTIVATIONS, TASK_ROWS, write_chain, write_product
from wyoming_vibevoice.model.cpu.team import Team, floats, rows_of
from wyoming_vibevoice.model.kernels import Product

_TASKS_PER_THREAD = 4
_MIN_TASK_PANELS = 4  # each task prepares its inputs anew


class PackedLinear:
    def __init__(
        self, team: Team, arithmetic: Arithmetic, product: Product, packed: Packed
    ) -> None:
        self._team, self._kernel = team, compiled(write_product, arithmetic)
        (outputs, self._width), columns = product.shape, padded_outputs(product)
        halves = 2 if product.activation == "swiglu" else 1
        self._outputs, self._padded = outputs // halves, columns // halves
        self._panels = columns // PANEL
        bias = torch.zeros(outputs) if product.bias is None else product.bias
        self._ones = torch.ones(self._outputs)
        self._kept = (*packed, panel_order(bias[:, None], product))  # alive for their addresses
        [eps] = struct.unpack("i", struct.pack("f", product.norm.eps if product.norm else 0))
        self._constants = (
            *(self._width, columns, self._padded, ACTIVATIONS.index(product.activation), eps),
            *map(Tensor.data_ptr, self._kept),
        )

    def __call__(self, x: Tensor) -> Tensor:
        y = x.new_empty((*x.shape[:-1], self._padded))
        self._run(x, y.data_ptr(), 0, 0)
        return y if self._padded == self._outputs else y[..., : self._outputs].contiguous()

    def add(self, x: Tensor, *, to: Tensor, gate: Tensor | None = None) -> None:
        gate = self._ones if gate is None else gate
        if self._padded != self._outputs:
            to.addcmul_(self(x), gate)
        else:
            self._run(x, floats(to, *x.shape[:-1], self._outputs), *rows_of(gate, like=to))

    def add_through(self, second: "PackedLinear", x: Tensor, gate: Tensor) -> None:
        """`x += gate * second(self(x))`. With many rows, what lies between stays in the cache."""
        rows, width = x.numel() // self._width, self._width
        tasks = -(-rows // TASK_ROWS)
        unpadded = (self._padded, second._padded) == (second._width, width)
        if tasks < self._team.threads * _TASKS_PER_THREAD or not unpadded:
            second.add(self(x), to=x, gate=gate)
            return
        self._team.run(
            compiled(write_chain),
            tasks,
            *(rows, floats(x, *x.shape[:-1], width), floats(gate, width)),
            *(self._kernel.address, *self._constants, second._kernel.address, *second._constants),
        )

    def _run(self, x: Tensor, y: int, gate: int, gate_stride: int) -> None:
        x = x.contiguous()
        tasks, *share = self._tasks(x.numel() // self._width)
        address = floats(x, *x.shape[:-1], self._width)
        self._team.run(self._kernel, tasks, *self._constants, *share, address, y, gate, gate_stride)

    def _tasks(self, rows: int) -> tuple[int, int, int]:
        tasks_down = -(-rows // TASK_ROWS)
        share = self._panels * tasks_down // (self._team.threads * _TASKS_PER_THREAD)
        task_panels = max(share, _MIN_TASK_PANELS)
        return tasks_down * -(-self._panels // task_panels), rows, task_panels * PANEL
