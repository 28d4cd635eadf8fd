"""Compares the fast arithmetic with exact arithmetic, and finds the layers that need more bits.

Feedback amplifies any rounding, so whole replies cannot be compared. A short one supplies real
latents. Each part of both networks then gets the same inputs, for all frames at once.
"""

import copy
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from wyoming_vibevoice.errors import UnavailableError
from wyoming_vibevoice.machine import available_bytes
from wyoming_vibevoice.model.backends.exact import ExactBackend
from wyoming_vibevoice.model.loading.voice import VoicePrefix, read_prefix
from wyoming_vibevoice.model.network.backend import Array, Backend, LinearSpec, Span
from wyoming_vibevoice.model.network.config import WINDOW_FRAMES, WINDOW_TOKENS
from wyoming_vibevoice.model.network.solvers import TRAINING_STEPS, Sampling
from wyoming_vibevoice.model.network.stored import Floats
from wyoming_vibevoice.model.network.vibevoice import Network
from wyoming_vibevoice.model.runtime.batch import Batch
from wyoming_vibevoice.model.runtime.builder import CACHES, LOWER, UPPER, NetworkBuilder
from wyoming_vibevoice.model.runtime.generation import Generation
from wyoming_vibevoice.model.runtime.noise import Noise

# Signal to error, set to catch a broken part. An int8 decoder is in daily use at 17 dB, and the
# stack of SmolLM2, a trained model, has 28 dB in int8 and 9 dB in int4.
LEAST_DB, LEAST_INT4_DB = 10.0, 5.0
NOT_FINITE_DB, EXACT_DB = -99.0, 150.0

# "The quick brown fox jumps over the lazy dog." Without the tokenizer, more memory is free.
_TOKENS = np.array([[785, 3974, 13876, 38835, 34208], [916, 279, 15678, 5562, 624]], np.int64)
_DECODED_FRAMES = 3  # the last ones, which are past the silence that a reply starts with
_MARGIN_DB = 4.0  # layers this near to a part's worst are raised with it; doubles each round
_MENDED_BY_DB = 10.0
_UNEXPLAINED_DB = 20.0  # if every layer is that much better than its stack, the caches are suspect
_SPARE_BYTES = 0.15e9


@dataclass(frozen=True)
class PrecisionResult:
    ok: bool
    problem: str | None
    parts_db: dict[str, float]
    unraised_db: dict[str, float]
    least_db: dict[str, float]
    raised: dict[str, str]  # the precision of some layers, and of a stack's caches


class _Layer(NamedTuple):
    name: str
    db: float
    next_precision: str
    next_bytes: int


class _Part(NamedTuple):
    db: float
    exact_is_finite: bool
    rounded: list[_Layer]


def check_precision(
    builder: NetworkBuilder,
    voice: Path,
    stop: threading.Event | None = None,
    free_bytes: Callable[[], int] = available_bytes,
) -> PrecisionResult:
    """Starts from no raised layers, and leaves those in `builder` that mend a part."""
    raised_in: dict[str, dict[str, str]] = {}
    stuck: dict[str, str] = {}  # the parts that can be raised no further, and why
    for attempt in count():
        builder.layers.raised = {k: v for each in raised_in.values() for k, v in each.items()}
        with builder.backend.running(), np.errstate(all="ignore"):
            parts = _Comparison(builder, stop or threading.Event()).run(voice)
        figures = {name: part.db for name, part in parts.items()}
        if not attempt:
            unraised, int4 = figures, builder.backend.precision == "int4"
            least = {name: LEAST_INT4_DB if int4 and name in CACHES else LEAST_DB for name in parts}
        # A part that has failed is not left on the edge.
        wanted = {name: least[name] + _MENDED_BY_DB * (name in raised_in) for name in parts}
        if not (short := [n for n in parts if figures[n] < wanted[n] and n not in stuck]):
            break
        for name in short:
            raised = raised_in.setdefault(name, {})
            if why := _raise(name, parts[name], raised, builder.backend, attempt, free_bytes()):
                stuck[name] = why
                if figures[name] < least[name]:
                    raised.clear()
    problem = next((f"the {n} {stuck[n]}" for n in parts if figures[n] < least[n]), None)
    return PrecisionResult(not problem, problem, figures, unraised, least, builder.layers.raised)


