"""From the voice and language that a request names to a voice that is loaded and can speak."""

import asyncio
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from wyoming_vibevoice.engines import Engine
from wyoming_vibevoice.errors import DownloadError, SpeechError, VoiceError
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.files.voices import Voice, base_language, find_voice
from wyoming_vibevoice.tasks import SharedCalls

_LOGGER = logging.getLogger(__name__)

VOICE_WAIT_S = 10.0  # for a voice's download, before another voice speaks in its place
MAX_REMEMBERED_WARNINGS = 256


@dataclass(frozen=True)
class Wish:
    voice: str | None = None
    language: str | None = None


def rank_voices(
    voices: Iterable[Voice], language: str | None, favourites: Sequence[str | None]
) -> list[Voice]:
    """Best first: speakers of the language, then of its region, then the favourites in order."""
    tag = (language or "").replace("_", "-").lower()
    order = [name.casefold() for name in favourites if name]

    def distance(voice: Voice) -> tuple[bool, bool, int, bool, str]:
        name = voice.name.casefold()
        return (
            base_language(voice.languages[0]) != base_language(tag),
            tag not in map(str.lower, voice.languages),
            order.index(name) if name in order else len(order),
            base_language(voice.languages[0]) != "en",  # the others are experimental
            name,
        )

    return sorted(voices, key=distance)


class Casting:
    def __init__(self, engines: list[Engine], catalogue: Catalogue, default: str | None) -> None:
        self._engines = engines
        self._catalogue = catalogue
        self._default = default
        self._warned: set[str] = set()
        self._list_voices = SharedCalls(lambda: [v for engine in engines for v in engine.voices()])

    async def voices(self) -> list[Voice]:
        """Read anew each time, so that a file dropped into the data folder shows at once."""
        return await self._list_voices()

    def default_voice(self, voices: list[Voice]) -> Voice | None:
        """What speaks a request that names nothing, while the chosen engine is up."""
        ranked = self._substitutes(self._engines[0], voices, self._language(Wish(), voices))
        return find_voice(voices, self._default) or next(iter(ranked), None)

    async def language(self, wish: Wish) -> str | None:
        """Of a request's text: as named, else that of the voice asked for, whichever may speak."""
        if wish.language:
            return wish.language
        voices = await self.voices()
        if language := self._language(wish, voices):
            return language
        default = self.default_voice(voices)
        return default.languages[0] if default else None

    async def cast(
        self, speaking: Engine, wish: Wish | None = None, wait_s: float | None = VOICE_WAIT_S
    ) -> tuple[Engine, Voice]:
        """The closest voice that loads. Without a wish, the one to have ready for most requests."""
        voices = await self.voices()
        asked = wish or Wish()
        name = asked.voice or (None if asked.language else self._default)
        named = find_voice(voices, name)
        # Engines later in the list need no start; earlier ones are down, and the log has said so.
        usable = {e.name: e for e in self._engines[self._engines.index(speaking) :]}

        def candidates() -> Iterator[Voice]:
            if named and named.engine in usable:
                yield named
            # Two of the language, then what is already loaded: too few to keep anyone waiting.
            yield from self._substitutes(speaking, voices, self._language(asked, voices))[:2]
            yield from self._substitutes(speaking, voices, self._language(Wish(), voices))[:2]
            yield from self._substitutes(speaking, voices, None)[:1]

        failures: list[SpeechError] = []
        tried = set()
        for voice in candidates():
            if voice in tried:
                continue
            tried.add(voice)
            try:
                async with asyncio.timeout(wait_s):
                    await usable[voice.engine].prepare(voice)
            except TimeoutError:
                failures.append(DownloadError(f"the voice {voice.name} is still on its way"))
            except (VoiceError, DownloadError) as error:
                failures.append(error)
            else:
                if failures:
                    self.warn_once(f"Speaking with {voice.name}: {failures[0]}")
                elif name and not named:
                    self.warn_once(f"There is no voice {name[:80]!r}; speaking with {voice.name}")
                elif wish and not name:
                    self.warn_once(f"A request named no voice; speaking with {voice.name}")
                return usable[voice.engine], voice
        raise failures[0] if failures else VoiceError(f"there are no {speaking.title} voice files")

    def _language(self, wish: Wish, voices: list[Voice]) -> str | None:
        for name in (wish.voice, None if wish.language else self._default):
            voice = find_voice(voices, name)
            if tags := voice.languages if voice else self._catalogue.languages_of(name or ""):
                return tags[0] if voice else wish.language or tags[0]
        return wish.language

    def _substitutes(
        self, engine: Engine, voices: list[Voice], language: str | None
    ) -> list[Voice]:
        own = [voice for voice in voices if voice.engine == engine.name]
        return rank_voices(own, language, [self._default, engine.default_voice])

    def warn_once(self, message: str) -> None:
        if message not in self._warned:
            if len(self._warned) >= MAX_REMEMBERED_WARNINGS:
                self._warned.clear()
            self._warned.add(message)
            _LOGGER.warning("%s", message)
