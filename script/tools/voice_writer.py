"""Writes voice files in Microsoft's format, for stand-in models and tests."""

import sys
from collections import OrderedDict
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import torch


# The pickle records only these classes' names.
class DynamicCache:
    __module__ = "transformers.cache_utils"

    def __init__(self, keys: list[torch.Tensor], values: list[torch.Tensor]) -> None:
        self.key_cache, self.value_cache = keys, values


class BaseModelOutputWithPast(OrderedDict[str, Any]):
    __module__ = "transformers.modeling_outputs"


def seeded_voice(config: dict[str, Any], text: int, speech: int) -> dict[str, Any]:
    """Noise in the shape of a voice whose recording had that many text and speech positions."""
    lm, upper = config["decoder_config"], config["tts_backbone_num_hidden_layers"]
    head_width = lm["hidden_size"] // lm["num_attention_heads"]
    generator = torch.Generator().manual_seed(0)

    def noise(*shape: int) -> torch.Tensor:
        return torch.randn(shape, generator=generator).bfloat16()

    def part(layers: int, length: int) -> BaseModelOutputWithPast:
        keys, values = (
            [noise(1, lm["num_key_value_heads"], length, head_width) for _ in range(layers)]
            for _ in range(2)
        )
        values[0].zero_()  # the stand-in counts its frames in this layer's values
        return BaseModelOutputWithPast(
            last_hidden_state=noise(1, length, lm["hidden_size"]),
            past_key_values=DynamicCache(keys, values),
        )

    lower = lm["num_hidden_layers"] - upper
    return {
        "lm": part(lower, text),
        "tts_lm": part(upper, text + speech),
        "neg_lm": part(lower, 1),
        "neg_tts_lm": part(upper, 1),
    }


def write_voice(voice: object, path: Path) -> None:
    modules = {"transformers": ModuleType("transformers")}
    for kind in (DynamicCache, BaseModelOutputWithPast):
        modules[kind.__module__] = ModuleType(kind.__module__)
        setattr(modules[kind.__module__], kind.__name__, kind)
    with mock.patch.dict(sys.modules, modules):
        torch.save(voice, path)
