"""Which pinned take answers a text. Pins are found by how their written text is spoken now."""

import re
import threading
import unicodedata
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from wyoming_vibevoice.audio.recording import Recording
from wyoming_vibevoice.errors import StoreError
from wyoming_vibevoice.speech.phrases.breaks import prepared, split, without_breaks, wording_of
from wyoming_vibevoice.speech.voices import VoiceCandidates
from wyoming_vibevoice.store.book import Phrase, PhraseBook
from wyoming_vibevoice.text import Piece
from wyoming_vibevoice.text.library import Library

_REMEMBERED_VOICES = 64
_WORD = re.compile(r"\w+")


def likeness(wording: str) -> str:
    """The same for texts that are read alike. "US" is not read like "us", but "Us" is."""
    words = without_breaks(wording).rstrip(".。")
    return _WORD.sub(lambda word: word[0].lower() if word[0].istitle() else word[0], words)


@dataclass(frozen=True)
class Pin:
    phrase: Phrase
    wording: str  # of its text, by the rules and pronunciations as they are now
    words: int  # in that, counted as pieces

    @property
    def outdated(self) -> bool:
        return self.phrase.spoken not in (None, self.wording)


@dataclass(frozen=True)
class Match:
    pin: Pin
    recording: Recording
    parts: list[Recording]  # one for each stretch between the text's breaks


VoicePins = dict[str, list[Pin]]  # by their likeness; of several spellings, the latest first


class Pins:
    """Every method reads files, so keep them off the event loop."""

    def __init__(self, book: PhraseBook, library: Library, warn: Callable[[str], None]) -> None:
        self._book, self._library, self._warn = book, library, warn
        self._lock = threading.Lock()
        self._version: Hashable = None
        self._known: dict[tuple[str, str | None], VoicePins] = {}

    def of_voice(self, voice: str, language: str | None) -> VoicePins:
        with self._lock:
            version = (self._book.revision(), self._library.version())
            if version != self._version or len(self._known) > _REMEMBERED_VOICES:
                self._known, self._version = {}, version
            if (voice, language) not in self._known:
                try:
                    self._known[voice, language] = self._read(voice, language)
                except StoreError as error:
                    self._warn_unplayable(error)
            return self._known.get((voice, language), {})

    def of_candidates(self, candidates: VoiceCandidates) -> list[VoicePins]:
        # A pin outlives its voice's file or server, so it is looked up by the name asked for.
        names = dict.fromkeys(filter(None, [candidates.name, *(v.name for v in candidates.wanted)]))
        return [pins for name in names if (pins := self.of_voice(name, candidates.language))]

    def match(self, among: list[VoicePins], wording: str, written: str = "") -> Match | None:
        """A text that is written just like a pin gets that one, and not another spelling's."""
        written = unicodedata.normalize("NFC", written.strip())
        for pins in among:
            alike = pins.get(likeness(wording), [])
            for pin in sorted(
                alike, key=lambda p: (p.phrase.text != written, p.wording != wording)
            ):
                try:
                    recording = self._book.pinned(pin.phrase.text, pin.phrase.voice)
                except StoreError as error:
                    self._warn_unplayable(error)
                    continue
                if recording and (parts := split(recording, wording, pin.phrase.spoken)):
                    return Match(pin, recording, parts)
        return None

    def of_voices(self, languages: dict[str, str]) -> list[Pin]:
        """`languages` has each voice's, by its name."""
        names = {p.voice for p in self._book.phrases() if p.pinned and p.voice in languages}
        found = (self.of_voice(name, languages[name]) for name in names)
        return [pin for pins in found for alike in pins.values() for pin in alike]

    def note_wordings(self, languages: dict[str, str]) -> None:
        """Of pins that were stored without one, so that a change from now on can be told."""
        pins = self.of_voices(languages)
        if unknown := {pin.phrase: pin.wording for pin in pins if pin.phrase.spoken is None}:
            self._book.note_spoken(unknown)

    def _warn_unplayable(self, error: StoreError) -> None:
        self._warn(f"Your pinned recordings cannot be played: {error}")

    def _read(self, voice: str, language: str | None) -> VoicePins:
        pins: VoicePins = {}
        for phrase in reversed(self._book.phrases()):
            if phrase.pinned and phrase.voice == voice:
                pieces = prepared(phrase.text, self._library.preparer(language))
                pin = Pin(phrase, wording_of(pieces), sum(isinstance(p, Piece) for p in pieces))
                pins.setdefault(likeness(pin.wording), []).append(pin)
        return pins
