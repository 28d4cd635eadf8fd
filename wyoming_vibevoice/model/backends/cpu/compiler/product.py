"""The matrix product's kernel, around whichever arithmetic the CPU is best at.

A tile of up to six rows by one panel stays in registers. A task is some rows by some panels.
"""

from wyoming_vibevoice.model.cpu.arithmetic import (
    BLOCK,
    PANEL,
    Arithmetic,
    Operands,
    cells,
    new_tile,
)
from wyoming_vibevoice.model.cpu.functions import gelu, inverse_rms, silu
from wyoming_vibevoice.model.cpu.language import F32, I32, I64, LANES, Array, Code, Value, Variable

ACTIVATIONS = (None, "gelu", "swiglu")
TASK_ROWS = 48
MAX_ROUNDED_WIDTH = 16_384  # a task's prepared inputs lie on its thread's stack
_TILE_ROWS = 6
_CONSTANTS = 9  # the arguments before `all_rows`


def write_product(arithmetic: Arithmetic, code: Code) -> None:
    width, columns, outputs, activation, eps_bits = (code.take_integer() for _ in range(5))
    weights = code.take_array(arithmetic.weight_type)
    weight_scales, balance, bias = (code.take_array(F32) for _ in range(3))
    all_rows, task_columns = code.take_integer(), code.take_integer()
    all_x, all_y = code.take_array(F32), code.take_array(F32)
    gates, gate_stride = code.take_integer(), code.take_integer()  # none: store, and do not add

    tasks_across, blocks = (columns + task_columns - 1) // task_columns, width // BLOCK
    top, left = code.number // tasks_across * TASK_ROWS, code.number % tasks_across * task_columns
    rows = (all_rows - top).apply("smin", TASK_ROWS)
    right = columns.apply("smin", left + task_columns)
    factors = _norm_factors(all_x + top * width, rows, width, eps_bits)
    x, x_scales = arithmetic.prepare(all_x + top * width, rows, width, balance)
    sums = code.scratch(F32, code.integer(TASK_ROWS * PANEL))

    def put(row: Value, output: Value, value: Value) -> None:
        at, result = (top + row) * outputs + output, Variable(value)
        with code.when(gates.compare("!=", 0)):
            gate = Array.at(gates, F32).vector((top + row) * gate_stride + output)
            result.value = all_y.vector(at) + gate * value
        all_y[at] = result.value

    with code.loop(left, right, PANEL) as column:
        panel = (weights + column * width, weight_scales + column * blocks)
        with code.loop(0, rows, _TILE_ROWS) as row:
            operands = Operands(code, width, x + row * width, x_scales + row * blocks, *panel)
            for height in range(1, _TILE_ROWS + 1):
                with code.when((rows - row).apply("smin", _TILE_ROWS).compare("==", height)):
                    tile = new_tile(height, code.zeros(F32))
                    arithmetic.accumulate(operands, tile)
                    for r, half, total in cells(tile):
                        sums[(row + r) * PANEL + half * LANES] = total.value
        for number, name in enumerate(ACTIVATIONS):
            with code.when(activation.compare("==", number)), code.loop(0, rows) as row:
                halves = {
                    i: sums.vector(row * PANEL + i) * factors[row].spread()
                    + bias.vector(column + i)
                    for i in (0, LANES)
                }
                if name == "swiglu":
                    put(row, column // 2, silu(halves[0]) * halves[LANES])
                else:
                    for i, value in halves.items():
                        put(row, column + i, gelu(value) if name else value)


def write_chain(code: Code) -> None:
    """Two products on the same rows in one task, the second added to the first one's inputs."""
    all_rows, all_x, gate = code.take_integer(), code.take_array(F32), code.take_integer()
    first, second = ([code.take_integer() for _ in range(1 + _CONSTANTS)] for _ in range(2))
    top, width, inner_width = code.number * TASK_ROWS, first[1], second[1]
    rows, x = (all_rows - top).apply("smin", TASK_ROWS), (all_x + top * width).address
    inner, none = code.scratch(F32, inner_width * TASK_ROWS).address, code.integer(0)
    arguments = code.scratch(I64, code.integer(_CONSTANTS + 6))
    for (kernel, *constants), ends in ((first, (x, inner, none)), (second, (inner, x, gate))):
        columns = constants[1]
        for index, value in enumerate((*constants, rows, columns, *ends, none)):
            arguments[index] = value
        code.call_kernel(kernel, arguments, none)


def _norm_factors(x: Array, rows: Value, width: Value, eps_bits: Value) -> Array:
    """A norm's gain is packed with the weights, which leaves one factor for each row."""
    code, eps = rows.code, eps_bits.cast("trunc", I32).cast("bitcast", F32)
    factors = code.scratch(F32, rows)
    with code.loop(0, rows) as row:
        factors[row] = eps.like(1)
        with code.when(eps_bits.compare("!=", 0)):
            factors[row] = inverse_rms(x + row * width, width, eps)
    return factors
