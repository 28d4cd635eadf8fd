import numpy as np
import torch

from wyoming_vibevoice.model.backends.cpu.backend import CpuBackend
from wyoming_vibevoice.model.backends.cpu.targets import usable_targets
from wyoming_vibevoice.model.backends.torch.backend import TorchBackend
from wyoming_vibevoice.model.network.backend import LinearSpec

DEFINITION = TorchBackend(torch.device("cpu"), "float32")


def compiled(threads=1):
    return CpuBackend(usable_targets()[0], "int8", threads)


def noise(*shape, seed=0):
    return np.random.default_rng(sum(shape) + seed).standard_normal(shape, np.float32)


def linear(backend, weight, bias=None, precision="int8", **options):
    precision = "float32" if backend is DEFINITION else precision
    bias = None if bias is None else backend.array(bias)
    spec = LinearSpec("test", weight.shape, lambda: weight, precision, bias, **options)
    return backend.linear(spec)
