"""The regions in which a language is spoken."""

from collections.abc import Sequence

from babel.core import get_global

# Beside the one that CLDR finds likeliest. Its own list is too long: English alone has over 90.
_USUAL = {
    "ar": "AE JO MA SA",
    "bn": "IN",
    "de": "AT CH LU",
    "el": "CY",
    "en": "AU CA GB IE IN NZ PH SG ZA",
    "es": "419 AR CL CO MX PE US VE",
    "fr": "BE CA CH LU",
    "it": "CH",
    "nl": "BE",
    "pt": "PT",
    "ro": "MD",
    "sv": "FI",
    "sw": "KE",
    "ur": "IN",
    "zh": "HK SG TW Hans Hant",
}


def with_regions(tags: Sequence[str], own_region: str | None) -> list[str]:
    """A voice's tags, and then its languages in their usual regions and in the user's."""
    likely = get_global("likely_subtags")
    regional = (
        f"{code}-{region}"
        for code in tags
        if code.isalpha()
        for region in (
            *likely.get(code, "").split("_")[2:],
            *_USUAL.get(code, "").split(),
            own_region,
        )
        if region
    )
    return list(dict.fromkeys([*tags, *regional]))
