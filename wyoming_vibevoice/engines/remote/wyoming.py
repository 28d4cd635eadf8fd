"""A Wyoming server as an engine: a request a sentence, or one for all if it is one of ours."""

import math
import time
from collections.abc import AsyncGenerator
from typing import Any

from wyoming.tts import (
    Synthesize,
    SynthesizeChunk,
    SynthesizeStart,
    SynthesizeStop,
    SynthesizeVoice,
)

from wyoming_vibevoice.audio.playback import Playback
from wyoming_vibevoice.engines import Abilities, Boundary, Output
from wyoming_vibevoice.engines.lead_queue import PRESSED_LEAD_S
from wyoming_vibevoice.engines.remote.base import RemoteEngine
from wyoming_vibevoice.engines.remote.faults import Fault
from wyoming_vibevoice.engines.remote.link import Link, address, connect
from wyoming_vibevoice.engines.remote.parts import Parts
from wyoming_vibevoice.engines.remote.pcm import Format, PcmDecoder
from wyoming_vibevoice.engines.remote.progress import Progress
from wyoming_vibevoice.engines.remote.voices import Listed, Listing, chosen_language, unnamed_voice
from wyoming_vibevoice.engines.remote.wyoming_listing import describe
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.files.voices import Voice


class WyomingEngine(RemoteEngine):
    def _identity(self) -> str:
        return f"wyoming {address(self._remote.url)}"

    async def _list(self) -> Listing:
        self._program = await describe(
            self._remote.url, unnamed_voice(self._remote), self._instance
        )
        self.abilities = Abilities(flowing=self._program.ours)
        self._listed = {entry.name: entry for entry in self._program.listing.voices}
        return self._program.listing

    async def _speak(
        self, parts: Parts, voice: Voice, request: SpeechRequest
    ) -> AsyncGenerator[Output]:
        program, decoder, stated = self._program, PcmDecoder(), None
        passed = request.passed_to(voice)
        language = passed.pop("language", None)
        if not (program.ours and language):
            entry = self._listed.get(voice.name, Listed(voice.name))
            language = chosen_language(self._remote, entry, language)
        unnamed = voice.name == unnamed_voice(self._remote)
        named = None if unnamed else SynthesizeVoice(voice.name, language)
        last = "synthesize-stopped" if program.streaming else "audio-stop"
        while await parts.begin():
            progress, played = Progress(), Playback()
            text = "" if program.streaming else await parts.whole()
            async with connect(self._remote.url) as link:
                if program.ours:
                    link.send_meanwhile(_relay(link, parts, named, request, passed, progress))
                elif program.streaming:
                    link.send_meanwhile(_stream(link, parts, named))
                else:
                    await link.send(Synthesize(text, named))
                while (event := await link.receive(gather=_is_ahead(played))).type != last:
                    if event.type == "audio-chunk":
                        numbers = [event.data.get(key, 0) for key in ("rate", "width", "channels")]
                        if numbers != stated:
                            stated, form = numbers, Format(*numbers)
                        samples = decoder.push(event.payload or b"", form)
                        played.add(len(samples), time.monotonic())
                        yield samples
                    elif event.type == "synthesize-progress" and (
                        end := progress.reported(event.data)
                    ):
                        yield decoder.flush()
                        yield end
                if parts.whole_at == math.inf:
                    raise Fault("it stopped before the end of the text")
            yield decoder.flush()
            yield Boundary(parts.chars, progress.faithful)


def _is_ahead(played: Playback) -> bool:
    return played.dry_at - time.monotonic() > PRESSED_LEAD_S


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
    passed: dict[str, Any],
    progress: Progress,
) -> None:
    context = {
        "priority": request.priority.name.lower(),
        "fresh": request.fresh,
        "relays": request.relays + 1,
        "progress": True,
        **passed,
    }
    await link.send(SynthesizeStart(voice, context=context))
    async for piece in parts.pieces(to_the_end=True):
        await link.send(SynthesizeChunk(progress.to_send(piece)))
    await link.send(SynthesizeStop())
