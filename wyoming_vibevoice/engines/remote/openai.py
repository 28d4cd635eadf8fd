"""A server with OpenAI's speech API as an engine: a request a sentence."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from http import HTTPStatus

import aiohttp

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.engines import Boundary, Output
from wyoming_vibevoice.engines.remote.base import RemoteEngine, has_words
from wyoming_vibevoice.engines.remote.endpoint import Endpoint, refusal
from wyoming_vibevoice.engines.remote.faults import Fault
from wyoming_vibevoice.engines.remote.openai_listing import USUAL_MODEL, survey
from wyoming_vibevoice.engines.remote.pcm import Format
from wyoming_vibevoice.engines.remote.voices import Listing
from wyoming_vibevoice.engines.remote.wav import WavDecoder
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.engines.sentences import next_sentence
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.settings import Remote
from wyoming_vibevoice.text import Piece

OPENAI_PCM_RATE = 24_000


class OpenAiEngine(RemoteEngine):
    def __init__(self, remote: Remote) -> None:
        self._endpoint = Endpoint(remote)
        self._model = remote.model or USUAL_MODEL
        identity = f"openai {self._endpoint.base} {remote.model}"
        super().__init__(remote, identity, self._endpoint.secrets)

    async def _list(self) -> Listing:
        listing, self._model = await survey(self._endpoint, self._remote.model)
        return listing

    async def _speak(
        self, text: AsyncIterator[Piece], voice: Voice, request: SpeechRequest
    ) -> AsyncGenerator[Output]:
        chars = 0
        async with self._endpoint.session() as session:
            while sentence := await next_sentence(text):
                if has_words(sentence):
                    async with aclosing(self._say(session, sentence.strip(), voice)) as audio:
                        async for samples in audio:
                            yield samples
                chars += len(sentence)
                yield Boundary(chars)
        if not chars:
            yield Boundary(0)

    async def _say(
        self, session: aiohttp.ClientSession, sentence: str, voice: Voice
    ) -> AsyncGenerator[Samples]:
        body = {
            "model": self._model,
            "input": sentence,
            "voice": voice.name,
            "response_format": "wav",  # bare PCM does not tell its rate, and not all offer it
            "stream_format": "audio",  # without it, vLLM sends nothing until it has all
        }
        async with self._endpoint.request(session, "audio/speech", body) as response:
            if response.status != HTTPStatus.OK or response.content_type == "application/json":
                raise await refusal(response)
            decoder, heard = WavDecoder(_headerless(response)), 0
            async for data in response.content.iter_any():
                heard += len(samples := decoder.push(data))
                yield samples
        if not heard + len(samples := decoder.flush()):
            raise Fault("it sent no audio")
        yield samples


def _headerless(response: aiohttp.ClientResponse) -> Format | None:
    """For servers that stream bare samples whatever they are asked for."""
    if response.content_type != "audio/pcm":
        return None
    try:
        rate = int(response.headers.get("X-Audio-Sample-Rate", OPENAI_PCM_RATE))
        return Format(rate, 2, int(response.headers.get("X-Audio-Channels", 1)))
    except ValueError:
        raise Fault("its headers name no usable audio format") from None
