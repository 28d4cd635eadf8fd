"""A server with OpenAI's speech API as an engine: a request a sentence."""

from collections.abc import AsyncGenerator
from functools import cached_property
from http import HTTPStatus

import aiohttp

from wyoming_vibevoice.engines import Boundary, Output
from wyoming_vibevoice.engines.remote.base import RemoteEngine
from wyoming_vibevoice.engines.remote.endpoint import Endpoint, refusal
from wyoming_vibevoice.engines.remote.faults import Fault
from wyoming_vibevoice.engines.remote.openai_listing import survey
from wyoming_vibevoice.engines.remote.parts import Parts
from wyoming_vibevoice.engines.remote.pcm import Format
from wyoming_vibevoice.engines.remote.voices import Listing
from wyoming_vibevoice.engines.remote.wav import WavDecoder
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.files.voices import Voice

OPENAI_PCM_RATE = 24_000
_NOT_AUDIO = ("application/json", "text/html")


class OpenAiEngine(RemoteEngine):
    @cached_property
    def _endpoint(self) -> Endpoint:
        return Endpoint(self._remote, self._instance)

    def _identity(self) -> str:
        return f"openai {self._endpoint.base} {self._remote.model}"

    def _secrets(self) -> list[str]:
        return self._endpoint.secrets

    async def _list(self) -> Listing:
        listing, self._model = await survey(self._endpoint, self._remote.model)
        return listing

    async def _speak(
        self, parts: Parts, voice: Voice, request: SpeechRequest
    ) -> AsyncGenerator[Output]:
        usual = {
            "model": self._model,
            "voice": voice.name,
            "response_format": "wav",  # bare PCM does not tell its rate, and not all offer it
            "stream_format": "audio",  # without it, vLLM sends nothing until it has all
        }
        async with self._endpoint.session() as session:
            while await parts.begin():
                body = usual | {"input": await parts.whole()}
                async with self._endpoint.request(session, "audio/speech", body) as response:
                    if response.status != HTTPStatus.OK or response.content_type in _NOT_AUDIO:
                        raise await refusal(response)
                    decoder = WavDecoder(_headerless(response))
                    async for data in response.content.iter_any():
                        yield decoder.push(data)
                yield decoder.flush()
                yield Boundary(parts.chars)


def _headerless(response: aiohttp.ClientResponse) -> Format | None:
    """For servers that stream bare samples whatever they are asked for."""
    if response.content_type != "audio/pcm":
        return None
    try:
        rate = int(response.headers.get("X-Audio-Sample-Rate", OPENAI_PCM_RATE))
        return Format(rate, 2, int(response.headers.get("X-Audio-Channels", 1)))
    except ValueError:
        raise Fault("its headers name no usable audio format") from None
