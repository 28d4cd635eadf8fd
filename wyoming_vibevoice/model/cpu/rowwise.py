"""Kernels that pass over their rows once, where torch would take a pass for each operation."""

from contextlib import AbstractContextManager

import torch
from torch import Tensor

from wyoming_vibevoice.model.cpu.functions import inverse_rms
from wyoming_vibevoice.model.cpu.jit import F32, LANES, Code, Value
from wyoming_vibevoice.model.cpu.team import Team, compiled, floats, rows_of
from wyoming_vibevoice.model.kernels import Norm

_TASK_VALUES = 1 << 14


def rms_norm(team: Team, x: Tensor, norm: Norm, *shift_and_scale: Tensor) -> Tensor:
    width, x = x.shape[-1], x.contiguous()
    y = torch.empty_like(x)
    team.run(
        compiled(_write_norm, norm.eps, bool(shift_and_scale)),
        *_share(x.numel() // width, width),
        *(floats(x), floats(norm.gain, width), y.data_ptr()),
        *(part for rows in shift_and_scale for part in rows_of(rows, like=x)),
    )
    return y


def add_depthwise(team: Team, x: Tensor, source: Tensor, taps: Tensor, bias: Tensor) -> Tensor:
    (streams, time, width), count = x.shape, taps.shape[0]
    x, source = x.contiguous(), source.contiguous()
    y = torch.empty_like(x)
    team.run(
        compiled(_write_depthwise, count),
        *_share(streams * time, width),
        *(time, floats(x), floats(source, streams, time + count - 1, width)),
        *(floats(taps, count, width), floats(bias, width), y.data_ptr()),
    )
    return y


def _share(rows: int, width: int) -> tuple[int, int, int, int]:
    """The number of tasks, and the arguments that `_task_rows` takes."""
    task_rows = max(1, _TASK_VALUES // width)
    return -(-rows // task_rows), rows, task_rows, width


def _task_rows(code: Code) -> tuple[Value, AbstractContextManager[Value]]:
    rows, task_rows, width = (code.take_integer() for _ in range(3))
    top = code.number * task_rows
    return width, code.loop(top, rows.apply("smin", top + task_rows))


def _write_norm(eps: float, modulated: bool, code: Code) -> None:
    width, each_row = _task_rows(code)
    x, gain, y = (code.take_array(F32) for _ in range(3))
    modulation = [(code.take_array(F32), code.take_integer()) for _ in range(2 * modulated)]
    with each_row as row:
        inverse = inverse_rms(x + row * width, width, eps).spread()
        with code.loop(0, width, LANES) as i:
            normed = x.vector(row * width + i) * inverse * gain.vector(i)
            if modulated:
                shift, scale = (rows.vector(row * stride + i) for rows, stride in modulation)
                normed += normed * scale + shift
            y[row * width + i] = normed


def _write_depthwise(count: int, code: Code) -> None:
    width, each_row = _task_rows(code)
    time = code.take_integer()
    x, source, taps, bias, y = (code.take_array(F32) for _ in range(5))
    with each_row as row:
        window = source + (row + row // time * (count - 1)) * width
        with code.loop(0, width, LANES) as i:
            total = x.vector(row * width + i) + bias.vector(i)
            for shift in range(count):
                total += window.vector(width * shift + i) * taps.vector(width * shift + i)
            y[row * width + i] = total
