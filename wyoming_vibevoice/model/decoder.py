"""The acoustic decoder: latents to samples, any number of frames at a time.

Tensors are (streams, time, channels), so every convolution but the depthwise one is a matrix
product over a sliding window of rows. All are causal: a layer's `history` is the last rows of its
input, so the samples are the same however the frames are grouped.
"""

import torch
from torch import Tensor

from wyoming_vibevoice.model.config import DecoderConfig
from wyoming_vibevoice.model.kernels import Product, with_history
from wyoming_vibevoice.model.weights import Weights

_KERNEL = 7
# Narrower stages are near the waveform, where rounding costs most, and hold few weights.
_MIN_ROUNDED_WIDTH = 128


def _windows(x: Tensor, size: int) -> Tensor:
    """Each `size` consecutive rows as one row, oldest first."""
    return x.unfold(1, size, 1).transpose(2, 3).flatten(2)


class Convolution:
    """From the latent's channels to the first stage's."""

    def __init__(self, weights: Weights, inputs: int, outputs: int) -> None:
        self.history_size = (_KERNEL - 1) * inputs
        kernel = weights.claim("weight", outputs, inputs, _KERNEL)
        self.product = weights.kernels.linear(
            Product(
                name=weights.prefix,
                shape=(outputs, _KERNEL * inputs),
                read=lambda: kernel().transpose(1, 2).flatten(1),
                bias=weights.tensor("bias", outputs),
                exact=True,
            )
        )

    def __call__(self, x: Tensor, history: Tensor) -> Tensor:
        return self.product(_windows(with_history(x, history), _KERNEL))


class Upsampling:
    """A transposed convolution with a kernel of two strides: two rows in, `stride` rows out."""

    def __init__(self, weights: Weights, inputs: int, stride: int) -> None:
        self.history_size, self.outputs = inputs, inputs // 2
        kernel = weights.claim("weight", inputs, self.outputs, 2 * stride)

        def matrix() -> Tensor:
            from_this_row, from_last_row = kernel().permute(2, 1, 0).chunk(2)
            return torch.cat([from_last_row, from_this_row], dim=2).flatten(0, 1)

        self.product = weights.kernels.linear(
            Product(
                name=weights.prefix,
                shape=(stride * self.outputs, 2 * inputs),
                read=matrix,
                bias=weights.tensor("bias", self.outputs).repeat(stride),
                exact=inputs < _MIN_ROUNDED_WIDTH,
            )
        )

    def __call__(self, x: Tensor, history: Tensor) -> Tensor:
        return self.product(_windows(with_history(x, history), 2)).view(len(x), -1, self.outputs)


class Block:
    """x += gamma * depthwise(norm(x)); x += ffn_gamma * linear2(gelu(linear1(ffn_norm(x))))"""

    def __init__(self, weights: Weights, width: int, eps: float) -> None:
        self.history_size = (_KERNEL - 1) * width
        self.kernels, exact = weights.kernels, width < _MIN_ROUNDED_WIDTH
        mixer, ffn = weights / "mixer.conv.conv.conv", weights / "ffn"
        gamma = weights.tensor("gamma", width)
        self.norm = weights.norm("norm", width, eps)
        taps = mixer.tensor("weight", width, 1, _KERNEL)[:, 0].T
        self.taps = (gamma * taps).contiguous()  # gamma is folded in once, here
        self.tap_bias = gamma * mixer.tensor("bias", width)
        self.expand = ffn.linear(
            width,
            {"linear1": 4 * width},
            norm=weights.norm("ffn_norm", width, eps),
            bias=True,
            activation="gelu",
            exact=exact,
        )
        self.contract = ffn.linear(4 * width, {"linear2": width}, bias=True, exact=exact)
        self.ffn_gamma = weights.tensor("ffn_gamma", width)

    def __call__(self, x: Tensor, history: Tensor) -> Tensor:
        x = self.kernels.depthwise(x, history, self.norm, self.taps, self.tap_bias)
        self.kernels.add_feed_forward(x, self.expand, self.contract, self.ffn_gamma)
        return x


class Output:
    """A convolution to one channel. Each row meets each tap once, so no window is copied."""

    def __init__(self, weights: Weights, inputs: int) -> None:
        self.history_size = (_KERNEL - 1) * inputs
        kernel = weights.claim("weight", 1, inputs, _KERNEL)
        self.bias = weights.tensor("bias", 1)
        self.by_tap = weights.kernels.linear(
            Product(weights.prefix, (_KERNEL, inputs), lambda: kernel()[0].T, exact=True)
        )

    def __call__(self, x: Tensor, history: Tensor) -> Tensor:
        terms = self.by_tap(with_history(x, history))
        return terms.unfold(1, _KERNEL, 1).diagonal(dim1=2, dim2=3).sum(dim=2) + self.bias


class Decoder:
    def __init__(self, weights: Weights, config: DecoderConfig, latent_width: int) -> None:
        width = config.last_width << len(config.strides)
        self.layers: list[Convolution | Upsampling | Block | Output] = [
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
        self.layers.append(Output(weights / "head.conv.conv", width))
        self.history_size = sum(layer.history_size for layer in self.layers)

    def __call__(self, x: Tensor, histories: Tensor) -> Tensor:
        """(streams, frames, latent width) to (streams, samples).

        `histories` is (streams, history size), zeros at the start, and is brought up to date.
        """
        parts = torch.split(histories, [layer.history_size for layer in self.layers], dim=1)
        for layer, history in zip(self.layers, parts, strict=True):
            x = layer(x, history)
        return x