def closeness_db(wanted: Floats, got: Floats) -> float:
    """Loud channels count as typical ones, or one outlier would hide every other error."""
    exact = wanted.reshape(-1, wanted.shape[-1]).astype(float)
    power, error = (np.square(x).mean(axis=0) for x in (exact, got.reshape(exact.shape) - exact))
    share = np.mean(error / np.maximum(power, np.median(power) + 1e-30))
    if not np.isfinite(share):
        return NOT_FINITE_DB
    return round(min(max(-10 * math.log10(share + 1e-30), NOT_FINITE_DB + 1), EXACT_DB), 1)


def _raise(
    name: str, part: _Part, raised: dict[str, str], backend: Backend, attempt: int, free: int
) -> str | None:
    """Add the likeliest culprits to `raised`, or say why that cannot help."""
    if not part.exact_is_finite:
        return "gives values that are not numbers, even in exact arithmetic"
    worst = min((layer.db for layer in part.rounded), default=EXACT_DB)
    half_caches = name in CACHES and backend.precision in ("float16", "bfloat16")
    if half_caches and CACHES[name] not in raised and worst > part.db + _UNEXPLAINED_DB:
        raised[CACHES[name]] = "float32"
        return None
    if not part.rounded:
        return "is far from exact arithmetic even in float32"
    # Both layers of a block go together, as the second may magnify a small error of the first.
    bar = max(LEAST_DB, worst + _MARGIN_DB * 2**attempt)
    blocks = {layer.name.rpartition(".")[0] for layer in part.rounded if layer.db < bar}
    culprits = [layer for layer in part.rounded if layer.name.rpartition(".")[0] in blocks]
    needed = sum(layer.next_bytes for layer in culprits) + _SPARE_BYTES
    if backend.device == "cpu" and needed > free:
        return f"needs a higher precision, for which {needed / 1e9:.2f} GB of memory must be free"
    raised |= {layer.name: layer.next_precision for layer in culprits}
    return None


