"""What the engines are handed, and what a listener gets, for text that needs preparing."""

import logging

import numpy as np
import pytest

from tests.support import local_settings, spoken
from wyoming_vibevoice.audio import SAMPLE_RATE
from wyoming_vibevoice.speech.service import SpeechService


@pytest.fixture
async def service(tiny, piper_data, caplog):
    caplog.set_level(logging.DEBUG, "wyoming_vibevoice.speech.reply")
    async with SpeechService(local_settings(piper_data, model=tiny)) as service:
        yield service


def handed_over(caplog):
    return "".join(record.args[0] for record in caplog.records if record.msg == "Speaking %r")


@pytest.mark.parametrize(
    ("voice", "language", "words"),
    [
        (None, None, "minus two degrees Celsius."),
        ("de-Spk0_man", None, "minus zwei Grad Celsius."),
        ("de-Gone_man", None, "minus zwei Grad Celsius."),
        ("de-Spk0_man", "fr-FR", "moins deux degrés Celsius."),
        ("en_US-ljspeech-medium", None, "minus two degrees Celsius."),
        (None, "sv", "-2 °C."),
    ],
)
async def test_the_language_is_the_requests_else_the_voices(
    service, caplog, voice, language, words
):
    await spoken(service, "**-2 °C** 🙂", voice, language)
    assert handed_over(caplog) == words


async def test_pronunciations_apply(service, piper_data, caplog):
    (piper_data / "pronunciations.txt").write_text("Hue = hyoo\n")
    await spoken(service, "The hue bridge.")
    assert handed_over(caplog) == "The hyoo bridge."


@pytest.mark.parametrize("voice", ["en-Ada_woman", "en_US-ljspeech-medium"])
async def test_a_break_is_real_silence_between_speech(service, voice):
    audio = await spoken(service, 'Wait for it.<break time="2s"/>Here it is.', voice)
    longest_silence_s = np.diff(np.flatnonzero(audio)).max() / SAMPLE_RATE
    assert 2 <= longest_silence_s < 2.3


async def test_a_break_alone_is_that_silence(service):
    assert len(await spoken(service, '<break time="300ms"/>')) == 0.3 * SAMPLE_RATE
