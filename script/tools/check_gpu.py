"""Every check of the GPU path, in a few minutes: goldens, graphs against eager, and speed.

It writes its own stand-in, so it needs no network, and loads it as the server does. It times the
engine; `bench` measures what a client gets. With --device cpu it runs without graphs.
"""

import argparse
import asyncio
import json
import logging
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from goldens import goldens, signal_to_error_db
from standin import letter_tokenizer, write_without_tokenizer

from wyoming_vibevoice.audio import SAMPLE_RATE
from wyoming_vibevoice.engines.request import Listener, SpeechRequest
from wyoming_vibevoice.engines.vibevoice import VibeVoiceEngine
from wyoming_vibevoice.errors import SpeechError
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.model.backends.torch.backend import TorchBackend
from wyoming_vibevoice.model.loaded import LoadedModel, open_model
from wyoming_vibevoice.model.loading.checkpoint import Checkpoint
from wyoming_vibevoice.model.network.solvers import Sampling
from wyoming_vibevoice.model.network.vibevoice import Network
from wyoming_vibevoice.model.runtime.batch import Batch
from wyoming_vibevoice.model.runtime.generation import Generation
from wyoming_vibevoice.model.runtime.noise import Noise
from wyoming_vibevoice.model.runtime.precision_check import check_precision
from wyoming_vibevoice.model.runtime.reference import reference_loop
from wyoming_vibevoice.model.runtime.stream import FRAME_S
from wyoming_vibevoice.settings import Settings, make_settings
from wyoming_vibevoice.text import Piece

TEXT = "The lights in the kitchen are on now."  # a token a letter: about ten seconds of audio
GRAPH_DB = 60
ROUNDS = 5


def check_goldens(model: LoadedModel, size: str, voices: Path | None) -> bool:
    passed = True
    for golden in goldens(size):
        if not voices:
            print(f"skip  {golden.file} needs Microsoft's {golden.voice}.pt; give --voices")
            continue
        voice = model.read_voice(voices / f"{golden.voice}.pt")
        generation = Generation(0, voice, Noise(model.batch.config, golden.seed))
        sampling = Sampling(golden.steps, golden.cfg, golden.solver)
        tokens = golden.arrays()["token_ids"].tolist()
        audio = np.concatenate(list(reference_loop(model.batch, generation, tokens, sampling)))
        passed &= golden.judge(audio, model.precision)
    return passed


def check_parts(folder: Path, settings: Settings, voice: Voice) -> bool:
    """The self-check's comparison with exact arithmetic. A stand-in needs no layer raised."""
    result = check_precision(open_model(folder, settings), voice.path)
    passed = result.ok and not result.raised
    figures = ", ".join(f"{part} {db:.0f} dB" for part, db in result.parts_db.items())
    print(f"{'ok' if passed else 'FAIL':<5} against exact arithmetic: {figures}")
    return passed


def check_graphs(model: LoadedModel, voice: Voice) -> bool:
    batch, prefix = model.batch, model.read_voice(voice.path)
    samplings = [model.sampling, Sampling(3, 2.5, "sde", 0.75), Sampling(5, 1.0, "ode")]

    def streams() -> list[object]:
        slots, audio = range(min(len(samplings), batch.size)), []
        generations = [Generation(i, prefix, Noise(batch.config, i)) for i in slots]
        for frame in range(12):
            for i, generation in enumerate(generations):
                window = [] if frame % (4 + i) else range(frame + i, frame + 5)
                generation.order_frame(window, samplings[i])
            batch.make(generations)
            audio.append(batch.fetch(generations))
        return audio

    replayed = streams()
    with batch.graphs.bypassed():
        ratio_db = signal_to_error_db(streams(), replayed)
    passed = len(batch.graphs) > 0 and ratio_db >= GRAPH_DB
    verdict = "ok" if passed else "FAIL"
    print(f"{verdict:<5} {len(batch.graphs)} graphs against eager: {min(ratio_db, 999):.0f} dB")
    return passed


def time_plain_loop(model: LoadedModel, folder: Path, voice: Voice) -> float:
    """Microsoft's loop over our network in plain torch: no graphs, no fused kernels."""
    config, backend = model.batch.config, TorchBackend(torch.device(model.device), "bfloat16")
    batch = Batch(Network(config, Checkpoint(folder / "model.safetensors"), backend), 1, 1024)
    prefix, tokens, firsts, speeds = model.read_voice(voice.path), model.tokenizer(TEXT), [], []
    for seed in range(3):
        started, generation = time.perf_counter(), Generation(0, prefix, Noise(config, seed))
        frames = reference_loop(batch, generation, tokens, model.sampling)
        times = [time.perf_counter() - started for _ in frames]
        firsts.append(times[0])
        speeds.append(len(times) * FRAME_S / times[-1])
    first_ms, speed = 1000 * statistics.median(firsts), statistics.median(speeds)
    print(f"      plain bfloat16 loop: first frame {first_ms:.1f} ms; {speed:.1f} times real time")
    return speed


