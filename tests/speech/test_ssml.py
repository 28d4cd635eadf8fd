"""SSML as it is heard: with the cache, pins, fallback and each engine."""

import asyncio
import importlib.util
from contextlib import aclosing
from dataclasses import replace

import numpy as np
import pytest

from tests.audio.test_sounds import write_sound
from tests.remotes import tone
from tests.speech.test_phrases import takes_of
from tests.speech.test_pins import longest_silence_s, pitches, streamed
from tests.support import PIPER_VOICE, set_limits, spoken, until
from wyoming_vibevoice.audio import SAMPLE_RATE
from wyoming_vibevoice.audio.limiter import CEILING
from wyoming_vibevoice.audio.loudness import loudness
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.errors import RequestError, UnavailableError
from wyoming_vibevoice.speech.feed import TextFeed

TEXT = "The front door is locked."
DING = '<audio src="ding">A bell.</audio>'
VOICES = {
    **{name: ["en-US"] for name in ("en-Amy_woman", "en-Bob_man")},
    **{name: ["de-DE"] for name in ("de-Axel_man", "de-Berta_woman")},
    "it-Carlo_man": ["it-IT"],
}
AMY, BOB, AXEL, BERTA, CARLO = VOICES


@pytest.fixture
async def remote(fake):
    return await fake(voices=VOICES)


@pytest.fixture
async def service(start, remote, tmp_path):
    write_sound(tmp_path / "sounds" / "ding.wav", tone(0.6, hertz=800))
    return await start(remote, cache=True, render_ahead=False, voice=AMY)


def asked_of(remote):
    return [(request.voice, request.text.strip()) for request in remote.requests]


async def reply_to(service, text, **asked):
    reply = service.reply(TextFeed.whole(text), SpeechRequest.of(service.settings, **asked))
    audio = [event async for event in reply.events() if isinstance(event, np.ndarray)]
    await until(lambda: not service.syntheses)
    return reply.report, np.concatenate(audio)


@pytest.mark.parametrize(
    ("voice", "tag", "speaks", "says"),
    [
        (AMY, 'lang xml:lang="de"', BERTA, "Nur zwei."),
        (BOB, 'lang xml:lang="de-AT"', AXEL, "Nur zwei."),
        (AMY, 'lang xml:lang="it"', CARLO, "Nur due."),
        (BOB, 'lang xml:lang="en-GB"', BOB, "Nur two."),
        (AMY, 'lang xml:lang="fr"', AMY, "Nur deux."),
        (AMY, 'voice name="DE-axel_man"', AXEL, "Nur zwei."),
        (AMY, 'voice gender="male"', BOB, "Nur two."),
        (AMY, 'voice gender="male" language="de-DE"', AXEL, "Nur zwei."),
        (AMY, 'voice name="de-DE-KatjaNeural"', BERTA, "Nur zwei."),
    ],
)
async def test_an_element_changes_the_voice_and_the_rules(
    service, remote, voice, tag, speaks, says
):
    await spoken(service, f"Room 1. <{tag}>Nur 2.</{tag.split()[0]}> Room 3.", voice)
    assert asked_of(remote) == [(voice, "Room one."), (speaks, says), (voice, "Room three.")]


async def test_an_unknown_voice_leaves_the_speaker_and_is_logged(service, remote, caplog):
    report, _ = await reply_to(service, 'It is <voice name="Brian">late</voice>.', voice=BOB)
    assert asked_of(remote) == [(BOB, "It is late.")] and not report.fell_back
    assert "There is no voice 'Brian'" in caplog.text


async def test_a_voice_may_be_a_preset(start, remote):
    night = {"name": "Bob's night", "voice": BOB, "speed": 0.8, "volume_db": -12}
    service = await start(remote, presets=[night])
    plain = await spoken(service, TEXT, AMY)
    heard = await spoken(service, f'<voice name="bob’s  night">{TEXT}</voice>', AMY)
    assert asked_of(remote) == [(AMY, TEXT), (BOB, TEXT)]
    assert len(heard) == pytest.approx(len(plain) / 0.8, rel=0.05)
    assert loudness(heard) == pytest.approx(loudness(plain) - 12, abs=0.5)


