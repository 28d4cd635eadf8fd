"""A pin plays however its text arrives: word by word, with breaks, or in another spelling."""

import asyncio
import itertools

import numpy as np
import pytest

from tests.remotes import tone
from tests.speech.test_phrases import source_of, takes_of
from tests.support import set_limits, spoken, until
from wyoming_vibevoice.audio import SAMPLE_RATE, silence
from wyoming_vibevoice.audio.recording import Recording
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.errors import RequestError
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.phrases import lookahead, prerender
from wyoming_vibevoice.speech.pool.limits import PoolLimits

TEXT = "Good night. The lights are off, and the door is locked."
PAUSED = TEXT.replace(". ", '. <break time="2s"/> ')


@pytest.fixture
async def remote(fake):
    return await fake()


@pytest.fixture
async def service(start, remote):
    return await start(remote, cache=True, render_ahead=False)


@pytest.fixture
def pin(service, remote):
    """Each pin has a pitch of its own, which it returns. What is made anew has 400 Hz."""
    pitches = itertools.count(600, 200)

    async def pin(text):
        remote.hertz = hertz = next(pitches)
        takes = await takes_of(service, text)
        await takes.pin(await takes.make())
        service.phrases.cache.clear()
        remote.hertz = 400
        return hertz

    return pin


@pytest.fixture
def patient(service):
    set_limits(service, pin_lull_s=600, pin_hold_s=600)


