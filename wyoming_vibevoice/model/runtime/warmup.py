"""Gets a batch ready: finds how many slots fit, runs every usual shape, and checks the graphs."""

import logging

import numpy as np

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.errors import ModelError
from wyoming_vibevoice.model.backends.memory import is_out_of_memory
from wyoming_vibevoice.model.loading.voice import VoicePrefix
from wyoming_vibevoice.model.network.backend import Array, Capture
from wyoming_vibevoice.model.network.config import WINDOW_TOKENS, StackConfig
from wyoming_vibevoice.model.network.solvers import Sampling
from wyoming_vibevoice.model.network.vibevoice import Network
from wyoming_vibevoice.model.runtime.batch import REACH_STEP, Batch
from wyoming_vibevoice.model.runtime.generation import Generation, checked
from wyoming_vibevoice.model.runtime.noise import Noise
from wyoming_vibevoice.model.runtime.scheduler import DECODED_TOGETHER
from wyoming_vibevoice.model.runtime.stream import PASSAGE_POSITIONS

_LOGGER = logging.getLogger(__name__)

_GRAPH_TOLERANCE = 0.01  # of the signal; the same kernels run, so any real fault is far larger


def ready_batch(
    network: Network, wanted: int, sampling: Sampling, capture: Capture | None
) -> Batch:
    size = wanted
    while not (batch := _try_batch(network, size, sampling, capture)):
        if size == 1:
            raise ModelError(
                f"{network.backend.device} has too little memory left for even one reply"
            )
        size = size * 3 // 4
    if size < wanted:
        _LOGGER.warning(
            "%s has memory for %d replies at once, not %d", network.backend.device, size, wanted
        )
    batch.clock.reset()
    return batch


def _try_batch(
    network: Network, size: int, sampling: Sampling, capture: Capture | None
) -> Batch | None:
    try:
        batch = Batch(network, size, PASSAGE_POSITIONS, capture)
        if capture:
            _capture_usual_shapes(network, batch, sampling)
        else:  # so that a broken device or weight shows before the first reply
            checked(_rehearse(batch, _noise_voice(network, 1), 1, sampling, frames=1))
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        return None
    return None if batch.graphs.too_large and size > 1 else batch


def _capture_usual_shapes(network: Network, batch: Batch, sampling: Sampling) -> None:
    """The largest first, so that the others fit into its memory. Rarer ones follow on demand."""
    fewest = {batch.bucket(count): count for count in range(batch.size, 0, -1)}
    long_voice, voice = _noise_voice(network, REACH_STEP), _noise_voice(network, 8)
    for count in fewest.values():
        _rehearse(batch, long_voice, count, sampling, frames=1)
        for frames in range(1, -(-DECODED_TOGETHER // count) + 1):
            _rehearse(batch, voice, count, sampling, frames)
    count = min(3, batch.size)  # with padding, and with inputs that the graphs have not seen
    got = _rehearse(batch, voice, count, sampling, frames=1, seed=1)
    with batch.graphs.bypassed():
        wanted = checked(_rehearse(batch, voice, count, sampling, frames=1, seed=1))
    if not np.linalg.norm(got - wanted) <= _GRAPH_TOLERANCE * np.linalg.norm(wanted):
        batch.graphs.give_up("their audio differs from the plain path's")


def _rehearse(
    batch: Batch, voice: VoicePrefix, count: int, sampling: Sampling, frames: int, seed: int = 0
) -> Samples:
    """Two decoder passes of that many frames, of which only the very first reads text."""
    noise, audio = Noise(batch.config, seed), []
    generations = [Generation(slot, voice, noise) for slot in range(count)]
    for frame in range(2 * frames):
        for generation in generations:
            generation.order_frame([] if frame else range(seed, seed + WINDOW_TOKENS), sampling)
        batch.make(generations)
        if generations[0].held == frames:
            audio += batch.fetch(generations)
    return np.array(audio)


def _noise_voice(network: Network, positions: int) -> VoicePrefix:
    config, generator = network.config, np.random.default_rng(0)

    def noise(*shape: int) -> Array:
        return network.backend.array(generator.standard_normal(shape, np.float32))

    def cache(stack: StackConfig, length: int) -> Array:
        return noise(stack.layers, 2, stack.kv_heads, length, stack.head_width)

    return VoicePrefix(
        cache(config.lower, 1),
        cache(config.upper, positions),
        cache(config.upper, 1),
        noise(1, config.upper.width),
    )
