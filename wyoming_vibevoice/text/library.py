"""Makes each reply's preparer, with its language and the user's pronunciations as they are now."""

import logging
import threading
from pathlib import Path

from wyoming_vibevoice.file_identity import identity
from wyoming_vibevoice.text.detection import Detector
from wyoming_vibevoice.text.glossary import Section
from wyoming_vibevoice.text.language import in_region, load_language
from wyoming_vibevoice.text.preparer import Preparer
from wyoming_vibevoice.text.pronunciations import FILE_NAME, read_pronunciations
from wyoming_vibevoice.text.ssml import Lookups, Rules

_LOGGER = logging.getLogger(__name__)

MAX_LOGGED_MISTAKES = 10


class Library:
    def __init__(self, data_dir: Path, region: str | None = None) -> None:
        self.region = region  # the user's, which counts before a voice's
        self.lookups = Lookups(lambda tag, asked: self.rules(tag, asked=asked))
        self.detector = Detector()
        self._path = data_dir / FILE_NAME
        self._lock = threading.Lock()
        self._version = ""  # unlike any that a file has
        self._sections: dict[str, Section] = {}

    def version(self) -> str:
        """Differs once the pronunciations have been saved anew, or the region has changed."""
        return f"{identity(self._path)} {self.region}"

    def preparer(self, tag: str | None, *, asked: bool = False) -> Preparer:
        return Preparer(*self.rules(tag, asked=asked), self.lookups)

    def rules(self, tag: str | None, *, asked: bool = False) -> Rules:
        """Any number of preparers may share these. Reads files, so keep it off the event loop.

        A tag that was `asked` for, unlike a voice's, keeps a region that it names.
        """
        with self._lock:
            if (version := self.version()) != self._version:
                found = read_pronunciations(self._path)
                self._version = version
                self._sections = {name: Section(each) for name, each in found.by_language.items()}
                for mistake in found.mistakes[:MAX_LOGGED_MISTAKES]:
                    _LOGGER.warning("%s", mistake)
            code = (tag or "").lower().replace("_", "-")
            local = in_region(code, self.region, replace=not asked)
            names = dict.fromkeys((local, code, code.partition("-")[0], ""))
            return load_language(local), [self._sections[n] for n in names if n in self._sections]
