"""The matrix product's kernels.

Weights lie in panels of 16 outputs, in the order in which they are read. A tile of up to six rows
by one panel stays in registers. A task is some rows by some panels.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from llvmlite import ir

from wyoming_vibevoice.model.cpu.jit import F32, I8, I16, I32, LANES, Array, Code, Value, Variable

PANEL = 2 * LANES
BLOCK = 128  # inputs that share a scale; 128 products of 8 by 16 bits cannot overflow 32
TASK_ROWS = 48
MAX_ROUNDED_WIDTH = 16_384  # a task's prepared inputs lie on its thread's stack
_TILE_ROWS = 6
_PREFETCH_BYTES = 2048
# Abramowitz and Stegun 7.1.28: erfc(z) is this polynomial to the power of -16, within 3e-7.
_ERFC = (1, 0.0705230784, 0.0422820123, 0.0092705272, 0.0001520143, 0.0002765672, 0.0000430638)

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
    # From rows of x, their count and width, and the balance, to what `accumulate` reads.
    prepare: Callable[[Array, Value, Value, Array], tuple[Array, Array]]
    accumulate: Callable[[Operands, Tile], None]


def write_product(arithmetic: Arithmetic, code: Code) -> None:
    width, outputs, gelu = (code.take_integer() for _ in range(3))
    weights = code.take_array(arithmetic.weight_type)
    weight_scales, balance, bias = (code.take_array(F32) for _ in range(3))
    all_rows, task_outputs = code.take_integer(), code.take_integer()
    all_x, all_y = code.take_array(F32), code.take_array(F32)

    tasks_across, blocks = (outputs + task_outputs - 1) // task_outputs, width // BLOCK
    top, left = code.number // tasks_across * TASK_ROWS, code.number % tasks_across * task_outputs
    rows, right = (
        (all_rows - top).apply("smin", TASK_ROWS),
        outputs.apply("smin", left + task_outputs),
    )
    x, x_scales = arithmetic.prepare(all_x + top * width, rows, width, balance)
    y = all_y + top * outputs
    with code.loop(left, right, PANEL) as column, code.loop(0, rows, _TILE_ROWS) as row:
        panel = (weights + column * width, weight_scales + column * blocks)
        operands = Operands(code, width, x + row * width, x_scales + row * blocks, *panel)
        for height in range(1, _TILE_ROWS + 1):
            with code.when((rows - row).apply("smin", _TILE_ROWS).compare("==", height)):
                tile = _tile(height, [bias.vector(column), bias.vector(column + LANES)])
                arithmetic.accumulate(operands, tile)
                for r, half, total in _cells(tile):
                    y[(row + r) * outputs + column + half * LANES] = total.value
    with (
        code.when(gelu.compare("!=", 0)),
        code.loop(0, rows) as row,
        code.loop(row * outputs + left, row * outputs + right, LANES) as at,
    ):
        y[at] = _gelu(y.vector(at))


def _as_they_are(x: Array, *_: Value | Array) -> tuple[Array, Array]:
    return x, x


def _balanced(x: Array, rows: Value, width: Value, balance: Array) -> tuple[Array, Array]:
    code = rows.code
    balanced = code.scratch(F32, rows * width)
    with code.loop(0, rows) as row, code.loop(0, width, LANES) as i:
        balanced[row * width + i] = x.vector(row * width + i) * balance.vector(i)
    return balanced, balanced


def _rounded(x: Array, rows: Value, width: Value, balance: Array) -> tuple[Array, Array]:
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
        scale = scales[at // BLOCK] = peak.fold("smax").cast("bitcast", F32) / 32767
        inverse = (scale.like(1) / scale).spread()
        for i, part in parts.items():
            whole = (part * inverse).apply("rint").convert("fptosi", I32)
            rounded[at + i] = whole.apply("smin", 32767).apply("smax", -32768).convert("trunc", I16)
    return rounded, scales


def _exact(o: Operands, tile: Tile) -> None:
    with o.code.loop(0, o.width) as k:
        _multiply_floats(o, tile, k)


def _bytes_by_floats(o: Operands, tile: Tile) -> None:
    """For any CPU: widens each weight to a float."""
    with o.code.loop(0, o.width, BLOCK) as block:
        sums = _tile(len(tile), [o.code.zeros(F32)] * 2)
        with o.code.loop(block, block + BLOCK) as k:
            _multiply_floats(o, sums, k)
        for row, half, total in _cells(tile):
            total.value += sums[row][half].value * _weight_scale(o, block, half)


def _bytes_by_shorts(o: Operands, tile: Tile) -> None:
    """For AVX2, which multiplies two neighbouring inputs at once: twice the rate of floats."""
    code, shorts, sum_type = o.code, ir.VectorType(I16, 2 * LANES), ir.VectorType(I32, LANES)
    with code.loop(0, o.width, BLOCK) as block:
        sums = _tile(len(tile), [code.zeros(I32)] * 2)
        with code.loop(block, block + BLOCK, 2) as k:
            (o.weights + (k * PANEL + _PREFETCH_BYTES)).prefetch()
            halves = [o.weights.vector((k + h) * PANEL, PANEL).convert("sext", I16) for h in (0, 1)]
            for row, half, total in _cells(sums):
                pair = (o.x + (o.width * row + k)).load(I32).spread().cast("bitcast", shorts)
                total.value += code.call("llvm.x86.avx2.pmadd.wd", sum_type, halves[half], pair)
        for row, half, total in _cells(tile):
            x_scale = o.x_scales[o.width // BLOCK * row + block // BLOCK].spread()
            block_sum = sums[row][half].value.convert("sitofp", F32)
            total.value += block_sum * x_scale * _weight_scale(o, block, half)


EXACT = Arithmetic(F32, _as_they_are, _exact)
BYTES_BY_FLOATS = Arithmetic(I8, _balanced, _bytes_by_floats)
BYTES_BY_SHORTS = Arithmetic(I8, _rounded, _bytes_by_shorts)


def _multiply_floats(o: Operands, tile: Tile, k: Value) -> None:
    halves = [o.weights.vector(k * PANEL + half * LANES) for half in (0, 1)]
    halves = [half if half.element == F32 else half.convert("sitofp", F32) for half in halves]
    for row, half, total in _cells(tile):
        total.value += halves[half] * o.x[o.width * row + k].spread()


def _weight_scale(o: Operands, block: Value, half: int) -> Value:
    return o.weight_scales.vector(block // BLOCK * PANEL + half * LANES)


def _tile(height: int, first: list[Value]) -> Tile:
    return [[Variable(value) for value in first] for _ in range(height)]


def _cells(tile: Tile) -> list[tuple[int, int, Variable]]:
    return [(row, half, cell) for row, cells in enumerate(tile) for half, cell in enumerate(cells)]


def _gelu(x: Value) -> Value:
    size = x.apply("fabs")
    near = size.apply("minnum", 8)  # beyond that, GELU is ReLU
    power = (near * math.sqrt(0.5)).polynomial(_ERFC)
    for _ in range(4):
        power *= power
    return (x + size - near / power) * 0.5
