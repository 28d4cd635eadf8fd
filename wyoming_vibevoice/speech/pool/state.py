"""One engine in the pool: its state, its health, its speed, and the capacity that follows."""

import asyncio
import logging
import time
from dataclasses import dataclass
from typing import Literal

from wyoming_vibevoice.engines import Engine
from wyoming_vibevoice.engines.vibevoice import VibeVoiceEngine
from wyoming_vibevoice.priority import SPARE_SLOTS
from wyoming_vibevoice.settings import Remote, Settings
from wyoming_vibevoice.speech.pool.admission import AdmissionQueue, Capacity
from wyoming_vibevoice.speech.pool.precision import AutoPrecision
from wyoming_vibevoice.speech.pool.rtf import FAST_ENOUGH_AGAIN, STRAINED, TOO_SLOW, RtfEstimator

_LOGGER = logging.getLogger(__name__)

FIRST_REST_S = 5.0  # after failing a reply; doubles each time
LAST_REST_S = 300.0
FEWEST_STEPS = 4  # nobody has reported on the sound of fewer

# "retrying" waits for a download or another server; "failed" most likely needs the user.
Phase = Literal[
    "standby", "loading", "downloading", "ready", "asleep", "waking", "retrying", "failed"
]


@dataclass
class VoiceNotes:
    """What a voice's last replies have shown."""

    lufs: float | None = None
    stretch: float = 1.0  # of its speech, against what its text suggests


class EngineState:
    def __init__(self, engine: Engine, settings: Settings, remote: Remote | None = None) -> None:
        self.engine, self.settings, self.remote = engine, settings, remote
        self.phase: Phase = "standby"
        self.detail = ""
        self.progress: float | None = None  # of the file that it is downloading
        self.listed = False  # it has told its voices since the start
        self.task: asyncio.Task[None] | None = None  # that brings it up
        self.admission = AdmissionQueue(self._capacity)
        self.rtf = RtfEstimator()
        self.too_slow = False
        self.precision = AutoPrecision(engine) if isinstance(engine, VibeVoiceEngine) else None
        self.short_of_memory = False
        self.users = 0  # replies that have chosen it
        self.used_at, self.unloaded_at = time.monotonic(), 0.0
        self.notes: dict[str, VoiceNotes] = {}
        self._rest_s, self._rests_until = 0.0, 0.0
        self._told_turns = settings.max_concurrent

    @property
    def down(self) -> bool:
        return self.phase in ("retrying", "failed")

    @property
    def usable(self) -> bool:
        return self.phase == "ready" or (self.engine.instant and self.phase != "failed")

    @property
    def resting(self) -> bool:
        """It failed a reply a moment ago, so it is asked last."""
        return time.monotonic() < self._rests_until

    @property
    def factor(self) -> float:
        """At its present load."""
        return self.rtf.factor(max(1, len(self.admission.running)), time.monotonic())

    @property
    def factor_alone(self) -> float:
        return self.rtf.factor(1, time.monotonic())

    def strained(self, speed: float) -> bool:
        return self.settings.pacing and self.factor * speed > STRAINED

    def steps(self, wanted: int, speed: float) -> int:
        return min(wanted, max(FEWEST_STEPS, wanted // 2)) if self.strained(speed) else wanted

    def judge_speed(self) -> bool:
        """Whether the verdict has changed."""
        before, limit = self.too_slow, FAST_ENOUGH_AGAIN if self.too_slow else TOO_SLOW
        factor = self.factor_alone * self.settings.sound.speed
        self.too_slow = self.settings.pacing and factor > limit
        return self.too_slow != before

    def note_failure(self) -> None:
        if not self.resting:  # one fault fails all of its replies at once
            self._rest_s = min(max(FIRST_REST_S, 2 * self._rest_s), LAST_REST_S)
            self._rests_until = time.monotonic() + self._rest_s

    def note_success(self) -> None:
        self._rest_s = self._rests_until = 0.0

    def __str__(self) -> str:
        title = self.engine.title
        if self.down:
            return f"{title} is unavailable: {self.detail}"
        if self.too_slow and self.phase in ("ready", "asleep"):
            advice = (
                "a faster remote" if self.remote else "a GPU, or a --remote engine that has one"
            )
            if self.precision and self.settings.precision == "int8":
                advice = f"precision int4 or auto, {advice}"
            return (
                f"{title} is too slow for live replies: it takes {self.factor_alone:.1f} s "
                f"for each second of speech. What would help is {advice}"
            )
        return f"{title} is {self.phase} {self.detail}".rstrip()

    def _capacity(self) -> Capacity:
        settings = self.settings
        limits: list[tuple[float, str]] = [
            (settings.max_concurrent, f"--max-concurrent is {settings.max_concurrent}")
        ]
        if slots := self.engine.slots:
            limits.append((slots, f"there is memory for {slots} at once"))
        if settings.pacing:
            capacity = self.rtf.capacity(settings.sound.speed, time.monotonic())
            limits.append((capacity, f"it keeps up with {capacity} at once"))
            if self.short_of_memory:
                limits.append((1, "memory is short"))
        turns, reason = min(limits, key=lambda limit: limit[0])
        if turns != self._told_turns:
            self._told_turns = int(turns)
            _LOGGER.info("%s now speaks %d at once: %s", self.engine.title, turns, reason)
        return Capacity(int(turns), slots or int(turns) + SPARE_SLOTS, settings.max_queue, reason)
