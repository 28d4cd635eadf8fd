"""Each planted outlier leaves what the model computes in float32 as it was, or nearly."""

from dataclasses import replace

import numpy as np
import pytest
from goldens import signal_to_error_db

from tests.outliers import cancelling_units, huge_unit, huge_value, not_a_number, planted
from tests.support import local_settings
from wyoming_vibevoice.errors import SpeechError
from wyoming_vibevoice.model.backends.exact import ExactBackend
from wyoming_vibevoice.model.loaded import open_model
from wyoming_vibevoice.model.loading.voice import read_prefix
from wyoming_vibevoice.model.network.solvers import Sampling
from wyoming_vibevoice.model.network.weights import Layers
from wyoming_vibevoice.model.runtime.batch import Batch
from wyoming_vibevoice.model.runtime.generation import Generation
from wyoming_vibevoice.model.runtime.noise import Noise
from wyoming_vibevoice.model.runtime.precision_check import check_precision, closeness_db
from wyoming_vibevoice.model.runtime.reference import reference_loop

VOICE = "voices/en-Ada_woman.pt"
LOWER, UPPER = "model.language_model.layers.0", "model.tts_language_model.layers.1"
HEAD = "model.prediction_head.layers.1.ffn"
DECODER = "model.acoustic_tokenizer.decoder.stages.0.1.ffn"


def opened(folder, precision):
    return open_model(folder, local_settings(folder, precision=precision))


def first_frames(folder, precision, raised=None):
    network = replace(opened(folder, precision), layers=Layers(raised or {})).build()
    voice = read_prefix(folder / VOICE, network.config, network.backend.array)
    generation = Generation(0, voice, Noise(network.config, 1))
    frames = reference_loop(Batch(network, 1, 256), generation, range(9), Sampling(5, 1.5, "ode"))
    try:
        return np.concatenate([next(frames), next(frames)])
    except SpeechError as error:
        assert "not numbers" in str(error)
        return np.zeros(6400)


@pytest.mark.parametrize(
    ("precision", "least_db"),
    [("int4", 20), ("int8", 30), ("bfloat16", 40), ("float16", 60), ("float32", 110)],
)
def test_the_plain_stand_in_passes_with_nothing_raised(tiny, precision, least_db):
    result = check_precision(opened(tiny, precision), tiny / VOICE)
    assert (result.ok, result.problem, result.raised) == (True, None, {})
    assert list(result.parts_db) == ["lower stack", "upper stack", "diffusion head", "decoder"]
    assert least_db < min(result.parts_db.values()) < least_db + 20


@pytest.mark.parametrize(
    ("precision", "plant", "part", "place", "higher"),
    [
        ("int4", cancelling_units(f"{UPPER}.mlp", 1200), "upper stack", UPPER, "int8"),
        ("int4", cancelling_units(f"{LOWER}.mlp", 30_000), "lower stack", LOWER, "float32"),
        ("int8", cancelling_units(HEAD, 30_000), "diffusion head", HEAD, "float32"),
        ("int8", cancelling_units(DECODER, 30_000), "decoder", DECODER, "float32"),
        ("bfloat16", cancelling_units(f"{UPPER}.mlp", 30_000), "upper stack", UPPER, "float32"),
        ("float16", huge_unit(HEAD), "diffusion head", HEAD, "float32"),
        ("bfloat16", huge_value(f"{UPPER}.self_attn"), "upper stack", "upper stack", "float32"),
    ],
    ids=lambda value: getattr(value, "__qualname__", str(value)).split(".")[0],
)
def test_outliers_spoil_the_audio_and_raising_a_layer_or_two_mends_it(
    tiny_copy, precision, plant, part, place, higher
):
    planted(tiny_copy, plant)
    result = check_precision(opened(tiny_copy, precision), tiny_copy / VOICE)
    assert result.ok
    assert result.unraised_db[part] < result.least_db[part] < result.parts_db[part]
    assert set(result.raised.values()) == {higher}
    assert all(name.startswith(place) for name in result.raised)

    wanted = first_frames(tiny_copy, "float32")
    unmended_db = signal_to_error_db(wanted, first_frames(tiny_copy, precision))
    mended_db = signal_to_error_db(wanted, first_frames(tiny_copy, precision, result.raised))
    assert unmended_db < 17 and mended_db > 22


def test_a_weight_that_is_no_number_fails_and_nothing_is_raised_for_it(tiny_copy):
    planted(tiny_copy, not_a_number(f"{UPPER}.mlp"))
    result = check_precision(opened(tiny_copy, "bfloat16"), tiny_copy / VOICE)
    assert (result.ok, result.raised) == (False, {})
    assert result.problem.startswith("the upper stack gives values that are not numbers")
    assert min(result.parts_db["diffusion head"], result.parts_db["decoder"]) > 40


def test_a_broken_kernel_fails_in_every_precision(tiny):
    builder = opened(tiny, "int8")
    builder.backend.depthwise = lambda x, *rest: 5 * ExactBackend().depthwise(x, *rest) - 4 * x
    result = check_precision(builder, tiny / VOICE)
    assert (result.ok, result.raised, builder.layers.raised) == (False, {}, {})
    assert result.problem == "the decoder is far from exact arithmetic even in float32"


def test_no_layer_is_raised_without_the_memory_for_it(tiny_copy):
    planted(tiny_copy, cancelling_units(HEAD, 30_000))
    result = check_precision(
        opened(tiny_copy, "int8"), tiny_copy / VOICE, None, lambda: 100_000_000
    )
    assert (result.ok, result.raised) == (False, {})
    assert "0.15 GB of memory must be free" in result.problem


def test_one_loud_channel_does_not_hide_that_the_others_are_lost():
    wanted = np.random.default_rng(0).standard_normal((20, 64), np.float32)
    wanted[:, 5] = 1624
    assert closeness_db(wanted, wanted * (np.arange(64) == 5)) < 1
