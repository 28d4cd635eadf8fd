import json
import threading

import pytest
import torch
from safetensors.torch import load_file, save_file
from standin import make_config, tensor_specs

from tests.support import local_settings
from wyoming_vibevoice.errors import ModelError, SpeechError, UnavailableError
from wyoming_vibevoice.model.loaded import LoadedModel

NAME = "model.tts_language_model.layers.1.mlp.up_proj.weight"


def load(folder, stop=None):
    return LoadedModel(folder, local_settings(folder, precision="float32"), stop)


def edit_weights(folder, edit):
    weights = load_file(folder / "model.safetensors")
    edit(weights)
    save_file(weights, folder / "edited")
    (folder / "edited").replace(folder / "model.safetensors")


def test_the_full_stand_in_has_the_published_number_of_tensors_and_parameters():
    shapes = [shape for _, shape, _, _ in tensor_specs(make_config("full"))]
    assert len(shapes) == 605
    assert sum(torch.Size(shape).numel() for shape in shapes) == 1_017_626_724


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda w: w.pop(NAME), f"has no tensor {NAME}"),
        (lambda w: w.update({NAME: w[NAME][:9]}), rf"{NAME} .*\[9, 256\].* implies \[384, 256\]"),
        (lambda w: w.update({NAME: w[NAME].to(torch.int8)}), f"{NAME} .* not floating point"),
        (lambda w: w.update({"model.extra": torch.ones(1)}), "no place for, such as model.extra"),
    ],
)
def test_a_wrong_tensor_is_named(tiny_copy, edit, message):
    edit_weights(tiny_copy, edit)
    with pytest.raises(ModelError, match=message):
        load(tiny_copy)


def test_weights_that_are_not_numbers_show_while_loading(tiny_copy):
    edit_weights(tiny_copy, lambda weights: weights[NAME].fill_(torch.nan))
    settings = local_settings(tiny_copy, precision="float32")
    with pytest.raises(SpeechError, match="not numbers"):
        LoadedModel(tiny_copy, settings, voices=sorted(tiny_copy.glob("voices/*.pt")))


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
@pytest.mark.parametrize("damage", ["missing", "empty", "cut"])
def test_a_damaged_file_is_named(tiny_copy, name, damage):
    path = tiny_copy / name
    whole = path.read_bytes()
    path.unlink()
    if damage != "missing":
        path.write_bytes(whole[: len(whole) // 2] if damage == "cut" else b"")
    with pytest.raises(ModelError, match=name):
        load(tiny_copy)


def test_another_model_is_refused(tiny_copy):
    config = json.loads((tiny_copy / "config.json").read_text())
    (tiny_copy / "config.json").write_text(json.dumps(config | {"model_type": "vibevoice"}))
    with pytest.raises(ModelError, match=r"does not describe VibeVoice-Realtime.*model_type"):
        load(tiny_copy)


def test_loading_can_be_stopped(tiny):
    stop = threading.Event()
    stop.set()
    with pytest.raises(UnavailableError, match="stopped"):
        load(tiny, stop)
