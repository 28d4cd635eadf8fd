"""Real Chromium, driven by Playwright. Import `browser` and `page` into a conftest to use them."""

import os
import shutil

import pytest
from playwright.async_api import async_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    "--autoplay-policy=no-user-gesture-required",
    "--use-fake-device-for-media-stream",
    "--use-fake-ui-for-media-stream",
]


def find_chromium():
    names = [os.environ["CHROMIUM"]] if os.environ.get("CHROMIUM") else NAMES
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        pytest.fail(
            "Browser tests need Chromium: install it (Debian: apt install chromium), "
            "or set CHROMIUM to the path of any Chrome.",
            pytrace=False,
        )
    return path


@pytest.fixture
async def browser():
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=find_chromium(), args=FLAGS)
        yield browser
        await browser.close()


@pytest.fixture
async def page(browser):
    """An uncaught exception fails the test. `page.console_errors` lists the console's errors."""
    page, uncaught = await browser.new_page(), []
    page.console_errors = []
    page.on("console", lambda said: said.type == "error" and page.console_errors.append(said.text))
    page.on("pageerror", lambda error: uncaught.append(error))
    yield page
    assert not uncaught