@pytest.mark.parametrize(
    ("inner", "speed", "volume_db"),
    [({}, 0.8, -20), ({"speed": 0.8, "volume_db": -20}, 0.8, -20), ({"volume_db": 0}, 0.8, 0)],
)
@pytest.mark.parametrize(("around", "voice"), [("", "Night"), ('<voice name="Night">', AMY)])
async def test_a_preset_inside_another_replaces_what_it_sets(
    start, remote, inner, speed, volume_db, around, voice
):
    night = {"name": "Night", "voice": AMY, "speed": 0.8, "volume_db": -20}
    service = await start(remote, presets=[night, {"name": "Inner", "voice": BOB} | inner])
    plain = await spoken(service, TEXT, AMY)
    heard = await spoken(service, f'{around}<voice name="Inner">{TEXT}</voice>', voice)
    assert len(heard) == pytest.approx(len(plain) / speed, rel=0.05)
    assert loudness(heard) == pytest.approx(loudness(plain) + volume_db, abs=0.5)


async def test_the_documents_language_counts_unless_a_voice_is_named(service, remote):
    for voice in (None, BOB):
        report, _ = await reply_to(service, '<speak xml:lang="de">2</speak>', voice=voice)
        assert report.voice == report.wanted_voice and not report.fell_back
    assert asked_of(remote) == [(BERTA, "zwei."), (BOB, "two.")]


async def test_prosody_changes_a_stored_take_and_leaves_it_as_it_was(service, remote):
    _, styled = await reply_to(service, f'<prosody rate="125%" volume="-30dB">{TEXT}</prosody>')
    report, plain = await reply_to(service, TEXT)
    assert len(remote.requests) == 1 and report.source == "stored"
    assert loudness(plain) == pytest.approx(-18, abs=1)
    assert loudness(styled) == pytest.approx(loudness(plain) - 30, abs=0.5)
    assert len(styled) == pytest.approx(len(plain) / 1.25, rel=0.05)


async def test_prosody_counts_from_the_requests_speed_and_volume_within_limits(service):
    sound = replace(service.settings.sound, speed=1.5, compress=True)
    plain = await spoken(service, TEXT, sound=replace(sound, speed=2))
    text = f'<prosody rate="x-fast" volume="soft">{TEXT}</prosody>'
    styled = await spoken(service, text, sound=sound, volume=0.5)
    assert len(styled) == len(plain)
    assert loudness(styled) == pytest.approx(loudness(plain) - 12, abs=0.5)


async def test_the_loudest_volume_does_not_clip(service):
    sound = replace(service.settings.sound, loudness=-10)
    text = f'<prosody volume="+40dB"><audio src="alert"/>{TEXT}</prosody>'
    assert 0.8 < abs(await spoken(service, text, sound=sound, volume=4)).max() <= CEILING + 1e-4


async def test_a_change_in_mid_sentence_adds_no_gap(service):
    sound = replace(service.settings.sound, sentence_gap_ms=500)
    for mark, gap_s in (("", 0), (".", 0.5)):
        text = f'The bus is late{mark} <prosody volume="soft">Run along now.</prosody>'
        heard = await spoken(service, text, sound=sound)
        assert longest_silence_s(heard) == pytest.approx(gap_s, abs=0.05)


async def test_without_pyav_the_words_are_still_spoken(service, monkeypatch, caplog):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    text = f'<prosody rate="slow" volume="default">{TEXT}</prosody>'
    assert len(await spoken(service, text)) == len(await spoken(service, TEXT))
    assert "install the [codecs] extra" in caplog.text


async def test_a_sound_keeps_its_speed_and_follows_the_volume(service):
    sound = replace(service.settings.sound, speed=2, sample_rate=48_000)
    text = '<prosody rate="slow" volume="-6dB"><audio src="ding" soundLevel="-3dB"/></prosody>'
    heard = await spoken(service, text, sound=sound, volume=0.5)
    assert len(heard) == 0.6 * 48_000
    assert loudness(heard[::2].copy()) == pytest.approx(-18 - 15, abs=0.3)


async def test_a_missing_sound_speaks_its_content_and_is_logged(service, remote, caplog):
    text = f'{TEXT} {DING} <audio src="gong">A gong.</audio>'
    assert pitches(await spoken(service, text, leading_sound="horn")) == [400, 800, 400]
    assert asked_of(remote) == [(AMY, TEXT), (AMY, "A gong.")]
    assert "no sound 'gong'" in caplog.text and "no sound 'horn'" in caplog.text


