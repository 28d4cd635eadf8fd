"""Bad input gives a result or an error that names the cause, in bounded time and memory.

`script/fuzz` sets the two variables for a longer run.
"""

import logging
import os
import random

import pytest

from tests.server.conftest import start_api
from wyoming_vibevoice.errors import SpeechError

__all__ = ["start_api"]

SEED = os.environ.get("FUZZ_SEED", "0")
SCALE = int(os.environ.get("FUZZ_SCALE", "1"))


@pytest.fixture
def rounds(request):
    """`for chance in rounds(100)`. Each has a seed of its own, and a failure shows the last."""
    seeds = []

    def rounds(count):
        for number in range(count * SCALE):
            seeds[:] = [f"{SEED} {request.node.name} {number}"]
            yield random.Random(seeds[0])

    yield rounds
    print("The last round's seed:", *seeds)


@pytest.fixture(autouse=True)
def nothing_unforeseen_is_logged(caplog):
    """A server answers its own bugs with an error too, and only its log tells them apart."""
    yield
    for record in caplog.get_records("call"):
        error = record.exc_info[1] if record.exc_info else None
        if error and not isinstance(error, SpeechError):
            raise error
        assert record.levelno < logging.ERROR, record.getMessage()
