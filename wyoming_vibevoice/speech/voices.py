"""From the voice and language that a request names to the voices that may speak it, best first."""

import asyncio
import functools
import logging
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

from wyoming_vibevoice.engines import Engine
from wyoming_vibevoice.errors import DownloadError, SpeechError, VoiceError
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.files.voices import Voice, base_language, find_voice
from wyoming_vibevoice.tasks import SharedCalls
from wyoming_vibevoice.text.scripts import scripts_of

_LOGGER = logging.getLogger(__name__)

MAX_REMEMBERED_WARNINGS = 256
MAX_LANGUAGES_IN_USE = 16
_SUBSTITUTES = 2  # of one engine: too few to keep anyone waiting


@dataclass(frozen=True)
class VoiceCandidates:
    """A voice that two engines have is listed twice."""

    language: str | None  # of the text
    name: str | None  # of the voice that is wanted, which may not exist
    voices: list[Voice]
    remark: str = ""  # on a request that could not be followed to the letter

    @property
    def wanted(self) -> list[Voice]:
        """The others are fallbacks."""
        return [voice for voice in self.voices if voice.name == self.voices[0].name]


class VoiceFailure(NamedTuple):
    cause: str
    at: float
    in_speaking: bool  # and not in its download or load, so only speaking can clear it


def rank_voices(
    voices: Iterable[Voice], language: str | None, favourites: Sequence[str | None]
) -> list[Voice]:
    """Best first: speakers of the language, then of its region, then the favourites in order."""
    tag = (language or "").replace("_", "-").lower()
    order = {name.casefold(): -place for place, name in enumerate(reversed(favourites), 1) if name}

    def distance(voice: Voice) -> tuple[bool, bool, int, bool, str]:
        name = voice.name.casefold()
        return (
            not _speaks(voice, tag),
            tag not in map(str.lower, voice.languages),
            order.get(name, 0),
            base_language(voice.languages[0]) != "en",  # the others are experimental
            name,
        )

    return sorted(voices, key=distance)


def _speaks(voice: Voice, language: str) -> bool:
    return base_language(language) in _base_languages(voice.languages)


@functools.lru_cache(512)  # each reply asks this of every voice, several times
def _base_languages(tags: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(base_language, tags))


