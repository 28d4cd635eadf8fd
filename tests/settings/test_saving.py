"""A running server follows each ordinary way of saving, and a later edit loses nothing."""

import asyncio
import codecs
import os

import pytest

from tests.server.conftest import light_api, start_api
from tests.support import until
from wyoming_vibevoice.cli.reloading import Reloader
from wyoming_vibevoice.settings import watch
from wyoming_vibevoice.tasks import cancel

__all__ = ["light_api", "start_api"]

SETTINGS = "# Für die Küche\nvoice: Jürgen  # 日本語\nsteps: 7\n\ncfg: 2"
WORDS = "Küche = kitchen\n# 日本語\nHue = hyoo  # die Tür\n\n[de]  # Deutsch\nHue = Hju"

ENCODINGS = {
    "no final newline": str.encode,
    "bom": lambda text: f"{text}\n".encode("utf-8-sig"),
    "crlf": lambda text: f"{text}\n".replace("\n", "\r\n").encode(),
    "cr": lambda text: f"{text}\n".replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
}


async def in_place(path, data, _):
    path.write_bytes(data)


async def rename_over(path, data, _):
    path.with_suffix(".tmp").write_bytes(data)
    path.with_suffix(".tmp").replace(path)


async def truncate_then_write(path, data, be_seen):
    with path.open("wb", buffering=0) as file:
        for part in (data[:21], data[21:]):
            await be_seen()
            file.write(part)


async def delete_then_create(path, data, be_seen):
    path.unlink()
    await be_seen()
    path.write_bytes(data)


async def swap_symlink(path, data, _):
    target = path.with_name(f"{path.name}.{len(list(path.parent.iterdir()))}")
    target.write_bytes(data)
    path.with_suffix(".tmp").symlink_to(target.name)
    path.with_suffix(".tmp").replace(path)


async def keep_size_and_time(path, data, _):
    old = path.stat()
    assert old.st_size == len(data)
    while path.stat().st_ctime_ns == old.st_ctime_ns:  # that clock ticks coarsely
        path.write_bytes(data)
        os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))


SAVES = [rename_over, truncate_then_write, delete_then_create, swap_symlink, keep_size_and_time]
each_way = pytest.mark.parametrize(
    ("encode", "save"),
    [pytest.param(encode, in_place, id=name) for name, encode in ENCODINGS.items()]
    + [pytest.param(str.encode, save, id=save.__name__) for save in SAVES],
)


@pytest.fixture
async def be_seen(light_api, monkeypatch):
    """Runs the server's watch. Await the result for that to see the files at rest."""
    looks, look = [], watch._look
    monkeypatch.setattr(watch, "_look", lambda paths: (look(paths), looks.append(None))[0])

    async def be_seen():
        looks.clear()
        await until(lambda: len(looks) > 3)

    context = light_api.context
    reloader = Reloader(context.source, context.service)
    context.reload = reloader.reload
    running = asyncio.create_task(reloader.run(poll_s=0.001))
    await be_seen()
    yield be_seen
    await cancel(running)


async def save_first(path, data, save, be_seen):
    await (swap_symlink if save is swap_symlink else in_place)(path, data, be_seen)


def squeezed(text):
    return [" ".join(line.split()) for line in text.splitlines()]


@each_way
async def test_settings(light_api, be_seen, encode, save):
    api, service, path = light_api, light_api.context.service, light_api.context.source.path
    await save_first(path, encode(SETTINGS.replace("7", "6")), save, be_seen)
    await until(lambda: service.settings.steps == 6)
    stale = (await api.json("GET", "/api/settings"))["revision"]

    await save(path, encode(SETTINGS), be_seen)
    await until(lambda: service.settings.steps == 7)
    change = {"values": {"cfg": 3, "tail_ms": 5}}
    await api.json("PATCH", "/api/settings", change | {"revision": stale}, status=409)
    latest = (await api.json("GET", "/api/settings"))["revision"]
    await api.json("PATCH", "/api/settings", change | {"revision": latest})

    now = service.settings
    assert (now.voice, now.steps, now.cfg, now.sound.tail_ms) == ("Jürgen", 7, 3, 5)
    assert squeezed(path.read_text("utf-8")) == squeezed(SETTINGS[:-1] + "3.0\ntail_ms: 5")
    assert path.is_symlink() == (save is swap_symlink)


async def said(api, lang):
    preview = await api.json("POST", "/api/text", {"text": "Küche Hue Nest", "lang": lang})
    return preview["sentences"][0]["spoken"]


@each_way
async def test_pronunciations(light_api, be_seen, tmp_path, encode, save):
    api, path, route = light_api, tmp_path / "pronunciations.txt", "/api/pronunciations"
    await save_first(path, encode(WORDS.replace("hyoo", "hugh")), save, be_seen)
    assert await said(api, "en") == "kitchen hugh Nest."
    stale = (await api.json("GET", route))["revision"]

    await save(path, encode(WORDS), be_seen)
    assert await said(api, "en") == "kitchen hyoo Nest."
    await api.json("PUT", route, {"revision": stale, "entries": []}, status=409)
    found = await api.json("GET", route)
    assert (squeezed(found["text"]), found["mistakes"]) == (squeezed(WORDS), [])
    found["entries"][1]["spoken"] = "hew"
    entries = [*found["entries"], {"lang": "de", "written": "Nest", "spoken": "Näst"}]
    await api.json("PUT", route, {"revision": found["revision"], "entries": entries})

    assert (await said(api, "en"), await said(api, "de")) == (
        "kitchen hew Nest.",
        "kitchen Hju Näst.",
    )
    expected = WORDS.replace("hyoo", "hew") + "\nNest = Näst"
    kept = "utf-16" if b"\0" in encode(WORDS) else "utf-8-sig"
    assert squeezed(path.read_text(kept)) == squeezed(expected)
    assert path.is_symlink() == (save is swap_symlink)


async def test_a_line_in_another_encoding_outlasts_an_edit(light_api, tmp_path):
    path, route = tmp_path / "pronunciations.txt", "/api/pronunciations"
    path.write_bytes(theirs := "Hue = hyoo\r\nKüche = kitchen\r\n".encode("cp1252"))
    found = await light_api.json("GET", route)
    entries = [*found["entries"], {"lang": "de", "written": "a", "spoken": "b"}]
    saved = await light_api.json("PUT", route, {"revision": found["revision"], "entries": entries})
    assert (saved["entries"][1]["written"], saved["mistakes"]) == ("Küche", [])
    assert path.read_bytes() == theirs + b"\r\n[de]\r\na = b\r\n"
