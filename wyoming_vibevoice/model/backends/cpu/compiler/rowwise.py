"""Kernels that pass over their rows once."""

from wyoming_vibevoice.model.backends.cpu.compiler.functions import inverse_rms
from wyoming_vibevoice.model.backends.cpu.compiler.language import Array, Code, Value
from wyoming_vibevoice.model.backends.cpu.kernels import DEPTHWISE_TAPS, Depthwise, Normalise


def write_norm(code: Code) -> None:
    a: Normalise[Value] = code.take(Normalise)
    with code.loop(0, a.rows) as row:
        normed = a.y.floats() + row * a.width
        _normalise(a, a.x.floats() + row * a.width, into=normed)
        with code.when(a.shift.compare("!=", 0)):
            shift = a.shift.floats() + row * a.shift_stride
            scale = a.scale.floats() + row * a.scale_stride
            for part in code.vectors(a.width):
                part.store(normed, part.load(normed) * (part.load(scale) + 1) + part.load(shift))


def write_depthwise(code: Code) -> None:
    a: Depthwise[Value] = code.take(Depthwise)
    width, past = a.width, DEPTHWISE_TAPS - 1
    tasks_each = a.time.chunks(a.task_rows)
    stream, top = code.number // tasks_each, code.number % tasks_each * a.task_rows
    x, y = (address.floats() + stream * a.time * width for address in (a.x, a.y))
    history = a.history.floats() + stream * a.history_stride
    rows = (a.time - top).at_most(a.task_rows)

    def source_rows(first: Value, many: Value | int, into: Array) -> None:
        with code.loop(0, many) as row:
            at = first + row
            with code.when(at.compare("<", 0)):
                for part in code.vectors(width):
                    part.store(into + row * width, part.load(history + (at + past) * width))
            with code.when(at.compare(">=", 0)):
                _normalise(a, x + at * width, into=into + row * width)

    source = code.scratch(x.element, (rows + past) * width)
    source_rows(top - past, rows + past, source)
    for part in code.vectors(width):
        taps = [part.load(a.taps.floats() + width * shift) for shift in range(DEPTHWISE_TAPS)]
        bias = part.load(a.bias.floats())
        with code.loop(0, rows) as row:
            total = part.load(x + (top + row) * width) + bias
            for shift, tap in enumerate(taps):
                total += part.load(source + (row + shift) * width) * tap
            part.store(y + (top + row) * width, total)
    with code.when(top.compare("==", 0)):
        source_rows(a.time - past, past, history)


def _normalise(a: Normalise[Value] | Depthwise[Value], row: Array, *, into: Array) -> None:
    inverse = inverse_rms(row, a.width, a.eps.as_float()).spread()
    for part in a.width.code.vectors(a.width):
        part.store(into, part.load(row) * inverse * part.load(a.gain.floats()))
