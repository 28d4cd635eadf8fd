"""Takes Markdown, LaTeX, tags, entities and thinking out of arriving text."""

import html
import re
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

from wyoming_vibevoice.text import Span, latex, tags
from wyoming_vibevoice.text.characters import SPACES, clean, clean_text
from wyoming_vibevoice.text.cursor import CONTEXT_CHARS, Cursor, UnsettledError
from wyoming_vibevoice.text.glossary import Glossary, one_word
from wyoming_vibevoice.text.ssml import Element

_MAX_CLOSER_CHARS = 24
_MAX_LINK_CHARS = 2000
_LINE_END = "\r\n"
_PLAIN_WORDS = re.compile(r"[A-Za-z0-9]+(?:[,.]? [A-Za-z0-9]+)*")  # most text, taken in one go
_RULE_END = re.compile(r"[^-=*_|:+ \t]")
# A horizontal rule, or the line under a table's head.
_RULE = re.compile(r"(?=.*(?:[-=*_].*){3}|\|.*-)[-=*_|:+ \t]+(?=[\r\n]|\Z)")
_LINE_MARK_END = re.compile(r"[^-*+•◦▪‣・#>|~ \t]")
_LINE_MARK = re.compile(r"[-*+•◦▪‣][ \t]+|#{1,6}[ \t]+|#{2,6}|>+(?![> =]*-?\d)|[|•・]")
_CHECKBOX, _FOOTNOTE = re.compile(r"\[[ xX]\](?!\()"), re.compile(r"\[\^\w+\]:?")
_BRACKET_END = re.compile(r"\].|\n", re.DOTALL)
_LINK_TARGET = re.compile(r"""\]\([^\s)]*(?: ["'][^\n)]*["'])?\)?""")
_LINK_TAIL = re.compile(r"[^\s)]*\)")
_LINK_LABEL = re.compile(r"\[[^]]+\]:")
_LINK_DEFINITION, _LINE_REST = re.compile(r"\[[^]^]+\]: *<?\w+://.*"), re.compile(r"[\r\n]")
_QUOTED_TAG = re.compile(r"</?(\w+)/?>(?=`)")
_ESCAPE = re.compile(r"\\(?=[*_])")
_LINK_END = re.compile(r"[)\n]")
_ENTITY, _ENTITY_END = re.compile(r"&#?\w+;"), re.compile(r"[^&#a-zA-Z0-9]")


