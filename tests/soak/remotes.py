"""Remote engines that speak in tones, and fail in the way that they are told to."""

import asyncio
from contextlib import aclosing, contextmanager, suppress

import numpy as np
from aiohttp import web
from wyoming.audio import AudioChunk
from wyoming.error import Error

from tests.remotes import FakeOpenAiServer, FakeVoiceServer, send, wav_start
from tests.soak import tones

_RTF = 0.015  # so that a fault can come in mid-sentence
LOST_WORD = "island"
# The fields of a `FakeVoice` for each.
_AILMENTS = {
    "hangs": {"fault": "hang"},
    "drops": {"fault": "drop"},
    "errs": {"fault": "error"},  # while it goes on listing its voices
    "babbles": {"fault": "babble"},
    "sends zeros": {"fault": "zeros"},
    "sends one byte": {"fault": "one byte"},
    "sends 0.1 s": {"fault": "short"},
    "sends static": {"fault": "static"},
    "loses a sentence": {"fault": "zeros", "fault_in": LOST_WORD},
    "trickles": {"fault": "trickle"},
}
AILMENTS = list(_AILMENTS)


class _Ailing:
    said = struck = 0  # sentences of the soak's own words: in good health, and with a fault

    @contextmanager
    def ailing(self, ailment):
        vars(self).update(_AILMENTS[ailment])
        try:
            yield
        finally:
            self.fault, self.fault_in = None, ""

    def samples_for(self, sentence):
        return tones.speech_for(sentence)

    def _begin_sentence(self, sentence):
        self.requests.clear()
        self.probes.clear()
        if len(tones.words_in(sentence)) > 1:
            self.struck += bool(self.fault_of(sentence))
            self.said += not self.fault_of(sentence)

    async def _fault_now(self, sentence):
        while self.fault == "hang":  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        return self.fault_of(sentence)


class WyomingRemote(_Ailing, FakeVoiceServer):
    def __init__(self, name, **fields):
        super().__init__({name: ["en_US"]}, rtf=_RTF, **fields)

    async def _say(self, sentence, writer):
        self._begin_sentence(sentence)
        async with aclosing(self.chunks_of(sentence)) as chunks:
            async for chunk in chunks:
                if (fault := await self._fault_now(sentence)) == "error":
                    await send(writer, Error(self.error))
                elif fault == "babble":
                    writer.write(b"\xff\xfe not an event\n")
                if fault in ("error", "babble", "drop"):
                    raise ConnectionError
                await send(writer, AudioChunk(tones.RATE, 2, 1, chunk))


class OpenAiRemote(_Ailing, FakeOpenAiServer):
    """It sends floats, so its babble is NaN."""

    def __init__(self):
        super().__init__(rtf=_RTF)

    async def _speak(self, request):
        self.seen.clear()
        self._begin_sentence(sentence := (await request.json())["input"])
        if self.fault == "error":
            return web.json_response({"detail": self.error}, status=500)
        response = web.StreamResponse(headers={"Content-Type": "audio/wav"})
        with suppress(ConnectionError):
            await response.prepare(request)
            await response.write(wav_start(width=4, coding=3))
            async with aclosing(self.chunks_of(sentence)) as chunks:
                async for chunk in chunks:
                    if (fault := await self._fault_now(sentence)) == "drop" and request.transport:
                        request.transport.abort()
                    if len(chunk) > 1:
                        scale = np.float32(np.nan if fault == "babble" else 2**-15)
                        chunk = (np.frombuffer(chunk, "<i2") * scale).tobytes()
                    await response.write(chunk)
        return response
