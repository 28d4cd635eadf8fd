"""The operations under the network that a device or a precision may swap, defined in torch.

Only the inside of a product is ever rounded. Everything between products is float32.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from wyoming_vibevoice.model.attention import Attention, Span
from wyoming_vibevoice.model.config import StackConfig

Linear = Callable[[Tensor], Tensor]  # float32 (..., inputs) to float32 (..., outputs)
Attend = Callable[[Tensor, int], Tensor]  # see `Attention`


class Kernels:
    def __init__(self, device: torch.device, precision: str) -> None:
        self.device, self.precision = device, precision

    def linear(
        self, weight: Tensor, bias: Tensor | None, *, gelu: bool = False, exact: bool = False
    ) -> Linear:
        """`x @ weight.T + bias`, then GELU if asked. An `exact` product stays in float32.

        `weight` is as the checkpoint stores it, and may be backed by the file.
        """
        dtype = torch.float32 if exact else getattr(torch, self.precision)
        weight = weight.to(self.device, dtype, copy=True)

        def product(x: Tensor) -> Tensor:
            y = functional.linear(x.to(dtype), weight).float()
            # Added in float32: Qwen2's key biases are large enough to swamp a 16-bit sum.
            y = y if bias is None else y.add_(bias)
            return functional.gelu(y) if gelu else y

        return product

    def attention(self, config: StackConfig, spans: Sequence[Span], angles: Tensor) -> Attend:
        return Attention(config, spans, angles)

    def rms_norm(self, x: Tensor, gain: Tensor, eps: float) -> Tensor:
        return functional.rms_norm(x, gain.shape, gain, eps)

    def add_depthwise(self, x: Tensor, source: Tensor, taps: Tensor, bias: Tensor) -> Tensor:
        """`x` plus each channel of `source` filtered by its column of `taps`.

        Both are (streams, time, channels); `source` starts earlier by one row less than the taps.
        """
        # Shifted multiply-adds: torch's depthwise convolution is very slow without oneDNN (ARM).
        x = x + bias
        for shift, tap in enumerate(taps):
            x.addcmul_(source.narrow(1, shift, x.shape[1]), tap)
        return x
