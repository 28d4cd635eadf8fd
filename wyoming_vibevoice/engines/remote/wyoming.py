"""A Wyoming server as an engine: a request a sentence, or one for all if it is one of ours."""

import math
from collections.abc import AsyncGenerator

from wyoming.tts import (
    Synthesize,
    SynthesizeChunk,
    SynthesizeStart,
    SynthesizeStop,
    SynthesizeVoice,
)

from wyoming_vibevoice.engines import Abilities, Boundary, Output
from wyoming_vibevoice.engines.remote.base import RemoteEngine
from wyoming_vibevoice.engines.remote.faults import Fault
from wyoming_vibevoice.engines.remote.link import Link, address, connect
from wyoming_vibevoice.engines.remote.parts import Parts
from wyoming_vibevoice.engines.remote.pcm import Format, PcmDecoder
from wyoming_vibevoice.engines.remote.progress import Progress
from wyoming_vibevoice.engines.remote.voices import Listed, Listing, chosen_language
from wyoming_vibevoice.engines.remote.wyoming_listing import describe
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.files.voices import Voice


class WyomingEngine(RemoteEngine):
    @property
    def _unnamed_voice(self) -> str:
        return f"{self.name}-default"

    def _identity(self) -> str:
        return f"wyoming {address(self._remote.url)}"

    async def _list(self) -> Listing:
        self._program = await describe(self._remote.url, self._unnamed_voice, self._instance)
        self.abilities = Abilities(flowing=self._program.ours)
        self._listed = {entry.name: entry for entry in self._program.listing.voices}
        return self._program.listing

    async def _speak(
        self, parts: Parts, voice: Voice, request: SpeechRequest
    ) -> AsyncGenerator[Output]:
        language = chosen_language(self._remote, self._listed.get(voice.name, Listed(voice.name)))
        named = None if voice.name == self._unnamed_voice else SynthesizeVoice(voice.name, language)
        program, decoder, stated = self._program, PcmDecoder(), None
        last = "synthesize-stopped" if program.streaming else "audio-stop"
        while await parts.begin():
            progress = Progress()
            text = "" if program.streaming else await parts.whole()
            async with connect(self._remote.url) as link:
                if program.ours:
                    link.send_meanwhile(_relay(link, parts, named, request, progress))
                elif program.streaming:
                    link.send_meanwhile(_stream(link, parts, named))
                else:
                    await link.send(Synthesize(text, named))
                while (event := await link.receive()).type != last:
                    if event.type == "audio-chunk":
                        numbers = [event.data.get(key, 0) for key in ("rate", "width", "channels")]
                        if numbers != stated:
                            stated, form = numbers, Format(*numbers)
                        yield decoder.push(event.payload or b"", form)
                    elif event.type == "synthesize-progress" and (
                        end := progress.reported(event.data)
                    ):
                        yield decoder.flush()
                        yield end
                if parts.whole_at == math.inf:
                    raise Fault("it stopped before the end of the text")
            yield decoder.flush()
            yield Boundary(parts.chars, progress.faithful)


async def _stream(link: Link, parts: Parts, voice: SynthesizeVoice | None) -> None:
    await link.send(SynthesizeStart(voice))
    text = ""
    async for piece in parts.pieces():
        await link.send(SynthesizeChunk(piece.text if text else piece.text.lstrip()))
        text += piece.text
    # Home Assistant repeats the text too, so some servers count on it.
    await link.send(Synthesize(text.strip(), voice), SynthesizeStop())


async def _relay(
    link: Link,
    parts: Parts,
    voice: SynthesizeVoice | None,
    request: SpeechRequest,
    progress: Progress,
) -> None:
    context = {
        "priority": request.priority.name.lower(),
        "fresh": request.fresh,
        "relays": request.relays + 1,
        "progress": True,
    }
    await link.send(SynthesizeStart(voice, context=context))
    async for piece in parts.pieces(to_the_end=True):
        await link.send(SynthesizeChunk(progress.to_send(piece)))
    await link.send(SynthesizeStop())
