"""Time the audio chain. Given Piper voices, also measure how even their loudness comes out."""

import argparse
import json
import statistics
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyloudnorm
import soxr

from wyoming_vibevoice.audio import FRAME_SAMPLES, SAMPLE_RATE, Samples
from wyoming_vibevoice.audio.chain import Chain
from wyoming_vibevoice.audio.leveler import REFERENCE_LUFS, Leveler
from wyoming_vibevoice.audio.loudness import loudness
from wyoming_vibevoice.cli.terminal import print_table
from wyoming_vibevoice.settings import Sound

SOUNDS = {
    "defaults": Sound(),
    "--compress": Sound(compress=True),
    "--sample-rate 16000": Sound(sample_rate=16_000),
    "--sample-rate 48000": Sound(sample_rate=48_000),
    "--speed 0.75": Sound(speed=0.75),
    "--speed 1.5": Sound(speed=1.5),
    "--crossfade-ms 100 --sentence-gap-ms 0": Sound(crossfade_ms=100, sentence_gap_ms=0),
}
SENTENCES = [
    "The garage door has been open since half past six.",
    "It is nineteen degrees in the bedroom at the moment.",
    "Somebody is at the front door with a parcel.",
    "I have added milk, eggs and bread to your shopping list.",
    "Five lights are still on, and the kitchen window is not shut.",
    "Would you like me to start the dishwasher now?",
]
LEVELS_DB = (-12, 0, 12)


def piper_speech(model: Path, sentences: list[str]) -> list[Samples]:
    """With Piper's noise turned off, so that every run gives the same audio."""
    import onnxruntime
    from piper import PiperConfig, PiperVoice, SynthesisConfig

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    config = PiperConfig.from_dict(json.loads(Path(f"{model}.json").read_bytes()))
    voice = PiperVoice(session=onnxruntime.InferenceSession(model, options), config=config)
    plain = SynthesisConfig(noise_scale=0, noise_w_scale=0, normalize_audio=False)
    takes = (next(iter(voice.synthesize(text, plain))).audio_float_array for text in sentences)
    return [soxr.resample(take, config.sample_rate, SAMPLE_RATE) for take in takes]


def heard_lufs(samples: Samples, expected_lufs: float | None, sound: Sound) -> float:
    chain = Chain(sound)
    heard = np.concatenate([chain.push(Leveler(expected_lufs).push(samples)), chain.flush()])
    return pyloudnorm.Meter(sound.sample_rate).integrated_loudness(heard)


def timing_row(name: str, new_stage, rate: int) -> tuple[str, ...]:
    frames = np.random.default_rng(0).normal(0, 0.05, (20, FRAME_SAMPLES)).astype(np.float32)
    first_s, frame_s, out_s = [], [], []
    for _ in range(30):
        start = time.perf_counter()
        stage = new_stage()
        first = stage.push(frames[0])
        first_s.append(time.perf_counter() - start)
        out_s.append(len(first) / rate)
        start = time.perf_counter()
        for frame in frames[1:]:
            stage.push(frame)
        frame_s.append((time.perf_counter() - start) / len(frames[1:]))
    first, frame, out = (1000 * statistics.median(times) for times in (first_s, frame_s, out_s))
    return name, f"{first:.2f} ms", f"{out:.0f} ms", f"{frame:.2f} ms"


def timing_rows() -> list[tuple[str, ...]]:
    return [
        ("", "added to first audio", "audio out of the first frame", "each later frame"),
        timing_row("leveler", lambda: Leveler(REFERENCE_LUFS), SAMPLE_RATE),
        *(timing_row(name, partial(Chain, s), s.sample_rate) for name, s in SOUNDS.items()),
    ]


def loudness_rows(models: list[Path]) -> list[tuple[str, ...]]:
    speech = [piper_speech(model, SENTENCES) for model in models]
    voices = [[take * 10 ** (db / 20) for take in takes] for takes in speech for db in LEVELS_DB]
    wholes = [[np.concatenate(takes)] for takes in voices]
    cases = {
        "a sentence, first use": (voices, lambda takes, take: None),
        "a sentence, voice known": (voices, lambda takes, take: loudness(np.concatenate(takes))),
        "a sentence, itself measured": (voices, lambda takes, take: loudness(take)),
        "all sentences, first use": (wholes, lambda takes, take: None),
        "all sentences, voice known": (wholes, lambda takes, take: loudness(take)),
    }
    rows = [("", "lowest", "highest", "spread across voices: mean", "worst")]
    for name, (group, expect) in cases.items():
        lufs = np.array([[heard_lufs(t, expect(ts, t), Sound()) for t in ts] for ts in group])
        spread = np.ptp(lufs, axis=0)
        levels = (f"{level:.1f} LUFS" for level in (lufs.min(), lufs.max()))
        rows.append((name, *levels, f"{spread.mean():.2f} LU", f"{spread.max():.2f} LU"))
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voices", nargs="*", type=Path, metavar="VOICE.onnx")
    models = parser.parse_args().voices
    print_table(timing_rows())
    if models:
        print()
        print_table(loudness_rows(models))
