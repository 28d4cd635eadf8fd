"""What each character becomes before any rule sees it."""

import functools
import re
import unicodedata

NO_BREAK_SPACE = "\u00a0"
SPACES = (" ", NO_BREAK_SPACE)
# Scripts in which a word's end does not show: Japanese, Chinese and Korean.
WIDE = "\u1100-\u11ff\u3000-\u9fff\uac00-\ud7ff\uf900-\ufaff\uff01-\uff9f"
UNSPACED = "\u3005\u3041-\u30ff\u3400-\u9fff\uf900-\ufaff"  # the letters of the first two
SOFT_BREAK = "\r"  # a line break that may only be where the text was wrapped
STOPS = ".!?…。！？"
VULGAR_FRACTIONS = "¼½¾⅐⅑⅒⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"
SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻"

_WIDE, _UNSPACED = re.compile(f"[{WIDE}]"), re.compile(f"[{UNSPACED}]")
_REPLACEMENTS = {
    **dict.fromkeys("‘’‚‛ʼ´", "'"),
    **dict.fromkeys("“”„‟«»‹›", '"'),
    **dict.fromkeys("\r\v\f\x85\u2028\u2029", "\n"),
    **dict.fromkeys("\u2007\u2009\u202f", NO_BREAK_SPACE),
    **dict.fromkeys("‐‑﹣", "-"),
    **dict.fromkeys("➡⇒⟶➔➜", "→"),
    **dict.fromkeys("〜～", "~"),
    **{
        "\t": " ",
        "‒": "–",
        "➖": "−",
        "⁄": "/",
        "∕": "/",
        "˚": "°",
        "·": "⋅",
        "℃": "°C",
        "℉": "°F",
    },
    **{same: same for same in f"\n{NO_BREAK_SPACE}！？°№→^`ºª…{VULGAR_FRACTIONS}{SUPERSCRIPTS}"},
    **{"µ": "μ", "™": "", "®": ""},
}


@functools.lru_cache(4096)
def is_wide(character: str) -> bool:
    return bool(_WIDE.match(character))


@functools.lru_cache(4096)
def is_unspaced(character: str) -> bool:
    return bool(_UNSPACED.match(character))


def clean_text(text: str) -> str:
    return "".join(map(clean, text))


@functools.lru_cache(4096)
def clean(character: str) -> str:
    """Invisible characters vanish, emoji become a space, and variants take their plain form."""
    if character in _REPLACEMENTS:
        return _REPLACEMENTS[character]
    category = unicodedata.category(character)
    if category == "Nd":
        return str(unicodedata.decimal(character))
    if category == "No" or "\u3300" <= character <= "\u33ff" or "\uff01" <= character <= "\uffe6":
        plain = unicodedata.normalize("NFKC", character)
        if plain != character:
            return clean_text(plain)
    # "Cn" is unassigned: to an older Python, that is what new emoji are.
    if category in ("So", "Sk", "Zs", "Cn", "Co") or character in "ℹ‼⁉↔⤴⤵〰◻◼◽◾":
        return " "
    if category in ("Cc", "Cf", "Cs", "Me") or "\ufe00" <= character <= "\ufe0f":
        return ""
    return character
