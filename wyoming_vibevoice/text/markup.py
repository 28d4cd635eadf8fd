"""Takes Markdown, LaTeX, tags, entities and all else that is not spoken out of arriving text."""

import html
import re
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

from wyoming_vibevoice.text import Cue, Span, cues, emoticons, latex, source_marks, tags, unspoken
from wyoming_vibevoice.text.characters import (
    SOFT_BREAK,
    SPACES,
    STOPS,
    clean,
    clean_text,
    is_unspaced,
    is_wide,
)
from wyoming_vibevoice.text.cursor import CONTEXT_CHARS, Cursor, UnsettledError
from wyoming_vibevoice.text.glossary import Glossary, one_word
from wyoming_vibevoice.text.language import Language
from wyoming_vibevoice.text.ssml import Element

_MAX_FENCE_CHARS = 24
_MAX_LINK_CHARS = 2000
_LINE_END = "\r\n"
# Most text, taken in one go. It stops where a sentence or a face such as "xD" may begin.
_WORD = "[A-Za-z0-9À-ÖØ-öø-ɏぁ-ゖァ-ヺー一-鿿가-힣]+"
_NEXT_WORD = rf",? (?!{emoticons.LETTER_START}){_WORD}"
_PLAIN_WORDS, _NEXT_WORDS = (
    re.compile(f"{_WORD}(?:{_NEXT_WORD})*"),
    re.compile(f"(?:{_NEXT_WORD})+"),
)
_ASIDES = (
    unspoken.FIRST_CHARACTERS | emoticons.FIRST_CHARACTERS | cues.OPENERS | source_marks.OPENERS
)
# Unlike half a tag, these are words that are held only to see what follows.
_HELD_WORDS = re.compile(r"[(*]?[^\W_]|(?:.*[]】)*]|<3|[:;=]\S{1,3}) *[^\W_]")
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
_MODELS_TAG, _BRACKETS = re.compile(r"(?i)<\||</(think|tool_call)"), re.compile("</|/?>|<")
_ESCAPE = re.compile(r"\\(?=[*_])")
_LINK_END = re.compile(r"[)\n]")
_ENTITY, _ENTITY_END = re.compile(r"&#?\w+;"), re.compile(r"[^&#a-zA-Z0-9]")


