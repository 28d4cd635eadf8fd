"""Multiplies a task's rows by one panel of weights, a tile of rows at a time, in registers."""

import functools
from collections.abc import Iterator
from itertools import chain
from typing import Protocol

from llvmlite import ir

from wyoming_vibevoice.model.backends.cpu.compiler.inputs import RoundedInputs
from wyoming_vibevoice.model.backends.cpu.compiler.language import (
    F32,
    I8,
    I16,
    I32,
    Array,
    Value,
    Variable,
)
from wyoming_vibevoice.model.backends.cpu.formats import Format
from wyoming_vibevoice.model.backends.cpu.kernels import Layer

_PREFETCH_BYTES = 4096
_CACHE_LINE = 64


class Microkernel(Protocol):
    def multiply(self, panel: Value) -> None: ...

    def sums(self, row: Value) -> list[Value]:
        """The two vectors of the last panel."""


class FloatMicrokernel:
    def __init__(self, layer: Layer[Value], x: Array, rows: Value) -> None:
        self._code, self._layer, self._x, self._rows = rows.code, layer, x, rows
        self._sums = rows.code.scratch(F32, rows * rows.code.target.panel)

    def multiply(self, panel: Value) -> None:
        code, width, size = self._code, self._layer.width, self._code.target.panel
        weights = self._layer.weights.floats() + panel * size * width
        for top, height in _tiles(self._rows):
            tile = [[Variable(code.zeros(F32)) for _ in (0, 1)] for _ in range(height)]
            with code.loop(0, width) as k:
                (weights + (k * size + _PREFETCH_BYTES // 4)).prefetch()
                halves = _halves(weights + k * size)
                for row, totals in enumerate(tile):
                    value = self._x[(top + row) * width + k].spread()
                    for total, half in zip(totals, halves, strict=True):
                        total.value += half * value
            for row, (low, high) in enumerate(tile):
                at = (top + row) * size
                self._sums[at], self._sums[at + size // 2] = low.value, high.value

    def sums(self, row: Value) -> list[Value]:
        return _halves(self._sums + row * self._code.target.panel)


class IntegerMicrokernel:
    """All tiles take their turn at a block, so that the weights stream in at an even rate."""

    def __init__(self, form: Format, layer: Layer[Value], x: Array, rows: Value) -> None:
        code, target = rows.code, rows.code.target
        self._code, self._format = code, form
        self._inputs = RoundedInputs(form, layer, x, rows)
        self._passes = self._inputs.first_pass[rows]
        self._weights = Array.at(layer.weights, I8)
        self._sums = code.scratch(F32, self._passes * target.panel)

    def multiply(self, panel: Value) -> None:
        code, size, blocks = self._code, self._code.target.panel, self._inputs.blocks
        block_bits = self._format.block * self._format.bits
        block_bytes = size * (2 + block_bits // 8)
        with code.loop(0, self._passes * size, size // 2) as i:
            self._sums[i] = code.zeros(F32)
        # Each tile asks for its share of a later block, a little at each of its steps.
        tiles = self._passes.chunks(code.target.tile_rows)
        stride = code.integer(block_bytes).chunks(tiles * (block_bits // 32))
        with code.loop(0, blocks) as block:
            weights = self._weights + (panel * blocks + block) * block_bytes
            ahead = Variable((weights + _PREFETCH_BYTES).address)
            for top, height in _tiles(self._passes):
                self._add_tile(weights, block, top, height, ahead, stride)

    def sums(self, row: Value) -> list[Value]:
        size, first = self._code.target.panel, self._inputs.first_pass[row]
        totals = [Variable(half) for half in _halves(self._sums + first * size)]
        with self._code.when(self._inputs.first_pass[row + 1].compare(">", first + 1)):
            for total, half in zip(totals, _halves(self._sums + (first + 1) * size), strict=True):
                total.value += half
        return [total.value for total in totals]

    def _add_tile(
        self, weights: Array, block: Value, top: Value, height: int, ahead: Variable, stride: Value
    ) -> None:
        code, target, form = self._code, self._code.target, self._format
        values, scales, starts = self._inputs.at(block, top)
        fields, inputs_in_lane = form.input_bits // form.bits, 32 // form.input_bits
        runs = form.block // (form.run or form.block)
        steps = form.block // (runs * fields * inputs_in_lane)  # in a run
        lanes = Array((weights + 2 * target.panel).start, I32)
        totals = [[Variable(code.zeros(I32)) for _ in (0, 1)] for _ in range(height)]
        for run in range(runs):
            firsts = [starts[row * runs + run].spread() for row in range(height)]
            tile = [[Variable(first) for _ in (0, 1)] for first in firsts]
            with code.loop(run * steps, (run + 1) * steps) as step:
                for line in range(0, 4 * target.panel, _CACHE_LINE):
                    (Array.at(ahead.value, I8) + line).prefetch()
                ahead.value += stride
                packed = _halves(lanes + step * target.panel)
                for field in range(fields):
                    halves = [self._field(half, field) for half in packed]
                    for row, sums in enumerate(tile):
                        at = (step * fields + field) * inputs_in_lane + row * form.block
                        inputs = (values + at).load(I32).spread()
                        for each, half in zip(sums, halves, strict=True):
                            each.value = _add_dot_products(form, each.value, half, inputs)
            for total, each in zip(chain(*totals), chain(*tile), strict=True):
                total.value += _add_shorts(each.value) if form.run else each.value
        for side, bfloat16 in enumerate(_halves(Array(weights.start, I16))):
            weight_scale = (bfloat16.convert("zext", I32) * (1 << 16)).convert("bitcast", F32)
            for row, sums in enumerate(totals):
                at, scale = (top + row) * target.panel + side * target.lanes, scales[row].spread()
                product = sums[side].value.convert("sitofp", F32) * scale
                self._sums[at] = self._sums.vector(at) + product * weight_scale

    def _field(self, lanes: Value, field: int) -> Value:
        bits, element_bits = self._format.bits, self._format.input_bits
        mask = sum(((1 << bits) - 1) << shift for shift in range(0, 32, element_bits))
        return lanes if element_bits == bits else lanes.bit_field(bits * field, mask)


def _halves(panel: Array) -> list[Value]:
    return [panel.vector(half * panel.start.code.target.lanes) for half in (0, 1)]


def _tiles(rows: Value) -> Iterator[tuple[Value, int]]:
    """Each tile's first row and height. The loop's body is written once for every height."""
    code, most = rows.code, rows.code.target.tile_rows
    with code.loop(0, rows, most) as top:
        for height in range(most, 0, -1):
            with code.when((rows - top).at_most(most).compare("==", height)):
                yield top, height


def _add_dot_products(form: Format, sums: Value, weights: Value, inputs: Value) -> Value:
    """Each lane gains the products of the four bytes, or two shorts, that the others have there."""
    code, target = sums.code, sums.code.target
    weights, inputs = weights.split(form.input_bits), inputs.split(form.input_bits)
    match target.name:
        case "avx2" if form.run:
            shorts = sums.split(16)
            shorts += code.call("llvm.x86.avx2.pmadd.ub.sw", shorts.llvm.type, weights, inputs)
            return shorts.cast("bitcast", sums.llvm.type)
        case "avx512-vnni" | "avx-vnni":
            name = f"llvm.x86.avx512.vpdpbusd.{32 * target.lanes}"
            return code.call(name, sums.llvm.type, sums, weights, inputs)
        case "avx2" | "sse2":
            name = f"llvm.x86.{target.name}.pmadd.wd"
            return sums + code.call(name, sums.llvm.type, weights, inputs)
        case "neon-dot":
            sdot = functools.partial(code.call, "llvm.aarch64.neon.sdot.v4i32.v16i8")
            parts = zip(sums.halves(), weights.halves(), inputs.halves(), strict=True)
            low, high = (sdot(ir.VectorType(I32, 4), *operands) for operands in parts)
            return low.pick(range(target.lanes), high)
    products = weights.convert("sext", I32) * inputs.convert("sext", I32)
    even, odd = (products.pick(range(first, 2 * target.lanes, 2)) for first in (0, 1))
    return sums + (even + odd)


def _add_shorts(lanes: Value) -> Value:
    shorts = lanes.split(16)
    return lanes.code.call("llvm.x86.avx2.pmadd.wd", lanes.llvm.type, shorts, shorts.like(1))
