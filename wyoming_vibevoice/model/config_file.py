"""Reads the checkpoint's `config.json`, and names what is wrong with it."""

import json
from pathlib import Path

import voluptuous as vol

from wyoming_vibevoice.errors import ModelError
from wyoming_vibevoice.model.config import ModelConfig, sizes

_COUNT = vol.All(int, vol.Range(min=1))
_NUMBER = vol.All(vol.Coerce(float), vol.Range(min=0, min_included=False))
_SCHEMA = vol.Schema(
    {
        "model_type": "vibevoice_streaming",
        "acoustic_vae_dim": _COUNT,
        "tts_backbone_num_hidden_layers": _COUNT,
        "decoder_config": {
            "hidden_size": _COUNT,
            "intermediate_size": _COUNT,
            "max_position_embeddings": _COUNT,
            "num_attention_heads": _COUNT,
            "num_hidden_layers": _COUNT,
            "num_key_value_heads": _COUNT,
            "rms_norm_eps": _NUMBER,
            "rope_theta": _NUMBER,
            "vocab_size": _COUNT,
        },
        "diffusion_head_config": {
            "head_ffn_ratio": _NUMBER,
            "head_layers": _COUNT,
            "hidden_size": _COUNT,
            "rms_norm_eps": _NUMBER,
        },
        "acoustic_tokenizer_config": {
            "decoder_n_filters": _COUNT,
            "decoder_ratios": [_COUNT],
            "encoder_depths": vol.Match(r"\d+(-\d+)*$"),
            "layernorm_eps": _NUMBER,
        },
    },
    required=True,
    extra=vol.ALLOW_EXTRA,
)


def read_config(path: Path) -> ModelConfig:
    try:
        return sizes(_SCHEMA(json.loads(path.read_bytes())))
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, vol.Invalid) as error:
        raise ModelError(f"{path} does not describe VibeVoice-Realtime: {error}") from error
