"""Time the speech layer through a Wyoming socket: a cached phrase, and slowed engines.

The engine is VibeVoice on the tiny stand-in, made to wait after each frame. Piper is its fallback.
"""

import argparse
import asyncio
import logging
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from unittest.mock import patch

import numpy as np
from server_process import ServerProcess
from standin import write_standin
from wyoming.audio import AudioChunk
from wyoming.client import AsyncClient
from wyoming.event import Event

from wyoming_vibevoice.audio.playback import Playback
from wyoming_vibevoice.engines.piper_files import PiperFiles
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.files.download import fetch
from wyoming_vibevoice.model.runtime.batch import Batch
from wyoming_vibevoice.model.runtime.stream import FRAME_S
from wyoming_vibevoice.server.wyoming.listener import WyomingServer
from wyoming_vibevoice.settings import Address, make_settings
from wyoming_vibevoice.speech.service import SpeechService

PHRASE = "Turned on the kitchen lights."
TEXT = (
    "Good morning, the front door is locked. Rain is expected this afternoon, so take an umbrella "
    "when you leave. The washing machine has finished. The battery in the smoke alarm is running "
    "low and should be replaced soon."
)
SLOWED = [  # the factor, --engine, --pacing
    (1.3, "vibevoice", False),
    (1.3, "vibevoice", True),
    (4, "vibevoice", True),
    (4, "auto", True),
]


@dataclass
class Heard:
    first_s: float = 0.0
    gaps_inside: list[float] = field(default_factory=list)
    gaps_between: list[float] = field(default_factory=list)


async def hear(uri: str, text: str) -> Heard:
    """Asks as Home Assistant does. A progress event marks the end of a sentence."""
    heard, playback, between = Heard(), Playback(), False
    async with AsyncClient.from_uri(uri) as client:
        asked_at = time.perf_counter()
        await client.write_event(Event("synthesize-start", {"context": {"progress": True}}))
        for kind in ("synthesize-chunk", "synthesize"):
            await client.write_event(Event(kind, {"text": text}))
        await client.write_event(Event("synthesize-stop"))
        while (event := await client.read_event()).type != "synthesize-stopped":
            if event.type == "error":
                raise SystemExit(event.data["text"])
            between |= event.type == "synthesize-progress"
            if event.type == "audio-chunk":
                now, before = time.perf_counter(), playback.stalled_s
                heard.first_s = heard.first_s or now - asked_at
                playback.add(AudioChunk.from_event(event).samples, now)
                if gap_s := playback.stalled_s - before:
                    (heard.gaps_between if between else heard.gaps_inside).append(gap_s)
                between = False
    return heard


async def cached(model: Path, data: Path) -> None:
    with ServerProcess([f"--model={model}", f"--data-dir={data}", "--no-render-ahead"]) as server:
        server.wait_until_ready()
        made = await hear(server.uri, PHRASE)
        times = []
        for _ in range(200):
            await asyncio.sleep(0.02)
            times.append(1000 * (await hear(server.uri, PHRASE)).first_s)
    p50, p95, most = np.percentile(times, [50, 95, 100])
    print(f"first audio: made {1000 * made.first_s:.0f} ms; ", end="")
    print(f"cached {p50:.1f} ms, p95 {p95:.1f} ms, at most {most:.1f} ms of 200")


async def slowed(model: Path, data: Path, factor: float, engine: str, pacing: bool) -> None:
    make = Batch.make

    def slowly(batch: Batch, generations: list) -> None:
        until = time.monotonic() + factor * FRAME_S
        make(batch, generations)
        time.sleep(max(0, until - time.monotonic()))

    values = {"model": str(model), "data_dir": str(data), "engine": engine, "pacing": pacing}
    with patch.object(Batch, "make", slowly):
        async with (
            SpeechService(make_settings(values | {"cache": False})) as service,
            WyomingServer(service, Address("127.0.0.1", 0)) as server,
        ):
            await service.pool.wait_for_engine()
            heard = await hear(server.uri, TEXT if factor < 2 else TEXT[:108])
            measured = service.pool.states[0].factor_alone
    print(
        f"RTF {factor} (measured {measured:.2f}), --engine {engine}, pacing {pacing}: "
        f"first audio {heard.first_s:.2f} s; "
        f"{len(heard.gaps_inside)} gaps inside sentences, {sum(heard.gaps_inside):.2f} s; "
        f"{len(heard.gaps_between)} between, {sum(heard.gaps_between):.2f} s"
    )


async def main() -> None:
    parser = argparse.ArgumentParser("script/bench-speech", description=__doc__)
    parser.add_argument(
        "--data-dir", type=Path, help="one that has Piper's voice; else it is fetched"
    )
    options = parser.parse_args()
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        model, data = Path(folder) / "model", options.data_dir or Path(folder) / "data"
        write_standin("tiny", model)
        catalogue = Catalogue(data, model)
        default = catalogue.entries["piper"]["default_voice"]
        await fetch(next(v for v in PiperFiles(catalogue).voices() if v.name == default).downloads)
        await cached(model, Path(folder) / "empty")
        for case in SLOWED:
            await slowed(model, data, *case)


if __name__ == "__main__":
    asyncio.run(main())
