"""The GPU's kernels against plain torch, in Triton's interpreter, which has no bfloat16."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from goldens import signal_to_error_db

from tests.model.support import DEFINITION, noise
from wyoming_vibevoice.model.backends.torch.devices import trial
from wyoming_vibevoice.model.network.backend import LinearSpec, Norm, Span
from wyoming_vibevoice.model.network.config import StackConfig

os.environ["TRITON_INTERPRET"] = "1"  # read when a kernel is defined


@pytest.fixture(scope="module")
def fused():
    module = pytest.importorskip("wyoming_vibevoice.model.backends.torch.fused")
    return module.FusedBackend(torch.device("cpu"), "float32")


def tensor(*shape, seed=0):
    return torch.from_numpy(noise(*shape, seed=seed))


@pytest.mark.parametrize("activation", [None, "gelu", "swiglu"])
@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(2, 100, 20), (17, 8, 1), (3073, 8, 7)])
def test_a_linear_layer_with_its_norm_and_bias(fused, activation, rows, inputs, outputs):
    weight = noise(outputs * (2 if activation == "swiglu" else 1), inputs)
    norm, x = Norm(tensor(inputs), 1e-5), 30 * tensor(1, rows, inputs)
    spec = LinearSpec(
        "", weight.shape, lambda: weight, "float32", tensor(len(weight)), norm, activation
    )
    assert signal_to_error_db(DEFINITION.linear(spec)(x), fused.linear(spec)(x)) > 100


@pytest.mark.parametrize("gate", [None, tensor(20), tensor(3, 4, 20)[:, 2]])
def test_a_linear_layer_that_adds_through_a_gate(fused, gate):
    spec = LinearSpec("", (20, 70), lambda: noise(70, 20).T, "float32")
    got, wanted = tensor(3, 20), tensor(3, 20)
    fused.linear(spec).add(tensor(3, 70), to=got, gate=gate)
    DEFINITION.linear(spec).add(tensor(3, 70), to=wanted, gate=gate)
    assert signal_to_error_db(wanted, got) > 100


def test_attention_reads_each_cache_as_far_as_its_own_position(fused):
    config = StackConfig(2, 6 * 64, 0, 6, 2, 1e-6, 1e6)
    spans = [
        Span(torch.tensor([2, 0]), torch.tensor([[130], [1]])),
        Span(torch.tensor([1]), torch.tensor([[62, 63, 64]])),
    ]
    results = []
    for backend in (DEFINITION, fused):
        caches = backend.new_caches(config, 3, 140)
        for cache, length in enumerate((1, 62, 130)):
            caches.begin(cache, torch.full(config.cache_shape(140), np.nan), 0)  # an earlier stream
            caches.begin(cache, tensor(*config.cache_shape(length)), 140)
        results.append(caches.attention(spans, tensor(5, 64).sin(), 140)(tensor(5, 10 * 64), 1))
    assert signal_to_error_db(*results) > 100


def test_the_trial_at_a_start_passes(fused):
    assert signal_to_error_db(trial(DEFINITION), trial(fused)) > 100


@pytest.mark.slow
def test_the_kernels_compile_for_a_home_card_and_fit_its_shared_memory(fused, tmp_path):
    env = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, "script/tools/compile_kernels.py", "86"]
    compiled = subprocess.check_output(command, env=env | {"TRITON_HOME": str(tmp_path)}, text=True)
    assert compiled.count(" bytes of shared memory") == 4
