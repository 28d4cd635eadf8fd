"""The one thread that runs the model. Streams take turns on it, a frame at a time."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.errors import UnavailableError
from wyoming_vibevoice.model.stream import Stream

Delivery = Samples | Exception | None  # a frame, the failure that ended the stream, or its end
Deliver = Callable[[Delivery], object]


class Runner:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._streams: dict[Stream, Deliver] = {}
        self._stopped = False
        self._thread = threading.Thread(target=self._work, name="vibevoice", daemon=True)
        self._thread.start()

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
            self._streams[stream] = deliver

    def remove(self, stream: Stream) -> None:
        with self.editing():
            self._streams.pop(stream, None)

    def stop(self) -> None:
        """Fail the live streams, and wait for the frame in progress."""
        with self.editing():
            self._stopped = True
            for stream in list(self._streams):
                self._finish(stream, UnavailableError("the engine has stopped"))
        self._thread.join()

    def _work(self) -> None:
        with torch.inference_mode():
            while self._take_turn():
                pass

    def _take_turn(self) -> bool:
        if (stream := self._wait_for_stream()) is None:
            return False
        try:
            frames = stream.step(time.monotonic())
        except Exception as error:  # one stream's failure must not stop the others
            with self._changed:
                self._finish(stream, error)
            return True
        with self._changed:
            if deliver := self._streams.get(stream):
                for frame in frames:
                    stream.playback.add(len(frame), time.monotonic())
                    stream.unread_samples += len(frame)
                    deliver(frame)
        return True

    def _wait_for_stream(self) -> Stream | None:
        """Of the streams that can step, the one whose listener runs dry soonest."""
        with self._changed:
            while not self._stopped:
                now = time.monotonic()
                times = {stream: self._ready_at(stream, now) for stream in list(self._streams)}
                if ready := [stream for stream, at in times.items() if at <= now]:
                    return min(ready, key=lambda stream: stream.playback.dry_at)
                soonest = min(times.values(), default=math.inf)
                self._changed.wait(soonest - now if soonest < math.inf else None)
            return None

    def _ready_at(self, stream: Stream, now: float) -> float:
        try:
            ready_at = stream.ready_at(now)
        except Exception as error:
            self._finish(stream, error)
            return math.inf
        if stream.passages.exhausted:
            self._finish(stream, None)
        return ready_at

    def _finish(self, stream: Stream, outcome: Exception | None) -> None:
        if deliver := self._streams.pop(stream, None):
            deliver(outcome)
