import pytest

from tests.support import local_settings
from wyoming_vibevoice.server.wyoming.listener import WyomingServer
from wyoming_vibevoice.settings import Address
from wyoming_vibevoice.speech.speaker import Speaker


@pytest.fixture
async def speaker(tiny, tmp_path):
    settings = local_settings(tmp_path, model=tiny, engine="vibevoice", max_concurrent=2)
    async with Speaker(settings) as speaker:
        await speaker.roster.wait_for_engine()
        yield speaker


@pytest.fixture
async def server(speaker):
    async with WyomingServer(speaker, Address("127.0.0.1", 0)) as server:
        yield server
