"""The tests' side of `harness.py`, and a speaker that fetches what Home Assistant offers."""

import asyncio
import io
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import av
import numpy as np
import pytest

from tests.peers import ENVIRONMENT, PEERS, ROOT

FOLDER = PEERS / "home-assistant"
ENTITY = "tts.vibevoice"
# What each kind of listener asks for: container and sample rate.
LISTENERS = {
    "native": ("wav", None),  # the server's own samples, without ffmpeg
    "voice-pe": ("flac", 48_000),
    "esphome-speaker": ("wav", 16_000),
    "wyoming-satellite": ("wav", 22_050),
    "media-player": ("mp3", None),
}


@dataclass
class Sound:
    container: str
    rate: int
    samples: np.ndarray

    @classmethod
    def decode(cls, data):
        with av.open(io.BytesIO(data)) as file:
            frames = list(file.decode(audio=0))
            assert frames[0].layout.nb_channels == 1
            samples = np.concatenate([frame.to_ndarray()[0] for frame in frames])
            scale = 32768 if samples.dtype == np.int16 else 1
            return cls(file.format.name, frames[0].sample_rate, samples / scale)

    @property
    def loud_s(self):
        """How long it is not silent, to 10 ms."""
        step = self.rate // 100
        blocks = self.samples[: len(self.samples) // step * step].reshape(-1, step)
        return (blocks.std(axis=1) > 0.02).sum() * step / self.rate


class HomeAssistant:
    def __init__(self, process):
        self._process = process

    async def do(self, command, **arguments):
        print(json.dumps([command, arguments]), file=self._process.stdin, flush=True)
        line = await asyncio.to_thread(self._process.stdout.readline)
        assert line, "Home Assistant has stopped; its log is in the captured output"
        answer = json.loads(line)
        assert "error" not in answer, answer["error"]
        return answer["result"]

    async def offer(self, text, listener="native", voice=None):
        container, rate = LISTENERS[listener]
        options = {"preferred_format": container} | ({"voice": voice} if voice else {})
        if rate:
            options |= {
                "preferred_sample_rate": rate,
                "preferred_sample_channels": 1,
                "preferred_sample_bytes": 2,
            }
        return await self.do("speak", entity=ENTITY, text=text, language="en-US", options=options)

    async def hear(self, text, listener="native", voice=None):
        return await self._play(await self.offer(text, listener, voice))

    async def announce(self, action):
        """What a media player gets from an action such as `tts.speak`."""
        return await self._play(await self.do("announce", action=action))

    async def _play(self, url):
        async with aiohttp.request("GET", url, raise_for_status=True) as response:
            sound = Sound.decode(await response.read())
        assert await self.do("errors") == []
        return sound


@pytest.fixture(scope="session")
def booted(tmp_path_factory):
    """Booting takes seconds, so keep the tests that need it in one file: that is one process."""
    subprocess.run([ROOT / "script" / "setup-home-assistant"], env=ENVIRONMENT, check=True)
    harness, config = Path(__file__).with_name("harness.py"), tmp_path_factory.mktemp("ha")
    with subprocess.Popen(
        [FOLDER / "venv" / "bin" / "python", harness, config, FOLDER / "ffmpeg"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        yield HomeAssistant(process)
        process.kill()


@pytest.fixture
async def home(booted):
    yield booted
    await booted.do("reset")
