"""Caps on this process's memory and processor time. A busy machine changes neither."""

import resource
import signal
from contextlib import contextmanager

import psutil
import pytest

CPU_S = 10  # what is tried under it takes a tenth of that or less
MORE_BYTES = 256 << 20


@contextmanager
def capped():
    overran = []

    def stop(*_):
        overran.append(True)  # a server's task may swallow the failure
        pytest.fail(f"it took more than {CPU_S} s of processor time")

    limits = resource.getrlimit(resource.RLIMIT_DATA)
    most = psutil.Process().memory_info().data + MORE_BYTES
    handler = signal.signal(signal.SIGPROF, stop)
    resource.setrlimit(resource.RLIMIT_DATA, (most, limits[1]))
    signal.setitimer(signal.ITIMER_PROF, CPU_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_DATA, limits)
        signal.signal(signal.SIGPROF, handler)
    assert not overran
