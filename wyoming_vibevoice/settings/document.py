"""The text of a settings file: its values, and the lines that they stand in.

ruamel's own messages quote the file, which may hold keys, so none is passed on whole.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import Reader, ReaderError

from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.settings.checks import shown_name

MAX_DEPTH = 8
# What ruamel raises besides its own errors: for 2020-13-45, %YAML 1.9, "\UFFFFFFFF" and the like.
UNREADABLE = (YAMLError, ValueError, LookupError, OverflowError, AssertionError)


class _Decoder(Reader):
    def check_printable(self, data: object) -> None:
        """That is left to the parser, whose mistakes can be given a line."""


class Document:
    def __init__(self, path: Path, content: bytes) -> None:
        self.path = path
        self.text = self._decode(content)
        self.newline = "\r\n" if "\r\n" in self.text else "\n"
        self.text = re.sub(r"\r\n?", "\n", self.text)
        self.starts: dict[tuple[Any, ...], int] = {}  # of each key and list item in the text
        self._yaml = YAML(typ="safe", pure=True)
        self.values = self._parse()

    def place(self, keys: Sequence[Any]) -> str:
        """The file and the line of a value, or of what holds it."""
        while keys and tuple(keys) not in self.starts:
            keys = keys[:-1]
        return self._place(self.starts[tuple(keys)]) if keys else str(self.path)

    def _decode(self, content: bytes) -> str:
        try:
            return _Decoder(content).buffer.removeprefix("\ufeff").removesuffix("\0")
        except ReaderError as error:
            line = content.count(b"\n", 0, error.position) + 1
            raise SettingsError(f"{self.path}, line {line}: save the file as UTF-8") from None

    def _parse(self) -> dict[str, Any]:
        try:
            self._refuse_extras()
            root = self._yaml.compose(self.text)
        except UNREADABLE as error:
            raise self._syntax_error(error) from None
        if root is None or (values := self._value(root, ())) is None:
            return {}
        if not isinstance(values, dict):
            raise self._error(root, "write each setting as NAME: VALUE, with the space")
        return values

    def _refuse_extras(self) -> None:
        """Without aliases and deep nesting, a small file cannot grow into a large value."""
        depth = 0
        for event in YAML(typ="safe", pure=True).parse(self.text):
            if getattr(event, "anchor", None) or getattr(event, "tag", None):
                problem = "&anchors, *aliases and !tags are not read; put such a value in quotes"
                raise self._error(event, problem)
            depth += isinstance(event, events.CollectionStartEvent)
            depth -= isinstance(event, events.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise self._error(event, "this is nested too deeply")

    def _value(self, node: Node, keys: tuple[Any, ...]) -> Any:
        if isinstance(node, MappingNode):
            return dict(self._entry(key, value, keys) for key, value in node.value)
        if isinstance(node, SequenceNode):
            for index, item in enumerate(node.value):
                self.starts[*keys, index] = item.start_mark.index
            return [self._value(item, (*keys, index)) for index, item in enumerate(node.value)]
        with suppress(*UNREADABLE):
            value = self._yaml.constructor.construct_object(node)
            if isinstance(value, int | float | None):
                return value
        return node.value  # no setting is a date, so what looks like one is text

    def _entry(self, key: Node, value: Node, keys: tuple[Any, ...]) -> tuple[str, Any]:
        if not isinstance(key, ScalarNode):
            raise self._error(key, "a name must stand before the colon")
        keys = (*keys, key.value)
        if keys in self.starts:
            first = self._line(self.starts[keys])
            raise self._error(key, f"{shown_name(key.value)} is already set in line {first}")
        self.starts[keys] = key.start_mark.index
        return key.value, self._value(value, keys)

    def _syntax_error(self, error: Exception) -> SettingsError:
        if isinstance(error, ReaderError):
            problem = "remove the control character, or save the file as UTF-8"
            return SettingsError(f"{self._place(error.position)}: {problem}")
        if not isinstance(error, MarkedYAMLError) or not error.problem_mark:
            return SettingsError(f"{self.path}: this is not YAML")
        index = error.problem_mark.index
        problem = "this is not YAML: " + re.sub(r" '[^'<]{2,}'", "", str(error.problem))
        if self.text[index : index + 1] == "\t":
            problem = "use spaces, not a tab"
        elif pasted := re.search(r"(?m)^[ \w-]*:?\xa0", self.text[: index + 1]):
            index, problem = pasted.start(), "retype the no-break space as an ordinary one"
        elif error.context_mark and str(error.context).startswith("while scanning"):
            index = error.context_mark.index  # an open quote is noticed only lines later
        elif "mapping values" in problem:
            problem += "; check the indentation, and the colon and space in the line above"
        return SettingsError(f"{self._place(index)}: {problem}")

    def _error(self, at: Node | events.Event, problem: str) -> SettingsError:
        return SettingsError(f"{self._place(at.start_mark.index)}: {problem}")

    def _place(self, index: int) -> str:
        return f"{self.path}, line {self._line(index)}"

    def _line(self, index: int) -> int:
        return self.text.count("\n", 0, index) + 1
