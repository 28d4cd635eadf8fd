"""Hands the words in a script that their voice cannot speak to one that can."""

import re
from collections.abc import Callable

from wyoming_vibevoice.text.characters import STOPS
from wyoming_vibevoice.text.glossary import Glossary
from wyoming_vibevoice.text.language import Language
from wyoming_vibevoice.text.reader import Reader
from wyoming_vibevoice.text.scripts import (
    Scripts,
    foreign_letters,
    foreign_script,
    has_foreign_letters,
    script_of,
)

SAMPLE_CHARS = 24  # of a run, by which its language is told

_LATIN = "A-Za-zÀ-ÖØ-öø-ɏ"
_SAMPLE, _SAMPLE_END = re.compile(f"[^{STOPS}\n{_LATIN}]+"), re.compile(f"[{STOPS}\n{_LATIN}]")
_LATIN_LETTER = re.compile(f"[{_LATIN}]")
_SENTENCE_GAP = re.compile(rf"(?:[{STOPS}]\W*\s|\n)\W*\Z")


class ScriptReader(Reader):
    """A run lasts until a Latin word that stands apart, or a sentence that starts otherwise."""

    def __init__(
        self,
        language: Language | None,
        glossary: Glossary,
        known: Scripts,
        hand_over: Callable[[str, str], Scripts | None],
        take_back: Callable[[], None],
    ) -> None:
        """`hand_over` gets a script and a sample, and tells what the new voice knows, if any."""
        super().__init__(language, glossary)
        self.known = known  # to the voice outside a run
        self._hand_over, self._take_back = hand_over, take_back
        self._run: Scripts | None = None  # known inside the present one
        self._left_out = False

    def end_run(self) -> None:
        """Also one that may begin in what has yet to be read."""
        if self._run is not None or has_foreign_letters(
            self.cursor.text[self.cursor.at :], self.known
        ):
            self.push("", [], final=True)
            self._close_run()

    def _read_token(self, character: str) -> None:
        if self._run is not None and character.isalnum() and self._run_ends_at(character):
            self._close_run()
        if self._run is None and character > "\u036f" and character.isalpha():
            self._open_run(character)
        if self._left_out and character > " " and character not in STOPS:
            self.cursor.at += 1
        else:
            super()._read_token(character)

    def _open_run(self, letter: str) -> None:
        cursor = self.cursor
        if not (script := script_of(letter)) or script in self.known:
            return
        if cursor.glossary.find(cursor.peek):
            return
        sample = cursor.look(_SAMPLE, _SAMPLE_END, SAMPLE_CHARS)
        if sample and (script := foreign_script(sample[0], self.known)):
            known = self._hand_over(script, sample[0])
            own = {script for _, script in foreign_letters(sample[0], self.known)}
            self._run, self._left_out = known or frozenset(own), known is None

    def _close_run(self) -> None:
        if self._run is not None and not self._left_out:
            self._take_back()
        self._run, self._left_out = None, False

    def _run_ends_at(self, character: str) -> bool:
        if script := script_of(character):
            return script not in (self._run or ())
        if _LATIN_LETTER.match(character):
            return self._left_out or not self.cursor.previous.isalnum()
        return character.isdigit() and bool(_SENTENCE_GAP.search(self.cursor.before))
