"""The real model under a clock that the test moves."""

import math

import numpy as np
import pytest
import torch

from tests.model.test_passages import pieces
from tests.support import FRAME
from wyoming_vibevoice.model import stream as stream_module

SENTENCE = "The front door is locked and the lights are off."  # 11 tokens


@pytest.fixture
def stream(model, ada):
    return model.stream(ada, seed=1)


def write(stream, text, now=0.0):
    for piece in pieces(text):
        stream.add_text(piece, now)


def run(stream, now=0.0):
    """Make every frame that is due at `now`, for a listener who takes each at once."""
    frames = []
    while stream.ready_at(now) <= now and not stream.passages.exhausted:
        for frame in stream.step(now):
            stream.playback.add(len(frame), now)
            frames.append(frame)
    return frames


def whole(stream, text):
    write(stream, text)
    stream.passages.end_text()
    return run(stream)


def classifier_says(monkeypatch, model, logit):
    monkeypatch.setattr(model.network, "end_logits", lambda _: torch.tensor([logit]))


def test_audio_starts_in_mid_sentence(stream):
    write(stream, "The front door is")
    assert not run(stream)
    write(stream, " locked")
    assert len(run(stream)) == 6


def test_a_passage_is_the_reference_loop_plus_at_most_the_rest_of_its_window(model, ada, stream):
    reference, frames = list(model.speak_raw(SENTENCE, ada, 1)), whole(stream, SENTENCE)
    assert len(reference) <= len(frames) <= math.ceil(len(reference) / 6) * 6
    np.testing.assert_allclose(frames[: len(reference)], reference, atol=1e-5)


def test_a_sentence_that_comes_in_time_joins_the_passage(model, ada, stream):
    write(stream, SENTENCE)
    frames = run(stream)
    write(stream, " It is raining.", now=1.0)  # the listener has 1.6 s in hand
    stream.passages.end_text()
    frames += run(stream, now=1.0)
    at_once = whole(model.stream(ada, 1), f"{SENTENCE} It is raining.")
    np.testing.assert_allclose(frames, at_once, atol=1e-5)


def test_a_finished_sentence_is_heard_whole_before_the_listener_runs_dry(model, ada, stream):
    write(stream, SENTENCE)
    frames = run(stream)
    closes_at = stream.ready_at(0.0)
    assert 1.0 < closes_at < stream.playback.dry_at
    frames += run(stream, closes_at)
    np.testing.assert_allclose(frames, whole(model.stream(ada, 1), SENTENCE), atol=1e-5)


def test_an_ended_passage_is_never_resumed(model, ada, stream):
    write(stream, SENTENCE)
    first = run(stream) + run(stream, now=10.0)
    write(stream, f" {SENTENCE}", now=20.0)
    stream.passages.end_text()
    second = run(stream, now=20.0)

    noise = np.random.default_rng(1)
    noise.standard_normal((len(first), 6, 64), dtype=np.float32)
    fresh = model.generation(ada, noise)
    fresh.advance(model.tokenizer(SENTENCE)[:5])
    fresh.sample()
    np.testing.assert_allclose(second[0], fresh.decode()[0], atol=1e-5)


def test_end_of_speech_counts_only_after_all_text_is_read(model, stream, monkeypatch):
    classifier_says(monkeypatch, model, 1.0)
    monkeypatch.setattr(stream_module, "QUIET_PEAK", math.inf)
    assert len(whole(stream, SENTENCE)) == 13  # the third window is read before frame 13


def test_a_loud_tail_goes_on_to_the_end_of_its_window_and_no_further(model, stream, monkeypatch):
    classifier_says(monkeypatch, model, 1.0)
    monkeypatch.setattr(stream_module, "QUIET_PEAK", 0)
    assert len(whole(stream, SENTENCE)) == 18


def test_babble_is_cut_off(model, stream, monkeypatch, caplog):
    classifier_says(monkeypatch, model, -1.0)
    assert len(whole(stream, SENTENCE)) == 32 + 4 * 11
    assert "did not end a passage" in caplog.text


def test_a_listener_that_does_not_read_pauses_its_stream(stream):
    write(stream, SENTENCE)
    stream.unread_samples = 15 * FRAME
    assert stream.ready_at(0.0) == math.inf
    stream.unread_samples -= FRAME
    assert stream.ready_at(0.0) == 0.0