class VoiceResolver:
    def __init__(self, catalogue: Catalogue) -> None:
        self.engines: list[Engine] = []  # in their order of preference
        self.default: str | None = None
        self.last_listed: list[Voice] = []
        self.in_use: dict[str, str] = {}  # the voice last wanted in each language, oldest first
        self.failures: dict[Voice, VoiceFailure] = {}
        self._arriving: list[str] = []  # the voices that are being downloaded or loaded
        self._catalogue = catalogue
        self._warned: set[str] = set()
        self._listed_at = -math.inf
        self._list_voices = SharedCalls(self.list_voices)

    def list_voices(self) -> list[Voice]:
        """From the disk each time, so that a file dropped into the data folder shows at once."""
        voices = [voice for engine in self.engines for voice in engine.voices()]
        voices = self._including(voices, self.default)
        here = {voice.name for voice in voices if voice.path and not voice.damage}
        self.last_listed = voices = [v for v in voices if not (v.spare and v.name in here)]
        self._listed_at = time.monotonic()
        return voices

    async def all_voices(self) -> list[Voice]:
        return await self._list_voices()

    async def voices(self, patience_s: float | None = None, max_age_s: float = 0) -> list[Voice]:
        """Those to offer: each name once, as the first engine that has it undamaged lists it.

        The last list will do if it is young enough, or the disk takes longer than `patience_s`.
        """
        voices = self.last_listed
        if time.monotonic() - self._listed_at >= max_age_s:
            with suppress(TimeoutError):
                async with asyncio.timeout(patience_s if voices else None):
                    voices = await self.all_voices()
        by_name: dict[str, Voice] = {}
        for voice in voices:
            if damage := self._damage(voice):
                self.warn_once(f"{voice.name} is not offered: {damage}")
            else:
                by_name.setdefault(voice.name, voice)
        return list(by_name.values())

    def find(self, voices: list[Voice], name: str | None) -> Voice | None:
        """Among those, or else among the many that an engine has and does not list."""
        return find_voice(voices, name) or self._unlisted(name)

    def default_voice(self, voices: list[Voice]) -> Voice | None:
        """What speaks a request that names nothing, while its engine is up."""
        return next(iter(self.choose(voices).voices), None)

    async def resolve(
        self, name: str | None = None, language: str | None = None, engine: str | None = None
    ) -> VoiceCandidates:
        return self.choose(await self.all_voices(), name, language, engine)

    def choose(
        self,
        voices: list[Voice],
        name: str | None = None,
        language: str | None = None,
        engine: str | None = None,
    ) -> VoiceCandidates:
        """With an `engine`, only that one may speak."""
        name = self._proper_name(voices, name or (None if language else self.default))
        voices, asked = self._including(voices, name), language
        voices = [voice for voice in voices if engine in (None, voice.engine)]
        language, usual = self._language(voices, name, asked), self._language(voices, None, None)
        named = find_voice(voices, name)
        first = named or next(iter(self._closest(voices, language or usual, name)), None)
        if not first:
            return VoiceCandidates(language, name, [])
        # If nothing speaks the language, any voice is as good as the first.
        spoken = language if language and _speaks(first, language) else first.languages[0]
        if asked and first.can_speak(asked):
            spoken = spoken if base_language(spoken) == base_language(asked) else asked
        chosen = [voice for voice in voices if voice.name == first.name]
        chosen += [v for v in self._closest(voices, spoken, first.name) if _speaks(v, spoken)]
        # Should all of those files be broken, the engine still has a voice that is known to load.
        own = self._closest([voice for voice in voices if voice.engine == first.engine], usual)
        own = [voice for voice in own if scripts_of([spoken]) <= scripts_of(voice.languages)]
        chosen += ([v for v in own if v.downloaded and _speaks(v, own[0].languages[0])] or own)[:1]
        remark = ""
        if not name:
            remark = "A request named no voice"
        elif not named:
            remark = f"There is no voice {name[:80]!r}"
        language = asked or language or first.languages[0]
        return VoiceCandidates(language, name, list(dict.fromkeys([first, *chosen])), remark)

    async def usual_of(self, engine: Engine) -> list[Voice]:
        """Its voices to start with: those for a request that names none, then any at hand."""
        voices = await self.all_voices()
        own, usual = [voice for voice in voices if voice.engine == engine.name], self.choose(voices)
        like = usual.voices[0].name if usual.voices else usual.name
        at_hand = [v for v in self._closest(own, None, like) if v.downloaded]
        closest = self.choose(own, like, usual.language, engine.name).voices
        return list(dict.fromkeys(closest + at_hand))

    def alike(self, voices: list[Voice], like: Voice) -> list[Voice]:
        """Those that are known to be a man's for a man's, or a woman's for a woman's."""
        gender = self._catalogue.gender_of(like.name)
        return [v for v in voices if gender and self._catalogue.gender_of(v.name) == gender]

    def note_use(self, candidates: VoiceCandidates) -> None:
        for voice in candidates.voices[:1]:
            self.in_use.pop(language := base_language(voice.languages[0]), None)
            self.in_use[language] = voice.name
            if len(self.in_use) > MAX_LANGUAGES_IN_USE:
                del self.in_use[next(iter(self.in_use))]

    def failure_of(self, voice: Voice, max_age_s: float = math.inf) -> str:
        failure = self.failures.get(voice)
        recent = failure.cause if failure and time.monotonic() - failure.at < max_age_s else ""
        return voice.damage or recent

    def failed_in_speaking(self, voice: Voice) -> bool:
        return voice in self.failures and self.failures[voice].in_speaking

    def note_failure(self, voice: Voice, error: SpeechError) -> None:
        listed = set(self.last_listed)
        self.failures = {other: why for other, why in self.failures.items() if other in listed}
        in_speaking = not isinstance(error, VoiceError | DownloadError)
        self.failures[voice] = VoiceFailure(str(error), time.monotonic(), in_speaking)

    @contextmanager
    def noting_failure(self, voice: Voice) -> Iterator[None]:
        """Around its download or load."""
        self._arriving.append(voice.name)
        try:
            yield
        except (VoiceError, DownloadError) as error:
            self.note_failure(voice, error)
            raise
        finally:
            self._arriving.remove(voice.name)
        if not self.failed_in_speaking(voice):
            self.failures.pop(voice, None)

    def warn_once(self, message: str) -> None:
        if message not in self._warned:
            if len(self._warned) >= MAX_REMEMBERED_WARNINGS:
                self._warned.clear()
            self._warned.add(message)
            _LOGGER.warning("%s", message)

    def _unlisted(self, name: str | None) -> Voice | None:
        return next((v for engine in self.engines if name and (v := engine.find_voice(name))), None)

    def _including(self, voices: list[Voice], name: str | None) -> list[Voice]:
        """With that voice in its engine's place, if it was left out."""
        if not (voice := self._unlisted(name)) or voice in voices:
            return voices
        places = {engine.name: place for place, engine in enumerate(self.engines)}
        return sorted([*voices, voice], key=lambda each: places.get(each.engine, len(places)))

    def _proper_name(self, voices: list[Voice], name: str | None) -> str | None:
        """In place of an old name or a speaker's number, and without a speaker that is unknown."""
        if not name or find_voice(voices, name):
            return name
        if voice := self._unlisted(name):
            return voice.name
        model, _, speaker = name.rpartition(":")
        if voice := self.find(voices, model):
            self.warn_once(f"{voice.name} has no speaker {speaker[:80]!r}, so its usual one speaks")
        return voice.name if voice else name

    def _language(self, voices: list[Voice], wanted: str | None, asked: str | None) -> str | None:
        for name in (wanted, None if asked else self.default):
            voice = self.find(voices, name)
            if tags := voice.languages if voice else self._catalogue.languages_of(name or ""):
                return tags[0] if voice else asked or tags[0]
        return asked

    def _damage(self, voice: Voice) -> str:
        """A failure counts only for a user's file. A download may work the next time."""
        return self.failure_of(voice) if voice.version else voice.damage

    def _closest(
        self, voices: list[Voice], language: str | None, like: str | None = None
    ) -> list[Voice]:
        """The best few of each engine in turn, but all speakers of the language first.

        In the place of a voice that they should be `like`, those on the disk come first, then
        those on their way there, and of each a man's for a man's.
        """
        gender = like and self._catalogue.gender_of(like)

        def unfit(voice: Voice) -> bool:
            return bool(self._damage(voice) or (language and not _speaks(voice, language)))

        def unlike(voice: Voice) -> tuple[bool, bool, bool, bool]:
            alike = gender and self._catalogue.gender_of(voice.name) == gender
            absent = bool(like) and not voice.downloaded
            return unfit(voice), absent, absent and voice.name not in self._arriving, not alike

        closest: list[Voice] = []
        for engine in self.engines:
            own = [voice for voice in voices if voice.engine == engine.name]
            ranked = rank_voices(
                own, language, [self.default, engine.default_voice, *engine.usual_voices]
            )
            closest += sorted(ranked, key=unlike)[:_SUBSTITUTES]
        return sorted(closest, key=unfit)
