import json

import pytest
from playwright.async_api import expect

from tests.file_server import FileServer
from wyoming_vibevoice.files.catalogue import Catalogue

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_a_failed_self_check_is_explained_can_be_heard_and_can_be_overruled(site, tiny):
    async with FileServer() as hub:
        entries = hub.publish_model(tiny)
        entries["vibevoice"]["self_check"] = True
        await site.start(Catalogue(site.folder, None, entries), engine="vibevoice,box", threads=1)
        tab = await site.tab("#status")
        await tab.sees("#activity", "It failed its self-check: 3 of 3 test sentences were")
        await tab.sees("#self-check", "VibeVoice failed its self-check")
        await tab.sees("#self-check", "It skipped the optional speech-to-text test")
        await tab.press("Listen")
        await expect(tab["#self-check audio"]).to_have_js_property("readyState", 4)
        await tab.audit()

        saved = {}
        for name in ("samples", "report"):
            async with tab.page.expect_download() as download:
                await tab.press(f"Download the {name}")
            saved[name] = (await (await download.value).path()).read_bytes()
        assert saved["samples"].startswith(b"RIFF")
        assert json.loads(saved["report"])["self_check"]["speech"]["ok"] is False

        await tab.press("Use it anyway")
        await tab.sees("#self-check", "You chose to use it anyway.")
        await tab.sees("#who-speaks", "VibeVoice speaks")
        await tab.press("Stop using it")
        await tab.sees("#activity", "VibeVoice is unavailable")
