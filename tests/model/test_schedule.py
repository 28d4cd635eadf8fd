from dataclasses import dataclass

import pytest

from wyoming_vibevoice.model.network.solvers import Sampling
from wyoming_vibevoice.model.runtime.scheduler import (
    COSTLY_WAIT,
    MAX_DEFERRAL_S,
    Scheduler,
    decoder_groups,
)
from wyoming_vibevoice.model.runtime.stream import FRAME_S
from wyoming_vibevoice.priority import Priority


@dataclass(frozen=True)
class Listener:
    lead: float | None  # None has heard nothing yet
    held: int = 0
    priority: Priority = Priority.REPLY
    steps: int = 5
    number: int = 0
    speaking: bool = True

    @property
    def sampling(self):
        return Sampling(self.steps, 1.5, "ode")

    @property
    def lead_s(self):
        return self.lead or 0.0

    @property
    def is_starting(self):
        return self.lead is None

    def needs_audio(self, spent_s):
        return self.lead_s - spent_s < (self.held + 1) * FRAME_S


NEW = Listener(None)


@pytest.fixture
def schedule():
    schedule = Scheduler(usual_steps=5, fixed_shapes=False)
    schedule.record(1, 0.07, decoded=True)
    schedule.record(2, 0.10, decoded=True)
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


def test_a_stream_in_its_leading_silence_does_not_void_the_others_deadline(schedule):
    running = [Listener(0.11), Listener(0.0, speaking=False)]
    assert schedule.choose([*running, NEW], 0.0) == running


def test_a_burst_starts_in_one_step_unless_a_running_stream_would_run_dry(schedule):
    burst = [Listener(None, number=number) for number in range(128)]
    assert schedule.choose(burst, 0.0) == burst
    running = Listener(0.3)  # 0.24 s, with caution, is a step of seven
    assert schedule.choose([running, *burst], 0.0) == [running, *burst[:6]]


@pytest.mark.parametrize(
    ("fixed_shapes", "streams", "chosen"),
    [
        (False, [(0.1, 5), (None, 50)], [5]),
        (False, [(0.5, 5), (0.01, 50)], [5]),
        (False, [(2.0, 5), (0.01, 50)], [50]),  # the others have lead to spare, and sit out
        (False, [(3.0, 5), (1.0, 50)], [5]),  # it does not run ahead at their cost
        (False, [(1.0, 50)], [50]),
        (False, [(0.1, 3), (0.1, 5), (0.1, 10)], [3, 5, 10]),  # cheaper than a step more
        (True, [(0.1, 3), (0.1, 5), (0.1, 6)], [3, 5]),  # there is no graph for six
        (True, [(0.1, 8), (0.1, 8), (0.1, 50)], [8, 8]),  # the setting has changed
        (True, [(2.0, 5), (0.1, 8), (0.2, 50)], [8]),
    ],
)
def test_far_more_diffusion_steps_do_not_lengthen_the_others_step(fixed_shapes, streams, chosen):
    ready = [Listener(lead, steps=steps) for lead, steps in streams]
    assert [stream.steps for stream in Scheduler(5, fixed_shapes).choose(ready, 0.0)] == chosen


def test_a_costly_stream_gets_a_small_share_of_the_time_when_the_others_never_have_lead(schedule):
    ready, now, costly_s = [Listener(0.1), Listener(0.01, steps=50)], 0.0, 0.0
    while now < 60:
        [stream] = schedule.choose(ready, now)
        schedule.record(1, step_s := stream.steps / 200, decoded=True)
        now, costly_s = now + step_s, costly_s + step_s * (stream.steps == 50)
    assert costly_s / now == pytest.approx(1 / (1 + COSTLY_WAIT), abs=0.02)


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
