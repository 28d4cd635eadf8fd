"""From the voices that a server lists, in whatever state, to ours."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from wyoming_vibevoice.engines.remote.faults import one_line
from wyoming_vibevoice.files.voices import Voice, base_language
from wyoming_vibevoice.settings import Remote

MAX_VOICES = 1000
MAX_NAME_CHARS = 200
MAX_LABEL_CHARS = 40
MAX_LANGUAGES = 200  # of one voice

_TAG = re.compile(r"([a-z]{2,3})(?:-([a-z]{4}))?(?:-([a-z]{2}|[0-9]{3}))?(?:-[a-z0-9]{1,8})*")
# Kokoro's voices are named by language and sex: af_heart, bm_george.
_KOKORO_NAME = re.compile(r"([abefhijpz])[fm]_[a-z0-9]")
KOKORO_LANGUAGES = {
    "a": "en-US",
    "b": "en-GB",
    "e": "es",
    "f": "fr-FR",
    "h": "hi",
    "i": "it",
    "j": "ja",
    "p": "pt-BR",
    "z": "zh",
}
CHATTERBOX_CUES = frozenset(
    ("laugh", "chuckle", "gasp", "cough", "sigh", "groan", "sniff", "shush", "clear throat")
)
_MAX_WORDS = 64  # in one of a voice's traits


@dataclass(frozen=True)
class Traits:
    """Fields of `Voice`, which a server of ours tells the next."""

    model: str = ""
    takes: frozenset[str] = frozenset()
    cues: frozenset[str] = frozenset()
    experimental: bool = False
    spare: bool = False
    also_speaks: frozenset[str] = frozenset()

    @classmethod
    def of(cls, json: object) -> Self:
        told = json if isinstance(json, dict) else {}
        return cls(
            str(told.get("model") or "")[:MAX_NAME_CHARS],
            _words(told.get("takes")),
            _words(told.get("cues")),
            told.get("experimental") is True,
            told.get("spare") is True,
            _words(told.get("also_speaks")),
        )

    def json(self) -> dict[str, Any]:
        return {k: sorted(v) if isinstance(v, frozenset) else v for k, v in vars(self).items()}


@dataclass(frozen=True)
class Listed:
    name: str
    label: str = ""
    languages: Sequence[object] = ()
    traits: Traits = Traits()


@dataclass(frozen=True)
class Listing:
    voices: Sequence[Listed] = ()
    default: str | None = None  # only if the server names one
    guess: str | None = None  # a good default, if the user has named no voices
    traits: Traits = Traits()  # of a voice that the user names and the server does not list


def unnamed_voice(remote: Remote) -> str:
    """Our name for the voice that speaks when a request names none."""
    return f"{remote.name}-default"


def digest(facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def _words(json: object) -> frozenset[str]:
    words = json[:_MAX_WORDS] if isinstance(json, list) else []
    return frozenset(word for word in words if isinstance(word, str) and len(word) <= 40)


def listed(
    name: object, label: object, languages: object, traits: Traits = Traits()
) -> Listed | None:
    """From a server's JSON. None if the name could not be shown or sent back."""
    if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= MAX_NAME_CHARS):
        return None
    tags = languages if isinstance(languages, list) else [languages]
    if len(tags) > MAX_LANGUAGES:
        # OmniVoice lists hundreds by the alphabet. The widely spoken ones have two letters.
        tags = sorted(tags[: 5 * MAX_LANGUAGES], key=lambda tag: str(tag)[2:3].isalpha())
    return Listed(name, label if isinstance(label, str) else "", tags[:MAX_LANGUAGES], traits)


def objects(value: object) -> list[dict[str, Any]]:
    """The JSON objects in what should be a list of them."""
    items = value[:MAX_VOICES] if isinstance(value, list) else []
    return [item for item in items if isinstance(item, dict)]


def offered(remote: Remote, listing: Listing) -> tuple[list[Voice], str]:
    """The voices to offer, and the name of the default among them."""
    known = {entry.name: entry for entry in listing.voices}
    names = list(dict.fromkeys(remote.voices) or known)
    voices = [
        _voice(remote, known.get(name, Listed(name, traits=listing.traits))) for name in names
    ]
    labels = Counter(voice.label for voice in voices)
    voices = [v if labels[v.label] == 1 else replace(v, speaker=v.name) for v in voices]
    choices = [listing.default, *remote.voices, listing.guess, *names]
    return voices, next((name for name in choices if name and name in names), "")


def language_tags(tags: Iterable[object]) -> tuple[str, ...]:
    """["en_us"] gives ("en-US", "en"). What is no tag is left out."""
    exact = []
    for tag in tags:
        if isinstance(tag, str) and (parts := _TAG.fullmatch(tag[:40].replace("_", "-").lower())):
            base, script, region = parts.groups("")
            exact.append("-".join(filter(None, (base, script.title(), region.upper()))))
    return tuple(dict.fromkeys([*exact, *map(base_language, exact)]))


def chosen_language(remote: Remote, entry: Listed, asked: str | None) -> str | None:
    """The one of a voice's several languages that is wanted, as its server spells it."""
    wanted = language_tags([asked] if asked else remote.languages)
    if len(set(map(base_language, wanted))) != 1:
        return None
    spelt = {tag: language_tags([tag]) for tag in entry.languages if isinstance(tag, str)}
    alike = [tag for tag, tags in spelt.items() if wanted[-1] in tags]
    if len(alike) == len(spelt):
        return None
    return min(alike, key=lambda tag: wanted[0] not in spelt[tag], default=None)


def _voice(remote: Remote, entry: Listed) -> Voice:
    usual = language_tags(remote.languages) or ("en-US", "en")
    kokoro = _KOKORO_NAME.match(entry.name)
    implied = [KOKORO_LANGUAGES[kokoro[1]]] if kokoro else []
    tags = language_tags(entry.languages) or language_tags(implied) or usual
    # Text is read in a voice's first language, and one that has many lists them by the alphabet.
    tongue, regions = base_language(usual[0]), [tag for tag in usual if "-" in tag]
    tags = tuple(sorted(tags, key=lambda tag: (base_language(tag) != tongue, tag not in regions)))
    label = one_line(entry.label, MAX_LABEL_CHARS) if len(entry.label) <= MAX_LABEL_CHARS else ""
    speaker = label or one_line(entry.name, MAX_LABEL_CHARS)
    traits = replace(entry.traits, spare=False) if remote.voices else entry.traits
    # OpenAI's API has no place for a language, and its own voices speak them all.
    untold = not (language_tags(entry.languages) or implied or remote.languages)
    voice = Voice(entry.name, remote.name, speaker, tags, None, **vars(traits))
    return replace(voice, any_language=untold and remote.url.lower().startswith("http"))
