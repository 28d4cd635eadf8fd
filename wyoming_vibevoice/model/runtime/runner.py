"""The one thread that runs the model. A step is: choose streams, make a frame for each, deliver."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.errors import LimitError, UnavailableError
from wyoming_vibevoice.model.backends.memory import is_out_of_memory
from wyoming_vibevoice.model.runtime.batch import Batch
from wyoming_vibevoice.model.runtime.generation import Generation
from wyoming_vibevoice.model.runtime.scheduler import Scheduler, decoder_groups
from wyoming_vibevoice.model.runtime.stream import Stream

_LOGGER = logging.getLogger(__name__)


class PassageEnd(NamedTuple):
    chars: int  # of the text, spoken so far


Delivery = Samples | PassageEnd | Exception | None  # the last two end the stream
Deliver = Callable[[Delivery], object]
Result = TypeVar("Result")

FEWER_SLOTS_S = 300.0  # after running out of memory; whatever else took it may have gone by then


class Runner:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._schedule = Scheduler()
        self._changed = threading.Condition()
        self._streams: dict[Stream, Deliver] = {}  # oldest first
        self._fewer_slots, self._fewer_until = batch.size, -math.inf
        self._stopped = False
        self._thread = threading.Thread(target=self._work, name="vibevoice", daemon=True)
        self._thread.start()

    @property
    def slots(self) -> int:
        return self._fewer_slots if time.monotonic() < self._fewer_until else self._batch.size

    @contextmanager
    def editing(self) -> Iterator[None]:
        """Hold this to change a stream from outside. It never waits for a frame to be made."""
        with self._changed:
            yield
            self._changed.notify()

    def add(self, stream: Stream, deliver: Deliver) -> None:
        with self.editing():
            if self._stopped:
                raise UnavailableError("the engine has stopped")
            if len(self._streams) >= self.slots:
                raise LimitError(f"busy: there is memory for {self.slots} replies at once")
            # A step may still be working in this slot, but the next one starts it afresh.
            stream.slot = min(set(range(self._batch.size)) - {s.slot for s in self._streams})
            self._streams[stream] = deliver

    def remove(self, stream: Stream) -> None:
        with self.editing():
            self._streams.pop(stream, None)

    def stop(self) -> None:
        """Fail the live streams, and wait for the step in progress."""
        with self.editing():
            self._stopped = True
            for stream in list(self._streams):
                self._finish(stream, UnavailableError("the engine has stopped"))
        self._thread.join()

    def _work(self) -> None:
        while not self._stopped:
            self._step(*self._wait_for_work())

    def _wait_for_work(self) -> tuple[list[Stream], list[Stream]]:
        """The streams that could make a frame, and those of them that have now ordered one."""
        with self._changed:
            while not self._stopped:
                now = time.monotonic()
                times = self._ready_times(now)
                ready = [stream for stream, at in times.items() if at <= now]
                if ready or any(stream.held for stream in self._streams):
                    chosen = self._schedule.choose(ready, now)
                    for stream in chosen:
                        with self._own_failure(stream):
                            stream.order_frame()
                    return ready, chosen
                soonest = min(times.values(), default=math.inf)
                self._changed.wait(soonest - now if soonest < math.inf else None)
            return [], []

    def _ready_times(self, now: float) -> dict[Stream, float]:
        """Streams that have said all are finished on the way."""
        times = {}
        for stream in list(self._streams):
            with self._own_failure(stream):
                times[stream] = stream.ready_at(now)
            if stream.passages.exhausted:
                self._finish(stream, None)
        return {stream: at for stream, at in times.items() if stream in self._streams}

    def _step(self, ready: list[Stream], chosen: list[Stream]) -> None:
        started = time.monotonic()
        made, _ = self._attempt(self._batch.make, chosen)
        with self._changed:
            groups = decoder_groups(list(self._streams), ready, time.monotonic())
        for group in groups:
            heard, audio = self._attempt(self._batch.fetch, group)
            if set(made) == set(heard) and audio and len(audio[0]) == 1:
                self._schedule.record(len(made), time.monotonic() - started)
            self._deliver(heard, audio or [])
        self._attempt(lambda _: self._batch.fetch([]), made)  # the ends, if no group brought them

    def _deliver(self, streams: list[Stream], audio: list[list[Samples]]) -> None:
        with self._changed:
            for stream, frames in zip(streams, audio, strict=True):
                if deliver := self._streams.get(stream):
                    with self._own_failure(stream):
                        for frame in stream.accept(frames, time.monotonic()):
                            deliver(frame)
                        if stream.generation is None:
                            deliver(PassageEnd(stream.passages.chars_before))

    def _attempt(
        self, work: Callable[[list[Generation]], Result], streams: list[Stream]
    ) -> tuple[list[Stream], Result | None]:
        """Do the work for as many of the streams as memory allows, and say for which."""
        while True:
            with self._changed:
                wanted = set(streams)
                live = {s: s.generation for s in self._streams if s in wanted and s.generation}
            if not live:
                return [], None
            try:
                return list(live), work(list(live.values()))
            except Exception as error:
                with self._changed:
                    self._shed(list(live), error)

    def _shed(self, streams: list[Stream], error: Exception) -> None:
        if not is_out_of_memory(error):
            for stream in streams:
                self._finish(stream, error)
            return
        self._finish(streams[-1], LimitError("out of memory: this reply did not fit the device"))
        self._fewer_slots = max(1, len(self._streams))
        self._fewer_until = time.monotonic() + FEWER_SLOTS_S
        _LOGGER.warning("Out of memory; speaking %d replies at once for now", self._fewer_slots)

    @contextmanager
    def _own_failure(self, stream: Stream) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # one stream's failure must not stop the others
            self._finish(stream, error)

    def _finish(self, stream: Stream, outcome: Exception | None) -> None:
        if deliver := self._streams.pop(stream, None):
            deliver(outcome)
