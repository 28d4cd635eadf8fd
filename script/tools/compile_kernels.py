"""Compile the fused GPU kernels without a GPU, and check that they fit a card's shared memory."""

import argparse
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

from wyoming_vibevoice.model.backends.torch.devices import trial
from wyoming_vibevoice.model.backends.torch.fused import FusedBackend
from wyoming_vibevoice.model.loading.checkpoint import Checkpoint
from wyoming_vibevoice.model.loading.config_file import read_config
from wyoming_vibevoice.model.network.solvers import Sampling
from wyoming_vibevoice.model.network.vibevoice import Network
from wyoming_vibevoice.model.runtime.warmup import ready_batch

SHARED_BYTES = 101_376  # of the cards with the least, such as an RTX 3060


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capability", type=int, help="86 for 8.6")
    parser.add_argument("--model", type=Path, help="all kernels of this folder, not just a trial's")
    options = parser.parse_args()
    driver = SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", options.capability, 32),
    )
    triton.runtime.driver.set_active(driver)
    run, kernels = JITFunction.run, {}

    def only_compile(function: JITFunction, *arguments: Any, **options: Any) -> None:
        kernel = run(function, *arguments, **options | {"warmup": True})
        kernels[kernel.hash] = kernel.metadata

    JITFunction.run = only_compile
    backend = FusedBackend(torch.device("cpu"), "bfloat16")
    trial(backend)
    if folder := options.model:
        weights = Checkpoint(folder / "model.safetensors")
        network = Network(read_config(folder / "config.json"), weights, backend)
        ready_batch(network, 1, Sampling(2, 1.5, "ode"), lambda work: (None, work), None)
    for kernel in kernels.values():
        print(f"{kernel.name}: {kernel.shared} bytes of shared memory")
    return any(kernel.shared > SHARED_BYTES for kernel in kernels.values())


if __name__ == "__main__":
    sys.exit(main())
