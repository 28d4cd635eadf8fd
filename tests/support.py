"""Small helpers that tests in several folders share."""

import asyncio
import subprocess
import sys
import wave
from contextlib import aclosing
from dataclasses import replace
from itertools import pairwise

import numpy as np

from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.settings import make_settings
from wyoming_vibevoice.speech.feed import TextFeed

FRAME = 3200
PIPER_VOICE = "en_US-ljspeech-medium"
COMMAND = [sys.executable, "-m", "wyoming_vibevoice"]


def local_settings(data_dir, **values):
    local = {"uri": "tcp://127.0.0.1:0", "http": "127.0.0.1:0", "zeroconf": False}
    # A busy test machine must not look like a slow one, and a repeat is to be made again.
    local |= {"pacing": False, "fallback_after_s": 60, "cache": False, "threads": 1}
    values |= {"model": str(values["model"])} if "model" in values else {}
    return make_settings(local | {"data_dir": str(data_dir), "device": "cpu"} | values)


def set_limits(service, **limits):
    """For the replies that begin from now on."""
    service.limits = replace(service.limits, **limits)


def run_command(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, **options)


def read_wav(path):
    with wave.open(str(path)) as file:
        assert (file.getframerate(), file.getsampwidth(), file.getnchannels()) == (24_000, 2, 1)
        return np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768


async def spoken(service, text, voice=None, language=None, seed=1, sampling=None, **asked):
    feed = TextFeed.whole(text) if isinstance(text, str) else text
    asked |= {"voice": voice, "language": language, "seed": seed, "sampling": sampling}
    audio = service.speak(feed, SpeechRequest.of(service.settings, **asked))
    async with aclosing(audio):
        return np.concatenate([part async for part in audio])


async def who_speaks(service, voice=None, language=None, text="The door is locked."):
    request = SpeechRequest.of(service.settings, voice=voice, language=language)
    reply = service.reply(TextFeed.whole(text), request)
    audio = [event async for event in reply.events() if isinstance(event, np.ndarray)]
    assert np.concatenate(audio).std() > 0.01
    return reply.report.voice


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.005)


def cut(text, places):
    edges = sorted({0, len(text), *(place % (len(text) + 1) for place in places)})
    return [text[start:end] for start, end in pairwise(edges)]
