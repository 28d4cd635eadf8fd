"""Tests against those entries of a language's `[sets]` that it may lack."""

from wyoming_vibevoice.text.language import Language


def has_set(language: Language | None, name: str) -> bool:
    return language is not None and name in language.data["sets"]


def begins_with(text: str, name: str, language: Language | None) -> bool:
    return bool(language and has_set(language, name) and language.begins(text, f"<{name}>"))


def ends_with(text: str, name: str, language: Language | None) -> bool:
    return bool(language and has_set(language, name) and language.ends(text[-48:], f"<{name}>"))
