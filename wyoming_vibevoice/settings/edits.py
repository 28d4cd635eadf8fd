"""Changes some values of a settings file, and leaves its comments and layout alone."""

import io
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.settings.document import UNREADABLE, Document


def edited(document: Document, changes: Mapping[str, Any], remove: Collection[str]) -> bytes:
    wanted = {key: value for key, value in document.values.items() if key not in remove}
    wanted |= changes
    # Editing line by line does not suit every layout: JSON, for one.
    for edit in (_edit_entries, _edit_whole):
        with suppress(SettingsError, TypeError, AttributeError, *UNREADABLE):
            content = edit(document, changes, remove).replace("\n", document.newline).encode()
            if Document(document.path, content).values == wanted:
                return content
    raise SettingsError(f"{document.path}: its layout cannot be kept; change it in an editor")


def _edit_entries(document: Document, changes: Mapping[str, Any], remove: Collection[str]) -> str:
    text = document.text.removesuffix("\n") + "\n" if document.text else ""
    end = len(text)
    for key in reversed(document.values):
        start = document.starts[key,]
        lines = text[start:end].splitlines(keepends=True)
        # Comments below an entry are about the next; ruamel would drop them with this one.
        while lines and lines[-1].lstrip()[:1] in ("", "#"):
            lines.pop()
        entry = "".join(lines)
        if key in changes or key in remove:
            new = _rewrite_entry(entry, key, changes[key]) if key in changes else ""
            text = text[:start] + new + text[start + len(entry) :]
        end = start
    added = {key: value for key, value in changes.items() if key not in document.values}
    return text + _rewrite("", added) if added else text


def _edit_whole(document: Document, changes: Mapping[str, Any], remove: Collection[str]) -> str:
    return _rewrite(document.text, changes, remove)


def _rewrite_entry(entry: str, key: str, value: object) -> str:
    new = _rewrite(entry, {key: value})
    # ruamel loses some comments between a list's items. Those move above the list.
    lost = (line for line in re.findall(r"(?m)^ *(#.*\n)", entry) if line not in new)
    return "".join(lost) + new


def _rewrite(text: str, changes: Mapping[str, Any], remove: Collection[str] = ()) -> str:
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 1 << 20
    yaml.indent(mapping=2, sequence=4, offset=2)
    values = yaml.load(text) or {}
    kept = {key: value for key, value in values.items() if key not in remove}
    output = io.StringIO()
    yaml.dump(_merged(values, {**kept, **changes}), output)
    return output.getvalue()


def _merged(old: Any, new: Any) -> Any:
    """`new`, in the objects of `old` where possible, since those carry the comments."""
    if old is new or (isinstance(old, list) and old == new):
        return old
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old.keys() - new.keys():
            del old[key]
        for key, value in new.items():
            old[key] = _merged(old.get(key), value)
        return old
    if isinstance(old, list) and isinstance(new, list):
        named = {item["name"]: item for item in old if isinstance(item, dict) and "name" in item}
        return [
            _merged(named.get(item.get("name")), item) if isinstance(item, dict) else item
            for item in new
        ]
    if isinstance(new, str) and not new.isprintable():  # ruamel folds some in other quotes
        return DoubleQuotedScalarString(new)
    return new
