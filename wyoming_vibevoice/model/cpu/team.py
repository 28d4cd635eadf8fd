"""Runs a kernel's tasks on several cores.

A frame is hundreds of products of a fraction of a millisecond, too short to wake a thread for.
So helpers watch a board for tasks, and go to sleep soon after the last. The caller takes tasks
too and waits only for those that were taken, so a helper that gets no core holds nobody up.
"""

import ctypes
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from wyoming_vibevoice.model.cpu.jit import Compiled, compiled
from wyoming_vibevoice.model.cpu.language import I32, I64, Code, Value, Variable

# The board's fields. The caller copies the kernel's arguments in behind them.
_UNTAKEN, _FINISHED, _TASKS, _KERNEL, _ARGUMENTS = range(5)
_BOARD_FIELDS = 64
_WATCH_ROUNDS = 10_000  # a few milliseconds


class Team:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._lead, self._watch = compiled(_write_lead), compiled(_write_watch)
        self._board = (ctypes.c_int64 * _BOARD_FIELDS)()
        self._one_caller = threading.Lock()
        self._helpers = ThreadPoolExecutor(threads, "int8")
        self._asleep = [None] * (threads - 1)

    def run(self, kernel: Compiled, tasks: int, *arguments: int) -> None:
        """Call `kernel` with `arguments` and each number below `tasks`."""
        if tasks == 1:
            kernel.call(struct.pack(f"{len(arguments)}q", *arguments), 0)
            return
        with self._one_caller:
            while self._asleep:
                self._asleep.pop()
                self._helpers.submit(self._help)
            fields = (0, tasks, kernel.address, *arguments)
            struct.pack_into(f"{len(fields)}q", self._board, 8 * _FINISHED, *fields)
            self._lead.call(self._board, tasks)

    def _help(self) -> None:
        self._watch.call(self._board, _WATCH_ROUNDS)
        self._asleep.append(None)


def floats(tensor: Tensor, *shape: int) -> int:
    """A tensor's address, checked, since a kernel would read whatever lies there."""
    if tensor.dtype != torch.float32 or not tensor.is_cpu or not tensor.is_contiguous():
        raise ValueError(f"a kernel needs contiguous float32 on the CPU, not {tensor.type()}")
    if shape and tensor.shape != shape:
        raise ValueError(f"a kernel needs the shape {list(shape)}, not {list(tensor.shape)}")
    return tensor.data_ptr()


def rows_of(tensor: Tensor, *, like: Tensor) -> tuple[int, int]:
    """The address and row stride of one row for all of `like`'s, or of one for each."""
    if tensor.dim() == 1:
        return floats(tensor, like.shape[-1]), 0
    if tensor.shape != like.shape or tensor.dim() != 2:
        raise ValueError(f"a kernel needs the shape {list(like.shape)}, not {list(tensor.shape)}")
    return floats(tensor[0]), tensor.stride(0)


def _write_lead(code: Code) -> None:
    tasks = code.number
    _change(code, _UNTAKEN, "xchg", tasks)
    _take_tasks(code)
    with code.repeat_while(lambda: _read(code, _FINISHED).compare("<", tasks)):
        _give_way(code)


def _write_watch(code: Code) -> None:
    idle_rounds = Variable(code.integer(0))
    with code.repeat_while(lambda: idle_rounds.value.compare("<", code.number)):
        with code.when(_read(code, _UNTAKEN).compare(">", 0)):
            _take_tasks(code)
            idle_rounds.value = code.integer(0)
        _give_way(code)
        idle_rounds.value += 1


def _take_tasks(code: Code) -> None:
    board, untaken = code.arguments, Variable(code.integer(0))

    def take() -> Value:
        untaken.value = _change(code, _UNTAKEN, "sub", 1)
        return untaken.value.compare(">", 0)

    with code.repeat_while(take):
        # Read only with a task in hand: until that is finished, the caller leaves the board alone.
        code.call_kernel(board[_KERNEL], board + _ARGUMENTS, board[_TASKS] - untaken.value)
        _change(code, _FINISHED, "add", 1)


def _read(code: Code, field: int) -> Value:
    address = (code.arguments + field).start.llvm
    return Value(code, code.builder.load_atomic(address, "acquire", 8, typ=I64))


def _change(code: Code, field: int, operation: str, operand: Value | int) -> Value:
    """Returns the value before."""
    address = (code.arguments + field).start.llvm
    return Value(
        code, code.builder.atomic_rmw(operation, address, code.integer(operand).llvm, "acq_rel")
    )


def _give_way(code: Code) -> None:
    """To the event loop, or to Home Assistant, if either wants this core."""
    code.call("sched_yield", I32)
