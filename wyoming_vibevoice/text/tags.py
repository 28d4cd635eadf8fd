"""SSML, HTML and thinking tags. What they ask for travels on as control characters.

A client cannot forge those, since its own control characters are removed.
"""

import html
import re
import unicodedata
from typing import NamedTuple

from wyoming_vibevoice.text.characters import STOPS, clean_text
from wyoming_vibevoice.text.cursor import Cursor, UnsettledError
from wyoming_vibevoice.text.ssml import ELEMENTS, Element
from wyoming_vibevoice.text.unspoken import DATA, skip_if_closed

AS_CHARACTERS, AS_DIGITS, AS_ORDINAL, AS_CARDINAL, AS_USUAL = "\x01\x02\x03\x04\x05"
BREAK = "\x06"  # on both sides of its milliseconds
AS_ENTRY = "\x07"  # on both sides of the spoken form of a pronunciation
MAX_ENTRY_CHARS = 2000  # with its entities
MAX_BREAK_S = 10.0
MAX_TAG_CHARS = 500

_SAY_AS = {
    **dict.fromkeys(("characters", "spell-out", "verbatim", "letters"), AS_CHARACTERS),
    **dict.fromkeys(("digits", "telephone", "number_digit"), AS_DIGITS),
    **dict.fromkeys(("cardinal", "number"), AS_CARDINAL),
    "ordinal": AS_ORDINAL,
}
_STRENGTHS_S = {"none": 0, "x-weak": 0.1, "weak": 0.25, "strong": 0.8, "x-strong": 1.2}
_USUAL_BREAK_S = 0.5
_SILENT = re.compile("|".join(DATA["silent_elements"]))
_SURELY_SILENT = re.compile("think|call", re.IGNORECASE)
_BLOCKS = ("p", "s", "br", "hr", "div", "li", "tr", "h1", "h2", "h3", "h4", "h5", "h6")
_KNOWN = ("speak", "break", "sub", "say-as", *ELEMENTS, "thinking", "thought", "tool_call")
_MAY_HAVE_LANGUAGE = ("speak", "p", "s")

_QUOTES = "\"'“”„‘’‚«»"  # phones type the curly ones, and an edit leaves one of each kind
_VALUE = (
    r"""(?:"[^"<>]*"|'[^'<>]*'|[“”„][^"“”„<>]*["“”]|"[^"“”<>]*[“”](?![^"<>]*")"""
    r"""|[‘’‚][^‘’‚<>]*[‘’]|«[^«»<>]*»|(?![‘’‚«])[^\s"'“”„<>]+?)"""
)
_UNCLOSED_VALUE = r"""(?:"[^"<>]*|'[^'<>]*|[“”„][^"“”„<>]*|[‘’‚][^‘’‚<>]*|«[^«»<>]*)"""
_OPENING = rf"<(/?)([A-Za-z?][\w:-]*)((?:\s+[\w:-]+\s*=\s*{_VALUE})*)"
_TAG = re.compile(rf"{_OPENING}\s*([/?]?)>")
_TAG_SO_FAR = re.compile(
    rf"""{_OPENING}(?:\s+(?:[\w:-]+\s*(?:=\s*{_UNCLOSED_VALUE}?)?)?)?[/?]?\Z"""
)
_ATTRIBUTE = re.compile(rf"([\w:-]+)\s*=\s*({_VALUE})(?=\s|\Z)")
_AUTOLINK, _AUTOLINK_END = re.compile(r"<(\w+://[^\s>]+|[\w.+-]+@[\w.-]+)>"), re.compile(r"[\s>]")
_COMMENT_END = re.compile("-->")
_SUB_END = re.compile("</sub>", re.IGNORECASE)
_SUB_CONTENT = re.compile(".*?</sub>", re.IGNORECASE | re.DOTALL)
_SAY_AS_END = re.compile("</say-as>", re.IGNORECASE)
_SAY_AS_CONTENT = re.compile("([^<]*)</say-as>", re.IGNORECASE)
_TIME = re.compile(r"\s*([0-9]{0,6}\.?[0-9]{1,6})\s*(ms|s)?\s*", re.IGNORECASE)


class Tag(NamedTuple):
    text: str  # that it stands for
    closer: re.Pattern[str] | None = None  # the end of the block to skip
    element: Element | None = None


