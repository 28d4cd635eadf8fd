"""Seeded weights have no outliers and the real ones do, so these tests put them in."""

import ctypes
import subprocess

import numpy as np
import pytest
from goldens import goldens, signal_to_error_db
from safetensors.torch import load_file, save_file

from tests.model.support import compiled, linear, noise
from tests.support import FRAME, local_settings, run_command
from wyoming_vibevoice.model.loaded import LoadedModel

WIDTH = 896


@pytest.fixture
def layer():
    return noise(512, WIDTH) * WIDTH**-0.5


@pytest.fixture(params=[False, True], ids=["", "bytes allowed"])
def closeness_db(request):
    def closeness_db(weight, x):
        got = linear(compiled(), weight, byte_inputs=request.param)(x)
        return [signal_to_error_db(*pair) for pair in zip(x @ weight.T, got, strict=True)]

    return closeness_db


def test_hidden_values_of_102_at_an_rms_of_4(layer, closeness_db):
    x = 1.5 * noise(5, WIDTH)
    x[:, [62, 490]] = 102, -40
    step = 102 / 127  # the usual scheme, with one scale for a whole row
    usual_db = signal_to_error_db(x, (x / step).round() * step)
    assert min(closeness_db(layer, x)) > usual_db + 15 > 35


def test_one_position_of_1624_does_not_coarsen_the_others(layer, closeness_db):
    x = 0.36 * noise(5, WIDTH)
    quiet = closeness_db(layer, x)
    x[0, 62] = 1624
    loud = closeness_db(layer, x)
    assert loud[0] > 35
    assert loud[1:] == pytest.approx(quiet[1:])


def test_loud_channels_with_small_weights_do_not_drown_the_rest(layer, closeness_db):
    x, loud = noise(5, WIDTH), np.arange(3, WIDTH, 64)  # one in every block
    x[:, loud] *= 128
    layer[:, loud] /= 128
    assert min(closeness_db(layer, x)) > 36


@pytest.mark.parametrize("precision", ["int8", "int4"])
def test_zeros_stay_finite(layer, precision):
    layer[:, :64] = 0
    layer[7] = 0
    product = linear(compiled(), layer, precision=precision)
    assert not product(np.zeros((2, WIDTH), np.float32)).any()
    assert np.isfinite(product(noise(2, WIDTH))).all()


@pytest.mark.parametrize("precision", ["int8", "float16"])
def test_the_whole_model_with_outlier_channels_still_matches_its_golden(tiny_copy, precision):
    """Raising a norm's gain and lowering the columns that read it changes nothing in float32."""
    weights = load_file(tiny_copy / "model.safetensors")
    readers = {
        "input_layernorm": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
        "post_attention_layernorm": ["mlp.gate_proj", "mlp.up_proj"],
        "ffn_norm": ["ffn.linear1"],
    }
    changed = 0
    for name in weights:
        *layer, norm, _ = ["", *name.split(".")]
        for reader in readers.get(norm, []):
            weights[".".join([*layer[1:], reader, "weight"])][:, 3::64] /= 64
        if norm in readers:
            weights[name][3::64] *= 64
            changed += 1
    assert changed == 16
    save_file(weights, tiny_copy / "outliers")
    (tiny_copy / "outliers").replace(tiny_copy / "model.safetensors")

    golden = next(golden for golden in goldens("tiny") if golden.file == "tiny-command.npz")
    model = LoadedModel(tiny_copy, local_settings(tiny_copy, precision=precision))
    voice = model.read_voice(tiny_copy / "voices" / f"{golden.voice}.pt")
    audio = np.concatenate(list(model.speak_raw(golden.text, voice, golden.seed)))
    assert len(audio) == golden.frames * FRAME
    assert signal_to_error_db(golden.arrays()["audio"], audio) > 28


def test_float16_survives_a_residual_stream_and_keys_beyond_its_range(tiny_copy):
    """The reported failures: squares of large activations, and scores of large keys."""
    weights = load_file(tiny_copy / "model.safetensors")
    weights["model.tts_input_types.weight"][:, 5] = 70_000
    for name, weight in weights.items():
        if name.endswith(("k_proj.bias", "q_proj.bias")):
            weight[31::32] = 200  # the slowest rotating pair, as in Qwen2
    save_file(weights, tiny_copy / "outliers")
    (tiny_copy / "outliers").replace(tiny_copy / "model.safetensors")
    frames = []
    for precision in ("float32", "float16"):
        model = LoadedModel(tiny_copy, local_settings(tiny_copy, precision=precision))
        voice = model.read_voice(tiny_copy / "voices" / "en-Ada_woman.pt")
        frames.append(next(model.speak_raw("Turned on the kitchen lights.", voice, 1)))
    assert signal_to_error_db(*frames) > 40


def test_a_system_that_forbids_executable_memory_gets_an_error_and_no_crash(tiny, tmp_path):
    refuse_exec_gain = (65, 1, 0, 0, 0)  # PR_SET_MDWE, which is inherited
    try:
        said = run_command(
            *("say", "Hi", "-o", tmp_path / "a.wav", "--model", tiny, "--data-dir", tmp_path),
            *("--engine=vibevoice", "--precision=int8"),
            preexec_fn=lambda: 1 / (ctypes.CDLL(None).prctl(*refuse_exec_gain) + 1),
        )
    except subprocess.SubprocessError:
        pytest.skip("needs Linux 6.3")
    assert said.returncode == 1
    assert b"forbids executable memory" in said.stderr
