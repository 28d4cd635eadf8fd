"""A linear layer's kernel, around a microkernel: shares out panels, and finishes their sums."""

from collections.abc import Callable

from wyoming_vibevoice.model.backends.cpu.compiler.functions import gelu, inverse_rms, silu
from wyoming_vibevoice.model.backends.cpu.compiler.language import (
    F32,
    I64,
    Array,
    Code,
    Value,
    Variable,
)
from wyoming_vibevoice.model.backends.cpu.compiler.microkernel import Microkernel
from wyoming_vibevoice.model.backends.cpu.kernels import (
    ACTIVATIONS,
    TASK_ROWS,
    FeedForward,
    Layer,
    Rows,
)


def write_linear(prepare: Callable[[Layer[Value], Array, Value], Microkernel], code: Code) -> None:
    layer: Layer[Value] = code.take(Layer)
    a: Rows[Value] = code.take(Rows)
    group = code.number % a.rows.chunks(TASK_ROWS)
    top, claimed = group * TASK_ROWS, code.arguments + (len(layer) + len(a)) + group
    rows, x = (a.rows - top).at_most(TASK_ROWS), a.x.floats() + top * layer.width
    first, end = Variable(code.integer(0)), Variable(code.integer(0))

    def claim() -> None:
        """Ever smaller shares, so that the threads end together however late one came."""
        share = ((layer.panels - claimed.latest()) // (a.threads * 2)).at_least(1)
        first.value = claimed.change("add", share)
        end.value = (first.value + share).at_most(layer.panels)

    claim()
    with code.when(first.value.compare("<", end.value)):
        factors = _norm_factors(layer, x, rows)
        microkernel = prepare(layer, x, rows)
        with code.repeat_while(lambda: first.value.compare("<", end.value)):
            with code.loop(first.value, end.value) as panel:
                microkernel.multiply(panel)
                _finish(layer, a, microkernel, factors, top, rows, panel)
            claim()


def write_feed_forward(code: Code) -> None:
    """Two layers on the same rows in one task, the second added to the first one's inputs."""
    a: FeedForward[Value] = code.take(FeedForward)
    expand: Layer[Value] = code.take(Layer)
    contract: Layer[Value] = code.take(Layer)
    top, zero, one = code.number * TASK_ROWS, code.integer(0), code.integer(1)
    rows, x = (a.rows - top).at_most(TASK_ROWS), (a.x.floats() + top * expand.width).address
    inner = code.scratch(F32, contract.width * TASK_ROWS).address
    for layer, ends in ((expand, (x, inner, zero)), (contract, (inner, x, a.gate))):
        values = (*layer, *Rows(rows, one, *ends, zero), zero)
        arguments = code.scratch(I64, len(values))
        for index, value in enumerate(values):
            arguments[index] = value
        code.call_kernel(layer.kernel, arguments, zero)


def _norm_factors(layer: Layer[Value], x: Array, rows: Value) -> Array:
    """A norm's gain is packed with the weights, which leaves one factor for each row."""
    code, eps = rows.code, layer.eps.as_float()
    factors = code.scratch(F32, rows)
    with code.loop(0, rows) as row:
        factors[row] = eps.like(1)
        with code.when(layer.eps.compare("!=", 0)):
            factors[row] = inverse_rms(x + row * layer.width, layer.width, eps)
    return factors


def _finish(
    layer: Layer[Value],
    a: Rows[Value],
    microkernel: Microkernel,
    factors: Array,
    top: Value,
    rows: Value,
    panel: Value,
) -> None:
    code, lanes = rows.code, rows.code.target.lanes
    biases = [layer.bias.floats().vector((panel * 2 + half) * lanes) for half in (0, 1)]

    def put(row: Value, vector: Value, value: Value) -> None:
        y = a.y.floats() + (top + row) * layer.outputs
        for part in code.vector_at(vector * lanes, layer.outputs):
            result = Variable(value)
            with code.when(a.gate.compare("!=", 0)):
                gate = part.load(a.gate.floats() + (top + row) * a.gate_stride)
                result.value = part.load(y) + gate * value
            part.store(y, result.value)

    for number, name in enumerate(ACTIVATIONS):
        with code.when(layer.activation.compare("==", number)), code.loop(0, rows) as row:
            sums = zip(microkernel.sums(row), biases, strict=True)
            halves = [total * factors[row].spread() + bias for total, bias in sums]
            if name == "swiglu":
                put(row, panel, silu(halves[0]) * halves[1])
            else:
                for half, value in enumerate([gelu(each) for each in halves] if name else halves):
                    put(row, panel * 2 + half, value)
