"""Whose speech comes first."""

from enum import IntEnum

SPARE_SLOTS = 2  # beyond --max-concurrent, so that lower priorities never keep a higher one waiting


class Priority(IntEnum):
    """The most urgent sorts first."""

    ALERT = 0
    REPLY = 1
    BACKGROUND = 2
