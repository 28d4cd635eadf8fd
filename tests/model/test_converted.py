"""What the first start keeps on disk for the later ones: rounded weights and compiled kernels."""

import os
import shutil
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.torch import load_file, save_file

from tests.support import local_settings
from wyoming_vibevoice.errors import ModelError
from wyoming_vibevoice.model.backends import choice
from wyoming_vibevoice.model.backends.cpu import converted, machine_code, packing
from wyoming_vibevoice.model.backends.cpu.targets import Target, usable_targets
from wyoming_vibevoice.model.loaded import LoadedModel

DAMAGES = {
    "a bit": lambda whole: whole[:-99] + bytes([whole[-99] ^ 1]) + whole[-98:],
    "cut": lambda whole: whole[:-99],
    "longer": lambda whole: whole + b"?",
    "empty": lambda whole: b"",
    "zeros": lambda whole: bytes(len(whole)),
}


@pytest.fixture
def start(tiny_copy, tmp_path, monkeypatch):
    """Loads the model; gives its first frame and how many layers it rounded."""
    calls, real = [], packing._column_sizes
    monkeypatch.setattr(packing, "_column_sizes", lambda *a: calls.append(a) or real(*a))

    def start(precision="int8"):
        calls.clear()
        model = LoadedModel(tiny_copy, local_settings(tmp_path / "data", precision=precision))
        voice = model.read_voice(tiny_copy / "voices" / "en-Ada_woman.pt")
        return next(model.speak_raw("Okay then.", voice, 1)), len(calls)

    return start


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "data" / "models" / "converted"


def test_later_starts_convert_only_what_is_damaged(start, folder):
    frame, everything = start()
    files = sorted(folder.glob("*/*.int8"))
    assert len(files) == everything > len(DAMAGES)
    for path, damage in zip(files, DAMAGES.values(), strict=False):
        path.write_bytes(damage(path.read_bytes()))
    for conversions in (len(DAMAGES), 0):
        again, count = start()
        assert count == conversions
        np.testing.assert_array_equal(again, frame)


def test_int4_converts_three_layers_of_each_in_the_stacks_and_shares_the_rest(start):
    start()
    assert [start(precision)[1] for precision in ("int4", "int8", "int4")] == [3 * 4, 0, 0]


def test_other_weights_or_another_layout_replace_what_was_kept(
    start, tiny_copy, folder, monkeypatch
):
    frame, everything = start()
    weights = load_file(tiny_copy / "model.safetensors")
    weights["model.tts_language_model.layers.1.mlp.up_proj.weight"] *= 2
    save_file(weights, tiny_copy / "edited")
    (tiny_copy / "edited").replace(tiny_copy / "model.safetensors")
    (folder / "int8.safetensors").touch()  # as an earlier release kept them
    changed, count = start()
    assert count == everything
    assert not np.array_equal(changed, frame)
    assert len([path for path in folder.iterdir() if path.name != "kernels"]) == 1
    monkeypatch.setattr(choice, "ConvertedWeights", partial(converted.ConvertedWeights, layout=0))
    assert start()[1] == everything


def test_a_full_disk_costs_only_time(start, folder, monkeypatch, caplog):
    monkeypatch.setattr(
        shutil, "disk_usage", lambda _: SimpleNamespace(free=converted.SPARE_DISK_BYTES)
    )
    assert start()[0].any()
    assert caplog.text.count("Starts stay slow") == 1
    assert not any(folder.glob("*/*.int8"))


@pytest.mark.parametrize("damage", [*DAMAGES, "anyone may write it", "another user's"])
def test_kernels_are_taken_from_disk_only_if_they_are_whole_and_ours(tmp_path, monkeypatch, damage):
    target, compiled, real = usable_targets()[0], [], machine_code._compiled
    monkeypatch.setattr(machine_code, "_compiled", lambda t: compiled.append(t) or real(t))
    image = machine_code.kernel_image(target, tmp_path)
    assert (machine_code.kernel_image(target, tmp_path), len(compiled)) == (image, 1)
    [path] = tmp_path.iterdir()
    if damage == "anyone may write it":
        path.chmod(0o666)
    elif damage == "another user's":
        monkeypatch.setattr(os, "geteuid", lambda: path.stat().st_uid + 1)
    else:
        path.write_bytes(DAMAGES[damage](path.read_bytes()))
    assert (machine_code.kernel_image(target, tmp_path), len(compiled)) == (image, 2)


def test_a_compiler_that_fails_is_quoted(tmp_path):
    with pytest.raises(ModelError, match=r"cannot compile the kernels for abacus: KeyError"):
        machine_code.kernel_image(Target("abacus", "x86_64", "", "", 4, 16, 4), tmp_path)


def test_an_upgrade_under_a_running_server_mixes_no_kernels(tmp_path, monkeypatch):
    target = usable_targets()[0]
    image = machine_code.kernel_image(target, tmp_path)
    monkeypatch.setattr(machine_code, "_source_on_disk", lambda: b"the next release")
    with pytest.raises(ModelError, match="upgraded while it ran"):
        machine_code._compiled.__wrapped__(target)
    [path] = tmp_path.iterdir()
    path.unlink()
    assert machine_code.kernel_image(target, tmp_path) == image  # written again, as ours

    monkeypatch.setattr(machine_code, "_running_source", lambda: b"the next release")
    monkeypatch.setattr(machine_code, "_compiled", lambda _: b"new")
    assert machine_code.kernel_image(target, tmp_path) == b"new"