@pytest.mark.parametrize(
    ("text", "leading"), [(f"{DING}<break/>{TEXT}", None), (TEXT, "ding"), (DING + TEXT, "alert")]
)
async def test_the_speech_is_made_while_a_leading_sound_plays(service, remote, text, leading):
    remote.delay_s = 600
    request = SpeechRequest.of(service.settings, leading_sound=leading)
    async with aclosing(service.speak(TextFeed.whole(text), request)) as audio:
        heard = [await anext(audio)]
        await until(lambda: remote.requests)  # although the listener takes no more yet
        while sum(map(len, heard)) < 0.6 * SAMPLE_RATE:
            heard.append(await anext(audio))
    assert pitches(np.concatenate(heard)) == [800]
    assert not service.syntheses  # hanging up has stopped the work


async def test_a_requests_leading_sound_waits_for_the_text(service):
    feed = TextFeed()
    request = SpeechRequest.of(service.settings, leading_sound="ding")
    async with aclosing(service.speak(feed, request)) as audio:
        first = asyncio.ensure_future(anext(audio))
        assert not (await asyncio.wait([first], timeout=0.1))[0]
        feed.write(TEXT)
        feed.end()
        heard = [await first, *[samples async for samples in audio]]
    assert pitches(np.concatenate(heard)) == [800, 400]


async def test_a_sound_is_not_counted_as_speech_that_was_made(service):
    report, _ = await reply_to(service, DING + TEXT)
    assert report.source == "made" and report.rtf is None
    report, _ = await reply_to(service, DING)
    assert (report.outcome, report.voice, report.engine) == ("done", None, None)


async def test_one_text_cannot_flood_the_log(service, caplog):
    await spoken(service, "".join(f'<prosody rate="r{n}"></prosody>' for n in range(50)))
    assert caplog.text.count("SSML has no rate") == 10


async def test_a_failure_behind_a_sound_is_still_an_error(service, remote):
    remote.fault = "error"
    with pytest.raises(UnavailableError):
        await spoken(service, DING + TEXT)


async def test_a_fallback_keeps_each_parts_language_and_is_not_stored(start, fake, remote):
    spare = await fake(voices={"xx_woman": ["en"], "yy_man": ["de"], "zz_woman": ["de"]})
    service = await start(remote, spare, cache=True, render_ahead=False)
    remote.fault = "error"
    text = f'{TEXT} <lang xml:lang="de">Die Tür ist zu.</lang>'
    report, _ = await reply_to(service, text, voice=AMY)
    assert asked_of(spare) == [("xx_woman", TEXT), ("zz_woman", "Die Tür ist zu.")]
    assert report.fell_back and report.wanted_voice == AMY
    assert (await reply_to(service, text, voice=AMY))[0].source == "made"


@pytest.fixture
def pin(service, remote):
    async def pin(text, hertz, voice=AMY):
        remote.hertz = hertz
        takes = await takes_of(service, text, voice)
        await takes.pin(await takes.make())
        service.phrases.cache.clear()
        remote.hertz = 400
        set_limits(service, pin_lull_s=600, pin_hold_s=600)

    return pin


async def test_each_voices_pin_plays_inside_elements(service, pin):
    await pin(TEXT, 600)
    await pin("Gute Nacht.", 1000, BERTA)
    text = f'{DING}<prosody volume="loud">{TEXT}</prosody> <lang xml:lang="de">Gute Nacht.</lang>'
    assert pitches(await spoken(service, text, seed=None)) == [800, 600, 1000]
    assert pitches(await streamed(service, text)) == [800, 600, 1000]
    assert pitches(await spoken(service, f'<voice name="{BOB}">{TEXT}', seed=None)) == [400]


async def test_a_phrase_with_a_sound_and_prosody_is_pinned_as_a_whole(service, pin):
    text = f'Good night. {DING} The door is <prosody volume="loud">locked now</prosody>.'
    await pin(text, 600)
    assert pitches(await spoken(service, text, seed=None)) == [600, 800, 600]
    assert pitches(await streamed(service, text)) == [600, 800, 600]


async def test_a_phrase_that_changes_its_voice_has_no_takes(service):
    takes = await takes_of(service, f'Hi. <voice name="{BOB}">Ho.</voice>', AMY)
    with pytest.raises(RequestError, match="a take has one voice"):
        await takes.make()


async def test_one_message_is_spoken_by_vibevoice_and_piper(start, tiny, piper_data):
    service = await start(model=tiny, data_dir=piper_data, precision="float32")
    await until(lambda: service.pool.states[0].usable)
    text = f'Hello there. <voice name="{PIPER_VOICE}">Good morning to you.</voice>'
    request = SpeechRequest.of(service.settings, voice="en-Ada_woman", live=False)
    events = [event async for event in service.reply(TextFeed.whole(text), request).events()]
    assert [e.voice.engine for e in events if hasattr(e, "voice")] == ["vibevoice", "piper"]
