"""Word times: which written words are told, at which sample, and where a takeover goes on."""

import asyncio
import re
from contextlib import aclosing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.remotes import tone
from tests.speech.test_phrases import takes_of
from tests.support import cut, until
from wyoming_vibevoice.audio import SAMPLE_RATE, silence
from wyoming_vibevoice.audio.chain import Chain
from wyoming_vibevoice.audio.pauses import Pauses
from wyoming_vibevoice.cli.subtitles import Subtitles
from wyoming_vibevoice.engines.piper_timing import first_phonemes
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.settings import Sound
from wyoming_vibevoice.speech.events import Progress, Word
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.segments import Segment
from wyoming_vibevoice.speech.words.estimate import Estimate
from wyoming_vibevoice.speech.words.takeover import resume_at
from wyoming_vibevoice.text.language import load_language
from wyoming_vibevoice.text.preparer import Preparer, whole_pieces

TEXT = "Good morning, everyone. The door is locked, and the lights are off."
MARKED = (
    "<think>Hm.</think>😀 **Hello**, it's 21.5 °C at the [caf&eacute;](http://a.invalid/b)! "
    '<break time="1s"/>"Pay $5 million" on March 3, 2024 to <sub alias="the web">WWW</sub>.'
)


async def told(service, text, sound=None, **asked):
    feed = TextFeed.whole(text) if isinstance(text, str) else text
    sound = replace(service.settings.sound, **sound or {})
    request = SpeechRequest.of(service.settings, words=True, sound=sound, **asked)
    async with aclosing(service.reply(feed, request).events()) as events:
        return [event async for event in events]


def words_of(events):
    return [event for event in events if isinstance(event, Word)]


def audio_of(events):
    return np.concatenate([event for event in events if isinstance(event, np.ndarray)])


def onsets(audio, rate, pause_s):
    loud = np.flatnonzero(abs(audio) > 0.01)
    return loud[np.diff(loud, prepend=-rate) > pause_s * rate]


def speech(text, pace=1.0):
    """A hum for each word, and a pause at each mark. With the sample at which each word begins."""
    parts, starts = [silence(0.3)], []
    for word in text.split():
        starts.append(sum(map(len, parts)))
        parts.append(tone(pace * (0.04 + 0.058 * len(word))))
        parts.append(silence({".": 0.5, ",": 0.25}.get(word[-1], 0)))
    return np.concatenate(parts), starts


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        (
            MARKED,
            "en",
            "Hello it's 21.5 °C at the caf&eacute; Pay $5 million on March 3 2024 to WWW",
        ),
        ("- R2D2 is light-blue\n- Dr. Who & co", "en", "R2D2 is light-blue Dr. Who & co"),
        ("Am 3. Mai sind es 5 km/h.", "de", "Am 3. Mai sind es 5 km/h"),
        ("नमस्ते दुनिया", "hi", "नमस्ते दुनिया"),
        ("<p>One</p><p>two</p> *** ", "en", "One two"),
    ],
)
async def test_each_written_word_is_told_once(start, fake, text, language, expected):
    service = await start(await fake(voices={"fake": [language]}))
    events = await told(service, text)
    words = words_of(events)
    assert [text[word.start : word.end] for word in words] == expected.split()
    assert [word.text for word in words] == expected.split()
    samples = [word.sample for word in words]
    assert samples == sorted(set(samples)) and samples[-1] < len(audio_of(events))
    assert all(word.estimated for word in words)


@settings(max_examples=30)
@given(st.lists(st.integers(0, 999), max_size=12))
def test_offsets_do_not_depend_on_where_the_text_was_cut(places):
    preparer = Preparer(load_language("en"))
    pieces = [piece for part in cut(MARKED, places) for piece in preparer.push(part)]
    found = [set(each.written) for each in pieces + preparer.flush() if hasattr(each, "written")]
    assert found == [set(p.written) for p in whole_pieces(MARKED, Preparer(load_language("en")))]


@pytest.mark.parametrize(
    "sound",
    [
        {},
        {"speed": 1.5, "sample_rate": 16_000, "lead_in_ms": 300, "chunk_ms": 70},
        {"speed": 0.7, "sample_rate": 44_100, "trim": False, "sentence_gap_ms": 900},
        {"crossfade_ms": 60, "sentence_gap_ms": 0},
    ],
)
def test_the_chain_knows_where_a_sample_lands(sound):
    chain, rate = Chain(Sound(**sound)), Sound(**sound).sample_rate
    part = np.concatenate([silence(0.7), tone(0.5), silence(0.4), tone(0.5), silence(0.6)])
    heard, expected = [*chain.sound(0 * tone(0.3), 1.0)], []
    for number in range(3):
        for start in range(0, len(part), 2400):
            if (number, start) == (1, 24_000):
                chain.set_speed(1.2)
            heard.append(chain.push(part[start : start + 2400]))
        heard += [chain.end_part(), chain.pause(1.0) if number else chain.gap()]
        expected += [chain.placement.of(round(at * SAMPLE_RATE)) for at in (0.7, 1.6)]
    found = onsets(np.concatenate([*heard, chain.flush()]), rate, 0.05)
    np.testing.assert_allclose(found, expected, atol=(0.04 if "speed" in sound else 0.03) * rate)


