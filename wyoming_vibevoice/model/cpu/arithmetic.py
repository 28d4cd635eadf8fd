"""The ways to multiply a few rows by one panel of weights.

Weights lie in panels of 16 outputs, in the order in which they are read.
"""

from collections.abc import Callable
from dataclasses import dataclass

from llvmlite import ir

from wyoming_vibevoice.model.cpu.jit import cpu_has
from wyoming_vibevoice.model.cpu.language import (
    F32,
    I8,
    I16,
    I32,
    LANES,
    Array,
    Code,
    Value,
    Variable,
)

PANEL = 2 * LANES
BLOCK = 128  # inputs that share a scale; 128 products of 8 by 16 bits cannot overflow 32
_LARGEST_INPUT = 127 * 256 + 127  # that two signed bytes can stand for
_PREFETCH_BYTES = 4096

Tile = list[list[Variable]]  # by row, then by half of the panel


@dataclass(frozen=True)
class Operands:
    """The inputs from a tile's first row on, and one panel."""

    code: Code
    width: Value
    x: Array
    x_scales: Array
    weights: Array
    weight_scales: Array


@dataclass(frozen=True)
class Arithmetic:
    weight_type: ir.Type
    group: int  # neighbouring inputs that one lane multiplies at once
    # From rows of x, their count and width, and the balance, to what `accumulate` reads.
    prepare: Callable[[Array, Value, Value, Array], tuple[Array, Array]]
    accumulate: Callable[[Operands, Tile], None]


def new_tile(height: int, first: Value) -> Tile:
    return [[Variable(first), Variable(first)] for _ in range(height)]


def cells(tile: Tile) -> list[tuple[int, int, Variable]]:
    return [(row, half, cell) for row, pair in enumerate(tile) for half, cell in enumerate(pair)]


def _as_they_are(x: Array, *_: Value | Array) -> tuple[Array, Array]:
    return x, x


def _balanced(x: Array, rows: Value, width: Value, balance: Array) -> tuple[Array, Array]:
    code = rows.code
    balanced = code.scratch(F32, rows * width)
    with code.loop(0, rows) as row, code.loop(0, width, LANES) as i:
        balanced[row * width + i] = x.vector(row * width + i) * balance.vector(i)
    return balanced, balanced


