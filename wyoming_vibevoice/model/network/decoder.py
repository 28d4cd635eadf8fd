"""The acoustic decoder: latents to samples, any number of frames at a time.

Arrays are (streams, time, channels), so every convolution but the depthwise one is a matrix
product over a sliding window of rows. All are causal: a layer's `history` is the last rows of its
input, so the samples are the same however the frames are grouped.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from wyoming_vibevoice.model.network.backend import Array, with_history
from wyoming_vibevoice.model.network.config import DecoderConfig
from wyoming_vibevoice.model.network.stored import Stored
from wyoming_vibevoice.model.network.weights import Weights

_KERNEL = 7
# Narrower stages are near the waveform, where rounding costs most, and hold few weights.
_MIN_ROUNDED_WIDTH = 128


def _windows(xp: Any, x: Array, history: Array, size: int) -> Array:
    """Each row of `x` with the rows before it, oldest first, as one row."""
    rows = with_history(xp, x, history)
    return xp.concat([rows[:, shift : shift + x.shape[1]] for shift in range(size)], axis=2)


class Convolution:
    """From the latent's channels to the first stage's."""

    def __init__(self, weights: Weights, inputs: int, outputs: int) -> None:
        self.xp, self.history_size = weights.backend.xp, (_KERNEL - 1) * inputs
        kernel = weights.claim("weight", outputs, inputs, _KERNEL)
        self.linear = weights.at_least("float32").linear_from(
            (outputs, _KERNEL * inputs),
            lambda: kernel().swapaxes(1, 2).reshape(outputs, -1),
            weights.floats("bias", outputs),
        )

    def __call__(self, x: Array, history: Array) -> Array:
        return self.linear(_windows(self.xp, x, history, _KERNEL))


class Upsampling:
    """A transposed convolution with a kernel of two strides: two rows in, `stride` rows out."""

    def __init__(self, weights: Weights, inputs: int, stride: int) -> None:
        self.xp, self.history_size, self.outputs = weights.backend.xp, inputs, inputs // 2
        kernel = weights.file.claim_rows(
            f"{weights.prefix}weight", (inputs, self.outputs, 2 * stride)
        )
        shape = (stride * self.outputs, 2 * inputs)

        def matrix() -> Stored:
            # In slices, as two copies of the largest would be the peak of the server's memory.
            slices = np.array_split(np.arange(inputs), min(inputs, 16))
            whole = np.empty((stride, self.outputs, 2, inputs), kernel(slices[0][:1]).dtype)
            for rows in slices:
                # The kernel's second half is what the last row gives, and that row comes first.
                halves = kernel(rows).reshape(len(rows), self.outputs, 2, stride)[:, :, ::-1]
                whole[..., rows[0] : rows[-1] + 1] = halves.transpose(3, 1, 2, 0)
            return whole.reshape(shape)

        bias = np.tile(weights.floats("bias", self.outputs), stride)
        self.linear = weights.linear_from(shape, matrix, bias)

    def __call__(self, x: Array, history: Array) -> Array:
        return self.linear(_windows(self.xp, x, history, 2)).reshape(len(x), -1, self.outputs)


class Block:
    """x += gamma * depthwise(norm(x)); x += ffn_gamma * linear2(gelu(linear1(ffn_norm(x))))"""

    def __init__(self, weights: Weights, width: int, eps: float) -> None:
        self.backend, self.history_size = weights.backend, (_KERNEL - 1) * width
        mixer, ffn = weights / "mixer.conv.conv.conv", weights / "ffn"
        gamma = weights.floats("gamma", width)  # which is folded in once, here
        self.norm = weights.norm("norm", width, eps)
        taps = mixer.floats("weight", width, 1, _KERNEL)[:, 0].T
        self.taps = self.backend.array(np.ascontiguousarray(gamma * taps))
        self.tap_bias = self.backend.array(gamma * mixer.floats("bias", width))
        self.expand = ffn.linear(
            width,
            {"linear1": 4 * width},
            norm=weights.norm("ffn_norm", width, eps),
            bias=True,
            activation="gelu",
        )
        self.contract = ffn.linear(4 * width, {"linear2": width}, bias=True)
        self.ffn_gamma = weights.array("ffn_gamma", width)

    def __call__(self, x: Array, history: Array) -> Array:
        x = self.backend.depthwise(x, history, self.norm, self.taps, self.tap_bias)
        self.backend.add_feed_forward(x, self.expand, self.contract, self.ffn_gamma)
        return x


class Output:
    """A convolution to one channel. Each row meets each tap once, so no window is copied."""

    def __init__(self, weights: Weights, inputs: int) -> None:
        self.xp, self.history_size = weights.backend.xp, (_KERNEL - 1) * inputs
        kernel = weights.claim("weight", 1, inputs, _KERNEL)
        self.bias = weights.array("bias", 1)
        self.by_tap = weights.at_least("float32").linear_from(
            (_KERNEL, inputs), lambda: kernel()[0].T
        )

    def __call__(self, x: Array, history: Array) -> Array:
        terms, time = self.by_tap(with_history(self.xp, x, history)), x.shape[1]
        return sum((terms[:, tap : tap + time, tap] for tap in range(_KERNEL)), self.bias)


class Decoder:
    def __init__(self, weights: Weights, config: DecoderConfig, latent_width: int) -> None:
        # Its time goes into arithmetic, and its errors are not fed back into later frames.
        weights = replace(weights, byte_inputs=True)
        width = config.last_width << len(config.strides)
        self.layers: list[Convolution | Upsampling | Block | Output] = [
            Convolution(weights / "upsample_layers.0.0.conv.conv", latent_width, width)
        ]
        for stage, depth in enumerate(config.depths):
            if stage:
                upsampling = weights / f"upsample_layers.{stage}.0.convtr.convtr"
                self.layers.append(Upsampling(upsampling, width, config.strides[stage - 1]))
                width //= 2
            if width < _MIN_ROUNDED_WIDTH:
                weights = weights.at_least("float32")
            for index in range(depth):
                block = weights / f"stages.{stage}.{index}"
                self.layers.append(Block(block, width, config.norm_eps))
        self.layers.append(Output(weights / "head.conv.conv", width))
        self.history_size = sum(layer.history_size for layer in self.layers)

    def __call__(self, x: Array, histories: Array) -> Array:
        """(streams, frames, latent width) to (streams, samples).

        `histories` is (streams, history size), zeros at the start, and is brought up to date.
        """
        start = 0
        for layer in self.layers:
            x = layer(x, histories[:, start : start + layer.history_size])
            start += layer.history_size
        return x
