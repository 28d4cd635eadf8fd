"""The network's sizes, as they follow from `config.json`."""

import math
from dataclasses import dataclass
from typing import Any

# Not in the file: the model was trained to read so many tokens, then make so many frames.
WINDOW_TOKENS = 5
WINDOW_FRAMES = 6


@dataclass(frozen=True)
class StackConfig:
    layers: int
    width: int
    inner_width: int
    heads: int
    kv_heads: int
    norm_eps: float
    rope_theta: float
    float32_caches: bool = False  # even where the backend's usual ones are float16

    @property
    def head_width(self) -> int:
        return self.width // self.heads

    def cache_shape(self, positions: int) -> tuple[int, ...]:
        """Of one sequence's keys and values."""
        return (self.layers, 2, self.kv_heads, positions, self.head_width)


@dataclass(frozen=True)
class HeadConfig:
    layers: int
    width: int
    inner_width: int
    norm_eps: float


@dataclass(frozen=True)
class DecoderConfig:
    depths: tuple[int, ...]  # blocks in each stage
    strides: tuple[int, ...]  # upsampling into each stage after the first
    last_width: int
    norm_eps: float

    @property
    def frame_samples(self) -> int:
        return math.prod(self.strides)


@dataclass(frozen=True)
class ModelConfig:
    lower: StackConfig
    upper: StackConfig
    head: HeadConfig
    decoder: DecoderConfig
    latent_width: int
    vocabulary: int
    context: int


def sizes(raw: dict[str, Any]) -> ModelConfig:
    stacks, head = raw["decoder_config"], raw["diffusion_head_config"]
    codec = raw["acoustic_tokenizer_config"]
    upper_layers = raw["tts_backbone_num_hidden_layers"]
    depths = tuple(int(depth) for depth in reversed(codec["encoder_depths"].split("-")))
    if upper_layers >= stacks["num_hidden_layers"]:
        raise ValueError("tts_backbone_num_hidden_layers must be below num_hidden_layers")
    if len(depths) != len(codec["decoder_ratios"]) + 1:
        raise ValueError("encoder_depths must have one entry more than decoder_ratios")

    def stack(layers: int) -> StackConfig:
        return StackConfig(
            layers=layers,
            width=stacks["hidden_size"],
            inner_width=stacks["intermediate_size"],
            heads=stacks["num_attention_heads"],
            kv_heads=stacks["num_key_value_heads"],
            norm_eps=stacks["rms_norm_eps"],
            rope_theta=stacks["rope_theta"],
        )

    return ModelConfig(
        lower=stack(stacks["num_hidden_layers"] - upper_layers),
        upper=stack(upper_layers),
        head=HeadConfig(
            layers=head["head_layers"],
            width=head["hidden_size"],
            inner_width=int(head["hidden_size"] * head["head_ffn_ratio"]),
            norm_eps=head["rms_norm_eps"],
        ),
        decoder=DecoderConfig(
            depths=depths,
            strides=tuple(codec["decoder_ratios"]),
            last_width=codec["decoder_n_filters"],
            norm_eps=codec["layernorm_eps"],
        ),
        latent_width=raw["acoustic_vae_dim"],
        vocabulary=stacks["vocab_size"],
        context=stacks["max_position_embeddings"],
    )
