"""A Wyoming server as an engine: a request a sentence, or one for all if it is one of ours."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass

from wyoming.event import Event
from wyoming.tts import (
    Synthesize,
    SynthesizeChunk,
    SynthesizeStart,
    SynthesizeStop,
    SynthesizeVoice,
)

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.engines import Abilities, Boundary, Output
from wyoming_vibevoice.engines.remote.base import RemoteEngine, has_words
from wyoming_vibevoice.engines.remote.faults import Fault
from wyoming_vibevoice.engines.remote.link import Link, address, connect
from wyoming_vibevoice.engines.remote.pcm import Format, PcmDecoder
from wyoming_vibevoice.engines.remote.progress import Progress
from wyoming_vibevoice.engines.remote.voices import Listed, Listing, chosen_language
from wyoming_vibevoice.engines.remote.wyoming_listing import describe
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.engines.sentences import next_sentence
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.settings import Remote
from wyoming_vibevoice.text import Piece


class WyomingEngine(RemoteEngine):
    def __init__(self, remote: Remote) -> None:
        super().__init__(remote, f"wyoming {address(remote.url)}")
        self._unnamed_voice = f"{remote.name}-default"
        self._streaming = False
        self._listed: dict[str, Listed] = {}

    async def _list(self) -> Listing:
        program = await describe(self._remote.url, self._unnamed_voice)
        self.abilities, self._streaming = Abilities(flowing=program.ours), program.streaming
        self._listed = {entry.name: entry for entry in program.listing.voices}
        return program.listing

    def _speak(
        self, text: AsyncIterator[Piece], voice: Voice, request: SpeechRequest
    ) -> AsyncGenerator[Output]:
        language = chosen_language(self._remote, self._listed.get(voice.name, Listed(voice.name)))
        named = None if voice.name == self._unnamed_voice else SynthesizeVoice(voice.name, language)
        if self.abilities.flowing:
            return _relayed(self._remote.url, text, named, request)
        return _by_sentence(self._remote.url, text, named, self._streaming)


@dataclass
class _Request:
    link: Link
    voice: SynthesizeVoice | None
    text: str = ""
    sent: bool = False  # whole

    async def send_lone(self) -> None:
        self.sent = True
        await self.link.send(Synthesize(self.text.strip(), self.voice))

    async def stream_sentence(self, rest: AsyncIterator[Piece] | None) -> None:
        await self.link.send(SynthesizeStart(self.voice), SynthesizeChunk(self.text.lstrip()))
        while rest and (piece := await anext(rest, None)):
            self.text += piece.text
            await self.link.send(SynthesizeChunk(piece.text))
            if piece.ends_sentence:
                break
        # Home Assistant repeats the text too, so some servers count on it.
        await self.send_lone()
        await self.link.send(SynthesizeStop())

    async def relay(
        self,
        opening: list[Piece],
        rest: AsyncIterator[Piece],
        progress: Progress,
        asked: SpeechRequest,
    ) -> None:
        context = {
            "priority": asked.priority.name.lower(),
            "fresh": asked.fresh,
            "relays": asked.relays + 1,
            "progress": True,
        }
        await self.link.send(SynthesizeStart(self.voice, context=context))
        await self.link.send(SynthesizeChunk("".join(map(progress.to_send, opening))))
        async for piece in rest:
            await self.link.send(SynthesizeChunk(progress.to_send(piece)))
        self.sent = True
        await self.link.send(SynthesizeStop())

    async def answer(self, last: str) -> AsyncGenerator[Event]:
        """The events before the one of that type, if they are the answer to all of the text."""
        heard = False
        while (event := await self.link.receive()).type != last:
            heard |= event.type == "audio-chunk" and bool(event.payload)
            if heard or event.type != "synthesize-progress":
                yield event
        if not self.sent:
            raise Fault("it stopped before the end of the text")
        if not heard:
            raise Fault("it sent no audio")


async def _by_sentence(
    uri: str, text: AsyncIterator[Piece], voice: SynthesizeVoice | None, streaming: bool
) -> AsyncGenerator[Output]:
    chars, told = 0, None
    while opening := await _up_to_first_word(text):
        start = "".join(piece.text for piece in opening)
        if not has_words(start):
            chars += len(start)
            break
        rest = None if opening[-1].ends_sentence else text
        if rest and not streaming:
            start = await next_sentence(rest, start)
        async with connect(uri) as link:
            request, decoder = _Request(link, voice, start), PcmDecoder()
            link.send_meanwhile(request.stream_sentence(rest) if streaming else request.send_lone())
            last = "synthesize-stopped" if streaming else "audio-stop"
            async with aclosing(request.answer(last)) as events:
                async for event in events:
                    if event.type == "audio-chunk":
                        yield _decoded(event, decoder)
        yield decoder.flush()
        told = chars = chars + len(request.text)
        yield Boundary(chars)
    if chars != told:
        yield Boundary(chars)


async def _relayed(
    uri: str, text: AsyncIterator[Piece], voice: SynthesizeVoice | None, asked: SpeechRequest
) -> AsyncGenerator[Output]:
    opening = await _up_to_first_word(text)
    if not has_words(start := "".join(piece.text for piece in opening)):
        yield Boundary(len(start))
        return
    progress, decoder, latest = Progress(), PcmDecoder(), None
    async with connect(uri) as link:
        request = _Request(link, voice)
        link.send_meanwhile(request.relay(opening, text, progress, asked))
        async with aclosing(request.answer("synthesize-stopped")) as events:
            async for event in events:
                if event.type == "audio-chunk" and event.payload:
                    latest = None
                    yield _decoded(event, decoder)
                elif event.type == "synthesize-progress" and (end := progress.reported(event.data)):
                    yield decoder.flush()
                    yield (latest := end)
    if latest != progress.whole():
        yield decoder.flush()
        yield progress.whole()


async def _up_to_first_word(text: AsyncIterator[Piece]) -> list[Piece]:
    """No connection is opened before there is something to say."""
    pieces = []
    async for piece in text:
        pieces.append(piece)
        if has_words(piece.text):
            break
    return pieces


def _decoded(chunk: Event, decoder: PcmDecoder) -> Samples:
    form = Format(*(chunk.data.get(key, 0) for key in ("rate", "width", "channels")))
    return decoder.push(chunk.payload or b"", form)
