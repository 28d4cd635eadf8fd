"""Small layers that several parts of the network share."""

from torch import Tensor
from torch.nn import functional

from wyoming_vibevoice.model.checkpoint import Weights


class RmsNorm:
    def __init__(self, weights: Weights, width: int, eps: float) -> None:
        self.gain = weights.tensor("weight", width)
        self.kernels, self.eps = weights.kernels, eps

    def __call__(self, x: Tensor) -> Tensor:
        return self.kernels.rms_norm(x, self.gain, self.eps)


class SwiGlu:
    def __init__(self, weights: Weights, width: int, inner_width: int) -> None:
        self.gate_and_up = weights.linear(width, {"gate_proj": inner_width, "up_proj": inner_width})
        self.down = weights.linear(inner_width, {"down_proj": width})

    def __call__(self, x: Tensor) -> Tensor:
        gate, up = self.gate_and_up(x).chunk(2, dim=-1)
        return self.down(functional.silu(gate).mul_(up))
