"""NVIDIA's driver and a build of torch, as far as one can tell without using them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

# The signatures and numbers are those of cuda.h.
DRIVER = """
#include <stdio.h>
#include <unistd.h>
static int started, cards[] = {%(cards)s 0};
int cuInit(unsigned flags) { %(start)s; started = 1; return %(count)d ? 0 : 100; }
int cuDriverGetVersion(int *version) { *version = %(cuda)d; return 0; }
int cuDeviceGetCount(int *count) { *count = %(count)d; return started ? 0 : 3; }
int cuDeviceGet(int *card, int index) { *card = index; return 0; }
int cuDeviceTotalMem_v2(size_t *size, int card) { *size = %(gb)d000000000; return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int card) {
    *value = attribute == 75 ? cards[card] / 10 : attribute == 76 ? cards[card] %% 10 : 0;
    return 0;
}
"""


def torch_files(build):
    """`build` is cpu, cuda or hip."""
    cuda, hip = ("13.0" if build == "cuda" else None), ("7.1.25424" if build == "hip" else None)
    version = f"debug = False\ncuda: Optional[str] = {cuda!r}\nhip: Optional[str] = {hip!r}\n"
    return {"torch/__init__.py": "raise SystemExit('imported')", "torch/version.py": version}


class MadeUpMachine:
    """It starts with no GPU, whatever the real machine has."""

    def __init__(self, folder):
        if sys.platform != "linux":
            pytest.skip("the made-up machine runs Linux")
        self.packages, self._libraries = folder / "packages", folder / "libraries"
        self.packages.mkdir()
        self._libraries.mkdir()
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "CUDA_VISIBLE_DEVICES": ""}
        inherited = os.environ.get("LD_LIBRARY_PATH")  # some Pythons need theirs
        self.env["LD_LIBRARY_PATH"] = ":".join(filter(None, [str(self._libraries), inherited]))

    def install_driver(self, cards, cuda=13000, start="", gb=8):
        """`cards` are compute capabilities, as 86 for 8.6. `start` is C that runs in cuInit."""
        if not shutil.which("cc"):
            pytest.skip("the made-up driver needs a C compiler")
        values = {"cards": "".join(f"{card}," for card in cards), "count": len(cards)}
        source = DRIVER % (values | {"cuda": cuda, "start": start, "gb": gb})
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", self._libraries / "libcuda.so.1"]
        subprocess.run(command, input=source, text=True, check=True)

    def install_torch(self, build):
        for name, text in torch_files(build).items() if build else ():
            (self.packages / name).parent.mkdir(exist_ok=True)
            (self.packages / name).write_text(text)
