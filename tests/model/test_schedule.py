from dataclasses import dataclass

import pytest

from wyoming_vibevoice.model.runtime.listener import ListenerState
from wyoming_vibevoice.model.runtime.scheduler import MAX_DEFERRAL_S, Scheduler, decoder_groups
from wyoming_vibevoice.model.runtime.stream import FRAME_S
from wyoming_vibevoice.priority import Priority


@dataclass(frozen=True)
class Listener:
    lead: float | None  # None has heard nothing yet
    held: int = 0
    priority: Priority = Priority.REPLY

    @property
    def listener(self):
        return ListenerState(self.priority)

    def lead_s(self, now):
        return -1 if self.lead is None else self.lead

    def is_starting(self, now):
        return self.lead is None

    def needs_audio(self, now):
        return self.lead_s(now) < (self.held + 1) * FRAME_S


NEW = Listener(None)


@pytest.fixture
def schedule():
    schedule = Scheduler()
    schedule.record(1, 0.07)
    schedule.record(2, 0.10)
    return schedule


@pytest.mark.parametrize(
    ("leads", "chosen"),
    [
        ([0.5, 3.0], [0.5, 3.0]),  # nobody is pressed, so all share the step
        ([0.1, 0.5, 3.0], [0.1, 0.5]),
        ([3.0, None], [None]),  # a first frame is fastest alone
        ([0.13, None], [0.13, None]),
        ([0.08, None], [0.08]),  # together they would be late
        ([0.01, None], [0.01, None]),  # late anyway
    ],
)
def test_who_steps(schedule, leads, chosen):
    assert [s.lead for s in schedule.choose(list(map(Listener, leads)), 0.0)] == chosen


@pytest.mark.parametrize(("higher", "lower"), [(0, 1), (1, 2), (0, 2)])
def test_a_higher_priority_takes_the_frames_until_it_has_plenty(schedule, higher, lower):
    pressed = Listener(0.01, priority=Priority(lower))
    for lead in (None, 0.5):
        urgent = Listener(lead, priority=Priority(higher))
        assert schedule.choose([pressed, urgent], 0.0) == [urgent]
    assert schedule.choose([pressed, Listener(1.0, priority=Priority(higher))], 0.0) == [pressed]


def test_a_new_stream_is_not_put_off_for_ever(schedule):
    ready = [Listener(0.08), NEW]
    assert NEW not in schedule.choose(ready, 0.0) + schedule.choose(ready, MAX_DEFERRAL_S / 2)
    assert NEW in schedule.choose(ready, MAX_DEFERRAL_S)


@pytest.mark.parametrize(
    ("streams", "decoded"),
    [
        ([(2, 5)], []),
        ([(2, 6)], [[2]]),
        ([(2, 3), (3, 3)], [[2, 3]]),
        ([(0.2, 1)], [[0.2]]),
        ([(2, 3), (None, 1)], [[None]]),  # the new one's second frame comes first
        ([(2, 6), (1, 1)], [[1], [2]]),  # one group from now on
    ],
)
def test_whose_frames_are_decoded(streams, decoded):
    streams = [Listener(*stream) for stream in streams]
    assert [[s.lead for s in group] for group in decoder_groups(streams, streams, 0)] == decoded


def test_a_stream_that_cannot_go_on_gets_what_it_holds():
    assert decoder_groups([Listener(2, 1)], [], 0) == [[Listener(2, 1)]]
