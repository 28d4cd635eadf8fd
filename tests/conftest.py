import asyncio
import os
import shutil
from contextlib import AsyncExitStack

import pytest
from hypothesis import HealthCheck, settings
from standin import write_standin

from tests.file_server import FileServer
from tests.remotes import FakeVoiceServer
from tests.support import PIPER_VOICE, local_settings, until
from wyoming_vibevoice.engines.piper_files import PiperFiles
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.files.download import fetch
from wyoming_vibevoice.model.loaded import LoadedModel
from wyoming_vibevoice.speech.service import SpeechService

pytest_plugins = ["tests.peers"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of the tiny stand-in model."""
    folder = tmp_path_factory.mktemp("tiny")
    write_standin("tiny", folder)
    return folder


@pytest.fixture
def tiny_copy(tiny, tmp_path):
    return shutil.copytree(tiny, tmp_path / "model")


@pytest.fixture(scope="session")
def model(tiny):
    return LoadedModel(tiny, local_settings(tiny, precision="float32"))


@pytest.fixture(scope="session")
def ada(model, tiny):
    return model.read_voice(tiny / "voices" / "en-Ada_woman.pt")


@pytest.fixture(scope="session")
def piper_files(pytestconfig):
    """The real default Piper voice, from its pinned address. Kept between runs."""
    voices = PiperFiles(Catalogue(pytestconfig.cache.mkdir("downloads"), None)).voices()
    downloads = next(voice.downloads for voice in voices if voice.name == PIPER_VOICE)
    asyncio.run(fetch(downloads))
    return [file.path for file in downloads]


@pytest.fixture
def piper_data(piper_files, tmp_path):
    """A data folder in which that voice is already downloaded."""
    folder = tmp_path / "data" / "models" / "piper"
    folder.mkdir(parents=True)
    for path in piper_files:
        (folder / path.name).symlink_to(path)
    return tmp_path / "data"


@pytest.fixture
async def start(tmp_path):
    """Call it with settings for a service that lasts the test, once its first engine has tried."""
    async with AsyncExitStack() as running:

        async def start(*servers, limits=None, pool_limits=None, **values):
            remotes = [{"name": f"r{n}", "url": server.uri} for n, server in enumerate(servers)]
            if remotes:
                values = {"remotes": remotes, "engine": [r["name"] for r in remotes]} | values
            settings = local_settings(values.pop("data_dir", tmp_path), **values)
            service = SpeechService(settings, limits=limits, pool_limits=pool_limits)
            await running.enter_async_context(service)
            await until(lambda: all(m.phase != "loading" for m in service.pool.states))
            return service

        yield start


@pytest.fixture
async def fake():
    """Call it with a `FakeVoiceServer`'s fields for one that lasts the test."""
    async with AsyncExitStack() as running:
        yield lambda **fields: running.enter_async_context(FakeVoiceServer(**fields))


@pytest.fixture
async def hub():
    async with FileServer() as server:
        yield server


@pytest.fixture(autouse=True)
def no_further_downloads(monkeypatch):
    """Session fixtures come first; after them, the model hub is an address that cannot be used."""
    monkeypatch.setenv("HF_ENDPOINT", "offline://hub")
    for name in os.environ:
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
