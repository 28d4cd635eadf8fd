"""Turns schemas, answers and source into lines of the listing."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "wyoming_vibevoice"


def in_source(pattern, folder=PACKAGE):
    """For what no run here can show, such as a GPU's metrics."""
    sources = (path.read_text(encoding="utf-8") for path in folder.rglob("*.py"))
    return [found for source in sources for found in re.findall(pattern, source)]


def accepted(name, schema):
    """A line for each field and each kind of value, so that a further one is an addition."""
    for branch in schema.get("anyOf", ()):
        yield from accepted(name, branch)
    for key, inner in schema.get("properties", {}).items():
        required = " (required)" * (key in schema.get("required", ()))
        for line in accepted(f"{name}.{key}".lstrip("."), inner):
            yield line + required
    if "items" in schema:
        yield from accepted(f"{name}[]", schema["items"])
    elif "enum" in schema or "const" in schema:
        yield from (f"{name} = {value}" for value in schema.get("enum") or [schema["const"]])
    elif not {"anyOf", "properties"} & set(schema):
        bounds = f" from {schema['minimum']} to {schema['maximum']}" if "minimum" in schema else ""
        length = f" of up to {schema['maxLength']}" if "maxLength" in schema else ""
        yield f"{name}: {schema.get('type', 'any')}{bounds}{length}"


def keys_of(value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from keys_of(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, inner in value.items():
            name = f"{path}.{key}".lstrip(".")
            yield from list(keys_of(inner, name)) or [name]
