import numpy as np
import pytest

from tests.audio.signals import FRAME, joined, room, tone
from wyoming_vibevoice.engines import Boundary
from wyoming_vibevoice.speech.pool.state import VoiceNotes
from wyoming_vibevoice.speech.screening import BadTakeError, Screen
from wyoming_vibevoice.speech.segments import Segment, TextSpan

LONGER = "The front door is locked."


def screen_for(text, factor=0.0, patience_s=60.0, last=False):
    span = TextSpan(Segment.of(text), 0, one_sentence=False)
    span.end = span.segment.chars
    screen = Screen("voice", VoiceNotes(), patience_s, last)
    screen.begin(span, factor)
    return screen, span


def frames_held(screen, samples):
    frames = np.split(samples, range(FRAME, len(samples), FRAME))
    return next((n for n, frame in enumerate(frames) if screen.push(frame) or screen.stopped), None)


@pytest.mark.parametrize(
    ("text", "options", "held"),
    [
        (LONGER, {}, 2),  # its speech starts 10 ms before the end of the third frame
        (LONGER, {"factor": 0.3}, 3),  # which would run out before the fourth
        ("Timer cancelled", {}, 5),  # until it is no longer too short
        ("Timer cancelled", {"patience_s": None}, None),  # nobody waits
    ],
)
def test_a_take_is_released_as_soon_as_it_can_be_judged(text, options, held):
    screen, _ = screen_for(text, **options)
    assert frames_held(screen, joined(room(0.39), tone(1.1))) == held
    assert not screen.stopped


@pytest.mark.parametrize("last", [False, True])
def test_after_three_mute_starts_the_next_engine_speaks_or_the_take_goes_on(last):
    screen, span = screen_for(LONGER, last=last)
    for _ in range(2):
        assert frames_held(screen, room(3)) == 11 and screen.rejected
        screen.begin(span, 0.0)
    if last:
        assert frames_held(screen, joined(room(2.1), tone(1))) == 15 and not screen.stopped
    else:
        with pytest.raises(BadTakeError, match="too quiet"):
            frames_held(screen, room(3))


def test_a_later_passage_is_screened_too():
    screen, _ = screen_for(f"{LONGER} {LONGER}")
    assert screen.push(joined(room(0.3), tone(1.5)))
    assert screen.push(Boundary(len(LONGER))) == [Boundary(len(LONGER))]
    assert frames_held(screen, room(3)) == 11 and screen.rejected


@pytest.mark.parametrize("size", [700, FRAME, 3 * FRAME, 6 * FRAME])
@pytest.mark.parametrize("last_word_s", [0, 0.3])
def test_babble_after_a_few_words_is_held_back_however_the_audio_is_cut(size, last_word_s):
    screen, span = screen_for("Timer cancelled")
    words = joined(room(0.3), tone(1.0), room(last_word_s), tone(last_word_s))
    samples, passed = joined(words, room(0.25), tone(5)), []
    for start in range(0, len(samples), size):
        passed += screen.push(samples[start : start + size])
        if screen.stopped:
            break
    assert passed.pop() == Boundary(span.end, faithful=False)
    assert sum(map(len, passed)) == pytest.approx(len(words) + 0.2 * 24_000, abs=20)
