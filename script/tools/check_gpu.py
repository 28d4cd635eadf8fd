"""Every check of the GPU path, in a few minutes: goldens, graphs against eager, and speed.

It needs this repository, torch, numpy and safetensors, and no network. So it writes its own
stand-in, and times the model's thread alone; `bench` measures what a client gets.
With --device cpu it checks the same fixed-shape step, with a recording in place of a graph.
"""

import argparse
import json
import statistics
import sys
import tempfile
import threading
import time
import zlib
from pathlib import Path

import numpy as np
import torch
from goldens import goldens, signal_to_error_db
from recorded_graph import recorded_capture
from standin import write_without_tokenizer

from wyoming_vibevoice.errors import SpeechError
from wyoming_vibevoice.model.backends.torch.backend import TorchBackend
from wyoming_vibevoice.model.backends.torch.devices import best_precision, find_device
from wyoming_vibevoice.model.loading.checkpoint import Checkpoint
from wyoming_vibevoice.model.loading.voice import VoicePrefix, read_prefix
from wyoming_vibevoice.model.network.config import sizes
from wyoming_vibevoice.model.network.solvers import Sampling
from wyoming_vibevoice.model.network.vibevoice import Network
from wyoming_vibevoice.model.runtime.batch import Batch
from wyoming_vibevoice.model.runtime.generation import Generation
from wyoming_vibevoice.model.runtime.noise import Noise
from wyoming_vibevoice.model.runtime.reference import reference_loop
from wyoming_vibevoice.model.runtime.runner import Delivery, PassageEnd, Runner
from wyoming_vibevoice.model.runtime.stream import FRAME_S, Stream
from wyoming_vibevoice.model.runtime.warmup import ready_batch
from wyoming_vibevoice.text import Piece

SAMPLING = Sampling(steps=5, cfg=1.5, solver="ode")
WORDS = 30  # a token each: eight seconds of audio
GRAPH_DB = 60


class Checks:
    def __init__(self, size: str, folder: Path, device: torch.device, precision: str) -> None:
        write_without_tokenizer(size, folder)
        self.size, self.voices = size, folder / "voices"
        config = sizes(json.loads((folder / "config.json").read_text()))
        checkpoint = Checkpoint(folder / "model.safetensors")
        self.network = Network(config, checkpoint, TorchBackend(device, precision))
        self.voice = self.read_voice(min(self.voices.iterdir()))

    def read_voice(self, path: Path) -> VoicePrefix:
        return read_prefix(path, self.network.config, self.network.backend.array)

    def batch(self, size: int) -> Batch:
        capture = self.network.backend.graph_capture() or recorded_capture
        return ready_batch(self.network, size, SAMPLING, capture)

    def goldens(self, real_voices: Path | None) -> bool:
        batch, passed = self.batch(1), True
        for golden in goldens(self.size):
            folder = self.voices if self.size == "tiny" else real_voices
            if not folder:
                print(f"skip  {golden.file} needs Microsoft's {golden.voice}.pt; give --voices")
                continue
            voice = self.read_voice(folder / f"{golden.voice}.pt")
            generation = Generation(0, voice, Noise(batch.config, golden.seed))
            sampling = Sampling(golden.steps, golden.cfg, golden.solver)
            tokens = golden.arrays()["token_ids"].tolist()
            audio = np.concatenate(list(reference_loop(batch, generation, tokens, sampling)))
            passed &= golden.judge(audio, self.network.backend.precision)
        return passed

    def graphs(self) -> bool:
        batch = self.batch(4)
        replayed = self._three_streams(batch)
        with batch.graphs.bypassed():
            ratio_db = signal_to_error_db(self._three_streams(batch), replayed)
        passed = len(batch.graphs) > 0 and ratio_db >= GRAPH_DB
        verdict = "ok" if passed else "FAIL"
        print(f"{verdict:<5} {len(batch.graphs)} graphs against eager: {ratio_db:.0f} dB")
        return passed

    def speed(self, streams: int) -> bool:
        batch = self.batch(streams)
        if batch.size < streams or not len(batch.graphs):
            print(f"FAIL  {streams} stream(s): {batch.size} slots and {len(batch.graphs)} graphs")
            return False
        runner = Runner(batch)
        replies = [reply for _ in range(3) for reply in self._speak_at_once(runner, batch.size)]
        runner.stop()
        if failure := next((reply.failure for reply in replies if reply.failure), None):
            print(f"FAIL  {streams} stream(s): {failure}")
            return False
        p50, p95 = np.percentile([1000 * reply.times[0] for reply in replies], [50, 95])
        speed = statistics.median(len(r.times) * FRAME_S / r.times[-1] for r in replies)
        stalled_s = max(reply.stream.playback.stalled_s for reply in replies)
        print(
            f"      {batch.size} stream(s): first audio {p50:.0f} ms, p95 {p95:.0f} ms; "
            f"{speed:.1f} times real time; stalled {1000 * stalled_s:.0f} ms; {self._memory()}"
        )
        return True

    def _three_streams(self, batch: Batch) -> list[object]:
        samplings = [SAMPLING, Sampling(3, 2.5, "sde"), Sampling(5, 1.0, "ode")]
        generations = [Generation(i, self.voice, Noise(batch.config, i)) for i in range(3)]
        audio: list[object] = []
        for frame in range(12):
            for i, generation in enumerate(generations):
                window = [] if frame % (4 + i) else range(frame + i, frame + 5)
                generation.order_frame(window, samplings[i])
            batch.make(generations)
            audio += batch.fetch(generations)
        return audio

    def _speak_at_once(self, runner: Runner, count: int) -> list["Reply"]:
        replies = [Reply(self.voice, Noise(self.network.config, seed)) for seed in range(count)]
        with runner.editing():
            for reply in replies:
                reply.started = time.perf_counter()
                runner.add(reply.stream, reply.hear)
        for reply in replies:
            reply.done.wait()
        return replies

    def _memory(self) -> str:
        device = torch.device(self.network.backend.device)
        if device.type != "cuda":
            return "no GPU"
        free, total = torch.cuda.mem_get_info(device)
        return f"{(total - free) / 1e9:.2f} GB of the GPU in use"


