"""Run the server on one core, with a wait in place of the model's arithmetic in each step.

All else is real: the vocabulary, the voices, the noise, the scheduler and the model's thread.
"""

import os
import sys
import time
from unittest.mock import patch

import numpy as np

from wyoming_vibevoice.audio import FRAME_SAMPLES
from wyoming_vibevoice.cli import main
from wyoming_vibevoice.model.runtime.batch import Batch

STEP_S = 0.005
_TONE = 0.2 * np.sin(2 * np.pi * 28 * np.arange(FRAME_SAMPLES) / FRAME_SAMPLES, dtype=np.float32)


class WaitingBatch(Batch):
    """Its speech is a tone, and ends with the window in which its text does."""

    def __init__(self, network, size, *_):
        super().__init__(network, 1, 8)
        self.size = size

    def make(self, generations):
        time.sleep(STEP_S)
        for generation in generations:
            generation.tokens += len(generation.order.window)
            generation.frames += 1
            generation.order, generation.ended = None, True

    def fetch(self, generations):
        audio = np.tile(_TONE, (len(generations), generations[0].held if generations else 0, 1))
        for generation in generations:
            generation.decoded = generation.frames
        return audio


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):  # the server's threads inherit it
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with patch("wyoming_vibevoice.model.loaded.ready_batch", WaitingBatch):
        sys.exit(main())
