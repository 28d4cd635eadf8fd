"""The network's operations in plain numpy and float32: what the fast ones are checked against.

It keeps no weights. A layer reads its own each time it is called, so call each once, on many rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wyoming_vibevoice.model.network.backend import (
    Attend,
    Linear,
    LinearSpec,
    Norm,
    Span,
    with_history,
)
from wyoming_vibevoice.model.network.config import StackConfig
from wyoming_vibevoice.model.network.stored import Floats, widened

Observer = Callable[[LinearSpec, Floats, Floats], None]  # a layer, its input and its output

_VALUES_AT_ONCE = 1 << 19  # of a weight, in float32
# Abramowitz and Stegun's formula 7.1.26, as numpy has no erf. Its error is below 2e-7.
_ERF_STEP, _ERF = 0.3275911, (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0)


class ExactBackend:
    """As much of `Backend` as a `Network` uses."""

    xp: Any = np
    device, precision = "cpu", "float32"

    def __init__(self, observe: Observer = lambda *_: None) -> None:
        self.observe = observe

    def array(self, values: NDArray[Any]) -> NDArray[Any]:
        return values

    def linear(self, spec: LinearSpec) -> Linear:
        return _Linear(spec, self)

    def add_feed_forward(self, x: Floats, expand: Linear, contract: Linear, gate: Floats) -> None:
        contract.add(expand(x), to=x, gate=gate)

    def rms_norm(self, x: Floats, norm: Norm, shift: Any = 0, scale: Any = 0) -> Floats:
        size = np.sqrt(np.square(x).mean(axis=-1, keepdims=True) + norm.eps)
        return np.asarray(x / size * norm.gain * (1 + scale) + shift)

    def depthwise(
        self, x: Floats, history: Floats, norm: Norm, taps: Floats, bias: Floats
    ) -> Floats:
        source, time = with_history(np, self.rms_norm(x, norm), history), x.shape[1]
        return sum((source[:, at : at + time] * tap for at, tap in enumerate(taps)), x + bias)

    def new_caches(self, config: StackConfig, count: int, positions: int) -> "ExactCaches":
        return ExactCaches(config, count, positions)


@dataclass(frozen=True)
class _Linear:
    spec: LinearSpec
    backend: ExactBackend

    def __call__(self, x: Floats) -> Floats:
        spec, weight = self.spec, self.spec.read()
        rows = (self.backend.rms_norm(x, spec.norm) if spec.norm else x).reshape(-1, spec.shape[1])
        step = max(1, _VALUES_AT_ONCE // spec.shape[1])
        blocks = (widened(weight[at : at + step]) for at in range(0, len(weight), step))
        y = np.hstack([rows @ block.T for block in blocks])
        if spec.bias is not None:
            y += spec.bias
        if spec.activation == "swiglu":
            gate, up = np.split(y, 2, axis=1)
            y = gate / 2 * (1 + np.tanh(gate / 2)) * up
        elif spec.activation == "gelu":
            size = np.abs(y) * 0.5**0.5
            tail = np.polyval(np.array(_ERF, np.float32), 1 / (1 + _ERF_STEP * size))
            y = np.maximum(y, 0) - np.abs(y) / 2 * tail * np.exp(-size * size)
        y = y.reshape(*x.shape[:-1], -1)
        self.backend.observe(spec, x, y)
        return y

    def add(self, x: Floats, *, to: Floats, gate: Floats | None = None) -> None:
        to += self(x) if gate is None else gate * self(x)


class ExactCaches:
    def __init__(self, config: StackConfig, count: int, positions: int) -> None:
        self._config = config
        self._all = np.zeros((count, *config.cache_shape(positions)), np.float32)

    def begin(self, cache: int, prefix: Floats, used_positions: int) -> None:
        self._all[cache, ..., : prefix.shape[3], :] = prefix

    def attention(self, spans: Sequence[Span], turns: Floats, reach: int) -> Attend:
        heads, kv_heads, width = self._config.heads, self._config.kv_heads, self._config.head_width
        places = [
            (cache, position)
            for span in spans
            for cache, positions in zip(span.caches, span.positions, strict=True)
            for position in positions
        ]
        cos, sin = np.split(turns[:, None], 2, axis=-1)

        def attend(qkv: Floats, layer: int) -> Floats:
            turned, values = np.split(qkv.reshape(len(qkv), -1, width), [heads + kv_heads], axis=1)
            a, b = np.split(turned, 2, axis=-1)
            turned = np.concat([a * cos - b * sin, b * cos + a * sin], axis=-1)
            seen = []
            for row, (cache, position) in enumerate(places):
                own = self._all[cache, layer, :, :, : position + 1]
                own[:, :, position] = turned[row, heads:], values[row]
                queries = turned[row, :heads].reshape(kv_heads, -1, width)
                scores = queries @ own[0].swapaxes(1, 2) * width**-0.5
                shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
                seen.append((shares / shares.sum(axis=-1, keepdims=True) @ own[1]).ravel())
            return np.stack(seen)

        return attend
