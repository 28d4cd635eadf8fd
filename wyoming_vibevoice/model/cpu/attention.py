"""`model.attention.Attention` as one kernel. A task is one cache's rows for one KV head."""

import functools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from wyoming_vibevoice.model.attention import Span
from wyoming_vibevoice.model.config import StackConfig
from wyoming_vibevoice.model.cpu.jit import F32, I32, I64, LANES, Array, Code, Value, Variable
from wyoming_vibevoice.model.cpu.team import Team, compiled, floats

_SPAN_FIELDS = 5


class CompiledAttention:
    def __init__(
        self, team: Team, config: StackConfig, spans: Sequence[Span], angles: Tensor
    ) -> None:
        self._team, self._config, self._spans = team, config, spans
        self._turns = torch.cat([angles.cos(), angles.sin()], dim=-1)
        fields = []
        for span in spans:
            room = span.store.shape[3]
            store = floats(span.store, config.layers, 2, config.kv_heads, room, config.head_width)
            fields.append((store, room, span.rows.start, span.rows.stop, span.positions.start))
        self._table = torch.tensor(fields)
        self._kernel = compiled(_write, config.heads, config.kv_heads, config.head_width)

    def __call__(self, qkv: Tensor, layer: int) -> Tensor:
        config, rows = self._config, self._spans[-1].rows.stop
        y = qkv.new_empty(rows, config.width)
        self._team.run(
            self._kernel,
            len(self._spans) * config.kv_heads,
            *(layer, self._table.data_ptr(), self._turns.data_ptr(), y.data_ptr()),
            floats(qkv, rows, (config.heads + 2 * config.kv_heads) * config.head_width),
        )
        return y


def _write(heads: int, kv_heads: int, width: int, code: Code) -> None:
    layer, table = code.take_integer(), code.take_array(I64)
    turns, y, qkv = (code.take_array(F32) for _ in range(3))
    span, kv_head = table + code.number // kv_heads * _SPAN_FIELDS, code.number % kv_heads
    store, room, first_row, stop_row, first_position = (span[i] for i in range(_SPAN_FIELDS))
    keys = Array.at(store, F32) + (layer * 2 * kv_heads + kv_head) * room * width
    values = keys + room * kv_heads * width
    scores, group = code.scratch(F32, room + LANES), heads // kv_heads

    with code.loop(first_row, stop_row) as row:
        own, turn = qkv + row * (heads + 2 * kv_heads) * width, turns + row * width
        position = first_position + row - first_row
        for i, part in _rotated(own + (kv_head + heads) * width, turn, width).items():
            keys[position * width + i] = part
            values[position * width + i] = own.vector((kv_head + heads + kv_heads) * width + i)
        with code.loop(kv_head * group, (kv_head + 1) * group) as head:
            query = _rotated(own + head * width, turn, width)
            with code.loop(0, position + 1) as at:
                terms = (part * keys.vector(at * width + i) for i, part in query.items())
                scores[at] = functools.reduce(Value.__add__, terms).fold("fadd") * width**-0.5
            total = _exponentiate(code, scores, position + 1)
            mixed = {i: Variable(code.zeros(F32)) for i in query}
            with code.loop(0, position + 1) as at:
                for i, sums in mixed.items():
                    sums.value += values.vector(at * width + i) * scores[at].spread()
            for i, sums in mixed.items():
                y[(row * heads + head) * width + i] = sums.value / total.spread()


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
        scores[at] = weights = _exp(scores.vector(at) - highest)
        total.value += weights
    return total.value.fold("fadd")


def _exp(x: Value) -> Value:
    """For x up to 0: a power of two, times Taylor's series for the rest."""
    x = x.apply("maximum", -50)  # as good as nothing, and keeps slow subnormals out of the sums
    twos = (x * (1 / math.log(2))).apply("rint")
    series = (x - twos * math.log(2)).polynomial([1 / math.factorial(n) for n in range(8)])
    return series * ((twos.convert("fptosi", I32) + 127) * (1 << 23)).convert("bitcast", F32)
