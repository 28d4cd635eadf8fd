from contextlib import AsyncExitStack
from dataclasses import dataclass

import aiohttp
import pytest

from tests.support import local_settings
from wyoming_vibevoice.cli.reloading import Reloader
from wyoming_vibevoice.server.http.app import serve_http
from wyoming_vibevoice.server.http.context import Context
from wyoming_vibevoice.server.limits import ServerLimits
from wyoming_vibevoice.server.wyoming.listener import WyomingServer
from wyoming_vibevoice.settings import Address, SettingsSource, make_settings
from wyoming_vibevoice.settings.plain import plain_value
from wyoming_vibevoice.settings.schema import NAMES
from wyoming_vibevoice.speech.service import SpeechService


@pytest.fixture
async def service(tiny, tmp_path):
    settings = local_settings(tmp_path, model=tiny, engine="vibevoice", max_concurrent=2)
    async with SpeechService(settings) as service:
        await service.pool.wait_for_engine()
        yield service


@pytest.fixture
async def server(service):
    async with WyomingServer(service, Address("127.0.0.1", 0)) as server:
        yield server


@dataclass
class Api:
    url: str
    context: Context
    http: aiohttp.ClientSession

    async def json(self, method, path, body=None, *, status=200, **query):
        async with self.http.request(method, path, json=body, params=query) as response:
            assert response.status == status, await response.text()
            return await response.json()


@pytest.fixture
async def start_api():
    """`await start_api(service, **flags)`. The service's settings are flags too; None drops one.

    It is set up apart from `service`, so name that first, for the app to end before it.
    """

    async def start(service, limits=None, **flags):
        usual = make_settings({})
        own = {name: plain_value(service.settings, name) for name in NAMES if name != "token"}
        own = {name: value for name, value in own.items() if value != plain_value(usual, name)}
        source = SettingsSource({k: v for k, v in (own | flags).items() if v is not None})
        context = Context(
            service, source, Reloader(source, service).reload, limits or ServerLimits()
        )
        if flags:
            await context.reload()
        address = await stack.enter_async_context(serve_http(context, Address("127.0.0.1", 0)))
        url = f"http://{address}"
        return Api(url, context, await stack.enter_async_context(aiohttp.ClientSession(url)))

    async with AsyncExitStack() as stack:
        yield start


@pytest.fixture
async def api(service, start_api):
    return await start_api(service)


@pytest.fixture
async def light_api(fake, start, start_api):
    """Over a fake remote, in place of the model. It is named r0, and its voice is `fake`."""
    return await start_api(await start(await fake()))