class Markup:
    def __init__(self, glossary: Glossary) -> None:
        self.elements: list[Element] = []  # that have been met, for the caller to take
        self._cursor = Cursor(glossary)
        self._forgotten = 0
        self._closer: re.Pattern[str] | None = None  # of the block that is being skipped
        self._tail = "\n"  # the last characters given out
        self._latex = latex.Commands()

    def push(self, text: str, *, final: bool = False) -> tuple[str, list[Span]]:
        """The text to be read, and where in all that was pushed each of its characters stood."""
        cursor, plain, origins = self._cursor, list[str](), list[Span]()
        cursor.text, cursor.final = cursor.text + text, final
        while cursor.at < len(cursor.text):
            start = cursor.at
            try:
                if self._closer and not self._skip_block(self._closer):
                    break
                start = cursor.at
                if words := _PLAIN_WORDS.match(cursor.text, start):
                    cursor.at, self._tail = words.end(), (self._tail + words[0])[-2:]
                    plain.append(words[0])
                    origins += pairwise(
                        range(self._forgotten + start, self._forgotten + cursor.at + 1)
                    )
                    continue
                kept = self._next() if cursor.peek() else ""
            except UnsettledError:
                cursor.at = start
                break
            for character in kept:
                if character not in SPACES or not self._tail[-1].isspace():
                    self._tail = self._tail[-1] + character
                    plain.append(character)
                    end = self._forgotten + cursor.at
                    origins.append((end if kept == "\n" else self._forgotten + start, end))
        self._forgotten += cursor.forget()
        return "".join(plain), origins

    @property
    def chars_read(self) -> int:
        return self._forgotten + self._cursor.at

    def _skip_block(self, closer: re.Pattern[str]) -> bool:
        cursor = self._cursor
        if found := closer.search(cursor.text, cursor.at):
            cursor.at, self._closer = found.end(), None
        else:
            cursor.at = max(cursor.at, len(cursor.text) - _MAX_CLOSER_CHARS)
        return bool(found)

    def _next(self) -> str:
        cursor, character = self._cursor, self._cursor.peek()
        if self._tail[-1] == "\n" and not character.isalnum() and self._take_line_mark():
            return ""
        if character in _HANDLERS and cursor.glossary.has_marks and (rest := self._rest_of_entry()):
            return rest
        if (sign := self._latex.take(cursor)) is not None:
            return sign or self._dropped()
        if handler := _HANDLERS.get(character):
            return handler(self)
        cursor.at += 1
        return clean(character)

    def _rest_of_entry(self) -> str:
        """The marks in a pronunciation's written form are no markup: "M*A*S*H"."""
        cursor, here = self._cursor, self._cursor.at
        for start in range(max(0, here - CONTEXT_CHARS + 1), here + 1):
            with cursor.looking_ahead():
                cursor.at = start
                if one_word(cursor.previous, cursor.peek()):
                    continue
                length = cursor.glossary.marked_length(cursor.peek)
                if start + length <= here:
                    continue
                last = cursor.peek(length - 1)
                if not last.isalnum() and cursor.peek(length) == last:  # "**A**" is no "A*"
                    continue
            cursor.at = start + length
            return _ESCAPE.sub("", cursor.text[here : cursor.at])
        return ""

    def _take_line_mark(self) -> bool:
        cursor = self._cursor
        if cursor.peek() in _LINE_END:
            return False
        return bool(cursor.take(_RULE, _RULE_END) or cursor.take(_LINE_MARK, _LINE_MARK_END, 16))

    def _tag(self) -> str:
        if (found := tags.take_tag(self._cursor)) is None:
            return self._cursor.take_one_of("<")
        text, self._closer, element = found
        if element:
            self.elements.append(replace(element, end=self.chars_read))
        return text

    def _entity(self) -> str:
        cursor = self._cursor
        match = cursor.look(_ENTITY, _ENTITY_END, 34)
        if match and not (text := html.unescape(match[0])).endswith(match[0][-2:]):
            cursor.at = match.end()
            return clean_text(text)
        return cursor.take_one_of("&")

    def _run(self, most: int = 3) -> int:
        """Take a run of the character here, or as much as any marker has."""
        return len(self._cursor.take_run(self._cursor.peek(), most))

    def _stars(self) -> str:
        count, cursor = self._run(), self._cursor
        if self._tail[-1].isdigit() and cursor.peek().isdigit():
            return "*" if count == 1 else " "
        spaced = count == 1 and self._tail[-1] == " " and cursor.peek() == " "
        return "*" if spaced and (self._tail[0].isdigit() or cursor.peek(1).isdigit()) else ""

    def _underscores(self) -> str:
        self._run()
        return "_" if self._tail[-1].isalnum() and self._cursor.peek().isalnum() else ""

    def _backticks(self) -> str:
        if (count := self._run(_MAX_CLOSER_CHARS)) >= 3:
            return self._fence("`" * count)
        # A `<think>` that is only talked about must not silence the rest.
        if self._cursor.peek() == "<" and (tag := self._cursor.take(_QUOTED_TAG)):
            return tag[1]
        return self._dropped()

    def _tildes(self) -> str:
        count = self._run(_MAX_CLOSER_CHARS)
        if count >= 3 and self._tail[-1] == "\n":  # elsewhere it draws a word out
            return self._fence("~" * count)
        return "~" if count == 1 else self._dropped()

    def _fence(self, marks: str) -> str:
        """A block may hold shorter fences than its own."""
        self._closer = re.compile(marks)
        return "\n"

    def _opening_bracket(self) -> str:
        cursor = self._cursor
        if self._tail[-1] == "\n" and cursor.take(_CHECKBOX, _BRACKET_END, 4):
            return ""
        if self._tail[-1] == "\n" and self._take_link_definition():
            return ""
        if cursor.peek(1) == "^" and cursor.take(_FOOTNOTE, _BRACKET_END, 16):
            return ""
        cursor.at += 1
        return self._dropped()

    def _take_link_definition(self) -> bool:
        cursor = self._cursor
        return bool(
            cursor.look(_LINK_LABEL, _BRACKET_END)
            and cursor.take(_LINK_DEFINITION, _LINE_REST, _MAX_LINK_CHARS)
        )

    def _closing_bracket(self) -> str:
        if self._cursor.skip("]]>"):  # the end of XML's CDATA
            return ""
        cursor = self._cursor
        target = cursor.peek(1) == "(" and cursor.take(_LINK_TARGET, _LINK_END, _MAX_LINK_CHARS)
        if not target:
            cursor.at += 1
        elif "(" in target[0][2:]:  # as in ".../wiki/Mercury_(planet)"
            cursor.take(_LINK_TAIL)
        return self._dropped()

    def _dropped(self) -> str:
        """Nothing, unless that would make one number of two."""
        return " " if self._tail[-1].isdigit() and self._cursor.peek().isdigit() else ""

    def _exclamation_mark(self) -> str:
        opens_image = self._tail[-1].isspace() and self._cursor.peek(1) == "["
        self._cursor.at += 1
        return "" if opens_image else "!"

    def _pipe(self) -> str:
        self._cursor.at += 1
        return ", "

    def _backslash(self) -> str:
        self._cursor.at += 1
        return " " if self._cursor.peek().isalnum() else ""


_HANDLERS: dict[str, Callable[[Markup], str]] = {
    "<": Markup._tag,
    "&": Markup._entity,
    "*": Markup._stars,
    "_": Markup._underscores,
    "`": Markup._backticks,
    "~": Markup._tildes,
    "[": Markup._opening_bracket,
    "]": Markup._closing_bracket,
    "!": Markup._exclamation_mark,
    "|": Markup._pipe,
    "\\": Markup._backslash,
}