async def test_pipers_times_are_its_own_also_from_the_cache(start, piper_data):
    service = await start(data_dir=piper_data, engine="piper", cache=True, render_ahead=False)
    text = 'Open the door. Then wait <break time="700ms"/> here.'
    made = await told(service, text)
    await until(lambda: service.phrases.cache.size()[0] == 2)
    stored = await told(service, text)
    assert words_of(stored) == words_of(made) and stored[0].source == "stored"
    assert isinstance(made[1], np.ndarray) and not any(w.estimated for w in words_of(made))
    events = await told(service, text, {"speed": 1.25, "sample_rate": 8000, "sentence_gap_ms": 600})
    firsts = [word.sample for word in words_of(events) if word.text in ("Open", "Then", "here")]
    np.testing.assert_allclose(firsts, onsets(audio_of(events), 8000, 0.55), atol=0.12 * 8000)


def test_words_that_piper_joins_or_splits_are_found():
    said = "ɪnðə jˈuː ˈɛs ɐ kˈat"
    assert first_phonemes(["ˈɪn", "ðˈə", "jˌuːˈɛs", "ˈeɪ", "kˈat"], said) == [0, 2, 5, 14, 16]


async def test_made_cached_and_pinned_replies_are_timed_by_their_pauses(start, fake):
    remote = await fake()
    remote.samples_for = lambda sentence: speech(sentence, 1.3)[0]
    service = await start(remote, cache=True, render_ahead=False)
    replies = [await told(service, TEXT, live=False)]
    await until(lambda: service.phrases.cache.size()[0])
    replies.append(await told(service, TEXT))
    takes = await takes_of(service, TEXT)
    await takes.pin(await takes.make())
    service.phrases.cache.clear()
    replies.append(await told(service, f"  **{TEXT.upper()[0]}{TEXT[1:]}**"))
    assert [events[0].source for events in replies] == ["made", "stored", "stored"]
    for events in replies:
        words = words_of(events)
        assert [word.text for word in words] == re.findall(r"\w+", TEXT)
        firsts = [words[index].sample for index in (0, 2, 3, 7)]
        np.testing.assert_allclose(firsts, onsets(audio_of(events), SAMPLE_RATE, 0.1), atol=360)
        assert [word.sentence for word in words] == [0] * 3 + [1] * 9


async def test_words_are_told_before_their_sentence_is_over(start, fake):
    service = await start(remote := await fake(hang_after_s=1.5, rtf=0.1))
    feed, seen = TextFeed.whole("This sentence goes on for a good deal longer than that."), []
    request = SpeechRequest.of(service.settings, words=True)
    async with asyncio.timeout(30), aclosing(service.reply(feed, request).events()) as events:
        async for event in events:
            seen.append(event)
            if isinstance(event, Word):
                remote.hang_after_s = None
    assert len(words_of(seen)) == 11 and isinstance(seen[-1], Progress | np.ndarray)


async def test_a_takeover_tells_no_word_twice(start, fake):
    first, second = await fake(drop_after_s=1.9), await fake(voices={"other": ["en"]})
    words = words_of(await told(await start(first, second), TEXT))
    assert [word.text for word in words] == re.findall(r"\w+", TEXT) and second.requests
    assert [word.sample for word in words] == sorted(word.sample for word in words)


async def test_a_takeover_late_in_a_long_sentence_goes_on_at_a_clause(start, fake):
    clauses = [f"the {name} light is switched off now," for name in ("hall", "porch", "attic") * 3]
    text = f"{' '.join(clauses)} and that is all of them."
    first, second = await fake(drop_after_s=16), await fake(voices={"other": ["en"]})
    first.samples_for = lambda sentence: speech(sentence)[0]
    await told(await start(first, second), text)
    rest = " ".join(request.text.strip() for request in second.requests)
    assert text.endswith(f", {rest}")
    resumed = speech(text)[1][-len(rest.split())] / SAMPLE_RATE
    assert 5 < resumed < 16  # a remote may be speaking at half speed