def take_tag(cursor: Cursor) -> Tag | None:
    """At a "<". None if it is no tag."""
    if cursor.skip("<!--"):
        return Tag("", _COMMENT_END)
    if cursor.skip("<![CDATA["):
        return Tag("")
    if not (cursor.peek(1).isalpha() or cursor.peek(1) in ("/", "?")):
        return None
    if link := cursor.take(_AUTOLINK, _AUTOLINK_END, MAX_TAG_CHARS):
        return Tag(clean_text(link[1]))
    if tag := _TAG.match(cursor.text, cursor.at, cursor.at + MAX_TAG_CHARS):
        cursor.at = tag.end()
        element = _element(tag)
        if element and element.name in ELEMENTS:
            return Tag(" " if _parts_words(cursor, tag) else "", element=element)
        return Tag(*_meaning(cursor, tag), element)
    if len(cursor.text) - cursor.at < MAX_TAG_CHARS and (
        cut := _TAG_SO_FAR.match(cursor.text, cursor.at)
    ):
        if not cursor.final:
            raise UnsettledError
        name = cut[2].lower()
        if cut[1] or "=" in cut[0] or (len(name) > 2 and any(n.startswith(name) for n in _KNOWN)):
            cursor.at = cut.end()
            return Tag("")
    return None


def pause(seconds: float) -> str:
    milliseconds = round(1000 * seconds)
    return f"{BREAK}{milliseconds}{BREAK}" if milliseconds else " "


def _attributes(tag: re.Match[str]) -> dict[str, str]:
    return {
        key.lower(): value[1:-1] if value[0] in _QUOTES else value
        for key, value in _ATTRIBUTE.findall(tag[3])
    }


def _element(tag: re.Match[str]) -> Element | None:
    name, attributes = tag[2].lower(), _attributes(tag)
    if name in ELEMENTS or (name in _MAY_HAVE_LANGUAGE and (tag[1] or "xml:lang" in attributes)):
        attributes = {key: html.unescape(value) for key, value in attributes.items()}
        return Element(name, attributes, opens=not tag[1], closes=bool(tag[1] or tag[4]))
    return None


def _parts_words(cursor: Cursor, tag: re.Match[str]) -> bool:
    """No word spans such a tag, but a sign before it and a mark behind it stay with theirs."""
    if tag[1]:
        return cursor.peek().isalnum() or cursor.peek() in ("「", "『")
    previous = cursor.text[tag.start() - 1 : tag.start()]
    return previous.isalnum() or (bool(previous) and previous in f"{STOPS},;:>")


def _may_be_named(cursor: Cursor, tag: re.Match[str]) -> bool:
    """As in "The <thought> tag is new", which must not silence the rest."""
    before = cursor.text[max(0, tag.start() - 2) : tag.start()]
    in_sentence = before[:1].isalpha() and before[1:] == " " and not tag[3]
    return in_sentence and not _SURELY_SILENT.search(tag[2]) and cursor.peek() in " .,?"


def _meaning(cursor: Cursor, tag: re.Match[str]) -> tuple[str, re.Pattern[str] | None]:
    name, has_content = tag[2].lower(), not tag[1] and not tag[4]
    attributes = _attributes(tag)
    silent = _SILENT.fullmatch(name) or (
        name == "details" and attributes.get("type") in DATA["silent_details"]
    )
    if silent and has_content:
        stem = "think(?:ing)?" if name in ("think", "thinking") else re.escape(name[:64])
        closer = re.compile(rf"</{stem}\s{{0,8}}>", re.IGNORECASE)
        if _may_be_named(cursor, tag):
            return " " * skip_if_closed(cursor, cursor.at, closer), None
        return " ", closer
    if name == "break" and not tag[1]:
        return pause(_break_seconds(attributes)), None
    if name == "say-as":
        kind = attributes.get("interpret-as", "").lower()
        wanted = has_content and kind == "pronunciation"
        if wanted and (content := cursor.take(_SAY_AS_CONTENT, _SAY_AS_END, MAX_ENTRY_CHARS)):
            spoken = clean_text(unicodedata.normalize("NFC", html.unescape(content[1])))
            return AS_ENTRY + " ".join(spoken.split())[:MAX_ENTRY_CHARS] + AS_ENTRY, None
        return _SAY_AS.get(kind, "") if has_content else AS_USUAL, None
    if name == "sub" and has_content and "alias" in attributes:
        cursor.take(_SUB_CONTENT, _SUB_END)  # if it is never closed, the content is spoken too
        return clean_text(html.unescape(attributes["alias"])), None
    if silent:  # some models write only the closing tag
        return "\n", None
    if name in ("td", "th"):
        return ", ", None
    between_digits = (
        cursor.text[tag.start() - 1 : tag.start()].isdigit() and cursor.peek().isdigit()
    )
    return "\n" if name in _BLOCKS else " " if between_digits else "", None


def _break_seconds(attributes: dict[str, str]) -> float:
    if time := _TIME.fullmatch(attributes.get("time", "")):
        return min(float(time[1]) / (1 if (time[2] or "").lower() == "s" else 1000), MAX_BREAK_S)
    return _STRENGTHS_S.get(attributes.get("strength", ""), _USUAL_BREAK_S)
