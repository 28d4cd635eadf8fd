"""What is known of a language: its file in `languages/`, over `common.toml`, beside CLDR."""

import functools
import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from babel import Locale, localedata
from babel.core import get_global

from wyoming_vibevoice.text.cursor import Lexicon
from wyoming_vibevoice.text.numerals import Number, Numerals
from wyoming_vibevoice.text.units import Units

FOLDER = Path(__file__).parent / "languages"
_TAG = re.compile(r"([a-z]{2,3})(?:[-_]([a-z]{4}))?(?:[-_]([a-z]{2}|\d{3}))?(?![a-z])", re.I | re.A)
_LETTER = "[A-Za-zÀ-ž]"


@dataclass(frozen=True)
class Choice:
    """One way to say something, and when. languages/common.toml explains the fields."""

    say: str = ""
    when: str = ""
    before: str = ""
    unless: str = ""
    after: str = ""
    ahead: str = ""
    mark: str = ""
    plural: str = ""
    ends: bool = False


@dataclass(frozen=True)
class Context:
    before: str = ""
    after: str = ""
    ahead: Callable[[], str] = str  # more of what follows


class Language:
    def __init__(self, code: str, region: str, script: str = "") -> None:
        self.code = code
        self.data = _merged(_read("common"), _read(code))
        variant = self.data.get("scripts", {}).get(script)
        self.data = _merged(self.data, variant or {})
        written = f"{code}_{script}" if variant else code
        regional = f"{written}_{region}"
        self._locale = Locale.parse(regional if localedata.exists(regional) else written)
        self.numerals = Numerals(code, self.data["rule_sets"])
        self.units = Units(self.data, self._locale)
        usual_mark = self._locale.number_symbols["latn"]["decimal"]
        self.decimal_mark: str = self.data.get("decimal_mark", usual_mark)
        self.date_order = re.sub("[^dMy]", "", self._locale.date_formats["short"].pattern)
        # A short date that starts with the year, as in Canada, does not tell.
        in_words = re.sub("'.*?'", "", self._locale.date_formats["long"].pattern)
        self.month_first = in_words.index("M") < in_words.index("d")
        self.months: dict[int, str] = dict(self._locale.months["format"]["wide"])

        self.tables = {
            name: _choices(self.data["say_first"].get(name, [])) + _choices(table)
            for name, table in self.data["say"].items()
        }
        self.not_units = Lexicon({key: _choices(v) for key, v in self.data["not_units"].items()})
        self.symbols = Lexicon({key: _choices(v) for key, v in self.data["symbols"].items()})
        self.clock_words: Lexicon[str] = Lexicon(self.data["clock_words"])
        self.range_words = Lexicon({self.word("to"): self.word("to")} | self.data["range_words"])
        self.weekdays = Lexicon(self._weekday_names())
        self.month_numbers = self._ways_to_write_months()
        self._short_months = self._abbreviated_months()
        abbreviations = {key: _choices(v) for key, v in self.data["abbreviations"].items()}
        abbreviations = self._short_months | abbreviations
        variants = {form: v for key, v in abbreviations.items() for form in _spellings(key)}
        self.abbreviations = Lexicon(variants | abbreviations)
        self.entry_starts = (
            self.abbreviations.prefixes | self.weekdays.prefixes | self.units.symbols.prefixes
        )
        self.spelled = frozenset(self.data["spelled"].split())
        self.punctuation = str.maketrans(self.data["punctuation"])
        self._respelled = {ord(pair[0]): pair[1] for pair in self.data["respelled"].split()}
        self.pattern = functools.cache(self._compile)

    def choose(self, choices: Sequence[Choice], subject: str, context: Context) -> Choice | None:
        return next((c for c in choices if self.fits(c, subject, context)), None)

    def fits(self, choice: Choice, subject: str, context: Context) -> bool:
        return (
            (not choice.when or bool(self.pattern(choice.when).fullmatch(subject)))
            and (not choice.after or self.begins(context.after, choice.after))
            and (not choice.before or self.ends(context.before, choice.before))
            and not (choice.unless and self.ends(context.before, choice.unless))
            and (not choice.ahead or self.begins(context.ahead(), choice.ahead))
        )

    def say(self, table: str, subject: str, context: Context, **fields: int | str) -> str:
        """Every table ends in a choice that always fits."""
        choice = self.choose(self.tables[table], subject, context)
        assert choice, f"[say] {table} of {self.code} has no last resort"
        return self.fill(choice.say, **fields)

    def fill(self, template: str, **fields: int | str) -> str:
        """Fields that are all digits become numbers."""
        return template.format_map(
            {
                name: Number(self.numerals, str(value)) if str(value).isdigit() else value
                for name, value in fields.items()
            }
        )

    def word(self, name: str) -> str:
        return str(self.data["words"][name])

    def tidy(self, text: str) -> str:
        for pattern, replacement in self.data["tidy"]:
            text = self.pattern(pattern).sub(replacement, text)
        return text.translate(self._respelled) if self._respelled else text

    def begins(self, text: str, pattern: str) -> bool:
        return bool(self.pattern(f"(?:{pattern})(?!{_LETTER})").match(text))

    def ends(self, text: str, pattern: str) -> bool:
        return bool(self.pattern(rf"(?<!{_LETTER})(?:{pattern}) ?\Z").search(text))

    def _abbreviated_months(self) -> dict[str, list[Choice]]:
        """Only beside a number, since "Jan" and "mar" are words too."""
        found: dict[str, list[Choice]] = {}
        for short, month in self.month_numbers.items():
            if short != (name := self.months[month]).lower():
                beside = [Choice(name, before=r"\d\w{0,2}\.?(?: of| de)?", ends=True)]
                beside += [Choice(name, after=r"\d+\w*")] if self.month_first else []
                beside += [Choice(name, after=r"<year>(?: .*)?")]
                beside += [Choice(name, before=r"<month>\.?[-–]", ends=True)]
                beside += [Choice(name, after=r"(?!\w)", ahead="[-–]<month>")]
                for form in (short, short.title(), short.upper()):
                    found |= {form: beside, f"{form}.": beside}
        return found

    def _ways_to_write_months(self) -> dict[str, int]:
        """In lower case. A template's `strftime` writes them in English in every language."""
        found: dict[str, int] = {}
        if all(map(str.isalpha, self.months.values())) and self.data["spaced"]:
            for locale in (Locale("en"), self._locale):
                for width in ("abbreviated", "wide"):
                    names = locale.months["format"][width].items()
                    found |= {name.rstrip(".").lower(): month for month, name in names}
        return {**found, **self.data["months"]}

    def _weekday_names(self) -> dict[str, str]:
        """From each way to write one to its name."""
        days = self._locale.days["format"]
        return {
            form: name
            for day, name in days["wide"].items()
            for short in [days["abbreviated"][day].rstrip(".")]
            for written in (name, short, f"{short}.", short + self.data["weekday_ending"])
            for form in _spellings(written)
        }

    def _compile(self, pattern: str) -> re.Pattern[str]:
        return re.compile(self._expand(pattern), re.IGNORECASE)

    def _expand(self, pattern: str) -> str:
        return re.sub(r"<([a-z_]+)>", lambda name: f"(?:{self._set(name[1])})", pattern)

    def _set(self, name: str) -> str:
        if name == "month_name":
            return "|".join(self.months.values())
        if name == "month_short":
            return "|".join(self.month_numbers) or "(?!)"
        if name == "weekday_name":
            return "|".join(self._locale.days["format"]["wide"].values())
        if name == "weekday_short":
            return "|".join(map(re.escape, self.weekdays.entries))
        return self._expand(self.data["sets"][name])