@pytest.mark.parametrize(("flowing", "pace"), [(True, 0.8), (True, 1.4), (False, 2.0)])
def test_a_takeover_loses_no_word(flowing, pace):
    text = f"{TEXT} Nobody is at home. " * 3 if flowing else TEXT.replace(".", ",") * 2
    segment, pauses = Segment.of(text := " ".join(text.replace(",", ", ").split())), Pauses()
    samples, starts = speech(text, pace)
    for end in range(16_000, len(samples), 16_000):
        pauses.push(samples[end - 16_000 : end])
        place = resume_at(segment, 0, pauses, 0.0, 1.0, flowing=flowing)
        assert starts[len(segment.pieces(0, place))] <= max(end, starts[0])
    assert place > segment.chars / 2


@settings(max_examples=40)
@given(
    st.lists(st.sampled_from(["a", " and,", " end.", "はい。", " 42", " -"]), max_size=12),
    st.lists(st.tuples(st.sampled_from([0, 1e-4, 1]), st.floats(0, 1)), max_size=10),
)
def test_any_audio_gives_ordered_times_within_it(words, stretches):
    estimate = Estimate(pauses := Pauses())
    for level, seconds in stretches:
        pauses.push(level * tone(seconds))
        assert len(estimate.so_far(words)) <= len(words)
    starts = estimate.whole(words := words[: len(words) // 2 + 1])
    assert len(starts) == len(words) and starts == sorted(starts)
    assert all(0 <= start <= pauses.samples for start in starts)


@pytest.mark.parametrize("name", ["a.vtt", "a.SRT"])
async def test_subtitles_have_the_written_text_without_its_markup(start, fake, name):
    long = "When all of the lights in the house have been turned off, "
    long += "the doors are locked and then the alarm is set."
    text, subtitles = f"{MARKED} R&D is shut. {long}", Subtitles(name, SAMPLE_RATE)
    events = await told(await start(await fake()), text, live=False)
    for event in events:
        subtitles.add(event)
    file, is_vtt = subtitles.of(text), name == "a.vtt"
    time = rf"00:00:(\d\d){'[.]' if is_vtt else ','}(\d\d\d)"
    cues = re.findall(rf"^\d+\n{time} --> {time}\n(.+?)\n\n", file, re.M | re.S)
    assert file.startswith("WEBVTT\n\n1\n" if is_vtt else "1\n")
    assert [cue[-1] for cue in cues] == [
        "Hello, it's 21.5 °C at the café!",
        '"Pay $5 million" on March 3, 2024 to WWW.',
        "R&amp;D is shut." if is_vtt else "R&D is shut.",
        "When all of the lights in the\nhouse have been turned off,",
        "the doors are locked and\nthen the alarm is set.",
    ]
    ms = [int(a + b) for cue in cues for a, b in (cue[:2], cue[2:4])]
    assert ms == sorted(ms) and ms[2] - ms[1] >= 800 and ms[-1] <= len(audio_of(events)) / 24


@pytest.mark.parametrize(
    ("text", "vtt", "srt"),
    [
        ("From a --> b.", "From a --&gt; b.", "From a → b."),
        ("&lt;b&gt;x&lt;/b&gt;", "&lt;b&gt;x&lt;/b&gt;", "<\u2060b>x<\u2060/b>"),
        ("Use {y:i} if 1 < 2.", "Use {y:i} if 1 &lt; 2.", "Use {\u2060y:i} if 1 < 2."),
        ("Take 2**3 now", "Take 2 3 now", None),
        ("Go - now ... on / off here", None, None),
        ("« Oui » ! “So” (it is).", "« Oui » !|“So” (it is).", None),
        ("See un[done](http://a.invalid/x_(y)) 😀 now [1].", "See undone now.", None),
        ("# Top\n\n- **One**<br>two\n\n| a | b |\n|--|--|\n", "Top|One|two|a b", None),
        ('Hi. <audio src="chime">A bell.</audio> Come <i>in</i>.', "Hi.|Come in.", None),
        ("a \0\x1b \udcff, b", "a, b", None),
    ],
)
async def test_subtitles_keep_the_marks_of_the_text_as_text(start, fake, text, vtt, srt):
    events = await told(await start(await fake()), text, live=False)
    for name, expected in (("a.vtt", vtt or text), ("a.srt", srt or vtt or text)):
        subtitles = Subtitles(name, SAMPLE_RATE)
        for event in events:
            subtitles.add(event)
        file = subtitles.of(text).encode().decode()
        assert re.findall(r"\d --> \S+\n(.+?)\n\n", file, re.S) == expected.split("|")
