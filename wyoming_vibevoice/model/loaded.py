"""A model folder, loaded: the door through which the engine uses this package."""

import gc
import threading
from collections.abc import Iterator
from pathlib import Path

import torch

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.errors import ModelError
from wyoming_vibevoice.machine import return_freed_memory
from wyoming_vibevoice.model.batch import Batch
from wyoming_vibevoice.model.checkpoint import Checkpoint
from wyoming_vibevoice.model.config_file import read_config
from wyoming_vibevoice.model.cpu.converted import ConvertedWeights
from wyoming_vibevoice.model.cpu.kernels import Int8Kernels
from wyoming_vibevoice.model.demand import Demand
from wyoming_vibevoice.model.devices import best_precision, find_device, is_out_of_memory
from wyoming_vibevoice.model.generation import Generation
from wyoming_vibevoice.model.graphs import graph_capture
from wyoming_vibevoice.model.kernels import Kernels
from wyoming_vibevoice.model.network import Network
from wyoming_vibevoice.model.noise import Noise
from wyoming_vibevoice.model.prefix import VoicePrefix, read_prefix
from wyoming_vibevoice.model.reference import reference_loop
from wyoming_vibevoice.model.solvers import Sampling
from wyoming_vibevoice.model.stream import Stream
from wyoming_vibevoice.model.tokens import END_OF_TEXT, Tokenizer
from wyoming_vibevoice.model.warmup import ready_batch
from wyoming_vibevoice.priority import SPARE_SLOTS
from wyoming_vibevoice.settings import Settings


def choose_kernels(settings: Settings, converted: ConvertedWeights | None = None) -> Kernels:
    name, precision = settings.device, settings.precision
    device = find_device("cpu" if (name, precision) == ("auto", "int8") else name)
    if precision == "auto":
        precision = best_precision(device)
    if precision != "int8":
        return Kernels(device, precision)
    if device.type != "cpu":
        raise ModelError(f"int8 runs on the CPU only; choose another precision for {device}")
    return Int8Kernels(settings.threads, converted)


def release_memory() -> None:
    """Of a model that nothing refers to any more."""
    gc.collect()
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        torch.mps.empty_cache()


class LoadedModel:
    def __init__(
        self,
        folder: Path,
        settings: Settings,
        stop: threading.Event | None = None,
        converted: ConvertedWeights | None = None,
    ) -> None:
        """Takes seconds. Setting `stop` makes it give up at the next tensor."""
        if not folder.is_dir():
            raise ModelError(f"the model folder {folder} does not exist")
        converted = converted or ConvertedWeights(settings.data_dir, folder / "model.safetensors")
        kernels = choose_kernels(settings, converted)
        # The threads go to whoever does the products: two spinning pools starve each other.
        torch.set_num_threads(1 if isinstance(kernels, Int8Kernels) else settings.threads)
        self.device, self.precision = str(kernels.device), kernels.precision
        self.sampling = Sampling(settings.steps, settings.cfg, settings.solver)
        config = read_config(folder / "config.json")
        self.tokenizer = Tokenizer(folder / "tokenizer.json", config.vocabulary)
        try:
            self.network = Network(config, Checkpoint(folder / "model.safetensors", stop), kernels)
        except Exception as error:
            if is_out_of_memory(error):
                raise ModelError(
                    f"{self.device} has too little free memory for the model"
                ) from None
            raise
        capture = graph_capture(kernels.device)
        slots = settings.max_concurrent + SPARE_SLOTS
        self.batch = ready_batch(self.network, slots, self.sampling, capture)
        kernels.finish_loading()
        return_freed_memory()

    def gpu_bytes(self) -> int:
        """The most that torch has reserved on a CUDA device; the driver takes some more."""
        return torch.cuda.max_memory_reserved(self.network.device)

    def read_voice(self, path: Path) -> VoicePrefix:
        return read_prefix(path, self.network.config, self.network.device)

    def stream(
        self,
        voice: VoicePrefix,
        seed: int | None,
        sampling: Sampling | None = None,
        demand: Demand | None = None,
    ) -> Stream:
        noise = Noise(self.network.config, seed)
        return Stream(self.tokenizer, voice, sampling or self.sampling, noise, demand)

    def speak_raw(self, text: str, voice: VoicePrefix, seed: int | None) -> Iterator[Samples]:
        """In a batch of its own, which has room for the model's whole context."""
        config = self.network.config
        batch = Batch(self.network, 1, config.context, graph_capture(self.network.device))
        generation = Generation(0, voice, Noise(config, seed))
        tokens = self.tokenizer(text.strip() + END_OF_TEXT)
        return reference_loop(batch, generation, tokens, self.sampling)
