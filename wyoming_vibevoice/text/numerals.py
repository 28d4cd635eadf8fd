"""Whole numbers in words, by CLDR's rule sets and those that a language's file adds."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from unicode_rbnf import RbnfEngine

MAX_NUMBER_DIGITS = 15  # a longer number is read digit by digit
_PREFIX = "spellout-"


class Numerals:
    def __init__(self, language: str, rule_sets: Mapping[str, Mapping[str, Any]]) -> None:
        self._engine = RbnfEngine.for_language(language)
        self._derived = {name: given for name, given in rule_sets.items() if "base" in given}
        for name, given in rule_sets.items():
            for value, rule in given.get("rules", {}).items():
                first, _, radix = value.partition("/")
                self._engine.add_rule(first, f"{rule};", _PREFIX + name, int(radix or 10))
        self._words = functools.lru_cache(2048)(self._look_up)

    def say(self, digits: str, rule_set: str = "") -> str:
        """The rule set "digits" reads them one by one, each by the rule set "digit"."""
        if self._derived.get(rule_set, {}).get("by_digit"):
            return " ".join(self._words(int(digit), rule_set) for digit in digits)
        if rule_set == "digits" or len(digits) > MAX_NUMBER_DIGITS:
            return " ".join(self._words(int(digit), "digit") for digit in digits)
        return self._words(int(digits), rule_set or "number")

    def _look_up(self, number: int, rule_set: str) -> str:
        if derived := self._derived.get(rule_set):
            words = self._look_up(number, derived["base"])
            for pattern, replacement in derived.get("replace", ()):
                words = re.sub(pattern, replacement, words)
            return words
        return self._engine.format_number(number, ruleset_names=[_PREFIX + rule_set]).text


@dataclass(frozen=True)
class Number:
    """In a template, `{n}` is this number in words, and `{n:ordinal}` by that rule set."""

    numerals: Numerals
    digits: str

    def __format__(self, rule_set: str) -> str:
        return self.numerals.say(self.digits, rule_set)
