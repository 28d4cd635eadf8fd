"""The SSML elements that act: `<prosody>`, `<voice>`, `<lang>` and `<audio>`."""

import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from wyoming_vibevoice.text import PLAIN, Pause, Style, prosody
from wyoming_vibevoice.text.glossary import Section
from wyoming_vibevoice.text.language import Language, load_language
from wyoming_vibevoice.text.scripts import ALL_SCRIPTS, Scripts

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_LOGGER = logging.getLogger(__name__)

ELEMENTS = ("prosody", "voice", "lang", "audio")
MAX_DEPTH = 32
MAX_SPEAKERS = 16  # different tags in one text; each may have a language's rules loaded
MAX_SOUNDS = 100  # tags in one text
MAX_SOUNDS_S = 300.0  # in one text, all together
_SOUND_RATE = 24_000
_LANGUAGE = re.compile(r"[A-Za-z]{2,3}(?:[-_][A-Za-z0-9]{1,8}){0,4}")
_GENDERS = {"male": "man", "female": "woman"}

Rules = tuple[Language | None, list[Section]]  # what a `Preparer` is made from


@dataclass(frozen=True)
class Element:
    """One tag. One that both opens and closes, such as `<audio/>`, has no content."""

    name: str
    attributes: Mapping[str, str]
    opens: bool
    closes: bool
    end: int = 0  # in the client's text


@dataclass(frozen=True)
class VoiceQuery:
    name: str | None = None
    language: str | None = None
    gender: str | None = None
    implied: bool = False  # it is only the language of the whole document


@dataclass
class Lookups:
    """What the elements refer to. The methods may read files, so keep them off the event loop.

    This one is for a text that is only shown or compared. It knows voices by their names alone.
    """

    rules: Callable[[str, bool], Rules] = lambda tag, asked: (load_language(tag), [])
    languages_of: Callable[[str], tuple[str, ...]] = lambda name: ()
    find_sound: Callable[[str], "NDArray[np.float32] | None"] = lambda name: None
    follows_implied: bool = False  # as a request does that names neither voice nor language
    quiet: bool = False  # for a look at a text that a reply warns about itself

    def speaker(self, query: VoiceQuery, outer: Style) -> tuple[Style, Rules | None]:
        """How to speak inside the element, and its rules unless they stay the same."""
        if query.implied and not self.follows_implied:
            return outer, None
        tag = query.language or next(iter(self.languages_of(query.name or "")), None)
        style = replace(outer, voice=query.name or outer.voice, language=tag or outer.language)
        return style, self.rules(tag, bool(query.language)) if tag else None

    def scripts(self, style: Style) -> Scripts:
        """That the voice of that style can speak. It reads no file unless the style names one."""
        return ALL_SCRIPTS

    def speaker_of(self, script: str, sample: str, outer: Style) -> tuple[Style, Rules] | None:
        """For words in a script that is not among those. None if they are to be left out."""
        return None

    def sound(self, name: str) -> "NDArray[np.float32] | None":
        return self.find_sound(name)

    def warn(self, message: str) -> None:
        if not self.quiet:
            _LOGGER.warning("%s", message)


class OpenElements:
    """The style and the rules at one place in a text. An element that is not closed lasts."""

    def __init__(self, rules: Rules, lookups: Lookups) -> None:
        self.style, self.rules = PLAIN, rules
        self._lookups = lookups
        self._outer: list[tuple[str, Style, Rules]] = []  # what closing each goes back to
        self._too_deep = 0
        self._queries: set[VoiceQuery] = set()
        self._sounds, self._sounds_s = 0, 0.0

    def follow(self, element: Element) -> None:
        if not element.opens:
            self._close(element.name)
        elif element.closes:
            return
        elif len(self._outer) >= MAX_DEPTH:
            self._too_deep += 1
        else:
            self._outer.append((element.name, self.style, self.rules))
            if element.name == "prosody":
                rate = self._value(element, "rate", prosody.rate, self.style.rate)
                volume = self._value(element, "volume", prosody.volume, self.style.volume)
                self.style = replace(self.style, rate=rate, volume=volume)
            elif (query := self._query(element)) and self._admit(query):
                self.style, rules = self._lookups.speaker(query, self.style)
                self.rules = rules or self.rules

    def sound(self, element: Element) -> Pause | None:
        """None if the element's content is to be spoken in its place."""
        self._sounds += 1
        if self._sounds > MAX_SOUNDS or self._sounds_s >= MAX_SOUNDS_S:
            limits = f"{MAX_SOUNDS} sounds, and {MAX_SOUNDS_S:g} s of them"
            self._lookups.warn(f"A sound is left out: a text may have {limits}")
            return None
        if (samples := self._lookups.sound(element.attributes.get("src", ""))) is None:
            return None
        samples = samples[: round((MAX_SOUNDS_S - self._sounds_s) * _SOUND_RATE)]
        self._sounds_s += len(samples) / _SOUND_RATE
        volume = self._value(element, "soundlevel", prosody.volume, self.style.volume)
        return Pause(0, samples, volume)

    def _admit(self, query: VoiceQuery) -> bool:
        if len(self._queries) < MAX_SPEAKERS:
            self._queries.add(query)
        elif query not in self._queries:
            self._lookups.warn(f"A text may have {MAX_SPEAKERS} different <voice> and <lang> tags")
        return query in self._queries

    def _close(self, name: str) -> None:
        """With all that is still open inside it."""
        if self._too_deep:
            self._too_deep -= 1
            return
        for depth in reversed(range(len(self._outer))):
            if self._outer[depth][0] == name:
                _, self.style, self.rules = self._outer[depth]
                del self._outer[depth:]
                return

    def _value(
        self, element: Element, name: str, read: Callable[[str, float], float | None], outer: float
    ) -> float:
        if (written := element.attributes.get(name)) is None:
            return outer
        if (value := read(written, outer)) is None:
            self._lookups.warn(f"SSML has no {name} {written[:40]!r}, so that is ignored")
        return outer if value is None else value

    def _query(self, element: Element) -> VoiceQuery | None:
        given = element.attributes
        names = ("xml:lang", "lang", "language", "languages")
        tag = next((words[0] for name in names if (words := given.get(name, "").split())), None)
        if tag and not _LANGUAGE.fullmatch(tag):
            self._lookups.warn(f"{tag[:40]!r} is no language tag such as de or en-GB")
            tag = None
        if element.name != "voice":
            return VoiceQuery(language=tag, implied=element.name == "speak") if tag else None
        name, gender = given.get("name", "").strip(), _GENDERS.get(given.get("gender", "").lower())
        return VoiceQuery(name or None, tag, gender) if name or tag or gender else None
