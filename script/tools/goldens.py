"""What Microsoft's implementation computed from the stand-in models, and how close audio is."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wyoming_vibevoice.audio import FRAME_SAMPLES

FOLDER = Path(__file__).parents[2] / "tests" / "data" / "golden"
# The least signal-to-error ratio in dB, and by how many frames the length may differ.
LIMITS = {
    "float32": (60, 0),
    "bfloat16": (20, 1),
    "float16": (20, 1),
    "int8": (27, 0),
    "int4": (6, 1),
}


@dataclass(frozen=True)
class Golden:
    file: str
    model: str
    voice: str
    text: str
    seed: int
    steps: int
    cfg: float
    solver: str
    frames: int

    def arrays(self) -> dict[str, Any]:
        with np.load(FOLDER / self.file) as arrays:
            return dict(arrays)

    def judge(self, got: Any, precision: str) -> bool:
        """Print how close the audio is, and say whether that is close enough."""
        wanted = self.arrays()["audio"]
        shared = min(len(wanted), len(got))
        ratio_db = signal_to_error_db(wanted[:shared], got[:shared])
        frames = len(got) / FRAME_SAMPLES
        least_db, spare_frames = LIMITS[precision]
        passed = ratio_db >= least_db and abs(frames - self.frames) <= spare_frames
        print(
            f"{'ok' if passed else 'FAIL':<5} {self.file:<26} {precision:<8} {ratio_db:5.1f} dB, "
            f"{frames:g} of {self.frames} frames",
            flush=True,
        )
        return passed

    def say_arguments(self) -> list[str]:
        flags = ("voice", "seed", "steps", "cfg", "solver")
        return ["say", "--raw", self.text, *(f"--{flag}={getattr(self, flag)}" for flag in flags)]


def goldens(model: str) -> list[Golden]:
    cases = json.loads((FOLDER / "index.json").read_text(encoding="utf-8"))
    return [Golden(**case) for case in cases if case["model"] == model]


def signal_to_error_db(wanted: Any, got: Any) -> float:
    wanted, got = np.asarray(wanted, np.float64), np.asarray(got, np.float64)
    if wanted.shape != got.shape:
        raise ValueError(f"shape {got.shape} is not {wanted.shape}")
    return float(10 * np.log10(np.sum(wanted**2) / max(np.sum((wanted - got) ** 2), 1e-30)))
