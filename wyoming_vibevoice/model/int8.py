"""Eight-bit products on the CPU, through ONNX Runtime's `MatMulNBits`.

Weights and activations both have one scale for each block of 64 inputs, and each row of
activations has its own, so an outlier coarsens only its own block. docs/performance.md compares
the alternatives.
"""

from dataclasses import dataclass
from typing import Any

import torch
from onnx import NodeProto, TensorProto, helper, numpy_helper
from torch import Tensor

from wyoming_vibevoice.machine import return_freed_memory
from wyoming_vibevoice.model.kernels import Linear
from wyoming_vibevoice.onnx_sessions import open_session

BLOCK = 64
_ZERO_POINT = 128
_ROWS_AT_ONCE = 64  # converted in slices that fit the cache, with no float32 copy of the whole
_INT8_ARITHMETIC = 4  # MatMulNBits' accuracy level for quantising the activations too
_CONTRIB = "com.microsoft"


@dataclass(frozen=True)
class Int8Kernels:
    threads: int
    device = torch.device("cpu")
    precision = "int8"

    def linear(
        self, weight: Tensor, bias: Tensor | None, *, gelu: bool = False, exact: bool = False
    ) -> Linear:
        outputs, inputs = weight.shape
        chain = _Chain()
        if exact or inputs % BLOCK:
            chain.add("MatMul", weight.T.float())
        else:
            balance = _column_sizes(weight)
            chain.add("Mul", balance)
            chain.add(
                "MatMulNBits",
                *_quantise(weight, balance),
                domain=_CONTRIB,
                K=inputs,
                N=outputs,
                bits=8,
                block_size=BLOCK,
                accuracy_level=_INT8_ARITHMETIC,
            )
        if bias is not None:
            chain.add("Add", bias)
        if gelu:
            chain.add("Gelu", domain=_CONTRIB)
        session = open_session(chain.serialise(), self.threads)
        names = [chain.output]
        return_freed_memory()  # the copies made on the way would add up to a gigabyte of holes

        def product(x: Tensor) -> Tensor:
            return torch.from_numpy(session.run(names, {"x": x.contiguous().numpy()})[0])

        return product


def _column_sizes(weight: Tensor) -> Tensor:
    """The size of each input's weights, which moves from the weights to the activations.

    Trained networks pair their loudest channels with small weights. Evening out the columns
    therefore shrinks the activations' outliers too, and needs no calibration data.
    """
    squares = torch.zeros(weight.shape[1])
    for rows in torch.split(weight, _ROWS_AT_ONCE):
        squares += rows.float().square().sum(dim=0)
    return (squares / len(weight)).sqrt().clamp_min(1e-12)


def _quantise(weight: Tensor, balance: Tensor) -> tuple[Tensor, Tensor]:
    values = torch.empty(len(weight), len(balance) // BLOCK, BLOCK, dtype=torch.uint8)
    scales = torch.empty(*values.shape[:2], 1)
    for start in range(0, len(weight), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        blocks = (weight[rows] / balance).reshape(values[rows].shape)
        scales[rows] = blocks.abs().amax(dim=-1, keepdim=True).clamp_min(1e-12) / 127
        values[rows] = blocks.div_(scales[rows]).round_().add_(_ZERO_POINT)
    return values, scales.squeeze(-1)


class _Chain:
    """An ONNX graph in which each node takes the one before it, plus constants."""

    def __init__(self) -> None:
        self.output = "x"
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def add(self, operator: str, *constants: Tensor, **attributes: Any) -> None:
        named = {f"{operator}_{i}": constant for i, constant in enumerate(constants)}
        self._constants += [numpy_helper.from_array(c.numpy(), name) for name, c in named.items()]
        node = helper.make_node(operator, [self.output, *named], [operator], **attributes)
        self._nodes.append(node)
        self.output = operator

    def serialise(self) -> bytes:
        source, result = (
            helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
            for name in ("x", self.output)
        )
        graph = helper.make_graph(self._nodes, "linear", [source], [result], self._constants)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(_CONTRIB, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        return bytes(model.SerializeToString())
