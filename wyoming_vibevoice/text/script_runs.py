"""Hands the words in a script that their voice cannot speak to one that can."""

import re
from collections.abc import Callable

from wyoming_vibevoice.text import Style
from wyoming_vibevoice.text.characters import STOPS
from wyoming_vibevoice.text.glossary import Glossary
from wyoming_vibevoice.text.reader import Reader
from wyoming_vibevoice.text.scripts import (
    Scripts,
    foreign_letters,
    foreign_script,
    has_foreign_letters,
    script_of,
)
from wyoming_vibevoice.text.ssml import Lookups, OpenElements, Rules

SAMPLE_CHARS = 24  # of a run, by which its language is told

_LATIN = "A-Za-zÀ-ÖØ-öø-ɏ"
_SAMPLE, _SAMPLE_END = re.compile(f"[^{STOPS}\n{_LATIN}]+"), re.compile(f"[{STOPS}\n{_LATIN}]")
_LATIN_LETTER = re.compile(f"[{_LATIN}]")
_SENTENCE_GAP = re.compile(rf"(?:[{STOPS}]\W*\s|\n)\W*\Z")


class ScriptReader(Reader):
    """A run lasts until a Latin word that stands apart, or a sentence that starts otherwise."""

    def __init__(
        self, opened: OpenElements, lookups: Lookups, glossary_of: Callable[[Rules], Glossary]
    ) -> None:
        super().__init__(opened.rules[0], glossary_of(opened.rules))
        self.known = lookups.scripts(opened.style)  # to the voice outside a run
        self._opened, self._lookups, self._glossary_of = opened, lookups, glossary_of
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
            known = None
            if speaker := self._lookups.speaker_of(script, sample[0], self._opened.style):
                self._go_on_with(*speaker)
                known = self._lookups.scripts(speaker[0])
            own = {script for _, script in foreign_letters(sample[0], self.known)}
            self._run, self._left_out = known or frozenset(own), known is None

    def _close_run(self) -> None:
        if self._run is not None and not self._left_out:
            self._go_on_with(self._opened.style, self._opened.rules)
        self._run, self._left_out = None, False

    def _go_on_with(self, style: Style, rules: Rules) -> None:
        self.out.pause(0)
        self.set_rules(rules[0], self._glossary_of(rules))
        self.out.restyle(self.out.origin, style)

    def _run_ends_at(self, character: str) -> bool:
        if script := script_of(character):
            return script not in (self._run or ())
        if _LATIN_LETTER.match(character):
            return self._left_out or not self.cursor.previous.isalnum()
        return character.isdigit() and bool(_SENTENCE_GAP.search(self.cursor.before))
