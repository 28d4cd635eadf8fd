"""Makes each reply's preparer, with its language and the user's pronunciations as they are now."""

import functools
import logging
import threading
from pathlib import Path

from wyoming_vibevoice.file_identity import identity
from wyoming_vibevoice.text.cursor import Lexicon
from wyoming_vibevoice.text.language import Language, load_language
from wyoming_vibevoice.text.preparer import Preparer
from wyoming_vibevoice.text.pronunciations import FILE_NAME, Pronunciations, read_pronunciations

_LOGGER = logging.getLogger(__name__)

MAX_LOGGED_MISTAKES = 10
_KEPT_LEXICONS = 4


class Library:
    def __init__(self, data_dir: Path) -> None:
        self._path = data_dir / FILE_NAME
        self._lock = threading.Lock()
        self._version = ""  # unlike any that a file has
        self._pronunciations = Pronunciations()
        self._lexicon = functools.lru_cache(_KEPT_LEXICONS)(self._make_lexicon)

    def version(self) -> str:
        """Differs once the pronunciations have been saved anew."""
        return identity(self._path)

    def preparer(self, tag: str | None) -> Preparer:
        return Preparer(*self.rules(tag))

    def rules(self, tag: str | None) -> tuple[Language | None, Lexicon[str]]:
        """Any number of preparers may share these. Reads files, so keep it off the event loop."""
        with self._lock:
            if (version := self.version()) != self._version:
                self._version, self._pronunciations = version, read_pronunciations(self._path)
                self._lexicon.cache_clear()
                for mistake in self._pronunciations.mistakes[:MAX_LOGGED_MISTAKES]:
                    _LOGGER.warning("%s", mistake)
            return load_language(tag), self._lexicon(tag)

    def _make_lexicon(self, tag: str | None) -> Lexicon[str]:
        return self._pronunciations.lexicon(tag, load_language(tag))
