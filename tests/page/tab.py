"""The page in one browser tab, driven by what a user sees."""

import asyncio
from importlib.resources import files
from pathlib import Path

from playwright.async_api import Error, expect

PATIENCE_MS = 60_000
HOSTILE = '<img src=x onerror="alert(1)"><b id="planted">'

_AXE = files("axe_playwright_python").joinpath("axe.min.js").read_text(encoding="utf-8")
_AUDIT = """async (options) => {
  const { violations } = await axe.run({ preload: false, resultTypes: ["violations"], ...options });
  return violations.flatMap(({ id, nodes }) =>
    nodes.map((node) => `${id}: ${node.target}: ${node.failureSummary}`));
}"""
REPORT_VIOLATIONS = """addEventListener("securitypolicyviolation", (event) =>
  console.error(`policy: ${event.violatedDirective} ${event.blockedURI}`))"""

expect.set_options(timeout=PATIENCE_MS)


class Tab:
    def __init__(self, page):
        self.page = page
        self.errors = []
        self._expected = []
        page.set_default_timeout(PATIENCE_MS)
        self._listeners = {
            "console": lambda said: said.type == "error" and self.errors.append(said.text),
            "pageerror": lambda error: self.errors.append(error.stack),
        }
        for event, listener in self._listeners.items():
            page.on(event, listener)

    async def leave(self):
        await self.page.goto("about:blank")
        for event, listener in self._listeners.items():
            self.page.remove_listener(event, listener)

    def expect_errors(self, *words):
        """The browser itself logs each refused request, and no page can stop that."""
        self._expected += [f"status of {each}" if type(each) is int else each for each in words]

    @property
    def unexpected_errors(self):
        return [text for text in self.errors if not any(each in text for each in self._expected)]

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def field(self, label):
        return self.page.get_by_label(label, exact=True).filter(visible=True)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    async def press(self, name):
        await self.button(name).click()

    async def answer(self, name):
        await self["dialog"].get_by_role("button", name=name, exact=True).click()
        await self["dialog"].wait_for(state="detached")

    async def go(self, section):
        await self["nav"].get_by_role("link", name=section).click()
        await expect(self[f"[data-view={section.lower()}] h2"]).to_be_focused()

    async def sees(self, selector, text):
        """Not `expect`, which describes the page anew each time that it has to wait."""
        try:
            await self[selector].filter(has_text=text).wait_for()
        except Error as error:
            error.add_note(f"It has {await self[selector].all_text_contents()}")
            raise

    async def until(self, expression):
        """Playwright's own way needs eval, which the page's policy forbids."""
        async with asyncio.timeout(PATIENCE_MS / 1000):
            while not await self.page.evaluate(expression):  # noqa: ASYNC110
                await asyncio.sleep(0.05)

    async def download(self, name):
        async with self.page.expect_download() as download:
            await self.press(name)
        return Path(await (await download.value).path()).read_bytes()

    async def audit(self):
        """No finding of axe-core, of any impact: light on a desktop, and dark on a phone."""
        if await self.page.evaluate("typeof axe") == "undefined":
            await self.page.evaluate(f"() => {{ {_AXE} }}")
        by_look = {"runOnly": ["color-contrast", "scrollable-region-focusable"]}
        for theme, width, options in (("dark", 360, by_look), ("light", 1100, {})):
            await self.page.set_viewport_size({"width": width, "height": 700})
            await self.page.emulate_media(color_scheme=theme)
            await expect(self["html"]).to_have_attribute("data-theme", theme)
            assert await self.page.evaluate(_AUDIT, options) == []
            assert await self.page.evaluate("document.documentElement.scrollWidth") <= width
        assert await self["#planted, img[src=x]"].count() == 0
