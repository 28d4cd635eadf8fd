"""The acoustic decoder: latents to samples, any number of frames at a time.

Tensors are (streams, time, channels), so every convolution but the depthwise one is a matrix
product over a sliding window of rows.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from wyoming_vibevoice.model.checkpoint import Weights
from wyoming_vibevoice.model.config import DecoderConfig
from wyoming_vibevoice.model.layers import RmsNorm

_KERNEL = 7
# Narrower stages are near the waveform, where rounding costs most, and hold few weights.
_MIN_ROUNDED_WIDTH = 128

DecoderState = dict[object, Tensor]  # one stream's last input rows, by convolution; empty at first


def _with_history(layer: object, x: Tensor, rows: int, states: Sequence[DecoderState]) -> Tensor:
    """`x` behind the `rows` that came before it, which are zeros at the start."""
    history = [s[layer] if layer in s else x.new_zeros(rows, x.shape[2]) for s in states]
    joined = torch.cat([torch.stack(history), x], dim=1)
    for state, tail in zip(states, joined[:, -rows:].clone(), strict=True):
        state[layer] = tail
    return joined


def _windows(x: Tensor, size: int) -> Tensor:
    """Each `size` consecutive rows as one row, oldest first."""
    return x.unfold(1, size, 1).transpose(2, 3).flatten(2)


class Convolution:
    def __init__(self, weights: Weights, inputs: int, outputs: int) -> None:
        matrix = weights.stored("weight", outputs, inputs, _KERNEL).transpose(1, 2).flatten(1)
        self.product = weights.kernels.linear(matrix, weights.tensor("bias", outputs), exact=True)

    def __call__(self, x: Tensor, states: Sequence[DecoderState]) -> Tensor:
        return self.product(_windows(_with_history(self, x, _KERNEL - 1, states), _KERNEL))


class Upsampling:
    """A transposed convolution with a kernel of two strides: two rows in, `stride` rows out."""

    def __init__(self, weights: Weights, inputs: int, stride: int) -> None:
        self.outputs = inputs // 2
        kernel = weights.stored("weight", inputs, self.outputs, 2 * stride)
        from_this_row, from_last_row = kernel.permute(2, 1, 0).chunk(2)
        self.product = weights.kernels.linear(
            torch.cat([from_last_row, from_this_row], dim=2).flatten(0, 1),
            weights.tensor("bias", self.outputs).repeat(stride),
            exact=inputs < _MIN_ROUNDED_WIDTH,
        )

    def __call__(self, x: Tensor, states: Sequence[DecoderState]) -> Tensor:
        pairs = _windows(_with_history(self, x, 1, states), 2)
        return self.product(pairs).view(len(x), -1, self.outputs)


class Block:
    def __init__(self, weights: Weights, width: int, eps: float) -> None:
        self.kernels, exact = weights.kernels, width < _MIN_ROUNDED_WIDTH
        mixer, ffn = weights / "mixer.conv.conv.conv", weights / "ffn"
        gamma = weights.tensor("gamma", width)
        self.norm = RmsNorm(weights / "norm", width, eps)
        taps = mixer.tensor("weight", width, 1, _KERNEL)[:, 0].T
        self.taps = (gamma * taps).contiguous()
        self.tap_bias = gamma * mixer.tensor("bias", width)
        self.ffn_norm = RmsNorm(weights / "ffn_norm", width, eps)
        self.expand = ffn.linear(width, {"linear1": 4 * width}, bias=True, gelu=True, exact=exact)
        self.contract = ffn.linear(4 * width, {"linear2": width}, bias=True, exact=exact)
        self.ffn_gamma = weights.tensor("ffn_gamma", width)

    def __call__(self, x: Tensor, states: Sequence[DecoderState]) -> Tensor:
        normed = _with_history(self, self.norm(x), _KERNEL - 1, states)
        x = self.kernels.add_depthwise(x, normed, self.taps, self.tap_bias)
        return x.addcmul_(self.contract(self.expand(self.ffn_norm(x))), self.ffn_gamma)


class Decoder:
    def __init__(self, weights: Weights, config: DecoderConfig, latent_width: int) -> None:
        width = config.last_width << len(config.strides)
        self.layers: list[Convolution | Upsampling | Block] = [
            Convolution(weights / "upsample_layers.0.0.conv.conv", latent_width, width)
        ]
        for stage, depth in enumerate(config.depths):
            if stage:
                upsampling = weights / f"upsample_layers.{stage}.0.convtr.convtr"
                self.layers.append(Upsampling(upsampling, width, config.strides[stage - 1]))
                width //= 2
            for index in range(depth):
                block = weights / f"stages.{stage}.{index}"
                self.layers.append(Block(block, width, config.norm_eps))
        self.layers.append(Convolution(weights / "head.conv.conv", width, 1))

    def __call__(self, x: Tensor, states: Sequence[DecoderState]) -> Tensor:
        """(streams, frames, latent width) to (streams, samples)."""
        for layer in self.layers:
            x = layer(x, states)
        return x.squeeze(2)
