"""Tells a text's language with py3langid, whose model is loaded when it is first needed."""

import logging
import math
import re
import threading
import time
from collections.abc import Collection, Sequence
from typing import Any

from babel.core import get_global

from wyoming_vibevoice.text.language import languages_with_rules
from wyoming_vibevoice.text.scripts import CHINESE, script_of_language

_LOGGER = logging.getLogger(__name__)

# These are log-likelihoods over the root of the text's length, which suits short and long texts.
# A pair is by how much a language must beat the usual one, and by how much the next best.
_SURE = 2.5, 0.6
_SURE_WITHIN_SCRIPT = 0.5, 0.15  # where the usual one is only the script's most spoken
_SURE_WITHOUT_NAMES = 1.5  # by how much it must still beat the usual one
_ON_OFFER, _LIKELY = 2.0, 0.5  # head starts

_LABELS = {"nb": "no", "fil": "tl"}  # the model's, where they are not ours
_WORD = re.compile(r"[^\W\d_]+")
_DIGITS = re.compile(r"\d+")
_PARTICLES = {"van", "von", "de", "del", "den", "der", "da", "di", "du", "los", "dos"}
# Of words with a capital (N) and particles (p). One capital at the start is only the sentence's.
_NAME = re.compile("N(?:p{0,2}N)+|(?<=.)N")
_ONLY_ENGLISH = frozenset(
    _WORD.findall(
        "the and with this that there it its you your been not from what now off please hello good "
        "turned someone ready done finished closed playing calling called arrived home here"
    )
)
_ALSO_ENGLISH = frozenset(_WORD.findall("is was are has have will can to of on at for open"))


def needs_detection(text: str, usual: str) -> bool:
    """False where the model would not leave `usual`, which spares most English homes its memory."""
    words = _WORD.findall(text.lower())
    if usual != "en" or not words:
        return bool(words)
    if not (text.isascii() or all(map(str.isascii, _without_names(text)))):
        return True
    sure = len(_ONLY_ENGLISH.intersection(words))
    points = 2 * sure + len(_ALSO_ENGLISH.intersection(words))
    return len(words) > 1 and (not sure or 4 * points < len(set(words)))


class Detector:
    """Keep its methods off the event loop."""

    def __init__(self) -> None:
        self.used_at = 0.0
        self._model: Any = None
        self._lock = threading.Lock()

    @property
    def loaded(self) -> bool:
        return self._model is not None

    def load(self) -> Any:
        """None if it cannot be unpacked, which takes a temporary file."""
        with self._lock:
            self.used_at = time.monotonic()
            if (model := self._model) is None:
                from py3langid.langid import MODEL_FILE, LanguageIdentifier

                try:
                    model = self._model = LanguageIdentifier.from_model_file(MODEL_FILE)
                except OSError as error:
                    _LOGGER.warning("A text's language cannot be detected: %s", error)
            return model

    def unload(self) -> None:
        self._model = None

    def language(self, text: str, usual: str, offered: Collection[str], region: str | None) -> str:
        """One of those on offer if it is sure, and else the usual one. All are bare codes."""
        best = self._best(text, usual, offered, region, _SURE)
        if best == usual or not (scores := self._scores(" ".join(_without_names(text)))):
            return usual
        lead = scores[_LABELS.get(best, best)] - scores[_LABELS.get(usual, usual)]
        return best if lead >= _SURE_WITHOUT_NAMES else usual

    def language_in(
        self, script: str, text: str, offered: Collection[str], region: str | None
    ) -> str | None:
        """Of a text that is in that script: the best of those on offer that are written in it."""
        writers = sorted(code for code in offered if script_of_language(code) == script)
        # Without kana, nothing shows that a few characters are Japanese.
        may_be_japanese = script == CHINESE and "ja" in offered and _fits(text, "shift_jis")
        if may_be_japanese and (region == "JP" or not writers):
            return "ja"
        if len(writers) < 2:
            return next(iter(writers), None)
        usual = max(writers, key=lambda code: (code in _languages_in(region), _countries(code)))
        return self._best(text, usual, writers, region, _SURE_WITHIN_SCRIPT)

    def _scores(self, text: str) -> dict[str, float]:
        """By the model's labels. Empty if there are no words, or no model."""
        words = _DIGITS.sub(" ", text.lower()).split()
        if not words or (model := self.load()) is None:
            return {}
        text = f" {' '.join(words)} "
        root = math.sqrt(len(text.encode(errors="replace")))
        return {label: float(score) / root for label, score in model.rank(text)}

    def _best(
        self,
        text: str,
        usual: str,
        offered: Collection[str],
        region: str | None,
        margins: tuple[float, float],
    ) -> str:
        if not (scores := self._scores(text)):
            return usual
        codes = {_LABELS.get(code, code): code for code in offered}
        likely = {*languages_with_rules(), *_languages_in(region), usual}

        def weighed(label: str) -> float:
            code = codes.get(label)
            return scores[label] + (_ON_OFFER + _LIKELY * (code in likely) if code else 0)

        best, second = sorted(scores, key=weighed, reverse=True)[:2]
        lead = scores[best] - scores.get(_LABELS.get(usual, usual), math.inf)
        sure = lead >= margins[0] and weighed(best) - weighed(second) >= margins[1]
        return codes.get(best, usual) if sure else usual


def _without_names(text: str) -> list[str]:
    """The words that tell a text's language, as "Pieter van den Berg" does not."""
    words = _WORD.findall(text)
    kinds = "".join(
        "N" if word[0].isupper() and not word.isupper() else "p" if word in _PARTICLES else "w"
        for word in words
    )
    kinds = _NAME.sub(lambda name: "-" * len(name[0]), kinds)
    return [word for word, kind in zip(words, kinds, strict=True) if kind != "-"]


def as_written(code: str, text: str) -> str:
    """Chinese gets its script, so that what the rules add is in the same one."""
    signs = set(text)
    traditional = sum(_fits(sign, "big5") - _fits(sign, "gb2312") for sign in signs) > 0
    return "zh-TW" if code == "zh" and traditional else code


def _fits(text: str, code_page: str) -> bool:
    return all(letter.encode(code_page, "ignore") for letter in text if letter.isalpha())


def _languages_in(region: str | None) -> Sequence[str]:
    spoken = get_global("territory_languages").get(region or "", {})
    return [code for code, facts in spoken.items() if facts["official_status"] == "official"]


def _countries(code: str) -> int:
    """In which it is spoken."""
    return sum(code in spoken for spoken in get_global("territory_languages").values())
