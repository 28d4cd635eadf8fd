"""The times by which engines are retried, checked and unloaded."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PoolLimits:
    voices_wait_s: float = 2.5  # for remote engines' lists, just after a start
