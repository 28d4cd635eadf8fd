"""Time many Wyoming clients against a server on one core whose model is a 5 ms wait a step.

It fails unless every stream stays in real time and a burst's first audio is in time.
Flags that it does not know go to the server.
"""

import argparse
import asyncio
import itertools
import os
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import psutil
from server_process import ServerProcess
from standin import write_standin
from wyoming.audio import AudioChunk
from wyoming.client import AsyncClient
from wyoming.event import Event

from wyoming_vibevoice.audio.playback import Playback

SENTENCE = "The front door is locked and the kitchen lights are off. "
LONG_SENTENCES = 10  # about 20 s
RAMP_S = 2.0  # over which the long replies are asked for
FIRST_AUDIO_MS = 200
STALL_MS = 50  # in all of one reply; a speaker's own buffer hides less than this

_numbers = itertools.count(1)  # so that no two replies share their synthesis


@dataclass
class Heard:
    first_ms: float = 0.0
    first_cpu_s: float = 0.0  # the server's clock at that moment
    audio_s: float = 0.0
    playback: Playback = field(default_factory=Playback)


class Clients:
    def __init__(self, server: ServerProcess) -> None:
        self._uri, self._process = server.uri, psutil.Process(server.process.pid)

    def cpu_s(self) -> float:
        return sum(self._process.cpu_times()[:2])

    async def hear(self, sentences: int, at: float) -> Heard:
        """Connects and asks as Home Assistant does. The time to first audio counts from `at`."""
        heard, text = Heard(), f"Room {next(_numbers)}: {SENTENCE * sentences}".strip()
        await asyncio.sleep(at - time.monotonic())
        async with AsyncClient.from_uri(self._uri) as client:
            await client.write_event(Event("synthesize-start"))
            for kind in ("synthesize-chunk", "synthesize"):
                await client.write_event(Event(kind, {"text": text}))
            await client.write_event(Event("synthesize-stop"))
            while (event := await client.read_event()) and event.type != "error":
                if event.type == "synthesize-stopped":
                    return heard
                if AudioChunk.is_type(event.type):
                    chunk, now = AudioChunk.from_event(event), time.monotonic()
                    if not heard.audio_s:
                        heard.first_ms, heard.first_cpu_s = 1000 * (now - at), self.cpu_s()
                    heard.audio_s += chunk.seconds
                    heard.playback.add(chunk.samples, now, chunk.rate)
        raise SystemExit(f"a reply failed: {event.data if event else 'the server hung up'}")

    async def together(self, count: int, sentences: int, ramp_s: float) -> list[Heard]:
        times = time.monotonic() + np.linspace(0, ramp_s, count, endpoint=False)
        return await asyncio.gather(*(self.hear(sentences, at) for at in times.tolist()))


def stalls(replies: list[Heard]) -> tuple[int, str]:
    stalls_ms = [1000 * reply.playback.stalled_s for reply in replies]
    count = sum(ms > STALL_MS for ms in stalls_ms)
    return count, f"{count} stalled for over {STALL_MS} ms (at most {max(stalls_ms):.0f} ms)"


async def sustained(clients: Clients, count: int) -> bool:
    started, cpu_s = time.monotonic(), clients.cpu_s()
    replies = await clients.together(count, LONG_SENTENCES, RAMP_S)
    wall_s, cpu_s = time.monotonic() - started, clients.cpu_s() - cpu_s
    audio_s, (stalled, words) = sum(reply.audio_s for reply in replies), stalls(replies)
    print(
        f"{'FAIL' if stalled else 'ok':<5} {count} streams of {audio_s / count:.0f} s, "
        f"done in {wall_s:.1f} s: {words}\n      {1000 * cpu_s / audio_s:.2f} ms of the server's "
        f"CPU for a second of speech, so one core has time for {audio_s / cpu_s:.0f} streams"
    )
    return not stalled


async def bursts(clients: Clients, count: int, rounds: int) -> bool:
    replies, cpu_ms = [], []
    for _ in range(rounds):
        await asyncio.sleep(0.2)
        cpu_s = clients.cpu_s()
        replies += (burst := await clients.together(count, 2, ramp_s=0))
        cpu_ms += [1000 * (reply.first_cpu_s - cpu_s) for reply in burst]
    p50, p95 = np.percentile([reply.first_ms for reply in replies], [50, 95])
    print(
        f"{'FAIL' if p95 > FIRST_AUDIO_MS else 'ok':<5} {count} requests at one instant, {rounds} "
        f"times: first audio after {p50:.0f} ms, p95 {p95:.0f} ms; {stalls(replies)[1]}\n"
        f"      the server had used {np.percentile(cpu_ms, 95):.0f} ms of CPU by then (p95)"
    )
    return bool(p95 <= FIRST_AUDIO_MS)


async def measure(clients: Clients, options: argparse.Namespace) -> bool:
    alone = [(await clients.together(1, 1, 0))[0].first_ms for _ in range(11)]
    print(f"      alone: first audio after {np.median(alone):.1f} ms")
    in_time = not options.burst or await bursts(clients, options.burst, options.rounds)
    return (not options.streams or await sustained(clients, options.streams)) and in_time


def main() -> int:
    parser = argparse.ArgumentParser("script/bench-load", description=__doc__, allow_abbrev=False)
    parser.add_argument("--streams", type=int, default=256, help="long replies; default: 256")
    parser.add_argument("--burst", type=int, default=128, help="short replies; default: 128")
    parser.add_argument("--rounds", type=int, default=5, help="of the burst; default: 5")
    tools = Path(__file__).resolve().parent
    parser.add_argument("--checkout", default=tools.parents[1], help="whose server is timed")
    options, server_flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        write_standin("tiny", model := Path(folder) / "model")
        flags = [f"--data-dir={folder}", f"--model={model}", "--engine=vibevoice", "--device=cpu"]
        flags += ["--precision=float32", "--threads=1", "--no-cache", "--no-render-ahead"]
        flags += [f"--max-concurrent={max(options.streams, options.burst)}", *server_flags]
        env, program = {"PYTHONPATH": str(options.checkout)}, [str(tools / "waiting_model.py")]
        with ServerProcess(flags, env, program) as server:
            server.wait_until_ready()
            if hasattr(os, "sched_setaffinity"):
                cores = os.sched_getaffinity(0)
                os.sched_setaffinity(0, cores - os.sched_getaffinity(server.process.pid) or cores)
            return 0 if asyncio.run(measure(Clients(server), options)) else 1


if __name__ == "__main__":
    sys.exit(main())
