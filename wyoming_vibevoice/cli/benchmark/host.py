"""Our own server, in a fresh process: its memory then means something, and clients cost it none."""

import asyncio
import logging
import multiprocessing
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from typing import TypeVar

from wyoming_vibevoice.cli.terminal import start_logging
from wyoming_vibevoice.engines import Engine
from wyoming_vibevoice.engines.vibevoice import VibeVoiceEngine
from wyoming_vibevoice.errors import SpeechError
from wyoming_vibevoice.machine import peak_resident_bytes, resident_bytes, tune_memory_for_serving
from wyoming_vibevoice.model.loaded import LoadedModel
from wyoming_vibevoice.model.runtime.bandwidth import floor_factor
from wyoming_vibevoice.server.wyoming.listener import WyomingServer
from wyoming_vibevoice.settings import Address, Settings
from wyoming_vibevoice.speech.reply import Reply
from wyoming_vibevoice.speech.service import SpeechService

_IDLE_S = 2.0

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Started:
    name: str
    uri: str
    voice: str
    ready_s: float
    loading_peak_mb: float


class Host:
    def __init__(self, pipe: Connection, precision: str) -> None:
        self._pipe, self._precision = pipe, precision

    async def ask(self, method: Callable[..., Awaitable[Answer]], *arguments: object) -> Answer:
        """Call a method of `Hosted` over there."""
        try:
            self._pipe.send((method, arguments))
            answer: Answer | SpeechError = await asyncio.to_thread(self._pipe.recv)
        except (EOFError, OSError):
            raise SpeechError(
                f"the server with --precision {self._precision} died, most likely out of memory"
            ) from None
        if isinstance(answer, SpeechError):
            raise answer
        return answer


@asynccontextmanager
async def own_server(settings: Settings) -> AsyncIterator[tuple[Host, Started]]:
    context = multiprocessing.get_context("spawn")
    near, far = context.Pipe()
    process = context.Process(target=_host, args=(settings, far), daemon=True)
    launched_at = time.time()
    process.start()
    far.close()
    try:
        host = Host(near, settings.precision)
        yield host, await host.ask(Hosted.start, launched_at)
    finally:
        process.kill()
        await asyncio.to_thread(process.join)


def _host(settings: Settings, pipe: Connection) -> None:
    start_logging(logging.INFO)
    logging.getLogger(Reply.__module__).setLevel(logging.WARNING)
    tune_memory_for_serving()
    with suppress(EOFError, KeyboardInterrupt):
        asyncio.run(_obey(settings, pipe))


async def _obey(settings: Settings, pipe: Connection) -> None:
    async with (
        SpeechService(settings) as service,
        WyomingServer(service, Address("127.0.0.1", 0)) as server,
    ):
        hosted = Hosted(service, server.uri, settings.threads)
        while True:
            method, arguments = await asyncio.to_thread(pipe.recv)
            try:
                pipe.send(await method(hosted, *arguments))
            except SpeechError as error:
                pipe.send(error)


class Hosted:
    """The side that is in the server's process."""

    _engine: Engine

    def __init__(self, service: SpeechService, uri: str, threads: int) -> None:
        self._service, self._uri, self._threads = service, uri, threads

    @property
    def _model(self) -> LoadedModel:
        assert isinstance(self._engine, VibeVoiceEngine)
        return self._engine.model

    async def start(self, launched_at: float) -> Started:
        engine = self._engine = await self._service.pool.wait_for_engine()
        ready_s, name = time.time() - launched_at, engine.name
        if isinstance(engine, VibeVoiceEngine):
            name = f"{engine.model.device} {engine.model.precision}"
        voice = (await self._service.resolver.resolve()).voices[0]
        return Started(name, self._uri, voice.name, ready_s, peak_resident_bytes() / 1e6)

    async def set_steps(self, steps: int) -> None:
        await self._service.configure(replace(self._service.settings, steps=steps))

    async def resident_mb(self) -> float:
        return resident_bytes() / 1e6

    async def idle_core_percent(self) -> float:
        await asyncio.sleep(0.1)
        before = time.process_time()
        await asyncio.sleep(_IDLE_S)
        return 100 * (time.process_time() - before) / _IDLE_S

    async def time_stages(self) -> None:
        self._model.batch.clock.reset()
        self._model.batch.clock.exact = True

    async def stage_ms_per_frame(self) -> dict[str, float]:
        clock = self._model.batch.clock
        clock.exact = False
        return {stage: 1000 * total / clock.frames for stage, total in clock.seconds.items()}

    async def gpu_mb(self) -> float:
        return self._model.gpu_bytes() / 1e6

    async def floor_factor(self) -> float:
        return await asyncio.to_thread(floor_factor, self._model.backend, self._threads)
