"""The one thread that runs the model. A step is: read messages, choose, make, decode, hand over.

It looks at a stream that is waiting only when a message, or its time, has come.
"""

import heapq
import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from traceback import format_exception
from typing import TypeVar

import numpy as np

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.errors import LimitError, drop_frames
from wyoming_vibevoice.model.backends.memory import is_out_of_memory
from wyoming_vibevoice.model.runtime.batch import Batch
from wyoming_vibevoice.model.runtime.generation import Generation
from wyoming_vibevoice.model.runtime.messages import Cancel, Delivery, Handover, Message, Start
from wyoming_vibevoice.model.runtime.noise import Noise
from wyoming_vibevoice.model.runtime.scheduler import Scheduler, decoder_groups
from wyoming_vibevoice.model.runtime.stream import Stream

_LOGGER = logging.getLogger(__name__)

Result = TypeVar("Result")


class Runner:
    """Only `send` and `stop` are for other threads. `hand_over` is called on this one."""

    def __init__(
        self,
        batch: Batch,
        tokenize: Callable[[str], list[int]],
        usual_steps: int,
        hand_over: Callable[[Handover], object],
        idle_s: float = 1.0,
    ) -> None:
        """After `idle_s` without streams, it captures the graphs that replies had to do without."""
        self._idle_s = idle_s
        self._batch, self._tokenize, self._hand_over = batch, tokenize, hand_over
        self._scheduler = Scheduler(usual_steps, batch.fixed_shapes)
        self._inbox: SimpleQueue[Sequence[Message] | None] = SimpleQueue()
        self._free_slots = list(range(batch.size))  # a heap, so that few slots' pages are touched
        self._streams: dict[int, Stream] = {}
        self._changed: dict[int, Stream] = {}  # since they were last asked if they are ready
        self._ready: dict[int, Stream] = {}  # to make a frame
        self._holding: dict[int, Stream] = {}  # frames for the decoder
        self._timers: list[tuple[float, int]] = []  # a heap of times, each with a key
        self._groups: list[list[Stream]] = []  # to be decoded before any more is made
        self._starts_silent = False  # as the real weights do, unlike a stand-in's
        self._out = Handover([])
        self._thread = threading.Thread(target=self._work, name="vibevoice", daemon=True)
        self._thread.start()

    def send(self, messages: Sequence[Message]) -> None:
        """They are all read before the same step."""
        self._inbox.put(messages)

    def stop(self) -> None:
        """Wait for the step in progress. The streams that are left get nothing more."""
        self._inbox.put(None)
        self._thread.join()
        del self._batch  # a worker thread may hold on to this runner while the model is freed

    def _work(self) -> None:
        while True:
            try:
                if not self._receive():
                    return
                self._step()
            except Exception as error:  # or every reply would wait for a thread that is gone
                self._fail(list(self._streams.values()), error)
            if self._out.deliveries:
                out, self._out = self._out, Handover([])
                self._hand_over(out)

    def _receive(self) -> bool:
        """Read all messages. False once it is to stop."""
        with suppress(Empty):
            messages = self._wait()
            while messages is not None:
                now = time.monotonic()
                for message in messages:
                    self._read(message, now)
                messages = self._inbox.get_nowait()
            return False
        return True

    def _wait(self) -> Sequence[Message] | None:
        """For messages. Raises `Empty` as soon as there is other work."""
        if self._ready or self._holding or self._changed:
            return self._inbox.get_nowait()
        if self._streams and self._timers:
            return self._inbox.get(timeout=max(0.0, self._timers[0][0] - time.monotonic()))
        if not self._streams:
            with suppress(Empty):
                return self._inbox.get(timeout=self._idle_s)
            while self._inbox.empty() and self._batch.capture_next():
                pass
        return self._inbox.get()

    def _read(self, message: Message, now: float) -> None:
        if isinstance(message, Start):
            self._start(message)
        elif stream := self._streams.get(message.key):  # else it has ended meanwhile
            if isinstance(message, Cancel):
                self._remove(stream)
            else:
                stream.update(message, now)
                self._changed[stream.key] = stream

    def _start(self, start: Start) -> None:
        try:
            if not self._free_slots:
                raise LimitError(f"busy: there is memory for {self._batch.size} replies at once")
            noise = Noise(self._batch.config, start.seed)
        except Exception as error:
            self._out.deliveries.append((start.key, error))
        else:
            slot = heapq.heappop(self._free_slots)
            stream = Stream(start, slot, noise, self._tokenize, self._starts_silent)
            self._streams[start.key] = stream

    def _step(self) -> None:
        """At most one group is decoded, so that its listeners do not wait for the next group."""
        started, made = time.monotonic(), list[Stream]()
        self._review(started)
        if not self._groups:
            chosen = self._scheduler.choose(list(self._ready.values()), started)
            for stream in chosen:
                stream.order_frame()
                self._changed[stream.key] = self._holding[stream.key] = stream
            made, _ = self._attempt(self._batch.make, chosen)
            self._groups = decoder_groups(
                self._holding.values(), self._ready.values(), time.monotonic() - started
            )
        heard, audio = self._attempt(self._batch.fetch, self._groups.pop(0) if self._groups else [])
        if audio is not None:
            self._accept(heard, audio)
        else:  # it still has to be known whose speech has ended
            self._attempt(lambda _: self._batch.fetch([]), made)
        if made:
            whole = audio is not None and len(heard) == len(made) and len(audio[0]) == 1
            self._scheduler.record(len(made), time.monotonic() - started, decoded=whole)

    def _review(self, now: float) -> None:
        """Find out which of the changed streams are ready, and the leads of all that may work."""
        while self._timers and self._timers[0][0] <= now:
            if stream := self._streams.get(heapq.heappop(self._timers)[1]):
                stream.timer_at, self._changed[stream.key] = math.inf, stream
        changed, self._changed = self._changed, {}
        for stream in (self._ready | self._holding | changed).values():
            stream.measure_lead(now)
        for key, stream in changed.items():
            try:
                ready_at = stream.ready_at(now)
            except Exception as error:  # one stream's text must not stop the others
                self._finish(stream, error)
                continue
            if stream.passages.exhausted:
                self._finish(stream, None)
            elif ready_at <= now:
                self._ready[key] = stream
            else:
                self._ready.pop(key, None)
                if ready_at < stream.timer_at:
                    stream.timer_at = ready_at
                    heapq.heappush(self._timers, (ready_at, key))

    def _accept(self, streams: list[Stream], audio: Samples) -> None:
        """`audio` is (streams, frames, samples). A peak is no number if any sample is none."""
        peaks = np.maximum(audio.max(axis=2), -audio.min(axis=2)).tolist()
        for stream, frames, own_peaks in zip(streams, audio, peaks, strict=True):
            del self._holding[stream.key]
            self._changed[stream.key] = stream
            try:
                self._out.deliveries.extend(
                    (stream.key, delivery) for delivery in stream.accept(frames, own_peaks)
                )
            except Exception as error:
                self._finish(stream, error)
            else:
                if stream.passages.exhausted:
                    self._finish(stream, None)

    def _attempt(
        self, work: Callable[[list[Generation]], Result], streams: list[Stream]
    ) -> tuple[list[Stream], Result | None]:
        """Do the work for as many of the streams as memory allows, and say for which."""
        while streams := [stream for stream in streams if stream.generation]:
            try:
                return streams, work([stream.generation for stream in streams if stream.generation])
            except Exception as error:
                if is_out_of_memory(error):
                    self._shed(max(streams, key=lambda stream: stream.key))
                else:
                    self._fail(streams, error)
        return [], None

    def _shed(self, newest: Stream) -> None:
        self._finish(newest, LimitError("out of memory: this reply did not fit the device"))
        self._out = self._out._replace(fitting=max(1, len(self._streams)))
        _LOGGER.warning("Out of memory; speaking %d replies at once for now", self._out.fitting)

    def _fail(self, streams: list[Stream], error: Exception) -> None:
        _LOGGER.error("A step of the model failed\n%s", "".join(format_exception(error)).rstrip())
        drop_frames(error)
        for stream in streams:
            self._finish(stream, error)

    def _finish(self, stream: Stream, outcome: Delivery) -> None:
        self._remove(stream)
        self._out.deliveries.append((stream.key, outcome))

    def _remove(self, stream: Stream) -> None:
        for streams in (self._streams, self._changed, self._ready, self._holding):
            streams.pop(stream.key, None)
        stream.generation, self._starts_silent = None, stream.starts_silent
        heapq.heappush(self._free_slots, stream.slot)
