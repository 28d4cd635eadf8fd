"""The real model under a clock that the test moves."""

import math

import numpy as np
import pytest
import torch

from tests.model.test_passages import pieces
from tests.support import FRAME
from wyoming_vibevoice.audio.playback import Playback
from wyoming_vibevoice.model.runtime.generation import Generation
from wyoming_vibevoice.model.runtime.messages import EndText, Progress, Start, Text
from wyoming_vibevoice.model.runtime.noise import Noise
from wyoming_vibevoice.model.runtime.passages import Passages
from wyoming_vibevoice.model.runtime.reference import reference_loop
from wyoming_vibevoice.model.runtime.stream import FRAME_S, Stream

SENTENCE = "The front door is locked and the lights are off."  # 11 tokens


class Heard(Stream):
    """With a listener who takes each frame at once, and plays it."""

    def __init__(self, model, voice, **options):
        start, noise = Start(0, voice, 1, model.sampling), Noise(model.network.config, 1)
        super().__init__(start, 0, noise, model.tokenizer, **options)
        self.playback, self.taken = Playback(), 0

    def take(self, audio, now):
        given = self.accept(audio, np.abs(audio).max(axis=1).tolist())
        frames = [frame for frame in given if isinstance(frame, np.ndarray)]
        self.taken += sum(map(len, frames))
        self.playback.add(sum(map(len, frames)), now)
        self.update(Progress(0, self.taken, self.playback.dry_at), now)
        return frames

    def ready_at(self, now):
        self.measure_lead(now)
        return super().ready_at(now)


@pytest.fixture
def stream(model, ada):
    return Heard(model, ada)


def write(stream, text, now=0.0):
    for piece in pieces(text):
        stream.update(Text(0, piece), now)


def run(model, stream, now=0.0, held=1):
    """Make every frame that is due at `now`."""
    frames = []
    while not stream.passages.exhausted:
        ready = stream.ready_at(now) <= now
        if stream.held >= (held if ready else 1):
            frames += stream.take(*model.batch.fetch([stream.generation]), now)
        elif ready:
            model.batch.make([stream.order_frame()])
            model.batch.fetch([])
        else:
            break
    return frames


def whole(model, stream, text, held=1):
    write(stream, text)
    stream.update(EndText(0), 0.0)
    return run(model, stream, held=held)


def classifier_says(monkeypatch, model, logit):
    monkeypatch.setattr(model.network, "end_logits", lambda rows: torch.full((len(rows),), logit))


def decoder_gives(monkeypatch, model, peak):
    fetch = model.batch.fetch
    monkeypatch.setattr(model.batch, "fetch", lambda some: np.full_like(fetch(some), peak))


def test_audio_starts_in_mid_sentence(model, stream):
    write(stream, "The front door is")
    assert not run(model, stream)
    write(stream, " locked")
    assert len(run(model, stream)) == 6


def test_a_passage_is_the_reference_loop_plus_one_or_two_frames(model, ada, stream):
    reference, frames = list(model.speak_raw(SENTENCE, ada, 1)), whole(model, stream, SENTENCE)
    assert len(frames) - len(reference) in (1, 2)
    np.testing.assert_allclose(frames[: len(reference)], reference, atol=1e-5)


def test_a_sentence_that_comes_in_time_joins_the_passage(model, ada, stream):
    write(stream, SENTENCE)
    frames = run(model, stream)
    write(stream, " It is raining.", now=1.0)  # the listener has 1.6 s in hand
    stream.passages.end_text()
    frames += run(model, stream, now=1.0)
    at_once = whole(model, Heard(model, ada), f"{SENTENCE} It is raining.")
    np.testing.assert_allclose(frames, at_once, atol=1e-5)


def test_a_finished_sentence_is_heard_whole_before_the_listener_runs_dry(model, ada, stream):
    write(stream, SENTENCE)
    frames = run(model, stream)
    closes_at = stream.ready_at(0.0)
    assert 1.0 < closes_at < stream.playback.dry_at
    frames += run(model, stream, closes_at)
    np.testing.assert_allclose(frames, whole(model, Heard(model, ada), SENTENCE), atol=1e-5)


