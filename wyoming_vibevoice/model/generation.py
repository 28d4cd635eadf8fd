"""One run of the model from a voice's prefix: a stream's tensors, and the stages of a frame."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.errors import SpeechError
from wyoming_vibevoice.model.attention import KvCache
from wyoming_vibevoice.model.decoder import DecoderState
from wyoming_vibevoice.model.devices import wait_for_device
from wyoming_vibevoice.model.network import Network
from wyoming_vibevoice.model.prefix import VoicePrefix


@dataclass(frozen=True)
class Sampling:
    steps: int
    cfg: float
    solver: str


class StageClock:
    """Seconds spent in each stage, and the frames they made."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self.reset()

    def reset(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self.frames = 0

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        wait_for_device(self._device)
        self.seconds[stage] += time.perf_counter() - start


class Generation:
    """A frame is `advance`, then `sample`; `decode` may follow after any number of frames."""

    def __init__(
        self,
        network: Network,
        voice: VoicePrefix,
        sampling: Sampling,
        noise: np.random.Generator,
        clock: StageClock,
    ) -> None:
        self._network = network
        self._sampling = sampling
        self._noise = noise
        self._clock = clock
        self._lower = KvCache(voice.lower)
        self._upper = KvCache(voice.upper)
        self._negative = KvCache(voice.negative)
        self._decoder_state: DecoderState = {}
        self.condition: Tensor | None = None
        self.negative_condition = voice.negative_condition
        self.latent: Tensor | None = None
        self.undecoded: list[Tensor] = []
        self.frames = 0

    @property
    def free_positions(self) -> int:
        return self._network.config.context - self._upper.length

    def advance(self, window: Sequence[int]) -> bool:
        """Feed back the last frame and read `window`. True if that frame was the end of speech.

        The text rides along in the same pass as the frame before it, which saves reading the
        upper stack's weights once more.
        """
        network = self._network
        text = []
        if window:
            with self._clock("lower stack"):
                text = network.text_inputs([window], [self._lower])
        with self._clock("upper stack"):
            if self.latent is None:
                self.condition = network.conditions(text, [self._upper])[0][-1:]
                return False
            speech = network.speech_inputs(self.latent)
            positive, self.negative_condition = network.conditions(
                [torch.cat([speech, *text]), speech], [self._upper, self._negative]
            )
            self.condition = positive[-1:]
            return bool(network.end_logits(positive[:1]) > 0)

    def sample(self) -> None:
        assert self.condition is not None
        steps, network = self._sampling.steps, self._network
        with self._clock("diffusion head"):
            # Drawn by numpy, so that a seed means the same on any device and in any batch.
            shape = (1, steps + 1, network.config.latent_width)
            noise = torch.from_numpy(self._noise.standard_normal(shape, dtype=np.float32))
            self.latent = network.sampler(steps, self._sampling.solver)(
                self.condition,
                self.negative_condition,
                noise.to(network.device),
                self.condition.new_full((1, 1), self._sampling.cfg),
            )
        self.undecoded.append(self.latent)
        self.frames += 1
        self._clock.frames += 1

    def decode(self) -> list[Samples]:
        """The audio of each frame sampled since the last call."""
        if not self.undecoded:
            return []
        latents, self.undecoded = torch.stack(self.undecoded, dim=1), []
        with self._clock("decoder"):
            samples = self._network.decode(latents, [self._decoder_state]).cpu().numpy()
        if not np.isfinite(samples).all():
            raise SpeechError("the model produced samples that are not numbers; check its files")
        return list(samples.reshape(latents.shape[1], -1))
