"""Measure speed and memory through a Wyoming socket, beside the float32 path."""

import argparse
import asyncio
import json
import logging
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import asdict, dataclass, replace

from wyoming.audio import AudioChunk
from wyoming.client import AsyncClient
from wyoming.tts import Synthesize, SynthesizeVoice

from wyoming_vibevoice.audio import SAMPLE_RATE
from wyoming_vibevoice.audio.playback import Playback
from wyoming_vibevoice.cli.terminal import print_table, start_logging
from wyoming_vibevoice.engines.vibevoice import VibeVoiceEngine
from wyoming_vibevoice.errors import SettingsError, SpeechError
from wyoming_vibevoice.machine import peak_resident_bytes, resident_bytes
from wyoming_vibevoice.server.wyoming.listener import WyomingServer
from wyoming_vibevoice.settings import Address, Settings
from wyoming_vibevoice.speech.speaker import Speaker

TEXT = "Good morning. The front door is locked and the kitchen lights are off."


@dataclass(frozen=True)
class Result:
    path: str
    first_audio_ms: float
    real_time_factor: float
    stalled_ms: float
    load_s: float
    loading_peak_mb: float
    resident_mb: float
    stage_ms_per_frame: dict[str, float]


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rounds", type=int, default=5, help="replies on each path (default: 5)")
    parser.add_argument("--json", action="store_true", help="print JSON in place of a table")


async def run(settings: Settings, options: argparse.Namespace) -> int:
    if options.rounds < 1:
        raise SettingsError(f"--rounds must be at least 1 (got {options.rounds})")
    if settings.engine == "auto":  # a stand-in's figures would mislead
        settings = replace(settings, engine="vibevoice")
    results = [await _in_fresh_process(settings, options.rounds)]
    if settings.engine == "vibevoice" and not results[0].path.endswith("float32"):
        device = results[0].path.split()[0]
        baseline = replace(settings, device=device, precision="float32")
        results.append(await _in_fresh_process(baseline, options.rounds))
    if options.json:
        print(json.dumps([asdict(result) for result in results], indent=2))
    else:
        print(f"{settings.threads} thread(s), {settings.steps} steps, median of {options.rounds}")
        _print(results)
    return 0


def _print(results: list[Result]) -> None:
    rows: dict[str, Callable[[Result], str]] = {
        "": lambda r: r.path,
        "first audio": lambda r: f"{r.first_audio_ms:.0f} ms",
        "real-time factor": lambda r: f"{r.real_time_factor:.2f}",
        "speed-up": lambda r: f"{results[-1].real_time_factor / r.real_time_factor:.1f}x",
        "stalled": lambda r: f"{r.stalled_ms:.0f} ms",
        "time to load": lambda r: f"{r.load_s:.1f} s",
        "peak while loading": lambda r: f"{r.loading_peak_mb:.0f} MB",
        "resident afterwards": lambda r: f"{r.resident_mb:.0f} MB",
    }
    table = [(name, *map(cell, results)) for name, cell in rows.items()]
    for stage in results[0].stage_ms_per_frame:
        table.append(
            (f"{stage}, a frame", *(f"{r.stage_ms_per_frame[stage]:.1f} ms" for r in results))
        )
    print_table(table)


async def _in_fresh_process(settings: Settings, rounds: int) -> Result:
    """Memory figures mean something only in a process that has done nothing else."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return await asyncio.wrap_future(pool.submit(_measure_here, settings, rounds))
        except BrokenProcessPool:
            raise SpeechError(
                f"the run with --precision {settings.precision} died, most likely out of memory"
            ) from None


def _measure_here(settings: Settings, rounds: int) -> Result:
    start_logging(logging.INFO)
    return asyncio.run(_measure(settings, rounds))


async def _measure(settings: Settings, rounds: int) -> Result:
    started = time.perf_counter()
    async with (
        Speaker(settings) as speaker,
        WyomingServer(speaker, Address("127.0.0.1", 0)) as server,
    ):
        engine = await speaker.roster.wait_for_engine()
        load_s, loading_peak = time.perf_counter() - started, peak_resident_bytes()
        _, voice = await speaker.casting.cast(engine)
        replies = [await _time_reply(server.uri, voice.name) for _ in range(rounds)]
        first_audio_s, factor, stalled_s = map(statistics.median, zip(*replies, strict=True))
        path, stages = engine.name, {}
        if isinstance(engine, VibeVoiceEngine):
            path, clock = f"{engine.model.device} {engine.model.precision}", engine.model.clock
            stages = {name: 1000 * total / clock.frames for name, total in clock.seconds.items()}
        return Result(
            path=path,
            first_audio_ms=1000 * first_audio_s,
            real_time_factor=factor,
            stalled_ms=1000 * stalled_s,
            load_s=load_s,
            loading_peak_mb=loading_peak / 1e6,
            resident_mb=resident_bytes() / 1e6,
            stage_ms_per_frame=stages,
        )


async def _time_reply(uri: str, voice: str) -> tuple[float, float, float]:
    """Seconds to first audio, seconds for each second of audio, and seconds stalled."""
    playback, arrivals, samples = Playback(), [], 0
    started = time.perf_counter()
    async with AsyncClient.from_uri(uri) as client:
        await client.write_event(Synthesize(TEXT, SynthesizeVoice(voice)).event())
        while (event := await client.read_event()) is None or event.type != "audio-stop":
            if event is None or event.type == "error":
                raise SpeechError(event.data["text"] if event else "the server hung up")
            if event.type == "audio-chunk":
                count = AudioChunk.from_event(event).samples
                arrivals.append(time.perf_counter() - started)
                playback.add(count, arrivals[-1])
                samples += count
    return arrivals[0], (time.perf_counter() - started) * SAMPLE_RATE / samples, playback.stalled_s
