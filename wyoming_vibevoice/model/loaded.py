"""A model folder, loaded: the door through which the engine uses this package."""

import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.errors import ModelError
from wyoming_vibevoice.machine import return_freed_memory
from wyoming_vibevoice.model.checkpoint import Checkpoint
from wyoming_vibevoice.model.config import StackConfig, read_config
from wyoming_vibevoice.model.devices import choose_kernels, share_cores
from wyoming_vibevoice.model.generation import Generation, Sampling, StageClock
from wyoming_vibevoice.model.network import Network
from wyoming_vibevoice.model.passages import WINDOW_TOKENS, Passages
from wyoming_vibevoice.model.prefix import VoicePrefix, read_prefix
from wyoming_vibevoice.model.reference import reference_loop
from wyoming_vibevoice.model.stream import Stream
from wyoming_vibevoice.model.tokens import END_OF_TEXT, Tokenizer
from wyoming_vibevoice.settings import Settings


class LoadedModel:
    def __init__(
        self, folder: Path, settings: Settings, stop: threading.Event | None = None
    ) -> None:
        """Takes seconds. Setting `stop` makes it give up at the next tensor."""
        if not folder.is_dir():
            raise ModelError(f"the model folder {folder} does not exist")
        kernels = choose_kernels(settings.device, settings.precision, settings.threads)
        share_cores(kernels, settings.threads)
        config = read_config(folder / "config.json")
        self.tokenizer = Tokenizer(folder / "tokenizer.json", config.vocabulary)
        self.network = Network(config, Checkpoint(folder / "model.safetensors", stop), kernels)
        self.sampling = Sampling(settings.steps, settings.cfg, settings.solver)
        self.device, self.precision = str(kernels.device), kernels.precision
        self.clock = StageClock(kernels.device)
        self._warm_up()
        self.clock.reset()
        return_freed_memory()

    def read_voice(self, path: Path) -> VoicePrefix:
        return read_prefix(path, self.network.config, self.network.device)

    def stream(self, voice: VoicePrefix, seed: int | None) -> Stream:
        noise = np.random.default_rng(seed)
        return Stream(Passages(self.tokenizer), lambda: self.generation(voice, noise))

    def speak_raw(self, text: str, voice: VoicePrefix, seed: int | None) -> Iterator[Samples]:
        tokens = self.tokenizer(text.strip() + END_OF_TEXT)
        return reference_loop(self.generation(voice, np.random.default_rng(seed)), tokens)

    def generation(self, voice: VoicePrefix, noise: np.random.Generator) -> Generation:
        return Generation(self.network, voice, self.sampling, noise, self.clock)

    def _warm_up(self) -> None:
        """Run every layer once, so that a broken device or weight shows before the first reply."""
        config, device = self.network.config, self.network.device

        def blank(stack: StackConfig) -> torch.Tensor:
            return torch.zeros(stack.layers, 2, stack.kv_heads, 1, stack.head_width, device=device)

        condition = torch.zeros(1, config.upper.width, device=device)
        voice = VoicePrefix(
            blank(config.lower), blank(config.upper), blank(config.upper), condition
        )
        generation = self.generation(voice, np.random.default_rng(0))
        for window in (range(WINDOW_TOKENS), ()):
            generation.advance(window)
            generation.sample()
        generation.decode()
