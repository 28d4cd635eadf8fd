import pytest
import torch

from tests.support import local_settings
from wyoming_vibevoice.errors import ModelError
from wyoming_vibevoice.model.loaded import choose_kernels


@pytest.fixture
def choose(tmp_path):
    return lambda **values: choose_kernels(local_settings(tmp_path, **values))


@pytest.mark.parametrize(
    ("capability", "mps", "device", "precision"),
    [
        ((8, 6), False, "cuda:0", "bfloat16"),
        ((7, 5), False, "cuda:0", "float16"),
        (None, True, "mps", "float32"),
        (None, False, "cpu", "int8"),
    ],
)
def test_auto_picks_by_device(choose, monkeypatch, capability, mps, device, precision):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: int(bool(capability)))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    kernels = choose(device="auto")
    assert (str(kernels.device), kernels.precision) == (device, precision)
    assert str(choose(device="auto", precision="int8").device) == "cpu"


def test_a_device_that_is_not_there_is_named(choose):
    with pytest.raises(ModelError, match=r"no device cuda:99: torch .* sees .*cpu"):
        choose(device="cuda:99")


def test_the_second_card_is_the_one_that_is_asked_about(choose, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda card: (8 - card.index, 0))
    kernels = choose(device="cuda:1")
    assert (str(kernels.device), kernels.precision) == ("cuda:1", "float16")