class _Comparison:
    def __init__(self, builder: NetworkBuilder, stop: threading.Event) -> None:
        self._stop = stop
        self._layers, self._backend, self._fast = builder.layers, builder.backend, builder.build()
        self._parts: dict[str, _Part] = {}
        self._rounded: list[_Layer] = []
        exact = cast(Backend, ExactBackend(self._compare_layer))
        self._exact = NetworkBuilder(builder.config, builder.file, exact).build()

    def run(self, voice_file: Path) -> dict[str, _Part]:
        config = self._fast.config
        voice = read_prefix(voice_file, config, lambda values: values)
        windows = _TOKENS % config.vocabulary
        latents = self._speak(read_prefix(voice_file, config, self._backend.array), windows)
        text = self._compare(LOWER, _lower, voice.lower, self._fast.embed(windows.reshape(1, -1)))
        conditions = self._compare(UPPER, _upper, voice.upper, voice.negative, text, latents)
        # Each frame is at another stage between noise and its latent.
        times = np.linspace(0, TRAINING_STEPS - 1, len(latents), dtype=np.int64)
        angles = (times / TRAINING_STEPS * np.pi / 2).astype(np.float32)[:, None]
        noisy = np.cos(angles) * latents + np.sin(angles) * _noise(latents)
        self._compare("diffusion head", _head, conditions, times[None], noisy.repeat(2, axis=0))
        self._compare("decoder", _decoder, latents[None, -_DECODED_FRAMES:])
        return self._parts

    def _speak(self, voice: VoicePrefix, windows: Array) -> Floats:
        """The latents of a reply's start, with noise for any that have gone wrong."""
        heard: list[Floats] = []

        def decode(latents: Array, histories: Array) -> Array:
            heard.append(self._backend.host(latents)[0].copy())
            return self._fast.decode(latents, histories)

        network = copy.copy(self._fast)
        network.decode = decode  # type: ignore[method-assign]
        prefix = max(voice.lower.shape[3], voice.upper.shape[3], voice.negative.shape[3])
        batch = Batch(network, 1, prefix + (len(windows) + 1) * (WINDOW_TOKENS + WINDOW_FRAMES))
        generation, sampling = (
            Generation(0, voice, Noise(network.config, 0)),
            Sampling(5, 1.5, "ode"),
        )
        for window in windows.tolist():
            for frame in range(WINDOW_FRAMES):
                generation.order_frame([] if frame else window, sampling)
                batch.make([generation])
                batch.fetch([generation])
        latents = np.concatenate(heard)
        return np.where(np.isfinite(latents), latents, _noise(latents))

    def _compare(self, name: str, part: Callable[..., Array], *inputs: Array) -> Floats:
        """Gives the exact result, which the next part starts from."""
        self._rounded = []
        wanted = part(self._exact, *inputs)
        got = self._backend.host(part(self._fast, *map(self._backend.array, inputs)))
        finite = np.isfinite(wanted)
        self._parts[name] = _Part(closeness_db(wanted, got), finite.all(), self._rounded)
        return np.where(finite, wanted, _noise(wanted))

    def _compare_layer(self, spec: LinearSpec, x: Floats, wanted: Floats) -> None:
        if self._stop.is_set():
            raise UnavailableError("the self-check was stopped")
        precision, layer = self._layers.built[spec.name]
        if precision != "float32":
            got = self._backend.host(layer(self._backend.array(np.ascontiguousarray(x))))
            higher, size = ("int8", 1) if precision == "int4" else ("float32", 4)
            db = closeness_db(wanted, got)
            self._rounded.append(_Layer(spec.name, db, higher, size * math.prod(spec.shape)))


def _noise(like: Floats) -> Floats:
    return np.random.default_rng(0).standard_normal(like.shape, np.float32)


def _span(network: Network, cache: int, prefix: Array, rows: int) -> Span:
    positions = prefix.shape[3] + np.arange(rows)[None]
    return Span(network.backend.array(np.array([cache])), network.backend.array(positions))


def _lower(network: Network, prefix: Array, embedded: Array) -> Array:
    reach = prefix.shape[3] + embedded.shape[1]
    caches = network.backend.new_caches(network.config.lower, 1, reach)
    caches.begin(0, prefix, 0)
    span = _span(network, 0, prefix, embedded.shape[1])
    return network.text_inputs(embedded, caches, span, reach)


def _upper(network: Network, prefix: Array, negative: Array, text: Array, latents: Array) -> Array:
    """Both conditions after each frame: (frames, 2, width)."""
    xp, speech, width = network.backend.xp, network.speech_inputs(latents), text.shape[1]
    windows = xp.concat([rows.reshape(len(_TOKENS), -1, width) for rows in (text, speech)], axis=1)
    rows = windows.reshape(-1, width)
    reach = max(prefix.shape[3], negative.shape[3]) + len(rows)
    caches = network.backend.new_caches(network.config.upper, 2, reach)
    caches.begin(0, prefix, 0)
    caches.begin(1, negative, 0)
    spans = [_span(network, 0, prefix, len(rows)), _span(network, 1, negative, len(speech))]
    outputs = network.conditions(xp.concat([rows, speech]), caches, spans, reach)
    positive = outputs[: len(rows)].reshape(windows.shape)[:, WINDOW_TOKENS:].reshape(-1, width)
    return xp.stack([positive, outputs[len(rows) :]], axis=1)


def _head(network: Network, conditions: Array, timesteps: Array, noisy: Array) -> Array:
    return network.head(noisy, network.head.modulate(conditions, timesteps)[0])


def _decoder(network: Network, latents: Array) -> Array:
    histories = network.backend.array(np.zeros((1, network.decoder.history_size), np.float32))
    return network.decode(latents, histories).reshape(-1, 1)
