import asyncio
from unittest.mock import AsyncMock

import pytest

from tests.support import until
from wyoming_vibevoice.cli.reloading import Reloader
from wyoming_vibevoice.settings import SettingsSource
from wyoming_vibevoice.speech.service import SpeechService
from wyoming_vibevoice.tasks import cancel


@pytest.fixture
def source(tmp_path):
    return SettingsSource({"data_dir": str(tmp_path), "engine": "piper"})


async def test_reloading_goes_on_after_one_has_failed(source, monkeypatch, caplog):
    service = SpeechService(source.read())
    monkeypatch.setattr(service, "configure", AsyncMock(side_effect=[OSError("no disk"), None]))
    reloader = Reloader(source, service)
    running = asyncio.create_task(reloader.run())
    for times in (1, 2):
        reloader.ask()
        await until(lambda times=times: service.configure.await_count == times or running.done())
    assert not running.done()
    assert "no disk" in caplog.text
    await cancel(running)


async def test_a_save_while_the_server_starts_is_not_missed(source):
    service = SpeechService(source.read())
    source.path.write_text("steps: 7")
    running = asyncio.create_task(Reloader(source, service).run())
    await until(lambda: service.settings.steps == 7)
    await cancel(running)


async def test_a_bad_save_while_the_server_starts_is_logged(source, caplog):
    service = SpeechService(source.read())
    source.path.write_text("steps: 700")
    running = asyncio.create_task(Reloader(source, service).run())
    await until(lambda: "Keeping the old settings" in caplog.text)
    await cancel(running)