def _as_shorts(x: Array, rows: Value, width: Value, balance: Array) -> tuple[Array, Array]:
    """Balanced, then as 16-bit integers with a scale for each block."""
    code = rows.code
    rounded, scales = code.scratch(I16, rows * width), code.scratch(F32, rows * width // BLOCK)
    with code.loop(0, rows) as row, code.loop(0, width, BLOCK) as column:
        at = row * width + column
        parts = {i: x.vector(at + i) * balance.vector(column + i) for i in range(0, BLOCK, LANES)}
        # Floats order like their bits, and there a NaN is the largest, so it reaches the result.
        peak = (code.zeros(F32) + 1e-20).convert("bitcast", I32)
        for part in parts.values():
            peak = peak.apply("smax", part.apply("fabs").convert("bitcast", I32))
        scale = scales[at // BLOCK] = peak.fold("smax").cast("bitcast", F32) / _LARGEST_INPUT
        inverse = (scale.like(1) / scale).spread()
        for i, part in parts.items():
            whole = (part * inverse).apply("rint").convert("fptosi", I32)
            rounded[at + i] = whole.apply("smin", 32767).apply("smax", -32768).convert("trunc", I16)
    return rounded, scales


def _as_byte_pairs(x: Array, rows: Value, width: Value, balance: Array) -> tuple[Array, Array]:
    """The same integers, with each eight stored as their high bytes, then their low ones."""
    rounded, scales = _as_shorts(x, rows, width, balance)
    with rows.code.loop(0, rows * width, LANES) as at:
        low = (whole := rounded.vector(at)).convert("trunc", I8)
        rounded[at] = ((whole - low.convert("sext", I16)) / 256).convert("trunc", I8)
        rounded[at + LANES // 2] = low
    return rounded, scales


def _exact(o: Operands, tile: Tile) -> None:
    with o.code.loop(0, o.width) as k:
        _multiply_floats(o, tile, k)


def _bytes_by_floats(o: Operands, tile: Tile) -> None:
    """For any CPU: widens each weight to a float."""
    with o.code.loop(0, o.width, BLOCK) as block:
        sums = new_tile(len(tile), o.code.zeros(F32))
        with o.code.loop(block, block + BLOCK) as k:
            _multiply_floats(o, sums, k)
        for row, half, total in cells(tile):
            total.value += sums[row][half].value * _weight_scale(o, block, half)


def _bytes_by_shorts(o: Operands, tile: Tile) -> None:
    """For AVX2, at twice the rate of floats. LLVM makes it one instruction where VNNI is faster."""
    code, shorts, sum_type = o.code, ir.VectorType(I16, 2 * LANES), ir.VectorType(I32, LANES)
    with code.loop(0, o.width, BLOCK) as block:
        sums = new_tile(len(tile), code.zeros(I32))
        with code.loop(block, block + BLOCK, 2) as k:
            (o.weights + (k * PANEL + _PREFETCH_BYTES)).prefetch()
            halves = [o.weights.vector((k + h) * PANEL, PANEL).convert("sext", I16) for h in (0, 1)]
            for row, half, total in cells(sums):
                pair = (o.x + (o.width * row + k)).load(I32).spread().cast("bitcast", shorts)
                total.value += code.call("llvm.x86.avx2.pmadd.wd", sum_type, halves[half], pair)
        _add_scaled(o, block, sums, tile)


def _bytes_by_bytes(o: Operands, tile: Tile) -> None:
    """For ARM's dot products, which take bytes: a pass for the high ones, and one for the low."""
    code, bytes_ = o.code, ir.VectorType(I8, 4 * LANES)
    with code.loop(0, o.width, BLOCK) as block:
        sums = new_tile(len(tile), code.zeros(I32))
        for byte in (0, 1):
            for _, _, total in cells(sums):
                total.value *= 256
            with code.loop(block, block + BLOCK, LANES) as k:
                for four in (0, 1):
                    start = o.weights + (k + 4 * four) * PANEL
                    (start + _PREFETCH_BYTES).prefetch()
                    halves = [start.vector(half * 4 * LANES, 4 * LANES) for half in (0, 1)]
                    for row, half, total in cells(sums):
                        inputs = (o.x + (o.width * row + k + 4 * byte + 2 * four)).load(I32)
                        repeated = inputs.spread().cast("bitcast", bytes_)
                        total.value = add_dot_products(total.value, halves[half], repeated)
        _add_scaled(o, block, sums, tile)


def add_dot_products(sums: Value, a: Value, b: Value) -> Value:
    """Each lane gains the products of its four bytes."""
    low, high = (
        sums.code.call("llvm.aarch64.neon.sdot.v4i32.v16i8", ir.VectorType(I32, 4), *operands)
        for operands in zip(sums.halves(), a.halves(), b.halves(), strict=True)
    )
    return low.pick(range(LANES), high)


def _multiply_floats(o: Operands, tile: Tile, k: Value) -> None:
    halves = [o.weights.vector(k * PANEL + half * LANES) for half in (0, 1)]
    halves = [half if half.element == F32 else half.convert("sitofp", F32) for half in halves]
    for row, half, total in cells(tile):
        total.value += halves[half] * o.x[o.width * row + k].spread()


def _add_scaled(o: Operands, block: Value, sums: Tile, tile: Tile) -> None:
    for row, half, total in cells(tile):
        x_scale = o.x_scales[o.width // BLOCK * row + block // BLOCK].spread()
        block_sum = sums[row][half].value.convert("sitofp", F32)
        total.value += block_sum * x_scale * _weight_scale(o, block, half)


def _weight_scale(o: Operands, block: Value, half: int) -> Value:
    return o.weight_scales.vector(block // BLOCK * PANEL + half * LANES)


EXACT = Arithmetic(F32, 1, _as_they_are, _exact)
BYTES_BY_FLOATS = Arithmetic(I8, 1, _balanced, _bytes_by_floats)
BYTES_BY_SHORTS = Arithmetic(I8, 2, _as_shorts, _bytes_by_shorts)
BYTES_BY_BYTES = Arithmetic(I8, 4, _as_byte_pairs, _bytes_by_bytes)


def best_arithmetic() -> Arithmetic:
    if cpu_has("avx2"):
        return BYTES_BY_SHORTS
    return BYTES_BY_BYTES if cpu_has("dotprod") else BYTES_BY_FLOATS
