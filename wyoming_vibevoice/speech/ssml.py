"""The voices and sounds that one reply's SSML refers to."""

import functools
from dataclasses import replace

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.audio.sounds import Sounds
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.errors import SoundError
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.files.voices import Voice, base_language
from wyoming_vibevoice.settings.values import Preset
from wyoming_vibevoice.speech.voices import VoiceCandidates, VoiceResolver, rank_voices
from wyoming_vibevoice.text import Style, prosody
from wyoming_vibevoice.text.library import Library
from wyoming_vibevoice.text.ssml import Lookups, Rules, VoiceQuery

_MOST_WARNINGS = 10  # of one reply


class ReplyLookups(Lookups):
    def __init__(
        self,
        catalogue: Catalogue,
        resolver: VoiceResolver,
        library: Library,
        sounds: Sounds,
        request: SpeechRequest,
        candidates: VoiceCandidates,
    ) -> None:
        """The `candidates` speak where no element says otherwise."""
        super().__init__()
        self._catalogue, self._resolver, self._library = catalogue, resolver, library
        self._sounds, self._request, self._candidates = sounds, request, candidates
        self._chosen: dict[tuple[VoiceQuery, Voice], Voice] = {}
        self._by_name: dict[str | None, Voice] = {}  # those again, since some are not listed
        self._warned: set[str] = set()

    def sound(self, name: str) -> Samples | None:
        try:
            return self._sounds.get(name)
        except SoundError as error:
            self.warn(f"A sound is left out: {error}")
            return None

    def warn(self, message: str) -> None:
        if len(self._warned) < _MOST_WARNINGS:
            self._warned.add(message)
            self._resolver.warn_once(message)

    def speaker(self, query: VoiceQuery, outer: Style) -> tuple[Style, Rules | None]:
        request = self._request
        # Templates have <speak xml:lang="en-US"> whatever their text is in.
        if not self._candidates.voices or (query.implied and (request.voice or request.language)):
            return outer, None
        if preset := request.settings.preset(query.name):
            query = replace(query, name=preset.voice)
            outer = _in_place_of(request.preset or Preset(""), preset, outer)
        present = self._by_name.get(outer.voice, self._candidates.voices[0])
        if (query, present) not in self._chosen:
            self._chosen[query, present] = self._choose(query, present)
        voice = self._chosen[query, present]
        self._by_name[voice.name] = voice
        if voice.name == present.name and not query.language:
            return outer, None
        around = outer.language if outer.voice else request.language
        language = query.language or (around if around and _speaks(voice, around) else None)
        rules = self._library.rules(language or voice.languages[0], asked=bool(language))
        return replace(outer, voice=voice.name, language=language), rules

    @functools.cached_property
    def _voices(self) -> list[Voice]:
        return [v for v in self._resolver.list_voices() if self._request.engine in (None, v.engine)]

    def _choose(self, query: VoiceQuery, present: Voice) -> Voice:
        language, gender_of = query.language, self._catalogue.gender_of
        if query.name:
            named = self._resolver.choose(self._voices, query.name, None, self._request.engine)
            if named.voices and not named.remark:
                return named.voices[0]
            self.warn(f"There is no voice {query.name[:80]!r}, which a <voice> names")
            language = language or next(iter(self._catalogue.languages_of(query.name)), None)
        language = language or present.languages[0]
        gender = query.gender or gender_of(present.name)
        for known in (present, self._candidates.voices[0]):
            if known.can_speak(language) and gender_of(known.name) == gender:
                return known
        speakers = [
            voice for voice in self._voices if _speaks(voice, language) and not voice.damage
        ]
        if not speakers:
            self.warn(f"No voice speaks {language!r}, so {present.name} goes on")
            return present
        engines = [present.engine, *(engine.name for engine in self._resolver.engines)]

        def unlike(voice: Voice) -> tuple[bool, bool, int, bool]:
            order = engines.index(voice.engine) if voice.engine in engines else len(engines)
            other_gender = bool(gender) and gender_of(voice.name) != gender
            return other_gender, voice != present, order, not voice.downloaded

        return min(rank_voices(speakers, language, [self._resolver.default]), key=unlike)


def _in_place_of(laid: Preset, preset: Preset, style: Style) -> Style:
    """What it sets replaces what outer ones have set, or two night presets would be inaudible."""
    if preset.speed is not None:
        rate = prosody.speed(style.rate, preset.speed / (style.preset_speed or laid.speed or 1))
        style = replace(style, rate=rate, preset_speed=preset.speed)
    if preset.volume_db is not None:
        outer_db = (laid.volume_db or 0) if style.preset_db is None else style.preset_db
        volume = style.volume * 10 ** ((preset.volume_db - outer_db) / 20)
        style = replace(style, volume=volume, preset_db=preset.volume_db)
    return style


def _speaks(voice: Voice, language: str) -> bool:
    return base_language(language) in map(base_language, voice.languages)