class Markup:
    def __init__(
        self, language: Language | None, glossary: Glossary, format: str | None = None
    ) -> None:
        """The `format` "text" has its tags read out, and "ssml" has no lines."""
        self._format = format
        self.elements: list[Element] = []  # that have been met, for the caller to take
        self.cues: list[Cue] = []  # likewise
        self._language = language
        self._source_marks = source_marks.SourceMarks(language)
        self._cursor = Cursor(glossary)
        self._forgotten = 0
        self._block: unspoken.Block | None = None  # that is being skipped
        self._may_be_block = False  # what is held back
        self._begun = False  # more than white space has been given out
        self._line_mark = ""  # that this line begins with, or the "|" of a table
        self._softly_broken = False  # nothing has been given out since a `SOFT_BREAK`
        self._tail = "\n"  # the last characters given out
        self._latex = latex.Commands()

    def push(self, text: str, *, final: bool = False) -> tuple[str, list[Span]]:
        """The text to be read, and where in all that was pushed each of its characters stood."""
        cursor, plain, origins = self._cursor, list[str](), list[Span]()
        cursor.text, cursor.final = cursor.text + text, final
        self._may_be_block = False
        while cursor.at < len(cursor.text):
            start = cursor.at
            try:
                if self._block and not self._block.skip(cursor):
                    break
                start, self._block = cursor.at, None
                kept = self._aside() if cursor.text[start : start + 1] in _ASIDES else None
                if kept is None and (words := self._plain_words()):
                    cursor.at, self._tail = words.end(), (self._tail + words[0])[-2:]
                    self._begun, self._softly_broken = True, False
                    plain.append(words[0])
                    origins += pairwise(
                        range(self._forgotten + start, self._forgotten + cursor.at + 1)
                    )
                    continue
                if kept is None:
                    kept = self._next() if cursor.peek() else ""
            except UnsettledError as error:
                cursor.at, self._may_be_block = start, isinstance(error, unspoken.UnclosedError)
                break
            for character in kept:
                if character not in SPACES or not self._tail[-1].isspace():
                    self._softly_broken = character == SOFT_BREAK
                    self._tail = self._tail[-1] + ("\n" if self._softly_broken else character)
                    self._begun |= not character.isspace()
                    plain.append(character)
                    end = self._forgotten + cursor.at
                    origins.append((end if kept in _LINE_END else self._forgotten + start, end))
        self._forgotten += cursor.forget()
        return "".join(plain), origins

    @property
    def chars_read(self) -> int:
        return self._forgotten + self._cursor.at

    @property
    def held_chars(self) -> int:
        """Of words that wait for what follows, and that `push` with `final` would give out."""
        cursor = self._cursor
        if self._block or self._may_be_block or not _HELD_WORDS.match(cursor.text, cursor.at):
            return 0
        return len(cursor.text) - cursor.at

    def _plain_words(self) -> re.Match[str] | None:
        text, at = self._cursor.text, self._cursor.at
        return (self._tail[-1].isalnum() and _NEXT_WORDS.match(text, at)) or _PLAIN_WORDS.match(
            text, at
        )

    def _aside(self) -> str | None:
        """What is left of thinking, a tool call, a cue, a source mark or an emoticon here."""
        cursor, start = self._cursor, self._cursor.at
        character, previous = cursor.peek(), cursor.previous
        if previous == "`" or (character.isascii() and character.isalpha() and previous.isalnum()):
            return None  # it is only talked about, or inside a word
        if not character.isalnum() and cursor.glossary.has_marks and self._rest_of_entry():
            cursor.at = start
            return None
        if character in unspoken.FIRST_CHARACTERS and (
            found := unspoken.take_opener(cursor, self._place)
        ):
            self._block = None if found is True else found
            return "" if character in "\ue200:" else " "
        if character in cues.OPENERS and (cue := cues.take_cue(cursor)) is not None:
            if not isinstance(cue, str):
                return tags.pause(cue)
            self.cues.append((self._forgotten + start, cue))
            return self._parted()
        if character in source_marks.OPENERS and self._source_marks.take(cursor):
            return "" if is_wide(cursor.peek()) else self._parted()
        if character == "<" and (verb := emoticons.take_verb(cursor, self._language)):
            return verb
        if character in emoticons.FIRST_CHARACTERS and emoticons.take(cursor, self._language):
            return "\n" if emoticons.begins_sentence(cursor, self._language) else self._parted()
        return None

    @property
    def _place(self) -> str:
        if not self._begun:
            return "text"
        return "sentence" if self._tail.rstrip(" ")[-1:] in STOPS + "\n" else "anywhere"

    def _parted(self) -> str:
        """A space, if the words on both sides would run together."""
        following = self._cursor.peek()
        return " " if following.isalnum() and not is_unspaced(following) else ""

    def _next(self) -> str:
        cursor, character = self._cursor, self._cursor.peek()
        if self._tail[-1] == "\n" and not (character.isalnum() or character in _LINE_END):
            self._line_mark = self._line_mark or character.strip()
            if self._take_line_mark():
                return "\n" if self._softly_broken and character not in "> \t" else ""
            if self._softly_broken and _is_picture(character):  # as a bullet
                cursor.at += 1
                return "\n"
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
        return bool(cursor.take(_RULE, _RULE_END) or cursor.take(_LINE_MARK, _LINE_MARK_END, 16))

    def _line_end(self) -> str:
        cursor = self._cursor
        line, mark, self._line_mark = cursor.before, self._line_mark, ""
        if cursor.take_one_of(_LINE_END) == "\n" and line.endswith("\r"):
            return ""
        if self._format == "ssml":
            return " "
        words = line.rstrip(" ")
        stands_alone = mark in ("#", "|") or (mark in ("*", "_") and words.endswith(mark))
        asked_for = line.endswith(("  ", "\\")) or _is_picture(words.rstrip("\ufe0f")[-1:] or " ")
        return "\n" if stands_alone or asked_for else SOFT_BREAK

    def _tag(self) -> str:
        start = self._cursor.at
        if (found := tags.take_tag(self._cursor)) is None:
            return self._cursor.take_one_of("<")
        text, closer, element = found
        written = self._cursor.text[start : self._cursor.at]
        if self._format == "text" and not (closer or _MODELS_TAG.match(written)):
            return clean_text(" ".join(_BRACKETS.sub(" ", written).split()))
        self._block = unspoken.Until(closer) if closer else None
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
        if (count := self._run(_MAX_FENCE_CHARS)) >= 3:
            return self._fence("`" * count)
        # A `<think>` that is only talked about must not silence the rest.
        if self._cursor.peek() == "<" and (tag := self._cursor.take(_QUOTED_TAG)):
            return tag[1]
        return self._dropped()

    def _tildes(self) -> str:
        count = self._run(_MAX_FENCE_CHARS)
        if count >= 3 and self._tail[-1] == "\n":  # elsewhere it draws a word out
            return self._fence("~" * count)
        return "~" if count == 1 else self._dropped()

    def _fence(self, marks: str) -> str:
        """A block may hold shorter fences than its own."""
        self._block = unspoken.Until(re.compile(marks))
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
        self._line_mark = "|"
        return ", "

    def _backslash(self) -> str:
        self._cursor.at += 1
        return " " if self._cursor.peek().isalnum() else ""


def _is_picture(character: str) -> bool:
    return not character.isspace() and clean(character) == " "


_HANDLERS: dict[str, Callable[[Markup], str]] = {
    "\n": Markup._line_end,
    "\r": Markup._line_end,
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
