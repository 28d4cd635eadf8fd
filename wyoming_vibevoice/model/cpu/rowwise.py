"""Kernels that pass over their rows once, where torch would take a pass for each operation."""

import torch
from torch import Tensor

from wyoming_vibevoice.model.cpu.functions import inverse_rms
from wyoming_vibevoice.model.cpu.jit import compiled
from wyoming_vibevoice.model.cpu.language import F32, LANES, Array, Code, Value
from wyoming_vibevoice.model.cpu.team import Team, floats, rows_of
from wyoming_vibevoice.model.kernels import Norm

_TASK_VALUES = 1 << 14


def rms_norm(team: Team, x: Tensor, norm: Norm, *shift_and_scale: Tensor) -> Tensor:
    """For the few rows of a stack or the head, so on one thread."""
    width, x = x.shape[-1], x.contiguous()
    y = torch.empty_like(x)
    team.run(
        compiled(_write_norm, norm.eps, bool(shift_and_scale)),
        1,
        *(x.numel() // width, width, floats(x), floats(norm.gain, width), y.data_ptr()),
        *(part for rows in shift_and_scale for part in rows_of(rows, like=x)),
    )
    return y


def depthwise(
    team: Team, x: Tensor, history: Tensor, norm: Norm, taps: Tensor, bias: Tensor
) -> Tensor:
    (streams, time, width), count, x = x.shape, taps.shape[0], x.contiguous()
    y = torch.empty_like(x)
    task_rows = max(count, _TASK_VALUES // width)  # so only a stream's first task needs its history
    floats(history[streams - 1], (count - 1) * width)
    team.run(
        compiled(_write_depthwise, count, norm.eps),
        streams * -(-time // task_rows),
        *(time, task_rows, width, history.stride(0), history.data_ptr(), floats(x)),
        *(floats(norm.gain, width), floats(taps, count, width), floats(bias, width), y.data_ptr()),
    )
    return y


def _write_norm(eps: float, modulated: bool, code: Code) -> None:
    rows, width = code.take_integer(), code.take_integer()
    x, gain, y = (code.take_array(F32) for _ in range(3))
    modulation = [(code.take_array(F32), code.take_integer()) for _ in range(2 * modulated)]
    with code.loop(0, rows) as row:
        normed = y + row * width
        _normalise(x + row * width, width, gain, eps, into=normed)
        if modulated:
            with code.loop(0, width, LANES) as i:
                shift, scale = (part.vector(row * stride + i) for part, stride in modulation)
                normed[i] = normed.vector(i) * (scale + 1) + shift


def _write_depthwise(count: int, eps: float, code: Code) -> None:
    time, task_rows, width, history_stride = (code.take_integer() for _ in range(4))
    histories, all_x, gain, taps, bias, all_y = (code.take_array(F32) for _ in range(6))
    tasks_each, past = (time + task_rows - 1) // task_rows, count - 1
    stream, top = code.number // tasks_each, code.number % tasks_each * task_rows
    x, y = all_x + stream * time * width, all_y + stream * time * width
    history, rows = histories + stream * history_stride, (time - top).apply("smin", task_rows)

    def source_rows(first: Value, many: Value | int, into: Array) -> None:
        with code.loop(0, many) as row:
            at = first + row
            with code.when(at.compare("<", 0)), code.loop(0, width, LANES) as i:
                into[row * width + i] = history.vector((at + past) * width + i)
            with code.when(at.compare(">=", 0)):
                _normalise(x + at * width, width, gain, eps, into=into + row * width)

    source = code.scratch(F32, (rows + past) * width)
    source_rows(top - past, rows + past, source)
    with code.loop(0, rows) as row, code.loop(0, width, LANES) as i:
        total = x.vector((top + row) * width + i) + bias.vector(i)
        for shift in range(count):
            total += source.vector((row + shift) * width + i) * taps.vector(width * shift + i)
        y[(top + row) * width + i] = total
    with code.when(top.compare("==", 0)):
        source_rows(time - past, past, history)


def _normalise(row: Array, width: Value, gain: Array, eps: float, *, into: Array) -> None:
    inverse = inverse_rms(row, width, eps).spread()
    with width.code.loop(0, width, LANES) as i:
        into[i] = row.vector(i) * inverse * gain.vector(i)
