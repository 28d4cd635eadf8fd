"""Reads the checkpoint's `config.json`, and names what is wrong with it."""

import json
from pathlib import Path

import voluptuous as vol

from wyoming_vibevoice.errors import ModelError, SettingsError
from wyoming_vibevoice.model.network.config import ModelConfig, StackConfig, sizes
from wyoming_vibevoice.settings import storage

MAX_CONFIG_BYTES = 64 << 10  # Microsoft's has 2 kB

_COUNT = vol.All(int, vol.Range(min=1, max=1 << 20))
_NUMBER = vol.All(
    vol.Any(int, vol.Coerce(float)),  # float() overflows on the largest
    vol.Range(min=0, max=1e12, min_included=False),
    vol.Coerce(float),
)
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
            "decoder_ratios": vol.All(list, vol.Length(max=64), [_COUNT]),
            "encoder_depths": vol.Match(r"\d+(-\d+)*$"),
            "layernorm_eps": _NUMBER,
        },
    },
    required=True,
    extra=vol.ALLOW_EXTRA,
)


def read_config(path: Path) -> ModelConfig:
    try:
        if not (content := storage.read(path, MAX_CONFIG_BYTES)):
            raise ModelError(f"{path} is missing or empty")
        config = sizes(_SCHEMA(json.loads(content)))
        _check_heads(config.upper)
    except SettingsError as error:
        raise ModelError(str(error)) from None
    except RecursionError:
        raise ModelError(f"{path} is nested too deeply") from None
    except (ValueError, vol.Invalid) as error:
        raise ModelError(f"{path} does not describe VibeVoice-Realtime: {error}") from error
    return config


def _check_heads(stack: StackConfig) -> None:
    """The shapes of the weights do not show these. RoPE turns values in pairs."""
    if stack.width % (2 * stack.heads):
        raise ValueError("hidden_size must be an even multiple of num_attention_heads")
    if stack.heads % stack.kv_heads:
        raise ValueError("num_attention_heads must be a multiple of num_key_value_heads")
