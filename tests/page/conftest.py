"""One browser serves all of these tests, so they and their servers share its event loop."""

from contextlib import AsyncExitStack

import pytest_asyncio
from playwright.async_api import async_playwright

from tests.browser import FLAGS, find_chromium
from tests.page.ingress import Ingress
from tests.page.tab import REPORT_VIOLATIONS, Tab
from tests.remotes import FakeVoiceServer
from tests.support import until
from wyoming_vibevoice.cli.reloading import Reloader
from wyoming_vibevoice.server.http.app import serve_http
from wyoming_vibevoice.server.http.context import Context
from wyoming_vibevoice.server.limits import ServerLimits
from wyoming_vibevoice.settings import Address, SettingsSource
from wyoming_vibevoice.speech.service import SpeechService

VOICES = {"amy": ["en_US"], "bob": ["en_GB"], "dora": ["de_DE"]}
FLAGGED = {"uri": "tcp://127.0.0.1:0", "http": "127.0.0.1:0", "zeroconf": False, "device": "cpu"}
# A busy test machine must not look like a slow one, and nothing is to speak unasked.
FLAGGED |= {"pacing": False, "fallback_after_s": 60, "render_ahead": False}


class Site:
    """A server over a fake remote, behind ingress. A console error in any tab fails the test."""

    def __init__(self, window, folder, stack):
        self.folder, self.tabs, self.limits = folder, [], ServerLimits()
        self._window, self._stack, self._http = window, stack, AsyncExitStack()

    async def start(self, catalogue=None, **flags):
        self.remote = await self.fake(voices=dict(VOICES))
        remotes = f"remotes:\n  - name: box\n    url: {self.remote.uri}\n"
        (self.folder / "settings.yaml").write_text(remotes)
        flags = FLAGGED | {"data_dir": str(self.folder), "engine": "box"} | flags
        self.source = SettingsSource(flags)
        self.service = await self._stack.enter_async_context(
            SpeechService(self.source.read(), catalogue)
        )
        await until(lambda: self.service.pool.speaking)
        self.ingress = await self._stack.enter_async_context(Ingress())
        self._stack.push_async_callback(self.stop_http)
        await self.start_http()

    def fake(self, **fields):
        return self._stack.enter_async_context(FakeVoiceServer(**fields))

    async def start_http(self):
        self.reload = Reloader(self.source, self.service).reload
        self.context = Context(self.service, self.source, self.reload, self.limits)
        self.context.wyoming_uri = "tcp://0.0.0.0:10345"
        serving = serve_http(self.context, Address("127.0.0.1", 0))
        self.ingress.target = f"http://{await self._http.enter_async_context(serving)}"

    async def stop_http(self):
        await self._http.aclose()

    async def tab(self, tail="", *, url=None, motion="reduce"):
        """Without motion, axe-core never meets a colour that is on its way to another."""
        if len(self._window.pages) == len(self.tabs):
            await self._window.new_page()
        self.tabs.append(tab := Tab(self._window.pages[len(self.tabs)]))
        self._stack.push_async_callback(tab.leave)
        await tab.page.emulate_media(color_scheme="light", reduced_motion=motion)
        await tab.page.goto(url or self.ingress.url + tail)
        return tab


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def window():
    """Its tabs are used again, since a new one costs more than most tests."""
    async with async_playwright() as playwright:
        flags = [*FLAGS, "--js-flags=--no-maglev --no-turbofan"]  # no page lasts long
        browser = await playwright.chromium.launch(executable_path=find_chromium(), args=flags)
        window = await browser.new_context(device_scale_factor=0.25)  # fewer pixels to paint
        await window.add_init_script(REPORT_VIOLATIONS)
        yield window
        await browser.close()


@pytest_asyncio.fixture(loop_scope="session")
async def site(window, tmp_path):
    async with AsyncExitStack() as stack:
        yield (site := Site(window, tmp_path, stack))
    assert [error for tab in site.tabs for error in tab.unexpected_errors] == []
    assert site.ingress.strays == []
