"""The pronunciations file, as entries and as text."""

import asyncio
import base64
from pathlib import Path

import voluptuous as vol
from aiohttp import web

from wyoming_vibevoice.errors import LimitError
from wyoming_vibevoice.server.http.context import CONTEXT
from wyoming_vibevoice.server.http.routes import (
    REVISION,
    BadParameter,
    Route,
    Values,
    checked,
    text_up_to,
)
from wyoming_vibevoice.settings import storage
from wyoming_vibevoice.settings.json_schema import Described, json_schema
from wyoming_vibevoice.text.encoding import decode, encode, printable
from wyoming_vibevoice.text.pronunciation_edits import make_entry, with_entries
from wyoming_vibevoice.text.pronunciations import (
    FILE_NAME,
    MAX_FILE_BYTES,
    MAX_SPOKEN_CHARS,
    MAX_WRITTEN_CHARS,
    Entry,
    parse_text,
)

_ENTRY = vol.Schema(
    {
        vol.Optional("lang", description="empty for every language"): text_up_to(8),
        vol.Required("written"): text_up_to(MAX_WRITTEN_CHARS),
        vol.Required("spoken"): text_up_to(MAX_SPOKEN_CHARS),
    },
)


def _path(request: web.Request) -> Path:
    return request.app[CONTEXT].service.settings.data_dir / FILE_NAME


async def _get(request: web.Request, _: Values) -> web.Response:
    path = _path(request)
    return await asyncio.to_thread(lambda: _described(storage.read(path, MAX_FILE_BYTES)))


def _described(data: bytes) -> web.Response:
    try:
        text = decode(data).text
    except ValueError as error:
        text, lines = data.decode(errors="replace"), []
        mistakes = [{"line": 1, "error": f"the file is {error}"}]
    else:
        lines = parse_text(text)[1]
        mistakes = [{"line": line.number, "error": line.mistake} for line in lines if line.mistake]
    entries = {line.entry.key: line.entry for line in lines if line.entry and not line.mistake}
    return web.json_response(
        {
            "revision": storage.revision(data),
            "entries": [
                {"lang": entry.language, "written": entry.written, "spoken": entry.spoken}
                for entry in entries.values()
            ],
            "mistakes": mistakes,
            "text": printable(text),
        }
    )


async def _parse(_: web.Request, values: Values) -> web.Response:
    if ("file" in values) == ("text" in values):
        raise BadParameter("text", "or file must be given, but not both")
    data = values["text"].encode() if "text" in values else _file(values["file"])
    return await asyncio.to_thread(_described, data)


def _file(encoded: str) -> bytes:
    try:
        data = base64.b64decode(encoded, validate=True)
    except ValueError:
        raise BadParameter("file", "must be Base64") from None
    if len(data) > MAX_FILE_BYTES:
        raise LimitError(f"the file is larger than {MAX_FILE_BYTES >> 10} KiB")
    return data


async def _put(request: web.Request, values: Values) -> web.Response:
    if ("entries" in values) == ("text" in values):
        raise BadParameter("entries", "or text must be given, but not both")
    return await asyncio.to_thread(_save, _path(request), values)


def _save(path: Path, values: Values) -> web.Response:
    entries = _entries(values.get("entries", []))
    if "\0" in values.get("text", ""):
        raise BadParameter("text", "must not have a NUL character")

    def edit(old: bytes) -> bytes:
        storage.check_revision(old, values["revision"])
        if "text" in values:
            return encode(values["text"], _encoding_of(old))
        try:
            return with_entries(old, entries)
        except ValueError as error:
            raise BadParameter("entries", f"cannot be saved, as {FILE_NAME} is {error}") from None

    return _described(storage.change(path, edit, MAX_FILE_BYTES))


def _encoding_of(data: bytes) -> str:
    try:
        return decode(data).encoding
    except ValueError:
        return "utf-8"


def _entries(given: list[object]) -> list[Entry]:
    entries: dict[tuple[str, str], Entry] = {}
    # One by one: voluptuous would gather an error for each item of a list.
    for index, item in enumerate(given):
        name = f"entries.{index}"
        if not isinstance(item, dict):
            raise BadParameter(name, "must be an object")
        checked(_ENTRY, item, f"{name}.")
        try:
            entry = make_entry(item.get("lang", ""), item["written"], item["spoken"])
        except ValueError as error:
            raise BadParameter(name, f"is wrong: {error}") from None
        if entries.setdefault(entry.key, entry) is not entry:
            raise BadParameter(name, "has the written form of an earlier entry")
    return list(entries.values())


_CHANGE = vol.Schema(
    {
        **REVISION,
        # Thousands of them are checked off the event loop.
        vol.Optional("entries", description="all of them; other lines stay"): Described(
            vol.All(list, msg="must be a list"), json_schema([_ENTRY])
        ),
        vol.Optional("text", description="or the whole file"): text_up_to(MAX_FILE_BYTES),
    }
)
_FILE = vol.Schema(
    {
        vol.Optional("text", description="a whole file"): text_up_to(MAX_FILE_BYTES),
        vol.Optional("file", description="or its bytes, in Base64"): text_up_to(2 * MAX_FILE_BYTES),
    }
)
ROUTES = [
    Route("GET", "/api/pronunciations", "The pronunciations, as entries and as text", _get),
    Route("PUT", "/api/pronunciations", "Replace the pronunciations", _put, body=_CHANGE),
    Route("POST", "/api/pronunciations/parse", "A file's entries, unsaved", _parse, body=_FILE),
]
