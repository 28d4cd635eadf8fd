"""One engine in the pool: its state, its health, its speed, and the capacity that follows."""

import asyncio
import logging
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from wyoming_vibevoice.engines import Engine
from wyoming_vibevoice.engines.forecast import Forecast, TooSlowError
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.priority import SPARE_SLOTS
from wyoming_vibevoice.settings import Remote, Settings
from wyoming_vibevoice.speech.pool.admission import AdmissionQueue, Capacity
from wyoming_vibevoice.speech.pool.limits import Backoff
from wyoming_vibevoice.speech.pool.rtf import FAST_ENOUGH_AGAIN, TOO_SLOW, RtfEstimator

_LOGGER = logging.getLogger(__name__)

FAILING_REPLIES = 3  # in a row: fewer may be the requests' own fault

# "retrying" waits for a download or another server; "failed" most likely needs the user.
Phase = Literal[
    "standby",
    "loading",
    "downloading",
    "checking",
    "ready",
    "asleep",
    "waking",
    "retrying",
    "failed",
]


@dataclass
class VoiceNotes:
    """What a voice's last replies have shown."""

    lufs: float | None = None
    starts_silent: bool = False
    length_ratio: float = 1.0  # of its speech to what its text suggests
    delay: float | None = None  # the longest wait inside a sentence, for each second of it


@dataclass
class Health:
    """What has gone wrong since the engine last finished a reply."""

    suspect: Voice | None = None  # in which a reply has just failed; a probe is due
    failed_replies: int = 0
    cause: str = ""  # of the last of those, without anything that could quote its text
    late_since: float | None = None
    rests_until: float = 0.0
    retries: Counter[Backoff] = field(default_factory=Counter)


class EngineState:
    def __init__(self, engine: Engine, settings: Settings, remote: Remote | None = None) -> None:
        self.engine, self.settings, self.remote = engine, settings, remote
        self.phase: Phase = "standby"
        self.detail = ""
        self.failure: Exception | None = None  # for which it last went down
        self.progress: float | None = None  # of the file that it is downloading
        self.listed = False  # it has told its voices since the start
        self.has_worked = False
        self.health = Health()
        self.task: asyncio.Task[None] | None = None  # that brings it up and watches it
        self.unloading: asyncio.Task[None] | None = None
        self.admission = AdmissionQueue(self._capacity)
        self.rtf = RtfEstimator()
        self.too_slow = False
        self.short_of_memory = False
        self.users = 0  # replies that have chosen it
        self.used_at, self.unloaded_at = time.monotonic(), 0.0
        self.notes: dict[str, VoiceNotes] = {}
        self._told_turns = settings.max_concurrent

    @property
    def up(self) -> bool:
        return self.phase in ("ready", "asleep", "waking")

    @property
    def down(self) -> bool:
        return self.phase in ("retrying", "failed")

    @property
    def usable(self) -> bool:
        """A reply need not wait for it, nor for a remote's first probe."""
        if not self.engine.abilities.needs_load:
            return self.phase != "failed"
        return self.phase == "ready" or bool(self.remote and self.listed and not self.down)

    @property
    def failing(self) -> bool:
        return self.health.failed_replies >= FAILING_REPLIES

    @property
    def resting(self) -> bool:
        """It is asked last, since it has failed a moment ago."""
        return bool(self.health.suspect) or time.monotonic() < self.health.rests_until

    @property
    def working(self) -> bool:
        """One that keeps failing counts again after its rest, or no balancer would let it try."""
        return self.up and not (self.failing and self.resting)

    @property
    def trouble(self) -> str:
        """Of an engine that is up."""
        if not (self.up and (self.failing or self.health.suspect)):
            return ""
        replies = f"{self.health.failed_replies} replies" if self.failing else "reply"
        return f"its last {replies} failed: {self.health.cause}"

    def rank(self, live: bool) -> bool:
        """To sort by. Those that tie stay in their order of preference."""
        return self.resting or (live and self.too_slow)

    @property
    def factor(self) -> float:
        """At its present load."""
        return self.rtf.factor(max(1, self.admission.active), time.monotonic())

    @property
    def factor_alone(self) -> float:
        return self.rtf.factor(1, time.monotonic())

    @property
    def paced(self) -> bool:
        return self.settings.pacing and not self.engine.abilities.quickest

    @property
    def heeds_forecast(self) -> bool:
        return Forecast.is_heeded(self.settings)

    @property
    def left_out_as_slow(self) -> bool:
        return self.down and isinstance(self.failure, TooSlowError)

    @property
    def steady(self) -> bool:
        """After a reply's first frame it keeps one pace, which a few frames show."""
        return self.engine.abilities.flowing and not self.remote

    def judge_speed(self) -> bool:
        """Whether the verdict has changed."""
        before, limit = self.too_slow, FAST_ENOUGH_AGAIN if self.too_slow else TOO_SLOW
        self.too_slow = self.paced and self.factor_alone * self.settings.sound.speed > limit
        return self.too_slow != before

    def __str__(self) -> str:
        title = self.engine.title
        if self.down:
            return f"{title} is unavailable: {self.detail}"
        if self.trouble:
            return f"{title} may not be working, because {self.trouble}"
        if self.up and self.too_slow:
            advice = "a faster server" if self.remote else "a GPU, here or in another machine"
            if self.engine.precision and self.settings.precision == "int8":
                advice = f"setting precision to auto, or {advice}"
            return (
                f"{title} is too slow for live replies: it takes {self.factor_alone:.1f} s "
                f"for each second of speech. What would help is {advice}"
            )
        if self.phase == "checking":
            doing = self.detail or "checking itself, to see that it makes speech on this machine"
            return f"{title} is {doing}"
        return f"{title} is {self.phase} {self.detail}".rstrip()

    def _capacity(self) -> Capacity:
        settings = self.settings
        limits: list[tuple[float, str]] = [
            (settings.max_concurrent, f"--max-concurrent is {settings.max_concurrent}")
        ]
        if slots := self.engine.slots:
            limits.append((slots, f"there is memory for {slots} at once"))
        if self.paced:
            most = self.rtf.capacity(settings.sound.speed, time.monotonic(), local=not self.remote)
            limits.append((most, f"it keeps up with {most} at once"))
        if settings.pacing and self.short_of_memory:
            limits.append((1, "memory is short"))
        turns, reason = min(limits, key=lambda limit: limit[0])
        if turns != self._told_turns:
            self._told_turns = int(turns)
            replies = "one reply" if turns == 1 else f"up to {turns} replies"
            _LOGGER.info("%s now speaks %s at a time: %s", self.engine.title, replies, reason)
        return Capacity(int(turns), slots or int(turns) + SPARE_SLOTS, settings.max_queue, reason)
