"""Gets a batch ready: finds how many slots fit, captures the usual shapes, and checks them."""

import logging
from dataclasses import replace

import numpy as np

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.errors import ModelError
from wyoming_vibevoice.model.backends.memory import is_out_of_memory
from wyoming_vibevoice.model.loading.voice import VoicePrefix
from wyoming_vibevoice.model.network.backend import Capture
from wyoming_vibevoice.model.network.config import WINDOW_TOKENS
from wyoming_vibevoice.model.network.solvers import Sampling, fewer_steps
from wyoming_vibevoice.model.network.vibevoice import Network
from wyoming_vibevoice.model.runtime.batch import Batch
from wyoming_vibevoice.model.runtime.generation import Generation, checked
from wyoming_vibevoice.model.runtime.noise import Noise
from wyoming_vibevoice.model.runtime.scheduler import DECODED_TOGETHER
from wyoming_vibevoice.model.runtime.stream import PASSAGE_POSITIONS

_LOGGER = logging.getLogger(__name__)

# Of the signal. A graph may sum in another order, which 16 bits show; a fault is far larger.
_GRAPH_TOLERANCE = {"float32": 0.01, "float16": 0.1, "bfloat16": 0.1}


def ready_batch(
    network: Network,
    wanted: int,
    sampling: Sampling,
    capture: Capture | None,
    voice: VoicePrefix | None,
) -> Batch:
    """The audio is judged only with a real `voice`, as weights may make anything of another."""
    size = wanted
    while not (batch := _try_batch(network, size, sampling, capture, voice)):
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
    network: Network,
    size: int,
    sampling: Sampling,
    capture: Capture | None,
    voice: VoicePrefix | None,
) -> Batch | None:
    try:
        batch = Batch(network, size, PASSAGE_POSITIONS, capture)
        if capture:
            _capture_usual_shapes(batch, voice or empty_voice(network), sampling)
        if voice:
            _check(batch, voice, sampling, network.backend.precision)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        return None
    return None if batch.graphs.too_large and size > 1 else batch


def _capture_usual_shapes(batch: Batch, voice: VoicePrefix, sampling: Sampling) -> None:
    """The largest first, so that the others fit into its memory."""
    reduced = replace(sampling, steps=fewer_steps(sampling.steps))
    fewest = {batch.bucket(count): count for count in range(batch.size, 0, -1)}
    for bucket, count in fewest.items():
        generations = [Generation(slot, voice, Noise(batch.config, slot)) for slot in range(count)]
        for readers in reversed(batch.reader_buckets(bucket)):
            _step(batch, generations, sampling if readers else reduced, readers)
            batch.fetch(generations)
        for frames in range(2, -(-DECODED_TOGETHER // count) + 1):
            for _ in range(frames):
                _step(batch, generations, sampling, readers=0)
            batch.fetch(generations)
    while batch.capture_next():
        pass


def _check(batch: Batch, voice: VoicePrefix, sampling: Sampling, precision: str) -> None:
    """So that a broken device, weight or graph shows before the first reply."""
    with batch.graphs.bypassed():
        wanted = checked(_two_frames(batch, voice, sampling))
    if len(batch.graphs):
        error = np.linalg.norm(_two_frames(batch, voice, sampling) - wanted)
        if not error <= _GRAPH_TOLERANCE[precision] * np.linalg.norm(wanted):
            batch.graphs.give_up("their audio differs from the plain path's")


def _two_frames(batch: Batch, voice: VoicePrefix, sampling: Sampling) -> Samples:
    """For graphs, with padding and with noise that they have not seen."""
    count, noise = min(3, batch.size) if batch.fixed_shapes else 1, Noise(batch.config, batch.size)
    generations, audio = [Generation(slot, voice, noise) for slot in range(count)], []
    for readers in (count, 0):
        _step(batch, generations, sampling, readers)
        audio.append(batch.fetch(generations))
    return np.array(audio)


def _step(batch: Batch, generations: list[Generation], sampling: Sampling, readers: int) -> None:
    for index, generation in enumerate(generations):
        generation.order_frame(range(WINDOW_TOKENS if index < readers else 0), sampling)
    batch.make(generations)


def empty_voice(network: Network, positions: int = 1) -> VoicePrefix:
    config = network.config
    shapes = [stack.cache_shape(positions) for stack in (config.lower, config.upper, config.upper)]
    zeros = [np.zeros(shape, np.float32) for shape in (*shapes, (1, config.upper.width))]
    return VoicePrefix(*map(network.backend.array, zeros))