def test_an_ended_passage_is_never_resumed(model, ada, stream):
    write(stream, SENTENCE)
    run(model, stream)
    run(model, stream, now=10.0)
    write(stream, f" {SENTENCE}", now=20.0)
    second = run(model, stream, now=20.0)

    fresh = Generation(0, ada, Noise(model.network.config, 1).jumped())
    frames = reference_loop(model.batch, fresh, model.tokenizer(SENTENCE), model.sampling)
    np.testing.assert_allclose(second[0], next(frames), atol=1e-5)


def test_how_frames_are_grouped_changes_no_passage(model, ada):
    def spoken(held):
        stream = Heard(model, ada)
        stream.passages = Passages(model.tokenizer, 500, usual_tokens=10)
        return whole(model, stream, " ".join([SENTENCE] * 3), held)

    singly, *grouped = map(spoken, (1, 3, 4))
    for frames in grouped:
        np.testing.assert_allclose(frames, singly, atol=1e-5)


@pytest.mark.parametrize("held", [1, 3, 4])
@pytest.mark.parametrize(("peak", "tail"), [(0.001, 1), (0.1, 2)])
def test_end_of_speech_counts_once_all_text_is_read_and_a_short_tail_follows(
    model, stream, monkeypatch, held, peak, tail
):
    classifier_says(monkeypatch, model, 1.0)
    decoder_gives(monkeypatch, model, peak)
    frames = whole(model, stream, SENTENCE, held)
    assert sum(map(len, frames)) == (13 + tail) * FRAME  # the third window is read before frame 13


def test_leading_silence_is_no_lead_and_is_decoded_in_one_pass_once_it_is_expected(
    model, ada, monkeypatch
):
    decoder_gives(monkeypatch, model, 0.02)
    for expected, passes in ((False, [1, 2, 1]), (True, [3, 1])):
        stream, given, sizes = Heard(model, ada, starts_silent=expected), [], []
        write(stream, SENTENCE)
        for _ in range(4):
            assert stream.ready_at(0.0) == 0.0
            model.batch.make([stream.order_frame()])
            if stream.needs_audio(0.0):
                [audio] = model.batch.fetch([stream.generation])
                given += stream.accept(audio, [0.02] * len(audio))
                sizes.append(len(audio))
        assert sum(map(len, given)) == 4 * FRAME and stream.starts_silent and not stream.lead_s
        assert sizes == passes and len(given[0]) == passes[0] * FRAME


def test_babble_is_cut_off(model, stream, monkeypatch, caplog):
    classifier_says(monkeypatch, model, -1.0)
    assert len(whole(model, stream, SENTENCE)) == 32 + 4 * 11
    assert "far longer than its text" in caplog.text


def test_a_listener_that_does_not_read_pauses_its_stream(model, stream):
    write(stream, f"{SENTENCE} {SENTENCE}")
    given = len(run(model, stream))
    write(stream, f" {SENTENCE}")
    stream.update(Progress(0, (given - 15) * FRAME), 0.0)
    assert stream.ready_at(0.0) == math.inf
    stream.update(Progress(0, (given - 14) * FRAME), 0.0)
    assert stream.ready_at(0.0) == 0.0


def test_the_lead_counts_what_is_unread_or_held_back_at_the_speed_it_is_played(model, stream):
    write(stream, SENTENCE)
    given = len(run(model, stream))
    stream.update(Progress(0, (given - 3) * FRAME, dry_at=5.0, held_s=1.0, speed=2.0), 0.0)
    for now, playing_s in [(4.0, 1.0), (6.0, 0.0)]:
        stream.measure_lead(now)
        assert stream.lead_s == pytest.approx(playing_s + (1.0 + 3 * FRAME_S) / 2)
