from contextlib import AsyncExitStack

import pytest

from tests.browser import browser, page
from tests.client.proxy import Proxy
from tests.server.conftest import api, service, start_api
from wyoming_vibevoice.server.http.app import serve_http
from wyoming_vibevoice.server.http.context import Context
from wyoming_vibevoice.settings import Address, SettingsSource

__all__ = ["api", "browser", "page", "service", "start_api"]


@pytest.fixture
async def proxy(api):
    async with Proxy(api.url) as proxy:
        yield proxy


@pytest.fixture
async def restart(service, proxy):
    """`await restart()` shuts down the server that it started last, and starts another."""
    async with AsyncExitStack() as running:

        async def restart():
            await running.aclose()
            context = Context(service, SettingsSource({}), None)
            address = await running.enter_async_context(
                serve_http(context, Address("127.0.0.1", 0))
            )
            proxy.target = f"http://{address}"

        await restart()
        yield restart
