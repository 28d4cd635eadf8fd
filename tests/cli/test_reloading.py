import asyncio
from unittest.mock import AsyncMock

from tests.support import until
from wyoming_vibevoice.cli.reloading import Reloader
from wyoming_vibevoice.settings import SettingsSource
from wyoming_vibevoice.tasks import cancel


async def test_reloading_goes_on_after_one_has_failed(start, fake, tmp_path, monkeypatch, caplog):
    speaker = await start(await fake())
    monkeypatch.setattr(speaker, "configure", AsyncMock(side_effect=[OSError("no disk"), None]))
    reloader = Reloader(SettingsSource({"data_dir": str(tmp_path)}), speaker)
    running = asyncio.create_task(reloader.run())
    for times in (1, 2):
        reloader.ask()
        await until(lambda times=times: speaker.configure.await_count == times or running.done())
    assert not running.done()
    assert "no disk" in caplog.text
    await cancel(running)
