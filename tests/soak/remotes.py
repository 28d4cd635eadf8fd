"""Remote engines that speak in tones, and fail in the way that they are told to."""

import asyncio
from contextlib import suppress

import numpy as np
from aiohttp import web
from wyoming.audio import AudioChunk
from wyoming.error import Error

from tests.remotes import FakeOpenAiServer, FakeVoiceServer, send, wav_start
from tests.soak import tones
from wyoming_vibevoice.audio import to_pcm

_WORD_S = 0.002  # so that a fault can come in mid-sentence


def _words(text):
    return tones.speech_for(text).reshape(-1, tones.WORD_SAMPLES)


class WyomingRemote(FakeVoiceServer):
    AILMENTS = ("hangs", "drops", "errs", "babbles")
    ailment = None

    async def _say(self, sentence, writer):
        for word in _words(sentence):
            await asyncio.sleep(_WORD_S)
            while self.ailment == "hangs":  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            if self.ailment == "errs":
                await send(writer, Error("the voice is broken"))
            elif self.ailment == "babbles":
                writer.write(b"\xff\xfe not an event\n")
            if self.ailment:
                raise ConnectionError
            await send(writer, AudioChunk(tones.RATE, 2, 1, to_pcm(word)))


class OpenAiRemote(FakeOpenAiServer):
    AILMENTS = ("hangs", "drops", "errs", "sends NaN")
    ailment = None

    async def _speak(self, request):
        self.seen.clear()
        self.requests.clear()
        if self.ailment == "errs":
            return web.json_response({"detail": "the voice is broken"}, status=500)
        response = web.StreamResponse(headers={"Content-Type": "audio/wav"})
        with suppress(ConnectionError):
            await response.prepare(request)
            await response.write(wav_start(width=4, coding=3))
            for word in _words((await request.json())["input"]):
                await asyncio.sleep(_WORD_S)
                while self.ailment == "hangs":  # noqa: ASYNC110
                    await asyncio.sleep(0.01)
                if self.ailment == "drops" and request.transport:
                    request.transport.abort()
                await response.write((word * (np.nan if self.ailment == "sends NaN" else 1)).data)
        return response
