"""The operations under the network that a device or a precision may swap, defined in torch.

Only the inside of a product or of attention is ever rounded. Everything between is float32, which
is what keeps float16 from overflowing.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import torch
from torch import Tensor
from torch.nn import functional

from wyoming_vibevoice.model.attention import Attention, Span
from wyoming_vibevoice.model.config import StackConfig
from wyoming_vibevoice.model.pages import zeros_on_demand

Activation = Literal["gelu", "swiglu"] | None
Attend = Callable[[Tensor, int], Tensor]  # see `Attention`


@dataclass(frozen=True)
class Norm:
    gain: Tensor
    eps: float


@dataclass(frozen=True)
class Product:
    """`activation(norm(x) @ weight.T + bias)`, where SwiGLU gates the second half by the first."""

    name: str
    shape: tuple[int, int]  # of the weight: outputs, inputs
    read: Callable[[], Tensor]  # the weight as stored; not called if a converted one is at hand
    bias: Tensor | None = None
    norm: Norm | None = None
    activation: Activation = None
    exact: bool = False  # stays in float32


class Linear(Protocol):
    def __call__(self, x: Tensor) -> Tensor:
        """float32 (..., inputs) to float32 (..., outputs)."""

    def add(self, x: Tensor, *, to: Tensor, gate: Tensor | None = None) -> None:
        """`to += gate * self(x)`, with one gate for all rows or one for each."""


class Kernels:
    def __init__(self, device: torch.device, precision: str) -> None:
        self.device, self.precision = device, precision
        self.weight_bytes = 0  # of all products so far
        # Partial sums in 16 bits would be a little faster, and float16's could overflow.
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False

    def linear(self, product: Product) -> Linear:
        dtype = torch.float32 if product.exact else getattr(torch, self.precision)
        return TorchLinear(self, product, dtype)

    def finish_loading(self) -> None:
        """Every product has been made, and they work."""

    def new_caches(self, config: StackConfig, count: int, positions: int) -> Tensor:
        """Rotated keys and values: (layers, caches, 2, KV heads, positions, head width)."""
        # Never bfloat16: the real model's keys reach 150, where its steps are 1.
        dtype = torch.float16 if self.precision in ("bfloat16", "float16") else torch.float32
        shape = (config.layers, count, 2, config.kv_heads, positions, config.head_width)
        if self.device.type == "cpu":
            pages = zeros_on_demand(math.prod(shape) * dtype.itemsize)
            return torch.from_numpy(pages).view(dtype).view(shape)
        return torch.zeros(shape, dtype=dtype, device=self.device)

    def attention(
        self, config: StackConfig, caches: Tensor, spans: Sequence[Span], turns: Tensor
    ) -> Attend:
        return Attention(config, caches, spans, turns)

    def rms_norm(self, x: Tensor, norm: Norm) -> Tensor:
        return functional.rms_norm(x, norm.gain.shape, norm.gain, norm.eps)

    def modulated_norm(self, x: Tensor, norm: Norm, shift: Tensor, scale: Tensor) -> Tensor:
        """All three tensors are (rows, width)."""
        normed = self.rms_norm(x, norm)
        return torch.addcmul(normed, normed, scale).add_(shift)

    def add_feed_forward(self, x: Tensor, expand: Linear, contract: Linear, gate: Tensor) -> None:
        """In place, with one gate for all rows."""
        contract.add(expand(x), to=x, gate=gate)

    def depthwise(
        self, x: Tensor, history: Tensor, norm: Norm, taps: Tensor, bias: Tensor
    ) -> Tensor:
        """`x` plus each channel of its norm, filtered by its column of `taps`.

        `x` is (streams, time, channels), and `history` is as for `with_history`.
        """
        source = with_history(self.rms_norm(x, norm), history)
        # Shifted multiply-adds: torch's depthwise convolution is very slow without oneDNN (ARM).
        x = x + bias
        for shift, tap in enumerate(taps):
            x.addcmul_(source.narrow(1, shift, x.shape[1]), tap)
        return x


def with_history(x: Tensor, history: Tensor) -> Tensor:
    """`x` behind the rows that came before it. `history`, (streams, values), moves on with it."""
    rows = history.view(len(x), -1, x.shape[2])
    joined = torch.cat([rows, x], dim=1)
    rows.copy_(joined[:, x.shape[1] :])
    return joined


class TorchLinear:
    def __init__(self, kernels: Kernels, product: Product, dtype: torch.dtype) -> None:
        self._kernels, self._bias = kernels, product.bias
        self._norm, self._activation = product.norm, product.activation
        self._weight = product.read().to(kernels.device, dtype, copy=True)
        kernels.weight_bytes += self._weight.nbytes

    def __call__(self, x: Tensor) -> Tensor:
        return self._in_any_type(x).float()

    def add(self, x: Tensor, *, to: Tensor, gate: Tensor | None = None) -> None:
        if gate is None:
            to.add_(self._in_any_type(x))
        else:
            to.addcmul_(self._in_any_type(x), gate)

    def _in_any_type(self, x: Tensor) -> Tensor:
        """Whatever comes next widens it on the way, which saves a GPU one launch."""
        x = self._kernels.rms_norm(x, self._norm) if self._norm else x
        y = functional.linear(x.to(self._weight.dtype), self._weight)
        if self._bias is not None:
            y = self._bias + y  # in float32: Qwen2's key biases would swamp a 16-bit sum
        if self._activation == "swiglu":
            gate, up = y.float().chunk(2, dim=-1)
            return functional.silu(gate).mul_(up)
        return functional.gelu(y) if self._activation == "gelu" else y
