"""One run of the model from a voice's prefix: where it stands. Its tensors are in a slot."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.errors import SpeechError
from wyoming_vibevoice.model.loading.voice import VoicePrefix
from wyoming_vibevoice.model.network.config import WINDOW_TOKENS
from wyoming_vibevoice.model.network.solvers import Sampling, plan
from wyoming_vibevoice.model.runtime.noise import Noise


@dataclass(frozen=True)
class FrameOrder:
    """All that decides a frame. It is kept until the frame is made, so a step can be repeated."""

    window: Sequence[int]
    plan: NDArray[np.float32]
    noise: NDArray[np.float32]
    guidance: tuple[float, float]  # cfg and rescale


class Generation:
    def __init__(self, slot: int, voice: VoicePrefix, noise: Noise) -> None:
        self.slot, self.voice = slot, voice
        self.tokens = 0  # read
        self.frames = 0  # sampled
        self.decoded = 0
        self.order: FrameOrder | None = None
        self.ended = False  # the frame before the newest was the end of speech
        self._noise = noise

    def order_frame(self, window: Sequence[int], sampling: Sampling) -> None:
        steps = sampling.steps
        noise = self._noise.draw(steps)
        self.order = FrameOrder(window, plan(steps, sampling.solver), noise, sampling.guidance)

    @property
    def held(self) -> int:
        """Frames that wait for the decoder."""
        return self.frames - self.decoded

    @property
    def positions(self) -> tuple[int, int, int]:
        """The next free one in the lower, the positive and the negative cache."""
        voice, fed_back = self.voice, max(0, self.frames - 1)
        return (
            voice.lower.shape[3] + self.tokens,
            voice.upper.shape[3] + self.tokens + fed_back,
            voice.negative.shape[3] + fed_back,
        )

    def fits(self, positions: int) -> bool:
        """Caches of that size have room for one more frame and window."""
        return max(self.positions) + WINDOW_TOKENS < positions


def checked(samples: Samples) -> Samples:
    if not np.isfinite(samples).all():
        raise SpeechError("the model produced samples that are not numbers; check its files")
    return samples
