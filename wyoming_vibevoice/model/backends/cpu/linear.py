"""A linear layer as one call of a kernel, with its norm, activation and residual sum."""

from array import array

import numpy as np

from wyoming_vibevoice.model.backends.cpu.addresses import address, float_bits, floats, rows_of
from wyoming_vibevoice.model.backends.cpu.formats import linear_kernel
from wyoming_vibevoice.model.backends.cpu.kernels import (
    ACTIVATIONS,
    TASK_ROWS,
    FeedForward,
    Layer,
)
from wyoming_vibevoice.model.backends.cpu.packing import Packing
from wyoming_vibevoice.model.backends.cpu.threads import ThreadPool
from wyoming_vibevoice.model.backends.pages import Bytes
from wyoming_vibevoice.model.network.backend import LinearSpec
from wyoming_vibevoice.model.network.stored import Floats

_MIN_TASKS_PER_THREAD = 4  # for tasks of whole rows to keep all threads busy to the end


class PackedLinear:
    def __init__(self, pool: ThreadPool, spec: LinearSpec, packing: Packing, blob: Bytes) -> None:
        self._pool, self._kernel = pool, linear_kernel(spec)
        self._blob, self._bias = blob, packing.bias()  # alive for their addresses
        self._layer = Layer(
            kernel=pool.code.addresses[self._kernel],
            width=spec.shape[1],
            outputs=spec.shape[0] // (2 if spec.activation == "swiglu" else 1),
            panels=packing.panels,
            activation=ACTIVATIONS.index(spec.activation),
            eps=float_bits(spec.norm.eps if spec.norm else 0),
            weights=blob.ctypes.data,
            balance=blob.ctypes.data + packing.weight_bytes,
            bias=floats(self._bias),
        )
        self._ones = np.ones(self._layer.outputs, np.float32)
        self._no_gate = rows_of(self._ones, self._layer.outputs)
        self._arguments = array("q", self._layer)

    def __call__(self, x: Floats) -> Floats:
        y = np.empty((*x.shape[:-1], self._layer.outputs), np.float32)
        self._run(x, address(y), 0, 0)
        return y

    def add(self, x: Floats, *, to: Floats, gate: Floats | None = None) -> None:
        shape = (*x.shape[:-1], self._layer.outputs)
        self._run(
            x, floats(to, *shape), *(self._no_gate if gate is None else rows_of(gate, *shape))
        )

    def add_through(self, second: "PackedLinear", x: Floats, gate: Floats) -> None:
        """`x += gate * second(self(x))`. With many rows, what lies between stays in the cache."""
        width, rows = self._layer.width, x.size // self._layer.width
        tasks = -(-rows // TASK_ROWS)
        if tasks < self._pool.threads * _MIN_TASKS_PER_THREAD:
            second.add(self(x), to=x, gate=gate)
            return
        if (second._layer.width, second._layer.outputs) != (self._layer.outputs, width):
            raise ValueError("a kernel needs two layers that fit each other")
        arguments = FeedForward(rows, floats(x, *x.shape[:-1], width), floats(gate, width))
        self._pool.run("feed forward", tasks, (*arguments, *self._layer, *second._layer))

    def _run(self, x: Floats, y: int, gate: int, gate_stride: int) -> None:
        x, width, threads = np.ascontiguousarray(x), self._layer.width, self._pool.threads
        if x.shape[-1] != width:
            raise ValueError(f"a kernel needs rows of {width}, not of {x.shape[-1]}")
        groups = -(-(rows := x.size // width) // TASK_ROWS)
        # `Rows`, as a plain list, which is quicker to make.
        rest = array("q", [rows, threads, floats(x), y, gate, gate_stride] + [0] * groups)
        self._pool.run(self._kernel, groups * threads, self._arguments + rest)