def pitches(audio):
    """In the order in which they are heard."""
    frames = audio[: len(audio) // 2400 * 2400].reshape(-1, 20, 120)
    steady = frames[frames.std(axis=2).min(axis=1) > 0.02].reshape(-1, 2400)
    peaks = abs(np.fft.rfft(steady)).argmax(axis=1) * 10
    return [hertz for hertz, _ in itertools.groupby(peaks.tolist()) if hertz % 200 == 0]


def longest_silence_s(audio):
    return np.diff(np.flatnonzero(abs(audio) > 1e-3)).max() / SAMPLE_RATE


async def streamed(service, text):
    feed = TextFeed()
    speaking = asyncio.create_task(spoken(service, feed, seed=None))
    for word in text.split(" "):
        feed.write(word + " ")
        await asyncio.sleep(0.03)
    feed.end()
    return await speaking


@pytest.mark.parametrize("text", [TEXT, PAUSED, f"<break/>{PAUSED}<break/><break/>"])
async def test_a_pin_plays_whole_and_word_by_word(service, remote, pin, patient, text):
    hertz = await pin(text)
    asked = len(remote.requests)
    whole = await spoken(service, text, seed=None)
    assert pitches(whole) == [hertz]
    assert (longest_silence_s(whole) > 1.9) == ("break" in text)
    np.testing.assert_array_equal(await streamed(service, text), whole)
    assert len(remote.requests) == asked


async def test_a_pin_plays_beside_breaks_and_the_rest_is_made(service, pin, patient):
    short, long = await pin("Good night."), await pin(PAUSED)
    for text, expected in [
        (f"Hello there. <break/> {PAUSED} <break/> Bye now.", [400, long, 400]),
        ("Good night. <break/> The lights are on.", [short, 400]),
        ("Good night. The lights are on.", [400]),
    ]:
        assert pitches(await streamed(service, text)) == expected, text


async def test_a_break_goes_into_the_pause_of_a_pin_that_was_made_without_it(service):
    book = service.phrases.book
    night = [tone(0.5, hertz=600), silence(0.16), tone(0.06, hertz=600)]  # "nigh", and its "t"
    samples = np.concatenate([*night, silence(0.14), tone(2, hertz=800)])
    book.pin(TEXT, "fake", Recording(samples), None)
    heard = await spoken(service, PAUSED, seed=None)
    assert pitches(heard[:SAMPLE_RATE]) == [600] and pitches(heard[SAMPLE_RATE:]) == [800]
    assert longest_silence_s(heard) > 1.9
    assert abs(heard[round(0.65 * SAMPLE_RATE) : SAMPLE_RATE]).max() > 0.05
    book.pin(TEXT, "fake", Recording(tone(3, hertz=600)), None)  # a cut would fall inside a word
    assert pitches(await spoken(service, PAUSED, seed=None)) == [400]


async def test_a_pin_keeps_its_break_when_a_pronunciation_moves_it(service, pin, tmp_path):
    await pin(PAUSED)
    before = await spoken(service, PAUSED, seed=None)
    (tmp_path / "pronunciations.txt").write_text("night = night to one and all of you")
    np.testing.assert_array_equal(await spoken(service, PAUSED, seed=None), before)


async def test_each_spelling_plays_its_own_pin_and_any_other_the_latest(service, pin):
    own = {text: await pin(text) for text in ("It is 5.", "It is five.")}
    for text, hertz in (own | {"It is **5**": own["It is five."]}).items():
        assert pitches(await spoken(service, text, seed=None)) == [hertz], text


async def test_text_that_leaves_the_pin_is_spoken_without_waiting(service, remote, pin, patient):
    await pin(TEXT)
    feed, asked = TextFeed(), len(remote.requests)
    speaking = asyncio.create_task(spoken(service, feed, seed=None))
    feed.write("Good night. The cat is ")
    await until(lambda: len(remote.requests) > asked)
    feed.end()
    assert pitches(await speaking) == [400]


@pytest.mark.parametrize("release", ["pin_lull_s", "pin_hold_s", "flush"])
@pytest.mark.parametrize("whole", [False, True])
async def test_a_writer_that_stops_is_heard(service, pin, patient, release, whole):
    hertz, feed = await pin("Good night." if whole else TEXT), TextFeed()
    feed.write("Good night. \n")
    if release == "flush":
        feed.flush()
    else:
        set_limits(service, **{release: 0.05})
    set_limits(service, idle_s=600)
    heard = []
    async for samples in service.speak(feed, SpeechRequest.of(service.settings)):
        heard.append(samples)
        if not feed.ended:
            feed.write("Sleep well, everyone.")
            feed.end()
    assert pitches(np.concatenate(heard)) == ([hertz, 400] if whole else [400])


@pytest.mark.parametrize("text", ["The kitchen is now at 21.", "The garage door is open now"])
@pytest.mark.parametrize(("release", "patience_s"), [("pin_lull_s", 0.2), ("pin_hold_s", 600)])
async def test_a_whole_pin_plays_while_the_stream_stays_open(
    service, pin, patient, text, release, patience_s
):
    set_limits(service, **{release: 0.1}, pin_quiet_s=0, stall_s=patience_s, idle_s=600)
    hertz, feed, heard = await pin(text), TextFeed(), []
    feed.write(text)
    async for samples in service.speak(feed, SpeechRequest.of(service.settings)):
        heard.append(samples)
        feed.end()
    assert pitches(np.concatenate(heard)) == [hertz]


@pytest.mark.parametrize(
    ("words", "gaps", "given_up_at"),
    [
        (31, [0.15] * 29, 0.6),
        (16, [0.3] * 14, 0.6),
        (16, [0.2] * 14, None),
        (60, [0.05] * 58, None),
        (31, [0.9] + [0.05] * 28, None),
    ],
)
def test_the_pace_tells_early_that_a_pin_will_be_late(words, gaps, given_up_at):
    arrivals = [0, *itertools.accumulate(gaps)]
    late = (at for n, at in enumerate(arrivals, 1) if lookahead.too_slow(arrivals[:n], words, 4))
    assert next(late, None) == pytest.approx(given_up_at)


async def test_a_pin_that_will_be_late_is_not_waited_for(service, remote, pin, patient):
    await pin("go " * 99)
    set_limits(service, pin_hold_s=20)
    feed, asked = TextFeed(), len(remote.requests)
    speaking = asyncio.create_task(spoken(service, feed, seed=None))
    while len(remote.requests) == asked:
        assert feed.chars < 3 * 50  # half of the hold
        feed.write("go ")
        await asyncio.sleep(0.2)
    feed.end()
    assert pitches(await speaking) == [400]


@pytest.mark.parametrize("mark", [",", ";", ":", " -", " —", "!"])
async def test_a_break_after_a_mark_keeps_the_pin(service, pin, mark):
    plain = f"Attention please{mark} the gate is open."
    paused = plain.replace(" the", ' <break time="2s"/> the')
    samples = np.concatenate([tone(1, hertz=600), silence(0.15), tone(1, hertz=800)])
    service.phrases.book.pin(plain, "fake", Recording(samples), None)
    heard = await spoken(service, paused, seed=None)
    assert pitches(heard) == [600, 800] and longest_silence_s(heard) > 1.9
    service.phrases.book.remove(plain, "fake")
    service.phrases.book.pin(paused, "fake", Recording(samples), None)
    assert pitches(await spoken(service, plain, seed=None)) == [600, 800]


async def test_a_capital_initial_or_a_last_stop_is_the_same_phrase(service, pin, patient):
    hertz = await pin("The garage is open to us")
    for text in ("the garage is open to us.", "The Garage is open to us <break/>"):
        assert pitches(await streamed(service, text)) == [hertz], text
    for text in ("The garage is open to us?", "The garage is open to US."):
        assert pitches(await spoken(service, text, seed=None)) == [400], text


async def test_a_reply_with_a_break_becomes_one_take_that_sounds_as_it_did(service, remote):
    heard, cache = await spoken(service, PAUSED, seed=None), service.phrases.cache
    await until(lambda: cache.size()[0] == 2)
    takes, remote.hertz = await takes_of(service, PAUSED), 600
    await asyncio.gather(takes.gather(), takes.gather())
    [take] = await takes.listed()
    await takes.pin(take.id)
    cache.clear()
    np.testing.assert_allclose(await spoken(service, PAUSED, seed=None), heard, atol=1e-3)


async def test_a_held_reply_ends_with_its_writer_or_its_listener(service, pin, patient):
    await pin(TEXT)
    feeds = [TextFeed(), TextFeed()]
    failing, left = [asyncio.create_task(spoken(service, feed, seed=None)) for feed in feeds]
    for feed in feeds:
        feed.write("Good night. The ")
    await asyncio.sleep(0.1)
    feeds[0].end(RequestError("the writer broke"))
    left.cancel()
    with pytest.raises(RequestError, match="the writer broke"):
        await failing
    await asyncio.wait([left])
    assert not service.replies
    assert not [task for task in asyncio.all_tasks() if "Lookahead" in repr(task)]


async def test_quiet_moments_render_each_stretch_and_note_what_old_pins_say(
    start, remote, monkeypatch
):
    monkeypatch.setattr(prerender, "stock_phrases", lambda _: [])
    service = await start(remote, cache=True, pool_limits=PoolLimits(quiet_s=0.02))
    phrases = service.phrases
    phrases.book.pin("It is 5.", "fake", Recording(tone(1)), None)
    phrases.book.add(PAUSED, "fake")
    await until(lambda: phrases.cache.size()[0] == 3)  # with the apology
    assert await source_of(service, PAUSED) == "stored"
    assert phrases.book.phrases()[0].spoken == "It is five."
