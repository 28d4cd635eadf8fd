"""The matrix product under the network: the one thing that devices and precisions swap.

Everything between products (norms, attention, caches, the sampler) is float32 everywhere.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional

Linear = Callable[[Tensor], Tensor]  # float32 (..., inputs) to float32 (..., outputs)


class Kernels(Protocol):
    @property
    def device(self) -> torch.device: ...

    @property
    def precision(self) -> str: ...

    def linear(
        self, weight: Tensor, bias: Tensor | None, *, gelu: bool = False, exact: bool = False
    ) -> Linear:
        """`x @ weight.T + bias`, then GELU if asked. An `exact` product stays in float32.

        `weight` is as the checkpoint stores it, and may be backed by the file.
        """


@dataclass(frozen=True)
class TorchKernels:
    device: torch.device
    dtype: torch.dtype = torch.float32

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    def linear(
        self, weight: Tensor, bias: Tensor | None, *, gelu: bool = False, exact: bool = False
    ) -> Linear:
        dtype = torch.float32 if exact else self.dtype
        weight = weight.to(self.device, dtype, copy=True)

        def product(x: Tensor) -> Tensor:
            y = functional.linear(x.to(dtype), weight).float()
            # Added in float32: Qwen2's key biases are large enough to swamp a 16-bit sum.
            y = y if bias is None else y.add_(bias)
            return functional.gelu(y) if gelu else y

        return product
