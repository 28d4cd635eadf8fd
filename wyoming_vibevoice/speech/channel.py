"""Carries a segment's audio from the task that makes it to each listener's own."""

import asyncio
import time
from collections import deque
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Self

import numpy as np

from wyoming_vibevoice.audio import FRAME_SAMPLES, SAMPLE_RATE, Samples
from wyoming_vibevoice.audio.playback import Playback
from wyoming_vibevoice.engines import Boundary
from wyoming_vibevoice.speech.events import Voiced
from wyoming_vibevoice.tasks import Change

AHEAD_S = 0.3  # of audio may wait for the quickest listener, before its engine has to

_BLOCK = 4 * FRAME_SAMPLES  # the audio chain costs far less for these than for single frames

Message = Samples | Boundary | Voiced


class Channel:
    def __init__(self) -> None:
        self.history: list[Message] | None = []  # for late listeners and the cache
        self.subscriptions: list[Subscription] = []
        self.begun = self.ended = False
        self.failure: Exception | None = None
        self.read = Change()  # a listener has nearly caught up

    def subscribe(self, playback: Playback) -> "Subscription":
        """From the beginning, however late that is."""
        self.subscriptions.append(subscription := Subscription(self, playback))
        for message in self.history or ():
            subscription.add(message)
        return subscription

    def put(self, message: Message) -> None:
        self.begun = True
        if self.history is not None:
            self.history.append(message)
        for subscription in self.subscriptions:
            subscription.add(message)

    def end(self, failure: Exception | None = None) -> None:
        self.begun, self.ended, self.failure = True, True, failure
        for subscription in self.subscriptions:
            subscription.arrived.set()

    @property
    def unread_s(self) -> float:
        """By the quickest listener."""
        return min([each.unread for each in self.subscriptions], default=0) / SAMPLE_RATE

    def dry_at(self, speed: float) -> float:
        """When the quickest listener will have played all that has been put."""
        now = time.monotonic()
        if not self.subscriptions:
            return now
        quickest = min(self.subscriptions, key=attrgetter("unread"))
        return max(now, quickest.playback.dry_at) + quickest.unread / SAMPLE_RATE / speed


class Subscription:
    def __init__(self, channel: Channel, playback: Playback) -> None:
        self.playback = playback
        self.unread = 0  # samples
        self.arrived = asyncio.Event()
        self._channel = channel
        self._messages: deque[Message] = deque()
        self._most = FRAME_SAMPLES  # so that the first leaves before the rest is processed
        self._gave_audio = False  # since other tasks last had a turn

    @classmethod
    def of(cls, messages: Iterable[Message], playback: Playback) -> Self:
        """Of audio that is all there."""
        subscription = cls(channel := Channel(), playback)
        channel.end()
        for message in messages:
            subscription.add(message)
        return subscription

    def add(self, message: Message) -> None:
        if not isinstance(message, (Boundary, Voiced)):
            self.unread += len(message)
        self._messages.append(message)
        self.arrived.set()

    def waiting(self) -> Iterator[Message]:
        """What `next` has yet to give. It must not be called meanwhile."""
        return iter(self._messages)

    async def next(self) -> Message | None:
        """None at the end, unless it ends in a failure."""
        channel, gave_audio, self._gave_audio = self._channel, self._gave_audio, False
        if gave_audio and self._messages:
            await asyncio.sleep(0)
        while not self._messages:
            if channel.failure:
                raise channel.failure
            if channel.ended:
                return None
            self.arrived.clear()
            await self.arrived.wait()
        message = self._messages.popleft()
        if isinstance(message, (Boundary, Voiced)):
            return message
        message, self._most, self._gave_audio = self._block(message), _BLOCK, True
        self.unread -= len(message)
        if self.unread <= AHEAD_S * SAMPLE_RATE < self.unread + len(message):
            channel.read.announce()
        return message

    def _block(self, first: Samples) -> Samples:
        """As much of the waiting audio as fits."""
        messages, parts, room = self._messages, [first], self._most - len(first)
        if room < 0:
            messages.appendleft(first[room:])
            return first[:room]
        while messages and isinstance(more := messages[0], np.ndarray) and len(more) <= room:
            parts.append(more)
            room -= len(more)
            messages.popleft()
        return np.concatenate(parts) if len(parts) > 1 else first
