import os

import numpy as np
import pytest
from safetensors.torch import load_file, save_file

from tests.support import local_settings
from wyoming_vibevoice.model.cpu import converted, kernels
from wyoming_vibevoice.model.loaded import LoadedModel


@pytest.fixture
def start(tiny_copy, tmp_path, monkeypatch):
    """Loads the model; gives its first frame and how many products it converted."""
    calls, real = [], kernels.pack_rounded
    monkeypatch.setattr(kernels, "pack_rounded", lambda *a: calls.append(real(*a)))

    def start():
        calls.clear()
        model = LoadedModel(tiny_copy, local_settings(tmp_path / "data", precision="int8"))
        voice = model.read_voice(tiny_copy / "voices" / "en-Ada_woman.pt")
        return next(model.speak_raw("Okay then.", voice, 1)), len(calls)

    return start


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data" / "models" / "converted" / "int8.safetensors"


@pytest.mark.parametrize("damage", ["none", "a bit", "cut", "empty", "header"])
def test_later_starts_convert_only_what_is_damaged(start, path, damage):
    frame, everything = start()
    whole = path.read_bytes()
    damaged, expected = {
        "none": (whole, 0),
        "a bit": (whole[:-999] + bytes([whole[-999] ^ 1]) + whole[-998:], 1),
        "cut": (whole[:-999], everything),
        "empty": (b"", everything),
        "header": (whole[:8] + b"?" + whole[9:], everything),
    }[damage]
    path.write_bytes(damaged)
    for conversions in (expected, 0):
        again, count = start()
        assert count == conversions
        np.testing.assert_array_equal(again, frame)


def test_other_weights_or_another_layout_are_converted_anew(start, tiny_copy, path, monkeypatch):
    frame, everything = start()
    weights = load_file(tiny_copy / "model.safetensors")
    weights["model.tts_language_model.layers.1.mlp.up_proj.weight"] *= 2
    save_file(weights, tiny_copy / "edited")
    (tiny_copy / "edited").replace(tiny_copy / "model.safetensors")
    path.with_name("123.partial").touch()
    path.with_name("folder").mkdir()
    for other in path.parent.iterdir():
        os.utime(other, (0, 0))
    path.with_name("456.partial").touch()  # another start is writing it
    changed, count = start()
    assert count == everything > 0
    assert not np.array_equal(changed, frame)
    assert {p.name for p in path.parent.iterdir()} == {path.name, "folder", "456.partial"}
    monkeypatch.setattr(converted, "LAYOUT", 0)
    assert start()[1] == everything


def test_a_full_disk_costs_only_time(start, path, monkeypatch, caplog):
    monkeypatch.setattr(converted, "SPARE_DISK_BYTES", 1 << 60)
    assert start()[0].any()
    assert "Starts stay slow" in caplog.text
    assert not any(path.parent.iterdir())
