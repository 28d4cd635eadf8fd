"""The event loop's side of the model's thread. The messages of one turn of the loop go together."""

import asyncio
import itertools
import math
import time
from collections import deque
from collections.abc import AsyncIterator

import numpy as np

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.engines import Boundary, Output
from wyoming_vibevoice.engines.lead_queue import LeadQueue
from wyoming_vibevoice.engines.request import Listener, SpeechRequest
from wyoming_vibevoice.errors import LimitError, UnavailableError
from wyoming_vibevoice.model.loaded import LoadedModel
from wyoming_vibevoice.model.loading.voice import VoicePrefix
from wyoming_vibevoice.model.runtime import messages
from wyoming_vibevoice.model.runtime.messages import Delivery, Handover, Message
from wyoming_vibevoice.model.runtime.runner import Runner
from wyoming_vibevoice.tasks import cancel
from wyoming_vibevoice.text import Piece

JOINED_FRAMES = 3  # of those that are waiting; each output has a cost, whatever its length
FEWER_SLOTS_S = 300.0  # after running out of memory; whatever else took it may have gone by then


class RunnerClient:
    def __init__(self, model: LoadedModel) -> None:
        self.lead_queue = LeadQueue()
        self._loop = loop = asyncio.get_running_loop()
        self._streams: dict[int, RunnerStream] = {}
        self._keys = itertools.count()
        self._outbox: list[Message] = []
        self._size = model.batch.size
        self._fewer_slots, self._fewer_until = self._size, -math.inf
        self._runner: Runner | None = Runner(
            model.batch,
            model.tokenizer,
            model.sampling.steps,
            lambda handover: loop.call_soon_threadsafe(self._receive, handover),
        )

    @property
    def slots(self) -> int:
        return self._fewer_slots if time.monotonic() < self._fewer_until else self._size

    def open(
        self,
        text: AsyncIterator[Piece],
        voice: VoicePrefix,
        language: str,
        request: SpeechRequest,
        listener: Listener,
    ) -> "RunnerStream":
        if not self._runner:
            raise UnavailableError("the engine has stopped")
        if len(self._streams) >= self.slots:
            raise LimitError(f"busy: there is memory for {self.slots} replies at once")
        key = next(self._keys)
        sampling = request.sampling.for_language(language)
        start = messages.Start(key, voice, request.seed, sampling, request.priority)
        stream = self._streams[key] = RunnerStream(self, start, language, text, listener)
        return stream

    def send(self, message: Message) -> None:
        if not self._outbox:
            self._loop.call_soon(self._flush)
        self._outbox.append(message)

    def cancel(self, key: int) -> None:
        if self._streams.pop(key, None):
            self.send(messages.Cancel(key))

    async def stop(self) -> None:
        """Fail the live streams, and wait for the step in progress."""
        if runner := self._runner:
            self._runner, stopped = None, UnavailableError("the engine has stopped")
            self._receive(Handover([(key, stopped) for key in self._streams]))
            await asyncio.to_thread(runner.stop)

    def _flush(self) -> None:
        outbox, self._outbox = self._outbox, []
        if self._runner:
            self._runner.send(outbox)

    def _receive(self, handover: Handover) -> None:
        if handover.fitting:
            self._fewer_slots = handover.fitting
            self._fewer_until = time.monotonic() + FEWER_SLOTS_S
        for key, delivery in handover.deliveries:
            if stream := self._streams.get(key):
                stream.put(delivery)
                if delivery is None or isinstance(delivery, Exception):
                    del self._streams[key]


class RunnerStream:
    """One stream. The runner pauses it while its audio is not taken, which bounds the queue."""

    def __init__(
        self,
        client: RunnerClient,
        start: messages.Start,
        language: str,
        text: AsyncIterator[Piece],
        listener: Listener,
    ) -> None:
        self.deliveries: deque[Delivery] = deque()
        self._arrived = asyncio.Event()
        self._client, self._key, self._listener = client, start.key, listener
        self._sampling, self._language, self._taken_samples = start.sampling, language, 0
        self._feeding = asyncio.create_task(self._feed(start, text))

    def put(self, delivery: Delivery) -> None:
        self.deliveries.append(delivery)
        self._arrived.set()

    async def next(self) -> Output | None:
        if self._taken_samples:
            self._report()
        if not self.deliveries:
            self._arrived.clear()
            await self._arrived.wait()
        if isinstance(delivery := self.deliveries.popleft(), np.ndarray):
            if self._taken_samples:  # the first waits for nothing
                await self._client.lead_queue.wait(self._listener.lead_s(time.monotonic()))
                delivery = self._with_next_frames(delivery)
            self._taken_samples += len(delivery)
            return delivery
        if isinstance(delivery, Exception):
            raise delivery
        return Boundary(delivery.chars, faithful=not delivery.cut) if delivery else None

    async def close(self) -> None:
        self._client.cancel(self._key)
        await cancel(self._feeding)

    def _with_next_frames(self, first: Samples) -> Samples:
        frames, waiting = [first], self.deliveries
        while (
            len(frames) < JOINED_FRAMES and waiting and isinstance(more := waiting[0], np.ndarray)
        ):
            frames.append(more)
            waiting.popleft()
        return np.concatenate(frames)

    def _report(self) -> None:
        key, listener, send = self._key, self._listener, self._client.send
        dry_at, held_s, speed = listener.playback.dry_at, listener.held_s, listener.speed
        send(messages.Progress(key, self._taken_samples, dry_at, held_s, speed))
        if listener.sampling and listener.sampling != self._sampling:
            self._sampling = listener.sampling
            send(messages.ChangeSampling(key, listener.sampling.for_language(self._language)))

    async def _feed(self, start: messages.Start, text: AsyncIterator[Piece]) -> None:
        # Sent from here, so that a burst's starts reach the model together with all their text.
        self._client.send(start)
        self._report()
        try:
            async for piece in text:
                self._client.send(messages.Text(self._key, piece))
                if piece.ends_sentence:
                    self._report()
        except Exception as error:
            self.put(error)
        else:
            self._client.send(messages.EndText(self._key))
