"""One reply of a session, as messages: encoded, framed, and paced if that was asked for."""

import asyncio
import struct
import time
from contextlib import aclosing
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.audio.encoders import make_encoder
from wyoming_vibevoice.audio.wav import wav_header
from wyoming_vibevoice.server.http.stream.outbox import Outbox
from wyoming_vibevoice.server.http.stream.parameters import Parameters
from wyoming_vibevoice.speech.events import Event, Progress, Sentence, Voiced, Word
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.presets import with_preset
from wyoming_vibevoice.speech.service import SpeechService


class Delivery:
    def __init__(
        self,
        service: SpeechService,
        outbox: Outbox,
        parameters: Parameters,
        number: int,
        id: str | None,
    ) -> None:
        settings, self.feed = service.settings, TextFeed()
        self._reply = service.reply(self.feed, parameters.request(settings))
        self.id = self._reply.report.id = id or self._reply.report.id
        self._outbox, self._parameters, self._number = outbox, parameters, number
        self._settings = settings
        self._encoder = make_encoder(parameters.format, parameters.sample_rate, parameters.bitrate)
        self.started = False
        self._speaking: dict[str, Any] = {"engine": None, "voice": None, "source": None}
        self._samples = 0  # given to the encoder
        self._sent_samples = 0  # as of the last message

    def update(self, name: str, parameters: Parameters) -> None:
        if name == "bitrate":
            if parameters.bitrate and parameters.format == self._parameters.format:
                self._encoder.set_bitrate(parameters.bitrate)
        elif name == "speed":
            asked = replace(self._parameters, speed=parameters.speed).request(self._settings)
            self._reply.change(speed=with_preset(asked).sound.speed)
        else:
            self._reply.change(sampling=parameters.sampling(self._settings))

    async def speak(self) -> None:
        try:
            async with aclosing(self._reply.events()) as events:
                async for event in events:
                    await self._pass_on(event)
        except Exception:
            if self.started:  # so that an apology is heard to its end
                self._send(self._encoder.flush())
            raise
        self._send(self._encoder.flush())

    def tell(self, kind: str, **fields: Any) -> None:
        self._outbox.event(kind, {"id": self.id, **fields})

    def tell_done(self, interrupted: str | None = None) -> None:
        report = self._reply.report
        self._outbox.demo_log("backend_stream_complete")
        self.tell(
            "done",
            interrupted=interrupted,
            audio_s=round(self._samples / self._parameters.sample_rate, 3),
            first_audio_ms=_milliseconds(report.first_audio_s),
            total_ms=_milliseconds(report.total_s or None),
            rtf=report.rtf and round(report.rtf, 3),
            stalled_ms=_milliseconds(report.stalled_s if self.started else None),
        )

    async def _pass_on(self, event: Event) -> None:
        if isinstance(event, np.ndarray):
            await self._wait_until_due()
            self._play(event)
        elif isinstance(event, Voiced):
            name, engine = (event.voice.name, event.voice.engine) if event.voice else (None, None)
            self._speaking = {"engine": engine, "voice": name, "source": event.source}
            if self.started:
                self.tell("voice", **self._speaking, sample=self._samples)
        elif isinstance(event, Sentence):
            self.tell("sentence", **asdict(event))
        elif isinstance(event, Word):
            self.tell("word", **vars(event))
            return  # the audio behind it does not wait until it is sent
        elif isinstance(event, Progress):
            if event.waiting and self.started:
                self._send(self._encoder.drain())
            self.tell("spoken", sentences=event.sentences, sample=self._samples)
        await self._outbox.sent()

    async def _wait_until_due(self) -> None:
        if lead_ms := self._parameters.lead_ms:
            early_s = self._outbox.playback.dry_at - lead_ms / 1000 - time.monotonic()
            if early_s > 0:
                await asyncio.sleep(early_s)

    def _play(self, samples: Samples) -> None:
        asked = self._parameters
        if first := not self.started:
            self.started = True
            form = {"format": asked.format, "sample_rate": asked.sample_rate}
            self.tell("started", number=self._number, **self._speaking, **form)
        self._samples += len(samples)
        self._outbox.playback.add(len(samples), time.monotonic(), asked.sample_rate)
        self._send(self._encoder.push(samples))
        if first:
            self._outbox.demo_log("backend_first_chunk_sent")
        self._outbox.demo_log(
            "model_progress",
            generated_sec=self._samples / asked.sample_rate,
            chunk_sec=len(samples) / asked.sample_rate,
        )

    def _send(self, data: bytes) -> None:
        if not data:
            return
        if self._parameters.framing == "wav":
            data = wav_header(len(data), sample_rate=self._parameters.sample_rate) + data
            data = struct.pack("<I", len(data)) + data
        self._outbox.audio(data, self._number, self._sent_samples)
        self._sent_samples = self._samples


def _milliseconds(seconds: float | None) -> float | None:
    return None if seconds is None else round(1000 * seconds, 1)
