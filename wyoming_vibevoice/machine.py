"""What this machine offers, and what this process takes of it."""

import ctypes
import gc
import math
import os
import platform
import re
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

# One stream is bound by memory bandwidth, so further threads mostly wait.
MAX_DEFAULT_THREADS = 8
_YOUNG_OBJECTS = 4000  # about ten replies
_M_ARENA_MAX = -8


def default_threads() -> int:
    cores = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    # Rounded down: threads that outrun a quota are all stopped until its next period.
    quotas = (max(1, math.floor(quota)) for quota in cpu_quotas())
    return min(cores, MAX_DEFAULT_THREADS, *quotas)


def cpu_flags() -> set[str]:
    if sys.platform == "darwin":
        return {"asimddp"}  # every Mac with an ARM processor has it
    with suppress(OSError):
        lists = re.findall(r"^(?:flags|Features)\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.M)
        if lists:  # a thread may be moved to any core
            return set.intersection(*(set(flags.split()) for flags in lists))
    return set()


def lacks_avx2() -> bool:
    """False where the system does not tell."""
    return platform.machine() == "x86_64" and bool(flags := cpu_flags()) and "avx2" not in flags


def cpu_advice() -> str | None:
    """For the user, if the processor holds speech back in a way that can often be mended."""
    if not lacks_avx2():
        return None
    return (
        "This processor has no AVX2, so speech is made much more slowly. A virtual machine often "
        "hides AVX2. In Proxmox, set the type under Hardware › Processors to host, then shut the "
        "virtual machine down and start it again."
    )


def cpu_quotas(root: Path = Path("/")) -> Iterator[float]:
    """In cores."""
    for folder, version in _control_groups(root, "cpu"):
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if version == 1 else ("cpu.max",)
        match " ".join(_read(folder / name) for name in names).split():
            case [quota, period] if quota.isdigit():
                yield int(quota) / int(period)


def available_bytes(root: Path = Path("/")) -> int:
    """The memory that this process could still take, in a container too."""
    available = psutil.virtual_memory().available
    for folder, version in _control_groups(root, "memory"):
        limit = _read(folder / ("memory.limit_in_bytes" if version == 1 else "memory.max")).strip()
        # Not the group's whole usage, which counts cached files that would make way.
        used = re.search(r"^(?:total_rss|anon) (\d+)", _read(folder / "memory.stat"), re.MULTILINE)
        if limit.isdigit() and used:
            available = min(available, int(limit) - int(used[1]))
    return available


def room_bytes() -> int:
    """What this process has, and what it could still take."""
    return available_bytes() + resident_bytes()


def _control_groups(root: Path, controller: str) -> Iterator[tuple[Path, int]]:
    """The folders of this process's group and those above it, each with its version."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            for each in (group, *group.parents):
                yield root / "sys/fs/cgroup" / controllers / each, 1 if controllers else 2


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def resident_bytes() -> int:
    return psutil.Process().memory_info().rss


def peak_resident_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def tune_memory_for_serving() -> None:
    # glibc gives threads heaps of their own, whose free ends it cannot be made to hand back.
    if sys.platform == "linux" and (set_option := getattr(ctypes.CDLL(None), "mallopt", None)):
        set_option(_M_ARENA_MAX, 1)
    # Some failed replies end in reference cycles. Freeing many at once would stop the event loop.
    # Yet a burst of requests should not be gone through again and again while it starts.
    gc.set_threshold(_YOUNG_OBJECTS, 3, 1)
    gc.freeze()  # what has been imported, so that no collection goes through it


def collect_and_return_memory() -> None:
    """A cycle may be all that holds a model or a voice."""
    gc.collect()
    return_freed_memory()


def return_freed_memory() -> None:
    """Hand freed heap back to the system, which glibc does not do by itself."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
