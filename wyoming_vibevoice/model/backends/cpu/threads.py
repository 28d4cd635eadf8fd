"""Runs a kernel's tasks on several cores.

A frame is hundreds of kernels of a fraction of a millisecond, too short to wake a thread for.
So helpers watch a board for tasks, and go to sleep soon after the last. The caller takes tasks
too and waits only for those that were taken, so a helper that gets no core holds nobody up.
"""

import ctypes
import threading
import time
from array import array
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from wyoming_vibevoice.model.backends.cpu.kernels import ARGUMENTS, BOARD_FIELDS, KERNEL, YIELD
from wyoming_vibevoice.model.backends.cpu.machine_code import MachineCode

_WATCH_ROUNDS = 10_000  # a few milliseconds


class ThreadPool:
    def __init__(self, code: MachineCode, threads: int) -> None:
        self.code, self.threads = code, threads
        self._board = array("q", [0] * BOARD_FIELDS)
        self._board[YIELD] = ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value or 0
        self._one_caller = threading.Lock()
        self._helpers = ThreadPoolExecutor(threads, "kernels")
        self._asleep = [None] * (threads - 1)
        self._helped_s: dict[int, float] = {}  # by each helper, up to when it last went to sleep

    def run(self, kernel: str, tasks: int, arguments: Iterable[int]) -> None:
        """Call the kernel with these arguments and each number below `tasks`."""
        packed = array("q", arguments)
        if tasks == 1:
            self.code.call(kernel, packed, 0)
            return
        with self._one_caller:
            while self._asleep:
                self._asleep.pop()
                self._helpers.submit(self._help)
            self._board[KERNEL] = self.code.addresses[kernel]
            self._board[ARGUMENTS] = packed.buffer_info()[0]
            self.code.call("lead", self._board, tasks)

    def cpu_s(self) -> float:
        """The CPU time of the caller and the helpers. It waits for those to go to sleep."""
        with self._one_caller:
            while len(self._asleep) < self.threads - 1:
                time.sleep(0.002)
            return time.thread_time() + sum(self._helped_s.values())

    def _help(self) -> None:
        self.code.call("help", self._board, _WATCH_ROUNDS)
        self._helped_s[threading.get_ident()] = time.thread_time()
        self._asleep.append(None)