class Reply:
    def __init__(self, voice: VoicePrefix, noise: Noise) -> None:
        self.stream = Stream(_a_token_a_word, voice, SAMPLING, noise)
        for word in range(WORDS):
            self.stream.add_text(Piece(f" word{word}"), time.monotonic())
        self.stream.end_text()
        self.started, self.times = 0.0, list[float]()
        self.failure: Exception | None = None
        self.done = threading.Event()

    def hear(self, delivery: Delivery) -> None:
        if isinstance(delivery, np.ndarray):
            self.times.append(time.perf_counter() - self.started)
            self.stream.note_read(delivery)
        elif not isinstance(delivery, PassageEnd):
            self.failure = delivery
            self.done.set()


def _a_token_a_word(text: str) -> list[int]:
    return [zlib.crc32(word.encode()) % 50_000 for word in text.split()]


def main() -> int:
    parser = argparse.ArgumentParser("script/check-gpu", description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--precision", choices=["bfloat16", "float16", "float32"])
    parser.add_argument("--sizes", nargs="+", choices=["tiny", "full"], default=["tiny", "full"])
    parser.add_argument("--streams", nargs="+", type=int, help="1 8 32 128; on a CPU, 1")
    parser.add_argument("--voices", type=Path, help="with en-Mike_man.pt and en-Emma_woman.pt")
    options = parser.parse_args()
    device = find_device(options.device)
    precision = options.precision or (
        "bfloat16" if device.type == "cpu" else best_precision(device)
    )
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device
    counts = options.streams or ([1] if device.type == "cpu" else [1, 8, 32, 128])
    results = []
    for size in options.sizes:
        print(f"The {size} stand-in in {precision} on {name}, torch {torch.__version__}")
        with tempfile.TemporaryDirectory() as folder:
            checks = Checks(size, Path(folder), device, precision)
            results += [checks.goldens(options.voices), checks.graphs()]
            for streams in counts if size == options.sizes[-1] else ():
                torch.cuda.empty_cache()
                results.append(checks.speed(streams))
    return 0 if all(results) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except SpeechError as error:
        sys.exit(f"error: {error}")
