import numpy as np
import pytest
import torch
from goldens import signal_to_error_db

from wyoming_vibevoice.errors import ModelError
from wyoming_vibevoice.model.attention import KvCache
from wyoming_vibevoice.model.checkpoint import Checkpoint
from wyoming_vibevoice.model.devices import choose_kernels
from wyoming_vibevoice.model.kernels import Kernels
from wyoming_vibevoice.model.network import Network


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def test_streams_in_one_pass_get_what_they_get_alone(model, ada, tiny):
    network, ben = model.network, model.read_voice(tiny / "voices" / "en-Ben_man.pt")
    inputs, prefixes = [noise(5, 256), noise(1, 256, seed=1)], [ada.upper, ben.upper]
    together = network.conditions(inputs, [KvCache(prefix) for prefix in prefixes])
    for rows, prefix, batched in zip(inputs, prefixes, together, strict=True):
        assert signal_to_error_db(network.conditions([rows], [KvCache(prefix)])[0], batched) > 100


def test_streams_decoded_together_get_what_they_get_alone(model):
    latents, states = noise(2, 4, 64), [{}, {}]
    model.network.decode(latents[:1, :2], states[:1])  # one has a past, the other is new
    alone = [
        model.network.decode(latents[:1], [{}])[0, 6400:],
        model.network.decode(latents[1:, 2:], [{}])[0],
    ]
    together = model.network.decode(latents[:, 2:], states)
    assert signal_to_error_db(torch.stack(alone), together) > 100


def test_speaking_leaves_the_voice_as_it_was(model, ada):
    before = [tensor.clone() for tensor in vars(ada).values()]
    first = np.concatenate(list(model.speak_raw("Okay then.", ada, 1)))
    assert all(map(torch.equal, before, vars(ada).values()))
    assert np.array_equal(first, np.concatenate(list(model.speak_raw("Okay then.", ada, 1))))
    assert not np.array_equal(first[:100], next(model.speak_raw("Okay then.", ada, 2))[:100])


def test_a_cache_keeps_its_contents_when_it_grows(model, ada):
    rows, cache = noise(300, 256), KvCache(ada.upper)
    in_steps = [model.network.conditions([part], [cache])[0] for part in rows.split(7)]
    at_once = model.network.conditions([rows], [KvCache(ada.upper)])[0]
    assert signal_to_error_db(at_once, torch.cat(in_steps)) > 100


def test_no_tensor_stays_behind_on_the_cpu(model, ada, tiny):
    """torch's meta device computes nothing, but refuses a mix of devices as a GPU does."""
    kernels = Kernels(torch.device("meta"), "bfloat16")
    network = Network(model.network.config, Checkpoint(tiny / "model.safetensors"), kernels)
    text = network.text_inputs([[1, 2, 3]], [KvCache(ada.lower.to("meta"))])
    condition = network.conditions(text, [KvCache(ada.upper.to("meta"))])[0][-1:]
    latent = network.sampler(5, "sde")(
        condition, condition, noise(1, 6, 64).to("meta"), condition.new_ones(1, 1)
    )
    assert network.end_logits(network.speech_inputs(latent)).is_meta
    audio = network.decode(latent[None], [{}])
    assert (audio.is_meta, audio.shape, audio.dtype) == (True, (1, 3200), torch.float32)


@pytest.mark.parametrize(
    ("capability", "mps", "device", "precision"),
    [
        ((8, 6), False, "cuda:0", "bfloat16"),
        ((7, 5), False, "cuda:0", "float32"),
        (None, True, "mps", "float32"),
        (None, False, "cpu", "int8"),
    ],
)
def test_auto_picks_by_device(monkeypatch, capability, mps, device, precision):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: int(bool(capability)))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    kernels = choose_kernels("auto", "auto", 1)
    assert (str(kernels.device), kernels.precision) == (device, precision)
    assert str(choose_kernels("auto", "int8", 1).device) == "cpu"


def test_a_device_that_is_not_there_is_named():
    with pytest.raises(ModelError, match=r"no device cuda:99: torch .* sees .*cpu"):
        choose_kernels("cuda:99", "auto", 1)
