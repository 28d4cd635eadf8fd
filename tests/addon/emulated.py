"""The image's Python on other processors, through qemu-user and without binfmt_misc."""

import shlex
import shutil
import sys
from typing import NamedTuple


class Cpu(NamedTuple):
    architecture: str
    flags: str  # its line in /proc/cpuinfo, where qemu would show the host's
    kernels: str


_A72 = "Features\t: fp asimd evtstrm crc32 cpuid"
CPUS = {
    # Long the default of Proxmox. It has nothing newer than SSE3.
    "kvm64": Cpu("x86_64", "flags\t\t: fpu cmov mmx fxsr sse sse2 lm pni cx16 hypervisor", "sse2"),
    "cortex-a72": Cpu("aarch64", _A72, "neon"),  # Raspberry Pi 4
    "cortex-a76": Cpu("aarch64", f"{_A72} atomics fphp asimdhp asimdrdm asimddp", "neon-dot"),  # 5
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
    (root / "proc/cpuinfo").write_text(f"processor\t: 0\n{cpu.flags}\n\n")
    python = script.with_name("python").resolve()
    command = [qemu(cpu.architecture), "-cpu", name, "-L", root, "-0", script, python]
    script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    script.chmod(0o755)
    return script
