"""The image's Python on other processors, through qemu-user and without binfmt_misc."""

import os
import shlex
import shutil
import sys
from typing import NamedTuple


class Cpu(NamedTuple):
    architecture: str
    cpuinfo: str  # of one core in /proc/cpuinfo, where qemu would show the host's
    kernels: str


def _arm(part, features):
    identity = {"implementer": "0x41", "architecture": 8, "variant": "0x0", "part": part}
    lines = [f"CPU {name}\t: {value}" for name, value in (identity | {"revision": 1}).items()]
    return "\n".join([f"Features\t: fp asimd evtstrm crc32 cpuid {features}".strip(), *lines])


CPUS = {
    # Long the default of Proxmox. It has nothing newer than SSE3.
    "kvm64": Cpu("x86_64", "flags\t\t: fpu cmov mmx fxsr sse sse2 lm pni cx16 hypervisor", "sse2"),
    # The Raspberry Pi 4 and 5.
    "cortex-a72": Cpu("aarch64", _arm("0xd08", ""), "neon"),
    "cortex-a76": Cpu("aarch64", _arm("0xd0b", "atomics fphp asimdhp asimddp"), "neon-dot"),
}
AARCH64_WHEELS = [
    *(f"--platform=manylinux_2_{glibc}_aarch64" for glibc in range(17, 37)),
    *("--platform=manylinux2014_aarch64", "--python-version=3.11"),
    *("--no-deps", "--only-binary=:all:"),
]


def qemu(architecture):
    return shutil.which(f"qemu-{architecture}-static") or shutil.which(f"qemu-{architecture}")


def make_aarch64(folder, image, run):
    """Debian's Python for ARM in `root`, and in `venv` the image's packages as wheels for it."""
    root, packages = folder / "root", folder / "venv/lib/python3.11/site-packages"
    debian = ["--variant=extract", "--arch=arm64", "--include=python3,libstdc++6", "bookworm"]
    run("mmdebstrap", "--quiet", *debian, root)
    run(sys.executable, "-m", "compileall", "-q", root / "usr/lib/python3.11")
    install = [sys.executable, "-m", "pip", "install", "--quiet", f"--target={packages}"]
    run(*install, *AARCH64_WHEELS, "-r", image / "addon/requirements.txt")
    run(*install, "--no-deps", image / "source")
    (folder / "venv/bin").mkdir()
    (folder / "venv/bin/python").symlink_to(root / "usr/bin/python3.11")
    (folder / "venv/pyvenv.cfg").write_text(f"home = {root}/usr/bin\n")


def python_on(name, folder):
    """A script in the venv of `folder`. It is `sys.executable`, so children are emulated too."""
    cpu, root, script = CPUS[name], folder / "root", folder / "venv/bin" / name
    (root / "proc").mkdir(parents=True, exist_ok=True)  # qemu looks for every file in `root` first
    # onnxruntime crashes unless this describes every core that /sys lists.
    cores = (f"processor\t: {n}\n{cpu.cpuinfo}\n\n" for n in range(os.cpu_count()))
    (root / "proc/cpuinfo").write_text("".join(cores))
    python = script.with_name("python").resolve()
    command = [qemu(cpu.architecture), "-cpu", name, "-L", root, "-0", script, python]
    script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    script.chmod(0o755)
    return script
