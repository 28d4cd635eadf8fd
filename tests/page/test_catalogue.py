import pytest
from playwright.async_api import expect

from tests.file_server import FileServer
from tests.made_up_piper import LESSAC, SEMAINE, published

pytestmark = pytest.mark.asyncio(loop_scope="session")


@pytest.mark.slow
async def test_a_voice_is_found_with_its_licence_and_added_and_removed(site):
    async with FileServer() as hub:
        await site.start(published(hub, site.folder), engine="box,piper")
        tab = await site.tab()
        await tab["#catalogue summary"].click()
        await tab.sees("#catalogue-summary", "Search 191 voices in 59 languages.")
        await tab["#catalogue-search"].fill("svenska cc0")
        await tab.sees("#catalogue-results", "sv_SE-nst-medium")
        await tab["#catalogue-search"].fill("lithuanian")
        await tab.sees("#catalogue-results", "Not available here: it needs the phonemiser")

        await tab["#catalogue-search"].fill("poppy")
        await tab.sees("#catalogue-results", "Licence: CC BY-NC-SA. It was trained from lessac")
        await tab.field(f"Speaker of {SEMAINE}").select_option("poppy")
        await tab.press(f"Add {SEMAINE}:poppy")
        await tab.sees("#toast", "is ready")
        await tab.sees("#voices", f"{SEMAINE}:poppy")
        await tab.audit()
        await tab["#catalogue-search"].fill("")
        await tab.press(f"Remove {SEMAINE}:poppy")
        await expect(tab["#voices"]).not_to_contain_text("poppy")

        hub.files.clear()
        tab.expect_errors(503)
        await tab["#catalogue-search"].fill(LESSAC)
        await tab.press(f"Add {LESSAC}")
        await tab.sees("#catalogue-notice", "HTTP 404")
