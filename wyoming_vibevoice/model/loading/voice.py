"""A voice, as the model sees it: the caches left behind by reading a recording."""

import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wyoming_vibevoice.errors import VoiceError
from wyoming_vibevoice.model.loading.archive import Archive, StoredTensor
from wyoming_vibevoice.model.network.backend import Array
from wyoming_vibevoice.model.network.config import ModelConfig, StackConfig
from wyoming_vibevoice.model.network.stored import Floats

MAX_PREFIX_POSITIONS = 2048  # leaves room for the longest passage; Microsoft's have a few hundred


@dataclass(frozen=True)
class VoicePrefix:
    """Shared by all streams and never written.

    A cache is (layers, 2, KV heads, positions, head width).
    """

    lower: Array
    upper: Array
    negative: Array
    negative_condition: Array  # (1, width)


def read_prefix(
    path: Path, config: ModelConfig, to_device: Callable[[Floats], Array]
) -> VoicePrefix:
    try:
        with zipfile.ZipFile(path) as file:
            archive = Archive(file)
            parts = archive.contents
            hidden = parts["neg_tts_lm"]["last_hidden_state"]
            tensors = (
                _cache(archive, "lm", config.lower),
                _cache(archive, "tts_lm", config.upper),
                _cache(archive, "neg_tts_lm", config.upper),
                _tensor(archive, hidden, "neg_tts_lm", (1, None, config.upper.width))[:, -1],
            )
    except KeyError as error:
        raise VoiceError(f"cannot use the voice file {path}: it lacks {error}") from error
    except Exception as error:  # a damaged archive or pickle can raise nearly anything
        raise VoiceError(f"cannot use the voice file {path}: {error}") from error
    return VoicePrefix(*map(to_device, tensors))


def _cache(archive: Archive, part: str, config: StackConfig) -> Floats:
    stored = archive.contents[part]["past_key_values"]
    keys, values = stored["key_cache"], stored["value_cache"]
    if len(keys) != config.layers or len(values) != config.layers:
        raise ValueError(f"{part} has {len(keys)} layers, but the model has {config.layers}")
    shape = (1, config.kv_heads, None, config.head_width)
    return np.stack(
        [
            np.concat([_tensor(archive, key, part, shape), _tensor(archive, value, part, shape)])
            for key, value in zip(keys, values, strict=True)
        ]
    )


def _tensor(archive: Archive, stored: Any, part: str, shape: tuple[int | None, ...]) -> Floats:
    """Read a tensor that must have `shape`, where None is the number of positions."""
    if not isinstance(stored, StoredTensor) or len(stored.shape) != len(shape):
        raise ValueError(f"{part} does not hold the tensors of a voice")
    positions = stored.shape[shape.index(None)]
    if not 0 < positions <= MAX_PREFIX_POSITIONS:
        raise ValueError(f"{part} has {positions} positions; the limit is {MAX_PREFIX_POSITIONS}")
    wanted = [positions if size is None else size for size in shape]
    if list(stored.shape) != wanted:
        raise ValueError(f"{part} has shape {list(stored.shape)}, but the model needs {wanted}")
    tensor = archive.tensor(stored)
    if not np.isfinite(tensor).all():
        raise ValueError(f"{part} holds values that are not finite")
    return tensor
