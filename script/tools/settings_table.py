"""Writes the table in docs/settings.md from the schema. A test fails while the two differ."""

import re
from pathlib import Path

from wyoming_vibevoice.machine import MAX_DEFAULT_THREADS
from wyoming_vibevoice.settings.json_schema import Json, json_schema
from wyoming_vibevoice.settings.schema import LOCKED, NEEDS_RESTART, SCHEMA

PAGE = Path(__file__).parents[2] / "docs" / "settings.md"
_TABLE = re.compile(r"^\| setting \|.*\n(?:\|.*\n)+", re.MULTILINE)
_BY_MACHINE = {
    "data_dir": "`~/.local/share/wyoming-vibevoice`",
    "threads": f"the cores, up to {MAX_DEFAULT_THREADS}",
}


def with_table(page: str) -> str:
    rows = [_row(name, about) for name, about in json_schema(SCHEMA)["properties"].items()]
    table = "\n".join(["| setting | default (range) | what it does |", "|---|---|---|", *rows, ""])
    written, count = _TABLE.subn(lambda _: table, page)
    if count != 1:
        raise ValueError(f"the page needs one table that begins with `| setting |`, not {count}")
    return written


def _row(name: str, about: Json) -> str:
    marks = "†" * (name in NEEDS_RESTART) + "‡" * (name in LOCKED)
    default = _BY_MACHINE.get(name) or _shown(about.get("default"))
    if values := _values(about):
        default = f"{default} ({values})".lstrip()
    return f"| `{name}`{marks} | {default} | {about['description']} |"


def _values(about: Json) -> str:
    if "minimum" in about:
        return f"{about['minimum']:g} to {about['maximum']:g}"
    if choices := [_values(choice) for choice in about.get("anyOf", [])]:
        return ", or ".join(choices) if all(choices) else ""
    return ", ".join(map(_shown, about.get("enum") or [about.get("const")]))


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, int | float):
        return f"{value:g}"
    return f"`{value}`" if value else ""


if __name__ == "__main__":
    PAGE.write_text(with_table(PAGE.read_text("utf-8")), "utf-8")
