"""The model's thread, spoken to in messages."""

import gc
import weakref
from collections import Counter
from dataclasses import replace
from queue import Empty, SimpleQueue

import numpy as np
import pytest

from tests.model.test_passages import pieces
from tests.support import FRAME
from wyoming_vibevoice.errors import LimitError
from wyoming_vibevoice.model.runtime.batch import Batch
from wyoming_vibevoice.model.runtime.messages import (
    Cancel,
    ChangeSampling,
    EndText,
    PassageEnd,
    Progress,
    Start,
    Text,
)
from wyoming_vibevoice.model.runtime.runner import Runner
from wyoming_vibevoice.model.runtime.stream import Stream
from wyoming_vibevoice.priority import Priority

TEXT = "The front door is locked and the lights are off."
SLOTS = 8


class Rig:
    def __init__(self, model, voice, **options):
        self.model, self.voice, self.handovers = model, voice, SimpleQueue()
        self.batch, self.steps, self.taken = Batch(model.network, SLOTS, 512), [], Counter()
        make = self.batch.make
        self.batch.make = lambda some: (self.steps.append(len(some)), make(some))[1]
        self.runner = Runner(self.batch, self.tokenize, 5, self.handovers.put, **options)

    def tokenize(self, text):
        if "unreadable" in text:
            raise ValueError("cannot be read")
        return self.model.tokenizer(text)

    def reply(self, key, text=TEXT, priority=Priority.REPLY, ends=True):
        start = Start(key, self.voice, 1, self.model.sampling, priority)
        return [start, *(Text(key, piece) for piece in pieces(text)), *[EndText(key)] * ends]

    def hear(self, *keys):
        """The handovers until these streams have ended. All is taken, and played at once."""
        handovers, left = [], set(keys)
        while left:
            handovers.append(handover := self.handovers.get(timeout=60))
            for key, delivery in handover.deliveries:
                if isinstance(delivery, np.ndarray):
                    self.taken[key] += len(delivery)
                    self.runner.send([Progress(key, self.taken[key])])
                elif not isinstance(delivery, PassageEnd):
                    left.discard(key)
        return handovers

    def outcomes(self, *keys):
        return dict(pair for handover in self.hear(*keys) for pair in handover.deliveries)


@pytest.fixture
def rig(model, ada):
    rig = Rig(model, ada)
    yield rig
    rig.runner.stop()


def test_a_burst_shares_every_step_and_each_step_is_one_handover(rig):
    rig.runner.send([message for key in range(SLOTS) for message in rig.reply(key)])
    handovers = rig.hear(*range(SLOTS))
    assert set(rig.steps) == {SLOTS}
    assert len(handovers) == len(rig.steps) >= rig.taken[0] / FRAME > 10
    assert all(len(handover.deliveries) == SLOTS for handover in handovers[:-1])
    assert handovers[-1].deliveries[-2:] == [(SLOTS - 1, PassageEnd(len(TEXT))), (SLOTS - 1, None)]


def test_streams_that_wait_cost_a_step_nothing(rig, monkeypatch):
    looks, measure = Counter(), Stream.measure_lead
    monkeypatch.setattr(
        Stream, "measure_lead", lambda s, now: (looks.update([s.key]), measure(s, now))
    )
    waiting = [message for key in range(1, SLOTS) for message in rig.reply(key, "The", ends=False)]
    rig.runner.send(waiting + rig.reply(0))
    rig.hear(0)
    assert looks.pop(0) > 10
    assert set(looks.values()) == {1}


def test_a_short_sentence_is_spoken_when_its_time_comes_with_no_further_message(rig):
    rig.runner.send(rig.reply(0, "Done.", ends=False))
    assert isinstance(rig.handovers.get(timeout=60).deliveries[0][1], np.ndarray)


def test_an_alert_takes_the_first_frame(rig):
    rig.runner.send(rig.reply(0) + rig.reply(1, priority=Priority.ALERT))
    assert [key for key, _ in rig.hear(0, 1)[0].deliveries] == [1]


def test_fifty_diffusion_steps_never_share_a_step_with_five(rig):
    steps, make = [], rig.batch.make
    rig.batch.make = lambda some: (steps.append({len(g.order.plan) for g in some}), make(some))[1]
    fifty = ChangeSampling(0, replace(rig.model.sampling, steps=50))
    rig.runner.send([*rig.reply(0, "Done."), fifty, *rig.reply(1), *rig.reply(2)])
    assert rig.outcomes(0, 1, 2) == {0: None, 1: None, 2: None}
    assert steps[0] == {5} and {50} in steps and {5, 50} not in steps


def test_a_cancelled_stream_frees_its_slot_and_one_too_many_is_refused(rig):
    waiting = [message for key in range(SLOTS) for message in rig.reply(key, "The", ends=False)]
    rig.runner.send([*waiting, *rig.reply(20), Cancel(3), EndText(3), *rig.reply(21)])
    outcomes = rig.outcomes(20, 21)
    assert isinstance(outcomes.pop(20), LimitError)
    assert outcomes == {21: None}


def test_text_that_cannot_be_read_fails_its_own_stream_only(rig):
    rig.runner.send(rig.reply(0, "This is unreadable.") + rig.reply(1))
    handovers = rig.hear(0, 1)
    assert isinstance(handovers[0].deliveries[0][1], ValueError)
    assert handovers[-1].deliveries[-1] == (1, None)


def test_missing_graphs_are_captured_only_while_there_is_no_stream(model, ada):
    rig, captures, left = Rig(model, ada, idle_s=0.01), SimpleQueue(), [False, True, True]
    rig.runner.send(rig.reply(0, ends=False))
    rig.handovers.get(timeout=60)
    rig.batch.capture_next = lambda: (captures.put(None), left.pop())[1]
    with pytest.raises(Empty):
        captures.get(timeout=0.1)
    rig.runner.send([Cancel(0)])
    for _ in range(3):
        captures.get(timeout=60)
    rig.runner.stop()
    assert captures.empty()


@pytest.mark.parametrize("stage", ["make", "fetch"])
def test_a_failure_of_the_device_is_handed_over_as_it_is_and_pins_no_memory(model, ada, stage):
    rig, failure = Rig(model, ada), RuntimeError("CUDA error: unspecified launch failure")

    def fail(generations):
        raise failure

    setattr(rig.batch, stage, fail)
    rig.runner.send(rig.reply(0) + rig.reply(1))
    [handover] = rig.hear(0, 1)
    rig.runner.stop()
    assert handover.deliveries == [(0, failure), (1, failure)]
    batch = weakref.ref(rig.batch)
    del rig.batch
    gc.collect()
    assert batch() is None
