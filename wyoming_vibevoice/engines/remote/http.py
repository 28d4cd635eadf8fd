"""An HTTP server as an engine, whichever API it has: a request a sentence."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import cached_property
from http import HTTPStatus
from typing import Any

import aiohttp

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.engines import Boundary, Output
from wyoming_vibevoice.engines.remote import openai, voicebox
from wyoming_vibevoice.engines.remote.base import RemoteEngine
from wyoming_vibevoice.engines.remote.endpoint import Api, Endpoint, refusal
from wyoming_vibevoice.engines.remote.faults import Fault
from wyoming_vibevoice.engines.remote.parts import Parts
from wyoming_vibevoice.engines.remote.pcm import Format
from wyoming_vibevoice.engines.remote.turns import Turns
from wyoming_vibevoice.engines.remote.voices import Listing, unnamed_voice
from wyoming_vibevoice.engines.remote.wav import WavDecoder
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.files.voices import Voice

OPENAI_PCM_RATE = 24_000
_NOT_AUDIO = ("application/json", "text/html")


class HttpEngine(RemoteEngine):
    _api: Api
    _is_voicebox = False
    _cannot_stream: str | None = None  # the model that was found not to

    @cached_property
    def _endpoint(self) -> Endpoint:
        return Endpoint(self._remote, self._instance)

    @cached_property
    def _turns(self) -> Turns:
        return Turns(self._endpoint)

    async def close(self) -> None:
        await self._turns.close()

    def _identity(self) -> str:
        return f"openai {self._endpoint.base} {self._remote.model}"

    def _secrets(self) -> list[str]:
        return self._endpoint.secrets

    async def _list(self) -> Listing:
        endpoint, remote = self._endpoint, self._remote
        async with endpoint.session() as session:
            found = await voicebox.survey(endpoint, session, remote) if self._is_voicebox else None
            api = found or await openai.survey(endpoint, session, remote)
            if not found and api.listing.voices[0].name == unnamed_voice(remote):  # it lists none
                found = await voicebox.survey(endpoint, session, remote)
        self._api, self._is_voicebox = found or api, bool(found)
        return self._api.listing

    async def _speak(
        self, parts: Parts, voice: Voice, request: SpeechRequest
    ) -> AsyncGenerator[Output]:
        api, passed = self._api, request.passed_to(voice)
        async with self._endpoint.session() as session:
            while await parts.begin():
                body = api.body(await parts.whole(), voice, passed)
                async with aclosing(self._say(session, api, body, voice.model)) as audio:
                    async for samples in audio:
                        yield samples
                yield Boundary(parts.chars)

    async def _say(
        self, session: aiohttp.ClientSession, api: Api, body: dict[str, Any], model: str
    ) -> AsyncGenerator[Samples]:
        heard = False
        if api.may_stream and model != self._cannot_stream:
            try:
                async with aclosing(self._ask(session, api, body | {"stream": True})) as audio:
                    async for samples in audio:
                        heard |= bool(len(samples))
                        yield samples
            except Fault:
                if heard:
                    raise
        if not heard:
            async with aclosing(self._ask(session, api, body)) as audio:
                async for samples in audio:
                    yield samples
            self._cannot_stream = model

    async def _ask(
        self, session: aiohttp.ClientSession, api: Api, body: dict[str, Any]
    ) -> AsyncGenerator[Samples]:
        async with (
            self._turns.request(api.url, body)
            if api.one_at_a_time
            else self._endpoint.request(session, api.url, body)
        ) as response:
            if response.status != HTTPStatus.OK or response.content_type in _NOT_AUDIO:
                fault = await refusal(response)
                if response.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY):
                    fault = Fault(f"{fault}{api.advice}", fault.words)
                raise fault
            decoder = WavDecoder(_headerless(response))
            async for data in response.content.iter_any():
                yield decoder.push(data)
        yield decoder.flush()


def _headerless(response: aiohttp.ClientResponse) -> Format | None:
    """For servers that stream bare samples whatever they are asked for."""
    if response.content_type != "audio/pcm":
        return None
    try:
        rate = int(response.headers.get("X-Audio-Sample-Rate", OPENAI_PCM_RATE))
        return Format(rate, 2, int(response.headers.get("X-Audio-Channels", 1)))
    except ValueError:
        raise Fault("its headers name no usable audio format") from None
