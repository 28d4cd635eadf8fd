"""The names of units and currencies: the language's own, else CLDR's, else made from parts."""

import functools
import re
from decimal import Decimal
from typing import Any

from babel import Locale
from babel.numbers import get_currency_name

from wyoming_vibevoice.text.characters import clean_text
from wyoming_vibevoice.text.cursor import Lexicon

TIME_UNITS = ("year", "week", "day", "hour", "minute", "second", "millisecond")
NAMED = "named:"  # in front of the name that the user's pronunciations give a unit
_POWERS = {"square": "power2", "cubic": "power3"}


class Units:
    def __init__(self, data: dict[str, Any], locale: Locale) -> None:
        self._data, self._locale = data, locale
        self.symbols: Lexicon[str] = Lexicon(data["unit_symbols"] | data["currency_symbols"])
        self.currency_symbols: Lexicon[str] = Lexicon(data["currency_symbols"])
        self.scale_symbols: Lexicon[str] = Lexicon(data["scale_symbols"])
        self.scale_letters: Lexicon[str] = Lexicon(data["price_scale_symbols"])
        words = data["scale_words"].split()
        self.scale_words = Lexicon({form: w for w in words for form in (w, w.lower(), w.title())})
        self.periods: Lexicon[str] = Lexicon(data["periods"])
        self.also_words = frozenset(data["also_words"].split())
        # Babel has no public way to ask for a unit's pattern without a number in it.
        patterns = locale._data["unit_patterns"]
        self._cldr = {key.partition("-")[2]: patterns[key] for key in patterns}
        self._plural = functools.lru_cache(512)(lambda text: locale.plural_form(Decimal(text)))
        self.clock_units = Lexicon(self._ways_to_write("hour") | self._ways_to_write("minute"))

    def plural(self, number: Decimal) -> str:
        return self._plural(str(number))  # as numbers, 1 and 1.0 would share an entry

    def pattern(self, unit: str, plural: str) -> str:
        """Such as "{0} kilowatt-hours". `unit` may be "a/b", or "prefix+b"."""
        if unit.startswith(NAMED) and "/" not in unit:
            return self._own(unit.removeprefix(NAMED), plural)
        if derived := self._data["unit_forms"].get(plural):
            words = self.pattern(unit, derived["base"])
            for pattern, replacement in derived["replace"]:
                words = re.sub(pattern, replacement, words)
            return words
        if forms := self._data["units"].get(unit):
            return self._own(forms, plural)
        forms = self._cldr.get(unit.replace("/", "-per-").replace("+", ""), {}).get("long")
        if forms and "/100-" not in unit:  # CLDR leaves that number in digits
            return clean_text(forms.get(plural) or forms["other"])
        if "/" in unit:
            counted, _, per = unit.rpartition("/")
            return self.per(self.pattern(counted, plural), per, price=counted.isupper())
        if "+" in unit:
            prefix, _, base = unit.partition("+")
            name = self._data["prefixes"].get(prefix, prefix) + self.name(base, plural).lower()
            return self._own(name, plural)
        if (shape := unit.partition("-"))[0] in _POWERS:
            return self._own(self._raised(shape[2], _POWERS[shape[0]], plural), plural)
        if unit.isupper():
            count = {"one": 1, "few": 2}.get(plural, 5)
            return self._own(get_currency_name(unit, count, self._locale), plural)
        return self._own(unit.replace("-", " "), plural)

    def name(self, unit: str, plural: str) -> str:
        return self.pattern(unit, plural).format("").strip()

    def counted(self, unit: str, plural: str) -> str:
        """What follows the number, and so what the number agrees with."""
        return self.pattern(unit, plural).partition("{0}")[2].strip()

    def per(self, amount: str, unit: str, *, price: bool = False) -> str:
        templates = self._data["per"] | (self._data["price_per"] if price else {})
        template = templates.get(unit) or templates["any"]
        return str(template).format(amount=amount, unit=self.name(unit, "one"))

    def _raised(self, length: str, power: str, plural: str) -> str:
        """An area or a volume for which CLDR has no name, such as cubic millimeters."""
        forms = self._locale._data["compound_unit_patterns"][power]["long"]
        pattern = forms.get("compound_variations", {}).get(plural) or forms["compound"]
        return str(pattern).format(self.name(length, plural).lower())

    def _ways_to_write(self, unit: str) -> dict[str, str]:
        symbols = [symbol for symbol, meant in self.symbols.entries.items() if meant == unit]
        names = [self.name(unit, plural) for plural in ("one", "few", "many")]
        return dict.fromkeys(symbols + names, unit)

    def _own(self, forms: str | dict[str, str], plural: str) -> str:
        name = forms if isinstance(forms, str) else forms.get(plural) or forms["other"]
        return name if "{0}" in name else f"{{0}} {name}"