@dataclass
class Reply:
    listener: Listener = field(default_factory=Listener)
    first_s: float = 0.0
    speed: float = 0.0

    async def hear(self, engine: VibeVoiceEngine, voice: Voice, request: SpeechRequest) -> None:
        async def text() -> AsyncIterator[Piece]:
            for word in TEXT.split():
                yield Piece(f" {word}")

        started, samples = time.monotonic(), 0
        async for output in engine.speak(text(), voice, request, self.listener):
            if isinstance(output, np.ndarray):
                now, samples = time.monotonic(), samples + len(output)
                self.listener.playback.add(len(output), now)
                self.first_s = self.first_s or now - started
        self.speed = samples / SAMPLE_RATE / (time.monotonic() - started)


async def check_speed(
    engine: VibeVoiceEngine, voice: Voice, request: SpeechRequest, streams: int, plain: float
) -> None:
    """All begin at one instant. It raises if any fails."""
    replies: list[Reply] = []
    for _ in range(ROUNDS):
        replies += (together := [Reply() for _ in range(streams)])
        await asyncio.gather(*(reply.hear(engine, voice, request) for reply in together))
    p50, p95 = np.percentile([1000 * reply.first_s for reply in replies], [50, 95])
    speed = statistics.median(reply.speed for reply in replies)
    stalled_ms = 1000 * max(reply.listener.playback.stalled_s for reply in replies)
    print(
        f"      {streams} stream(s): first frame {p50:.1f} ms, p95 {p95:.1f} ms; "
        f"each {speed:.1f} times real time, in all {streams * speed / plain:.1f} times the plain "
        f"loop; stalled {stalled_ms:.0f} ms"
    )


async def check(size: str, folder: Path, options: argparse.Namespace) -> bool:
    write_without_tokenizer(size, folder)
    (folder / "tokenizer.json").write_text(json.dumps(letter_tokenizer()))
    counts = options.streams if size == options.sizes[-1] else []
    settings = make_settings(
        {"model": str(folder), "data_dir": str(folder.parent), "device": options.device}
        | {"precision": options.precision, "max_concurrent": max(counts, default=1)}
    )
    engine, started = VibeVoiceEngine(settings, Catalogue.of(settings)), time.monotonic()
    try:
        await engine.load()
        model, voice = engine.model, engine.voices()[0]
        on_gpu = model.device.startswith("cuda")
        print(
            f"The {size} stand-in in {model.precision} on "
            f"{torch.cuda.get_device_name(model.device) if on_gpu else model.device}, "
            f"torch {torch.__version__}, {type(model.backend).__name__}: "
            f"loaded in {time.monotonic() - started:.0f} s, {model.gpu_bytes() / 1e9:.2f} GB "
            f"reserved for {settings.max_concurrent} stream(s)"
        )
        await engine.prepare(voice)
        plain = time_plain_loop(model, folder, voice) if counts else 0.0
        for streams in counts:
            await check_speed(engine, voice, SpeechRequest.of(settings), streams, plain)
    finally:
        await engine.close()  # so that its thread leaves the batch to the checks below
    passed = check_goldens(model, size, folder / "voices" if size == "tiny" else options.voices)
    passed &= check_parts(folder, settings, voice)
    return (not on_gpu or check_graphs(model, voice)) and passed


def main() -> int:
    parser = argparse.ArgumentParser("script/check-gpu", description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--precision", default="auto", choices=["bfloat16", "float16", "float32"])
    parser.add_argument("--sizes", nargs="+", choices=["tiny", "full"], default=["tiny", "full"])
    parser.add_argument("--streams", nargs="*", type=int, default=[1, 8, 64, 256])
    parser.add_argument("--voices", type=Path, help="with en-Mike_man.pt and en-Emma_woman.pt")
    options = parser.parse_args()
    logging.basicConfig(format="%(levelname)s %(message)s")
    with tempfile.TemporaryDirectory() as folder:
        results = [asyncio.run(check(size, Path(folder, size), options)) for size in options.sizes]
    return 0 if all(results) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except SpeechError as error:
        sys.exit(f"error: {error}")
