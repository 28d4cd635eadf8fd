"""Asks a server whose model is the speaking stand-in, and compares its reply with the take."""

import tomllib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from speaking_standin import Habits, SpeakingStandIn, Take
from wyoming.client import AsyncClient
from wyoming.event import Event

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples, to_pcm
from wyoming_vibevoice.server.wyoming.listener import WyomingServer
from wyoming_vibevoice.settings import Address, make_settings
from wyoming_vibevoice.speech.service import SpeechService

ROOT = Path(__file__).parents[2]
FADE_SAMPLES = SAMPLE_RATE // 200  # with --crossfade-ms 0


def stock_replies() -> list[str]:
    phrases = tomllib.loads((ROOT / "voices" / "phrases.toml").read_text(encoding="utf-8"))
    more = (ROOT / "tests" / "data" / "text" / "home-assistant-replies.txt").read_text()
    return phrases["en"]["replies"] + [line for line in more.splitlines() if line[0] != "#"]


@dataclass
class Heard:
    text: str
    samples: Samples
    takes: list[Take]  # that the model made for it; the last is taken to be the one that played

    @property
    def take(self) -> Take:
        return self.takes[-1]

    @cached_property
    def made(self) -> Samples:
        return np.concatenate(self.take.decoded)

    @cached_property
    def span(self) -> slice:
        """Of the take, the part that the reply is most like."""
        size = len(self.made) + len(self.samples)
        spectrum = np.fft.rfft(self.made, size) * np.fft.rfft(self.samples, size).conj()
        start = int(np.fft.irfft(spectrum, size)[: len(self.made)].argmax())
        return slice(start, start + len(self.samples))

    @property
    def before_s(self) -> float:
        """That were played before the words. It is negative if their start was lost."""
        return (self.take.words.start - self.span.start) / SAMPLE_RATE

    @property
    def after_s(self) -> float:
        return (self.span.stop - self.take.words.stop) / SAMPLE_RATE

    @property
    def whole(self) -> bool:
        return min(self.before_s, self.after_s) >= 0

    @property
    def exact(self) -> bool:
        """Every sample is as it was made, but for the fade at each end. That needs no levelling."""
        inside = slice(FADE_SAMPLES, -FADE_SAMPLES)
        return self.whole and to_pcm(self.samples[inside]) == to_pcm(self.made[self.span][inside])

    @property
    def extra_s(self) -> float:
        """Of a stray syllable or of babble, how much was played."""
        extra = self.take.extra[: max(0, self.span.stop - self.take.words.stop)]
        loud = np.flatnonzero(np.abs(extra) > 0.01)
        return (loud[-1] - loud[0]) / SAMPLE_RATE if len(loud) else 0.0


@asynccontextmanager
async def serving(model: Path, data: Path, **values: Any) -> AsyncIterator[str]:
    """In this process, so that the stand-in can be installed. It is unpaced, as in `bench`."""
    values |= {"model": str(model), "data_dir": str(data), "engine": "vibevoice", "device": "cpu"}
    async with (
        SpeechService(make_settings({"pacing": False, "render_ahead": False} | values)) as service,
        WyomingServer(service, Address("127.0.0.1", 0)) as server,
    ):
        yield server.uri


async def hear(
    uri: str, standin: SpeakingStandIn, voice: str, text: str, *habits: Habits, pace: float = 1.0
) -> Heard:
    """Asks as Home Assistant does."""
    standin.expect(text, *habits, pace=pace)
    before, pcm = len(standin.takes), b""
    async with AsyncClient.from_uri(uri) as client:
        await client.write_event(Event("synthesize-start", {"voice": {"name": voice}}))
        await client.write_event(Event("synthesize-chunk", {"text": text}))
        await client.write_event(Event("synthesize-stop"))
        while (event := await client.read_event()) is None or event.type != "synthesize-stopped":
            if event is None or event.type == "error":
                raise RuntimeError(event.data["text"] if event else "the server hung up")
            pcm += event.payload or b""
    samples = np.frombuffer(pcm, "<i2").astype(np.float32) / 32768
    return Heard(text, samples, standin.takes[before:])