def load_language(tag: str | None) -> Language | None:
    """None for a language without a file. The first call reads files, so mind the event loop."""
    parts = _TAG.match(tag or "")
    if not parts or not (FOLDER / f"{parts[1].lower()}.toml").exists():
        return None
    code, script, region = parts[1].lower(), parts[2] or "", (parts[3] or "").upper()
    likely = get_global("likely_subtags").get(f"{code}_{region}", "__")  # Taiwan implies Hant
    return _load(code, region, script.title() or likely.split("_")[1])


@functools.cache
def languages_with_rules() -> tuple[str, ...]:
    return tuple(path.stem for path in FOLDER.glob("??.toml"))


def in_region(tag: str, region: str | None, *, replace: bool) -> str:
    """In lower case. It stays as it is if CLDR does not know the language in that region."""
    if region and (parts := _TAG.match(tag)) and (replace or not parts[3]):
        regional = f"{parts[1].lower()}_{region}"
        if localedata.exists(regional) or regional in get_global("likely_subtags"):
            tag = "-".join(filter(None, (parts[1], parts[2], region)))
    return tag.lower()


_load = functools.lru_cache(32)(Language)


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads((FOLDER / f"{name}.toml").read_text(encoding="utf-8"))


def _merged(common: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    tables = {key: common.get(key, {}) | v for key, v in own.items() if isinstance(v, dict)}
    return common | own | tables


def _choices(given: str | dict[str, Any] | list[dict[str, Any]]) -> list[Choice]:
    if isinstance(given, str):
        return [Choice(given)]
    return [Choice(**entry) for entry in (given if isinstance(given, list) else [given])]


def _spellings(abbreviation: str) -> Iterator[str]:
    for form in (abbreviation, abbreviation.replace(". ", ".")):
        yield form
        yield form[0].upper() + form[1:]
