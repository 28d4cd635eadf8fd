"""Whose speech comes first."""

from enum import IntEnum


class Priority(IntEnum):
    """The most urgent sorts first."""

    ALERT = 0
    REPLY = 1
    BACKGROUND = 2
