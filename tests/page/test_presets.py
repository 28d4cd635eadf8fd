import pytest
from playwright.async_api import expect

from tests.addon.running import read_yaml
from tests.page.tab import HOSTILE
from tests.support import until

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_a_preset_is_made_heard_and_copied_as_an_action(site):
    await site.start()
    tab = await site.tab("#settings")
    tab.expect_errors(400)
    await tab.page.get_by_text("Presets", exact=True).click()
    await tab.press("Add a preset")
    await tab[".preset"].get_by_label("Name", exact=True).fill(name := f"Bob, night {HOSTILE}"[:60])
    await tab.field("Voice").select_option("bob")
    await tab.field("Volume (dB)").fill("-99")
    await tab.press("Save")
    await tab.sees(".preset .problem", "Volume (dB) must be a number from -40 to 12")
    await tab.field("Volume (dB)").fill("-7,5")
    await tab.field("Sound first").fill("chyme")
    await tab.press("Save")
    await tab.sees(".preset .problem", "there is no sound 'chyme'")
    await tab.field("Sound first").fill("")
    await tab.audit()
    await tab.press("Save")
    await tab.sees("#toast", "Settings saved")
    assert site.source.stored()["presets"] == [{"name": name, "voice": "bob", "volume_db": -7.5}]

    await tab.go("Speak")
    await tab.sees("#voices", "ID: amy")
    await tab["#voices li"].filter(has_text="Preset").get_by_role("radio").check()
    await tab["#text"].fill("Good night.")
    await tab.press("Speak")
    await until(lambda: site.remote.requests)
    await expect(tab["#save-audio"]).to_have_attribute("aria-disabled", "false")
    assert site.remote.requests[0].voice == "bob" and not await tab["#speak-notice"].inner_text()

    await tab["#text"].fill('No: "yes"\n# é\x85 {{ 1 }}')
    await tab.press("Copy as an action")
    await tab.sees("#action", "Copied")
    await tab["#text"].fill("")
    await tab["#text"].press("Control+v")
    action = read_yaml(await tab["#text"].input_value())
    assert (action["action"], action["target"]) == ("tts.speak", {"entity_id": "tts.vibevoice"})
    assert action["data"]["options"] == {"voice": name}
    assert action["data"]["message"] == "No: \"yes\"\n# é\x85 {{ '{' }}{ 1 }}"
