"""What was said stays neither in the log nor, with the cache off, on the disk."""

import asyncio
import logging
from dataclasses import replace

import pytest
from aiohttp import web
from server_process import ServerProcess

from tests.remotes import FakeOpenAiServer, tone, wav_start
from tests.store.support import take
from tests.support import local_settings, run_command, spoken, until
from wyoming_vibevoice.audio import to_pcm
from wyoming_vibevoice.speech.service import SpeechService
from wyoming_vibevoice.store.cache import TakeCache

SECRET = "The safe opens with swordfish."


def audio_files(folder):
    return [path for path in folder.glob("cache/takes.db*") if path.suffix != ".lock"]


@pytest.mark.parametrize("kind", ["wyoming", "openai"])
@pytest.mark.parametrize("level", [logging.INFO, logging.DEBUG])
async def test_an_error_that_quotes_the_text_is_logged_only_for_debugging(
    fake, start, start_api, caplog, kind, level
):
    async def quoting(request):
        if SECRET not in await request.text():  # as for the pool's probes
            return web.Response(body=wav_start() + to_pcm(tone(2)), content_type="audio/wav")
        return web.json_response({"detail": f"cannot say {await request.text()}"}, status=422)

    caplog.set_level(level, "wyoming_vibevoice")
    async with FakeOpenAiServer({"/v1/audio/speech": quoting}) as http:
        first = http if kind == "openai" else await fake(error=SECRET, error_after_s=0)
        service = await start(first, await fake(voices={"spare": ["en_US"]}))
        api = await start_api(service)
        await spoken(service, SECRET)
        shown = [await api.json("GET", f"/api/{part}") for part in ("status", "diagnostics")]
    assert "Speaking with spare: Remote r0: it answered" in caplog.text
    quoted = [r.levelno for r in caplog.records if "answered" in r.message and SECRET in r.message]
    assert quoted == [logging.DEBUG] * (level == logging.DEBUG)
    assert level == logging.DEBUG or "swordfish" not in f"{shown} {caplog.text}"


async def test_whoever_sent_the_text_is_told_the_remotes_words(fake, start, start_api):
    api = await start_api(await start(await fake(error=SECRET, error_after_s=0)))
    told = await api.json("POST", "/v1/audio/speech", {"input": SECRET}, status=503)
    assert told["error"]["message"] == f"Remote r0: it answered with an error: {SECRET}"


async def test_turning_the_cache_off_deletes_its_audio_and_keeps_pins(fake, start, tmp_path):
    remote = await fake()
    service = await start(remote, cache=True, render_ahead=False)
    stored = service.phrases
    stored.book.pin("Hi.", "fake", take(1), 1)
    await spoken(service, SECRET)
    await until(lambda: stored.cache.size()[0])
    remote.hang_after_s = 0
    running = asyncio.create_task(spoken(service, "This reply outlasts the cache."))
    await until(lambda: len(remote.requests) == 2)

    await service.configure(replace(service.settings, cache=False))
    assert not audio_files(tmp_path)
    remote.hang_after_s = None
    await running
    await until(lambda: not service.syntheses)
    assert not audio_files(tmp_path)
    assert stored.book.pinned("Hi.", "fake")


async def test_a_command_without_the_cache_leaves_it_alone(tmp_path):
    cache = TakeCache(tmp_path, 1 << 22)
    cache.put("a", take(1), 1)
    cache.close()
    async with SpeechService(local_settings(tmp_path, cache=False), serving=False) as service:
        assert service.phrases.cache.put("b", take(2), 2)
        assert service.phrases.cache.size()[0] == 2


async def test_a_server_without_the_cache_deletes_it_only_once_it_listens(fake, tmp_path):
    cache = TakeCache(tmp_path, 1 << 22)
    cache.put("a", take(1), 1)
    cache.close()
    remote = await fake()
    flags = [f"--remote=box={remote.uri}", "--engine=box", f"--data-dir={tmp_path}", "--no-cache"]

    def serve(*more):
        with ServerProcess([*flags, *more]):
            pass

    with pytest.raises(RuntimeError, match="already in use"):
        await asyncio.to_thread(serve, f"--uri={remote.uri}")
    assert audio_files(tmp_path)
    await asyncio.to_thread(serve)
    assert not audio_files(tmp_path)


def test_the_command_that_turns_the_cache_off_deletes_it(tmp_path):
    cache = TakeCache(tmp_path, 1 << 22)
    assert cache.put("a", take(1), 1)
    cache.close()
    run_command("settings", "set", "cache", "off", "--data-dir", tmp_path, check=True)
    assert not audio_files(tmp_path)
