"""Compare `say --raw` on a stand-in model with what Microsoft's implementation computed.

The full goldens need Microsoft's en-Mike_man.pt and en-Emma_woman.pt in the model's voices/.
Other flags, such as --device, go to `say`.
"""

import argparse
import subprocess
import sys
import tempfile
import wave
from pathlib import Path

import numpy as np
from goldens import LIMITS, Golden, goldens


def check(golden: Golden, precision: str, flags: list[str]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "out.wav"
        command = [*golden.say_arguments(), "--precision", precision, "-o", str(out), *flags]
        said = subprocess.run(
            [sys.executable, "-m", "wyoming_vibevoice", *command], capture_output=True, text=True
        )
        if said.returncode:
            sys.exit(said.stderr)
        with wave.open(str(out)) as file:
            got = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768
    return golden.judge(got, precision)


def main() -> int:
    parser = argparse.ArgumentParser("script/check-goldens", description=__doc__)
    parser.add_argument("size", choices=["tiny", "full"])
    parser.add_argument("folder", help="written by script/standin")
    parser.add_argument("--precision", choices=LIMITS, nargs="+", default=["float32", "int8"])
    options, flags = parser.parse_known_args()
    results = [
        check(golden, precision, ["--model", options.folder, *flags])
        for precision in options.precision
        for golden in goldens(options.size)
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
