"""Audio that cannot be speech is a failure of any engine, and good audio never is."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.remotes import SECONDS_PER_CHAR, FakeOpenAiServer, tone
from tests.speech.test_fallback import SENTENCES, TEXT, texts
from tests.speech.test_phrases import kept, source_of
from tests.support import spoken, who_speaks
from wyoming_vibevoice.audio import SAMPLE_RATE, silence
from wyoming_vibevoice.engines import check_script
from wyoming_vibevoice.engines.piper_voice import Synthesis
from wyoming_vibevoice.errors import SpeechError, VoiceError
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.speech.validation import AudioCheck, implausible

DOOR = SENTENCES[0]
ROOM_NOISE = np.random.default_rng(0).normal(0, 0.0007, 2 * SAMPLE_RATE).astype(np.float32)
HISS = np.random.default_rng(0).uniform(-1, 1, 2 * SAMPLE_RATE)  # as any other bytes sound
STATIC = "loud static, as if its audio were not in the format that it states"
OTHER = {"voices": {"other": ["en"]}}


@pytest.mark.parametrize(
    ("text", "samples", "flaw"),
    [
        (DOOR, tone(1.5), None),
        (DOOR, tone(0.35), None),  # a remote at four times its speed
        (DOOR, 0.02 * tone(1.5), None),  # at -49 dBFS
        (DOOR, np.r_[ROOM_NOISE, tone(1.5), silence(2)], None),
        ("No.", tone(0.13), None),
        ("No.", tone(0.1), "only 0.10 s of audio for 3 characters"),
        ("Nooooooooooo!!!!!!!!!!!!!!!!", tone(0.13), None),
        ("電気をつけました。", tone(0.3), None),
        ("… !", silence(0), None),
        ("…", silence(1), None),
        (DOOR, silence(0), "no audio"),
        (DOOR, silence(1.5), "silence"),
        (DOOR, silence(1.5) - 1, "silence"),  # zeros as unsigned samples
        (DOOR, ROOM_NOISE, "silence"),
        (DOOR, ROOM_NOISE + 0.05, "silence"),
        (DOOR, np.r_[tone(0.1), ROOM_NOISE] + 0.05, "only 0.13 s of audio for 25 characters"),
        (DOOR, 3 * ROOM_NOISE, "only a faint, steady noise"),
        (DOOR, np.r_[3 * ROOM_NOISE, ROOM_NOISE], None),  # as a whisper rises and falls
        (DOOR, tone(1.5) + 0.05, None),
        (DOOR, HISS, STATIC),
        ("No.", HISS[: SAMPLE_RATE // 3], STATIC),
        (DOOR, tone(1.5).view(np.int16) / 2**15, STATIC),  # floats taken for integers
        ("Shhh!", 0.3 * HISS, None),
        (DOOR, np.r_[HISS[: SAMPLE_RATE // 2], np.clip(9 * tone(1.5), -1, 1)], None),  # overdriven
        (DOOR, tone(0.1), "only 0.10 s of audio for 25 characters"),
        (DOOR, np.r_[tone(0.1), silence(2)], "only 0.13 s of audio for 25 characters"),
        ("電気をつけました。", tone(0.1), "only 0.10 s of audio for 9 characters"),
        (TEXT, np.r_[tone(2), silence(4.5), tone(2)], "over 4 s of silence"),
        (DOOR, np.r_[tone(1.5), np.nan], "samples that are not numbers"),
        ("…", np.r_[np.inf], "samples that are not numbers"),
    ],
)
def test_what_can_be_speech(text, samples, flaw):
    assert implausible(samples.astype(np.float32), text) == flaw


@given(st.lists(st.integers(0, SAMPLE_RATE), max_size=30), st.floats(0.35, 1))
def test_speech_passes_however_it_is_cut(places, seconds):
    check = AudioCheck()
    assert not any(map(check.push, np.split(tone(seconds), sorted(places))))
    assert check.flaw(DOOR) is None


@pytest.mark.parametrize("program", ["fake", "vibevoice", "openai"])
@pytest.mark.parametrize("fault", ["zeros", "one byte", "short", "static"])
@pytest.mark.parametrize("lost", [0, 2])
async def test_another_engine_speaks_the_sentence_and_nothing_is_stored(
    start, fake, program, fault, lost
):
    faulty, spare = {"fault": fault, "fault_in": SENTENCES[lost]}, await fake(**OTHER)
    async with FakeOpenAiServer(**faulty) as openai:
        first = openai if program == "openai" else await fake(program=program, **faulty)
        service = await start(first, spare, cache=True, render_ahead=False)
        audio = await spoken(service, TEXT, seed=None)
    assert texts(spare) == SENTENCES[lost:]
    assert np.count_nonzero(audio) / SAMPLE_RATE > 0.95 * SECONDS_PER_CHAR * len("".join(SENTENCES))
    assert await kept(service) == 0


async def test_with_no_other_engine_silence_is_an_error_and_a_repeat_is_made_anew(start, fake):
    remote = await fake(fault="zeros", fault_in="washing")
    service = await start(remote, cache=True, render_ahead=False)
    with pytest.raises(SpeechError, match="Remote r0 gave silence"):
        await spoken(service, TEXT, seed=None)
    remote.fault = None
    assert [await source_of(service, TEXT) for _ in range(2)] == ["made", "stored"]


def test_static_is_stopped_before_its_end():
    assert AudioCheck().push(HISS[: round(1.2 * SAMPLE_RATE)].astype(np.float32)) == STATIC


async def test_none_of_streamed_static_is_heard(start, fake):
    spare = await fake(**OTHER)
    service = await start(await fake(fault="static", rtf=0.1), spare)
    assert np.array_equal(await spoken(service, DOOR), await spoken(await start(spare), DOOR))


async def test_a_burst_of_static_before_speech_is_not_lost(start, fake):
    remote, samples = await fake(rtf=0.1), np.r_[0.9 * HISS[: SAMPLE_RATE // 3], tone(1.5)]
    remote.samples_for = lambda _: samples.astype(np.float32)
    assert np.count_nonzero(await spoken(await start(remote), DOOR)) > 0.97 * len(samples)


async def test_audio_far_shorter_than_the_voice_usually_gives_is_played_but_not_kept(start, fake):
    remote = await fake()
    service = await start(remote, cache=True, render_ahead=False)
    remote.samples_for = lambda sentence: tone(SECONDS_PER_CHAR * len(sentence) / 3)
    assert await source_of(service, TEXT) == "made"
    del remote.samples_for
    assert [await source_of(service, TEXT) for _ in range(2)] == ["made", "stored"]


async def test_a_local_engine_is_checked_too(start, fake, piper_data, monkeypatch):
    monkeypatch.setattr(Synthesis, "say", lambda *_: silence(1))
    assert await who_speaks(await start(await fake(), data_dir=piper_data, engine="piper,r0")) == (
        "fake"
    )


async def test_a_sentence_in_a_script_that_the_voice_lacks_does_not_end_the_reply(start, fake):
    remote = await fake(fault="zeros", fault_in="Да")
    service = await start(remote)
    await spoken(service, f"Да. {DOOR}", seed=None)
    assert texts(remote) == [DOOR]


def test_bad_audio_is_blamed_on_a_script_only_if_the_voice_lacks_it():
    clone = Voice("clone", "remote", "clone", ("en",), None, also_speaks=frozenset({"zh"}))
    check_script(clone, "有两盏灯亮着。")
    with pytest.raises(VoiceError, match="clone cannot speak Thai script"):
        check_script(clone, "เปิดไฟแล้ว")
