"""Measure the server's CPU time for a second of a remote's speech, beside a bare relay's.

The remote is a mock on loopback. Each server has a process of its own and default settings, and
they are measured in turns. No text is asked for twice, so every reply is made and stored.
"""

import argparse
import asyncio
import itertools
import multiprocessing
import socket
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from server_process import ServerProcess
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncClient
from wyoming.event import Event, async_read_event, async_write_event
from wyoming.tts import Synthesize

from wyoming_vibevoice.audio import FRAME_SAMPLES, SAMPLE_BYTES, SAMPLE_RATE, to_pcm
from wyoming_vibevoice.cli.terminal import print_table

FORMAT = (SAMPLE_RATE, SAMPLE_BYTES, 1)
CHARS_PER_FRAME = 2
INFO = {"tts": [{"name": "mock", "voices": [{"name": "mock", "languages": ["en-US"]}]}]}
ROOMS = ("kitchen", "bedroom", "garage", "hall", "cellar", "attic", "study")


def speech_frames() -> list[bytes]:
    """A voiced sound in syllables, with the loudness and the peaks of speech."""
    seconds = np.arange(64 * FRAME_SAMPLES) / SAMPLE_RATE
    phase = 2 * np.pi * np.cumsum(140 + 25 * np.sin(2.3 * seconds)) / SAMPLE_RATE
    voiced = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 20))
    syllables = np.sin(12.5 * seconds) ** 2 * (1 + 0.6 * np.sin(3.1 * seconds))
    noise = np.random.default_rng(0).normal(0, 0.0005, len(seconds))
    return [to_pcm(frame) for frame in (0.08 * voiced * syllables + noise).reshape(64, -1)]


async def mock_remote(frames: list[bytes], frame_s: float, reader, writer) -> None:
    with closing(writer), suppress(ConnectionError):  # a request interrupts rendering ahead
        while event := await async_read_event(reader):
            if event.type == "describe":
                await async_write_event(Event("info", INFO), writer)
            elif event.type == "synthesize":
                await async_write_event(AudioStart(*FORMAT).event(), writer)
                count = 1 + len(event.data["text"]) // CHARS_PER_FRAME
                for frame in itertools.islice(itertools.cycle(frames), count):
                    await asyncio.sleep(frame_s)
                    await async_write_event(AudioChunk(*FORMAT, frame).event(), writer)
                await async_write_event(AudioStop().event(), writer)


async def bare_relay(port: int, reader, writer) -> None:
    async def copy(source, sink) -> None:
        with closing(sink):
            while event := await async_read_event(source):
                await async_write_event(event, sink)

    remote_reader, remote_writer = await asyncio.open_connection("127.0.0.1", port)
    await asyncio.gather(copy(reader, remote_writer), copy(remote_reader, writer))


def serve(handler, listening: socket.socket) -> None:
    async def forever() -> None:
        await (await asyncio.start_server(handler, sock=listening)).serve_forever()

    asyncio.run(forever())


def start(handler, stack: ExitStack) -> tuple[int, int]:
    """The process id and the port."""
    with socket.create_server(("127.0.0.1", 0)) as listening:
        process = multiprocessing.Process(target=serve, args=(handler, listening))
        process.start()
        stack.callback(process.kill)
        return process.pid, listening.getsockname()[1]


@dataclass
class Subject:
    name: str
    pid: int
    uri: str
    rounds_ms: list[float] = field(default_factory=list)

    async def cpu_ms_per_s(self, texts: Iterator[str], clients: int) -> float:
        """All of the process's threads count, and the kernel's work for it."""
        process = psutil.Process(self.pid)
        before_s = sum(process.cpu_times()[:2])
        heard_s = await asyncio.gather(*(self._hear(texts) for _ in range(clients)))
        await asyncio.sleep(0.2)  # for the last takes to be stored
        return 1000 * (sum(process.cpu_times()[:2]) - before_s) / sum(heard_s)

    async def _hear(self, texts: Iterator[str]) -> float:
        pcm_bytes = 0
        for text in texts:
            async with AsyncClient.from_uri(self.uri) as client:
                await client.write_event(Synthesize(text).event())
                while (event := await client.read_event()) and event.type != "audio-stop":
                    if event.type == "error":
                        raise SystemExit(f"{self.name} failed: {event.data['text']}")
                    pcm_bytes += len(event.payload or b"")
                if not event:
                    raise SystemExit(f"{self.name} hung up")
        return pcm_bytes / SAMPLE_BYTES / SAMPLE_RATE


def start_server(name: str, checkout: Path, remote_port: int, stack: ExitStack) -> Subject:
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    flags = [f"--data-dir={folder}", f"--remote=mock=tcp://127.0.0.1:{remote_port}"]
    env = {"PYTHONPATH": str(checkout.resolve()), "PYTHONSAFEPATH": "1"}
    server = stack.enter_context(ServerProcess([*flags, "--engine=mock"], env))
    server.wait_until_ready()
    return Subject(name, server.process.pid, server.uri)


async def measure(subjects: list[Subject], options: argparse.Namespace) -> None:
    for turn in range(1 + options.rounds):  # the first warms up
        texts = [
            f"The {ROOMS[number % len(ROOMS)]} light has been on for {number + 2} minutes now. "
            "Would you like me to turn it off and lock the door?"
            for number in range(turn * options.replies, (turn + 1) * options.replies)
        ]
        for subject in subjects:
            cpu_ms = await subject.cpu_ms_per_s(iter(texts), options.clients)
            if turn:
                subject.rounds_ms.append(cpu_ms)


def report(subjects: list[Subject]) -> None:
    def ratio(one: Subject, other: Subject) -> float:
        return statistics.median(np.divide(one.rounds_ms, other.rounds_ms))

    relay, this, *others = subjects
    rows = [("", "CPU for a second of speech", "range", "times the relay")]
    for each in subjects:
        median = f"{statistics.median(each.rounds_ms):.2f} ms"
        spread = f"{min(each.rounds_ms):.2f} to {max(each.rounds_ms):.2f}"
        rows.append((each.name, median, spread, f"{ratio(each, relay):.2f}"))
    print_table(rows)
    for other in others:
        print(f"This checkout takes {ratio(this, other):.2f} of the time of {other.name}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="measure that one too")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--replies", type=int, default=40, help="in each round")
    parser.add_argument("--clients", type=int, default=4, help="that ask at once")
    parser.add_argument("--frame-ms", type=float, default=5, help="the remote's wait for a frame")
    options = parser.parse_args()
    if options.against and not (options.against / "wyoming_vibevoice").is_dir():
        parser.error(f"{options.against} is not a checkout of this project")
    with ExitStack() as stack:
        _, remote = start(partial(mock_remote, speech_frames(), options.frame_ms / 1000), stack)
        pid, port = start(partial(bare_relay, remote), stack)
        subjects = [
            Subject("a bare relay", pid, f"tcp://127.0.0.1:{port}"),
            start_server("this checkout", Path(__file__).parents[2], remote, stack),
        ]
        if options.against:
            subjects.append(start_server(str(options.against), options.against, remote, stack))
        asyncio.run(measure(subjects, options))
        report(subjects)
