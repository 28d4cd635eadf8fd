"""A model folder, loaded: the door through which the engine uses this package."""

import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.errors import ModelError, VoiceError
from wyoming_vibevoice.machine import return_freed_memory
from wyoming_vibevoice.model.backends.choice import choose_backend
from wyoming_vibevoice.model.loading.checkpoint import Checkpoint
from wyoming_vibevoice.model.loading.config_file import read_config
from wyoming_vibevoice.model.loading.tokenizer import END_OF_TEXT, Tokenizer
from wyoming_vibevoice.model.loading.voice import VoicePrefix, read_prefix
from wyoming_vibevoice.model.network.solvers import Sampling
from wyoming_vibevoice.model.runtime.batch import Batch
from wyoming_vibevoice.model.runtime.builder import NetworkBuilder
from wyoming_vibevoice.model.runtime.generation import Generation
from wyoming_vibevoice.model.runtime.noise import Noise
from wyoming_vibevoice.model.runtime.reference import reference_loop
from wyoming_vibevoice.model.runtime.warmup import ready_batch
from wyoming_vibevoice.priority import SPARE_SLOTS
from wyoming_vibevoice.settings import Settings


def open_model(
    folder: Path, settings: Settings, stop: threading.Event | None = None
) -> NetworkBuilder:
    """Chooses the device and precision, but reads no weights yet.

    Setting `stop` makes whatever builds from it give up at the next tensor.
    """
    if not folder.is_dir():
        raise ModelError(f"the model folder {folder} does not exist")
    config, checkpoint = read_config(folder / "config.json"), folder / "model.safetensors"
    backend = choose_backend(settings, checkpoint)
    return NetworkBuilder(config, Checkpoint(checkpoint, stop), backend)


class LoadedModel:
    def __init__(
        self,
        folder: Path,
        settings: Settings,
        stop: threading.Event | None = None,
        opened: NetworkBuilder | None = None,
        voices: Iterable[Path] = (),
    ) -> None:
        """Takes seconds. It tries the model with the first of `voices` that can be read."""
        self.builder = opened or open_model(folder, settings, stop)
        config, backend = self.builder.config, self.builder.backend
        self.backend, self.device, self.precision = backend, backend.device, backend.precision
        self.sampling = Sampling(settings.steps, settings.cfg, settings.solver)
        # The vocabulary takes as long to read as all the weights.
        with ThreadPoolExecutor(1, "tokenizer") as beside:
            tokenizer = beside.submit(Tokenizer, folder / "tokenizer.json", config.vocabulary)
            self.network = self.builder.build()
            slots = settings.max_concurrent + SPARE_SLOTS
            capture, voice = backend.graph_capture(), self._first_readable(voices)
            self.batch = ready_batch(self.network, slots, self.sampling, capture, voice)
            self.tokenizer = tokenizer.result()
        return_freed_memory()

    def gpu_bytes(self) -> int:
        return self.backend.peak_gpu_bytes()

    def read_voice(self, path: Path) -> VoicePrefix:
        return read_prefix(path, self.network.config, self.backend.array)

    def speak_raw(self, text: str, voice: VoicePrefix, seed: int | None) -> Iterator[Samples]:
        """In a batch of its own, which has room for the model's whole context."""
        config = self.network.config
        batch = Batch(self.network, 1, config.context, self.backend.graph_capture())
        generation = Generation(0, voice, Noise(config, seed))
        tokens = self.tokenizer(text.strip() + END_OF_TEXT)
        return reference_loop(batch, generation, tokens, self.sampling)

    def _first_readable(self, voices: Iterable[Path]) -> VoicePrefix | None:
        for path in voices:
            with suppress(VoiceError):  # the replies that want it report that
                return self.read_voice(path)
        return None
