"""`model.attention.Attention` as two kernels: one stores, one attends. Neither copies a cache."""

import functools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from wyoming_vibevoice.model.attention import Span, places
from wyoming_vibevoice.model.config import StackConfig
from wyoming_vibevoice.model.cpu.functions import exp
from wyoming_vibevoice.model.cpu.jit import compiled
from wyoming_vibevoice.model.cpu.language import F32, I64, LANES, Array, Code, Value, Variable
from wyoming_vibevoice.model.cpu.team import Team, floats


class CompiledAttention:
    def __init__(
        self, team: Team, config: StackConfig, caches: Tensor, spans: Sequence[Span], turns: Tensor
    ) -> None:
        self._team, self._config, self._rows = team, config, len(turns)
        which, positions = places(spans)
        # Indexing the far corner checks every bound, which the kernels do not.
        corner = (config.layers - 1, int(which.max()), 1, config.kv_heads - 1)
        floats(caches[corner][int(positions.max())], config.head_width)
        self._places = torch.stack([which * caches.stride(1), positions], dim=1)
        self._kept = caches, turns
        self._layers = [caches.data_ptr() + 4 * i * caches.stride(0) for i in range(config.layers)]
        self._constants = (caches.stride(3), self._places.data_ptr(), floats(turns))
        sizes = (config.heads, config.kv_heads, config.head_width)
        self._store, self._attend = compiled(_write_store, *sizes), compiled(_write_attend, *sizes)

    def __call__(self, qkv: Tensor, layer: int) -> Tensor:
        config, rows = self._config, self._rows
        y = qkv.new_empty(rows, config.width)
        address = floats(qkv, rows, (config.heads + 2 * config.kv_heads) * config.head_width)
        arguments = (*self._constants, self._layers[layer], address)
        self._team.run(self._store, 1, *arguments, rows * config.kv_heads)
        self._team.run(self._attend, rows * config.kv_heads, *arguments, y.data_ptr())
        return y


class _Task:
    """One row and KV head. It takes the arguments that both kernels have."""

    def __init__(self, code: Code, number: Value, heads: int, kv_heads: int, width: int) -> None:
        head_stride, places = code.arguments[0], Array.at(code.arguments[1], I64)
        turns, caches, qkv = (Array.at(code.arguments[i], F32) for i in (2, 3, 4))
        self.row, self.kv_head = number // kv_heads, number % kv_heads
        self.position, self.turn = places[self.row * 2 + 1], turns + self.row * width
        self.keys = caches + places[self.row * 2] + self.kv_head * head_stride
        self.values = self.keys + head_stride * kv_heads
        self.qkv = qkv + self.row * (heads + 2 * kv_heads) * width


def _write_store(heads: int, kv_heads: int, width: int, code: Code) -> None:
    with code.loop(0, code.arguments[5]) as number:
        task = _Task(code, number, heads, kv_heads, width)
        key = task.qkv + (task.kv_head + heads) * width
        for i, part in _rotated(key, task.turn, width).items():
            task.keys[task.position * width + i] = part
            task.values[task.position * width + i] = key.vector(kv_heads * width + i)


def _write_attend(heads: int, kv_heads: int, width: int, code: Code) -> None:
    task, y = _Task(code, code.number, heads, kv_heads, width), Array.at(code.arguments[5], F32)
    count, group = task.position + 1, heads // kv_heads
    scores = code.scratch(F32, count + LANES)
    with code.loop(task.kv_head * group, (task.kv_head + 1) * group) as head:
        query = _rotated(task.qkv + head * width, task.turn, width)
        with code.loop(0, count) as at:
            terms = (part * task.keys.vector(at * width + i) for i, part in query.items())
            scores[at] = functools.reduce(Value.__add__, terms).fold("fadd") * width**-0.5
        total = _exponentiate(code, scores, count)
        mixed = {i: Variable(code.zeros(F32)) for i in query}
        with code.loop(0, count) as at:
            for i, sums in mixed.items():
                sums.value += task.values.vector(at * width + i) * scores[at].spread()
        for i, sums in mixed.items():
            y[(task.row * heads + head) * width + i] = sums.value / total.spread()


def _rotated(x: Array, turn: Array, width: int) -> dict[int, Value]:
    """Rotate-half RoPE, as vectors by their offset. `turn` has the cosines, then the sines."""
    parts, half = {}, width // 2
    for i in range(0, half, LANES):
        low, high, cos, sin = x.vector(i), x.vector(half + i), turn.vector(i), turn.vector(half + i)
        parts[i], parts[half + i] = low * cos - high * sin, high * cos + low * sin
    return parts


def _exponentiate(code: Code, scores: Array, count: Value) -> Value:
    """Softmax in place, but for the division: returns the divisor."""
    scores[count] = lowest = code.zeros(F32) - math.inf  # fills the last vector
    peak, total = Variable(lowest), Variable(code.zeros(F32))
    with code.loop(0, count, LANES) as at:
        peak.value = peak.value.apply("maxnum", scores.vector(at))
    highest = peak.value.fold("fmax").spread()
    with code.loop(0, count, LANES) as at:
        scores[at] = weights = exp(scores.vector(at) - highest)
        total.value += weights
    return total.value.fold("fadd")
