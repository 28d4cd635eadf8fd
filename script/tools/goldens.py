"""What Microsoft's implementation computed from the stand-in models, and how close audio is."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

FOLDER = Path(__file__).parents[2] / "tests" / "data" / "golden"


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
