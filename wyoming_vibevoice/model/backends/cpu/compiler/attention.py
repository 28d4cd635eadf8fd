"""Attention's kernels. The heads that share keys lie side by side in the lanes of a vector.

So each key and value is read once for all of them, and no sum runs across lanes.
"""

import math

from wyoming_vibevoice.model.backends.cpu.compiler.functions import exp
from wyoming_vibevoice.model.backends.cpu.compiler.language import (
    F32,
    I64,
    Array,
    Code,
    Value,
    Variable,
)
from wyoming_vibevoice.model.backends.cpu.kernels import Attention, Place

_HEADS = 8  # at once; the model has seven for each KV head
_TILE = 8  # sums that are kept in registers
_CACHE_LINE = 16  # floats


class _Task:
    """One row and KV head."""

    def __init__(self, a: Attention[Value], number: Value) -> None:
        self.row, self.kv_head, self.width = number // a.kv_heads, number % a.kv_heads, a.head_width
        fields = Array.at(a.places, I64) + self.row * len(Place._fields)
        place = Place(*(fields[i] for i in range(len(Place._fields))))
        self.position, self.prefix_length = place.position, place.prefix_length
        heads = [(a.layer * 2 + kind) * a.kv_heads + self.kv_head for kind in (0, 1)]
        self.keys, self.values = (
            place.cache.floats() + head * a.positions * self.width for head in heads
        )
        self.prefix_keys, self.prefix_values = (
            place.prefix.floats() + head * place.prefix_length * self.width for head in heads
        )
        self.qkv = a.qkv.floats() + self.row * (a.heads + a.kv_heads * 2) * self.width
        self._turn = a.turns.floats() + self.row * self.width

    def parts(self) -> list[tuple[Array, Array, Value | int, Value]]:
        """Keys and values, and the positions from which and up to which they count."""
        count = self.position + 1
        shared = self.prefix_length.at_most(count)
        return [
            (self.prefix_keys, self.prefix_values, 0, shared),
            (self.keys, self.values, shared, count),
        ]

    def rotate(self, x: Array, *, into: Array) -> None:
        """Rotate-half RoPE. A row's turn has the cosines, then the sines."""
        half = self.width // 2
        for part in half.code.vectors(half):
            low, high, cos, sin = map(part.load, (x, x + half, self._turn, self._turn + half))
            part.store(into, low * cos - high * sin)
            part.store(into + half, high * cos + low * sin)


def write_store(code: Code) -> None:
    a: Attention[Value] = code.take(Attention)
    with code.loop(0, a.rows * a.kv_heads) as number:
        task = _Task(a, number)
        key, at = task.qkv + (a.heads + task.kv_head) * task.width, task.position * task.width
        task.rotate(key, into=task.keys + at)
        for part in code.vectors(task.width):
            part.store(task.values + at, part.load(key + a.kv_heads * task.width))


def write_attend(code: Code) -> None:
    a: Attention[Value] = code.take(Attention)
    task, width, group = _Task(a, code.number), a.head_width, a.heads // a.kv_heads
    count, last_head = task.position + 1, (task.kv_head + 1) * group - 1
    rotated, queries = code.scratch(F32, width), code.scratch(F32, width * _HEADS)
    scores, mixed = (code.scratch(F32, (size + _TILE) * _HEADS) for size in (count, width))
    shrink = width.convert("sitofp", F32).apply("sqrt")
    with code.loop(task.kv_head * group, last_head + 1, _HEADS) as first_head:
        with code.loop(0, _HEADS) as lane:  # spare lanes repeat the last head
            task.rotate(task.qkv + (first_head + lane).at_most(last_head) * width, into=rotated)
            with code.loop(0, width) as i:
                queries[i * _HEADS + lane] = rotated[i] / shrink
        _score(task, queries, into=scores)
        total = _exponentiate(scores, count)
        _mix(task, scores, total, into=mixed)
        heads = (last_head + 1 - first_head).at_most(_HEADS)
        with code.loop(0, heads) as lane, code.loop(0, width) as i:
            at = (task.row * a.heads + first_head + lane) * width + i
            a.y.floats()[at] = mixed[i * _HEADS + lane]


def _score(task: _Task, queries: Array, *, into: Array) -> None:
    code, width = task.width.code, task.width
    for keys, values, first, end in task.parts():
        with code.loop(first, end, _TILE) as start:
            with code.loop(start * width, (start + _TILE) * width, _CACHE_LINE) as i:
                (keys + i + width * 2 * _TILE).prefetch()
                (values + i).prefetch()
            tile = [keys + (start + n).at_most(end - 1) * width for n in range(_TILE)]
            sums = [Variable(code.zeros(F32, _HEADS)) for _ in tile]
            with code.loop(0, width) as i:
                for key, total in zip(tile, sums, strict=True):
                    total.value += queries.vector(i * _HEADS, _HEADS) * key[i].spread(_HEADS)
            for n, total in enumerate(sums):
                into[(start + n) * _HEADS] = total.value


def _exponentiate(scores: Array, count: Value) -> Value:
    """Softmax in place, but for the division: returns the divisor."""
    code = count.code
    peak, total = Variable(code.zeros(F32, _HEADS) - math.inf), Variable(code.zeros(F32, _HEADS))
    with code.loop(0, count * _HEADS, _HEADS) as at:
        peak.value = peak.value.at_least(scores.vector(at, _HEADS))
    with code.loop(0, count * _HEADS, _HEADS) as at:
        scores[at] = weights = exp(scores.vector(at, _HEADS) - peak.value)
        total.value += weights
    return total.value


def _mix(task: _Task, weights: Array, divisor: Value, *, into: Array) -> None:
    code, width = task.width.code, task.width
    with code.loop(0, width, _TILE) as start:
        columns = [(start + n).at_most(width - 1) for n in range(_TILE)]
        sums = [Variable(code.zeros(F32, _HEADS)) for _ in columns]
        for _, values, first, end in task.parts():
            with code.loop(first, end) as at:
                weight, row = weights.vector(at * _HEADS, _HEADS), values + at * width
                for column, total in zip(columns, sums, strict=True):
                    total.value += weight * row[column].spread(_HEADS)
        for n, total in enumerate(sums):
            into[(start + n) * _HEADS] = total.value / divisor
