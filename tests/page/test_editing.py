"""Pronunciations, phrases and settings, also from two tabs at once."""

import re

import pytest
from playwright.async_api import expect

from tests.page.tab import HOSTILE
from tests.support import until
from wyoming_vibevoice.settings.schema import COMMON, NAMES

pytestmark = pytest.mark.asyncio(loop_scope="session")

UNFOLD = "() => { for (const group of document.querySelectorAll('details')) group.open = true }"


async def add_word(tab, written, spoken):
    await tab.field("Written as").fill(written)
    await tab.field("Spoken as").fill(spoken)
    await tab.page.keyboard.press("Enter")


async def choose_file(tab, data):
    async with tab.page.expect_file_chooser() as chooser:
        await tab.press("Import")
    await (await chooser.value).set_files(
        {"name": "a.txt", "mimeType": "text/plain", "buffer": data}
    )


async def test_pronunciations_are_edited_heard_and_merged_without_loss(site):
    file = site.folder / "pronunciations.txt"
    file.write_text("# mine\nHA = Home Assistant\nbroken\n")
    await site.start()
    tab = await site.tab("#pronunciations")
    tab.expect_errors(400, 409)
    await tab.sees("#word-mistakes", "Line 3")
    await add_word(tab, "Zigbee", "!!")
    await tab.sees("#word-error", "The spoken form is missing")
    await add_word(tab, "Zigbee", "zig bee")
    await tab.press("Hear Zigbee")
    await until(lambda: any("zig bee" in request.text for request in site.remote.requests))
    await add_word(tab, "zigbee", "other")
    await tab.sees("#word-error", "has a pronunciation already")
    await add_word(tab, HOSTILE, "plain")
    await tab.sees("#words", HOSTILE)

    # Someone else changes the entry that is being edited, and adds another.
    await tab.press("Edit HA")
    await tab.field("Spoken as").fill("aitch ay")
    file.write_text(file.read_text().replace("Home Assistant", "hah") + "Hue = hyoo\n")
    await tab.press("Save")
    await tab.sees("#word-error", re.compile("changed somewhere else.*hah"))
    await expect(tab.field("Spoken as")).to_have_value("aitch ay")
    await tab.audit()
    await tab.press("Replace it")
    await expect(tab.button("Edit HA")).to_be_focused()
    assert {"# mine", "HA = aitch ay", "Hue = hyoo"} <= set(file.read_text().splitlines())

    await tab.press("Remove Hue")
    await expect(tab.button("Undo the removal of Hue")).to_be_focused()
    assert "Hue" not in file.read_text()
    await tab.page.keyboard.press("Enter")
    await expect(tab.button("Remove Hue")).to_be_visible()

    before, theirs = file.read_text(), "HA = ha ha\nHue = hyoo\noops\n[de]\nKüche = Kü che\n"
    await choose_file(tab, theirs.encode("utf-16"))
    await tab.sees("dialog", re.compile("1 new .* 1 that you have.*1 differs.*Line 3"))
    await tab.audit()
    await tab.answer("Cancel")
    assert file.read_text() == before
    await choose_file(tab, theirs.encode())
    await tab.answer("Import")
    await tab.sees("#toast", "Added 1, replaced 0")
    assert set(before.splitlines()) < set(file.read_text().splitlines())
    await choose_file(tab, theirs.encode())
    await tab.field("Replace mine with the file's").check()
    await tab.answer("Import")
    await tab.sees("#words", "ha ha")
    await choose_file(tab, theirs.encode("latin-1"))
    await tab.sees("dialog", "0 new pronunciations, and 3 that you have")
    await tab.answer("Close")
    assert await tab.download("Export") == file.read_bytes()


async def test_takes_are_made_heard_and_pinned_and_outlast_the_cache(site):
    await site.start()
    book = site.service.phrases.book
    tab = await site.tab("#phrases")
    await tab.sees("[data-view=phrases]", "tts.clear_cache")
    await tab.page.evaluate("""() => {
      const { play } = Audio.prototype;
      window.played = [];
      Audio.prototype.play = function () {
        this.addEventListener("ended", () => played.push(this.duration));
        return play.call(this);
      };
    }""")
    await tab["#phrase-voice"].select_option("bob")
    for text in (f"A `{HOSTILE}`", "Night."):
        await tab.field("Phrase").fill(text)
        await tab.press("Add")
        await tab.sees("#book details:first-child", re.compile(re.escape(text) + ".*No takes yet"))
    await tab["#book summary"].last.click()
    for number in (1, 2):
        site.remote.hertz += 100
        await tab.press("Make another take")
        await tab.sees("#book", f"Take {number}")
    await tab.press("Hear take 2")
    await tab.until("played[0] > 0.2")
    await tab.press("Pin take 2")
    await expect(tab.button("Unpin")).to_be_focused()
    assert book.pinned("Night.", "bob")
    await tab.audit()

    await tab.press("Clear the cache")
    await tab.answer("Clear")
    await tab.sees("#cache-facts", re.compile("^0 recordings"))
    await expect(tab["#book"]).not_to_contain_text("Take 1")
    await tab.press("Hear pinned take")
    await tab.until("played[1] === played[0]")
    await tab.press("Unpin")
    await tab.answer("Unpin")
    await expect(tab["#book"]).not_to_contain_text("Pinned")
    await tab.press("Remove phrase")
    await expect(tab["#book details"]).to_have_count(1)
    assert len(book.phrases()) == 1


async def test_the_form_has_every_setting_and_says_what_is_wrong_beside_it(site):
    await site.start()
    tab = await site.tab("#settings")
    tab.expect_errors(400)

    def row(name):
        return f".setting:has(#setting-{name})"

    await expect(tab[".setting"]).to_have_count(len(NAMES))
    first_card = await tab["#settings-groups > :first-child .small code"].all_text_contents()
    assert set(first_card) == set(COMMON)
    await tab.sees(row("engine"), "flag or an add-on option")
    await expect(tab.field("Engines")).not_to_be_editable()

    await tab.page.evaluate(UNFOLD)
    await tab.sees(row("threads"), "Needs a restart")
    await tab.sees(row("threads"), "may use this many processor cores")
    await tab.field("Speed").fill("9")
    await tab.field("Steps").fill(HOSTILE)
    await tab.field("Processor threads").fill("77")
    await tab.field("Loudness: off").check()
    await tab.press("Save")
    await expect(tab.field("Speed")).to_be_focused()
    await expect(tab.field("Speed")).to_have_accessible_description(re.compile("must .* 0.5 to 2"))
    await tab.sees(row("steps") + " .problem", "whole number")
    await tab.audit()
    await tab.field("Speed").fill("1,25")
    await tab.field("Steps").fill("5")
    await tab.sees("#unsaved", "3 unsaved changes")
    await tab.press("Save")
    await tab.sees("#settings-state", re.compile("Restart.*Processor threads"))
    assert (site.service.settings.sound.speed, site.service.settings.sound.loudness) == (1.25, None)
    await tab.press("Reset Speed")
    await tab.press("Save")
    await tab["#save-bar"].wait_for(state="hidden")
    assert "speed" not in site.source.stored()

    other = await site.fake(voices={HOSTILE: ["en"]})
    await tab.press("Add a remote engine")
    remote, result = tab[".remote"].last, ".remote:last-child"
    await tab.page.keyboard.type("nonsense")
    await tab.press("Save")
    await expect(remote.get_by_label("Address")).to_have_attribute("aria-invalid", "true")
    await remote.get_by_label("Address").fill(other.uri)
    await remote.get_by_label("Name").fill("gpu")
    await other.stop()
    await remote.get_by_role("button", name="Test").click()
    await tab.sees(result, "It cannot be used")
    await other.start()
    await remote.get_by_role("button", name="Test").click()
    await tab.sees(result, f"It speaks, with 1 voice{HOSTILE}")
    await tab.press("Save")
    await tab["#save-bar"].wait_for(state="hidden")
    assert [each.name for each in site.service.settings.remotes] == ["box", "gpu"]

    site.source.path.write_text("speed: fast\n")
    await tab.go("Speak")
    await tab.go("Settings")
    await tab.sees("#settings-state", "The settings file has a mistake")


async def test_edits_outlast_home_assistants_frame_but_secrets_do_not(site):
    (site.folder / "pronunciations.txt").write_text("HA = Home Assistant\n")
    await site.start()
    tab = await site.tab(url=site.ingress.origin)
    framed = tab.page.frame_locator("iframe")

    async def go(section):
        await framed.locator("nav").get_by_role("link", name=section).click()

    async def leave_and_return():
        await tab["iframe"].evaluate("(frame) => frame.replaceWith(frame.cloneNode())")

    await go("Pronunciations")
    await framed.get_by_role("button", name="Edit HA").click()
    await framed.locator("#spoken").fill("aitch ay")
    await go("Phrases")
    await framed.locator("#phrase").fill("Night.")
    await framed.locator("#phrase-voice").select_option("bob")
    await go("Settings")
    await framed.locator("#setting-speed").fill("0.8")
    await framed.locator("body").evaluate(UNFOLD)
    await framed.get_by_label("Address", exact=True).fill(
        "http://me:hunter2@127.0.0.1:1/v1?key=hunter2"
    )
    await framed.get_by_label("API key").fill("hunter2")
    site.source.update({"speed": 1.2})
    await leave_and_return()

    await expect(framed.locator("#phrase")).to_have_value("Night.")
    await expect(framed.locator("#phrase-voice")).to_have_value("bob")
    assert "hunter2" not in await tab.page.evaluate(
        "JSON.stringify([sessionStorage, localStorage])"
    )
    await go("Settings")
    await expect(framed.locator("#settings-form")).to_contain_text("is now 1.2; yours is 0.8")
    await expect(framed.get_by_label("Address", exact=True)).to_have_value(
        "http://***@127.0.0.1:1/v1?***"
    )
    await expect(framed.get_by_text("that you typed was not kept")).to_be_visible()
    await framed.locator("#discard").click()
    await go("Pronunciations")
    await framed.locator("#save-word").click()
    await expect(framed.locator("#words")).to_contain_text("aitch ay")
    await leave_and_return()
    await expect(framed.locator("#toast")).to_have_text("You have unsaved edits under phrases")


@pytest.mark.slow
async def test_two_tabs_cannot_silently_overwrite_each_other(site):
    await site.start()
    one, two = await site.tab("#settings"), await site.tab("#settings")

    async def save(tab, label, value):
        tab.expect_errors(409)
        await tab.field(label).fill(value)
        await tab.press("Save")

    await two.field("Speed").fill("0.8")
    await save(one, "Speed", "1.2")
    await one["#save-bar"].wait_for(state="hidden")
    await save(two, "Silence before a reply (ms)", "300")
    await two.sees("dialog", "Speed is now 1.2; yours is 0.8")
    await two.answer("Cancel")
    assert site.service.settings.sound.speed == 1.2
    await two.go("Status")
    await two.go("Settings")
    await expect(two.field("Speed")).to_have_value("0.8")
    await two.audit()
    await two.press("Save")
    await two.answer("Save mine anyway")
    await two["#save-bar"].wait_for(state="hidden")

    # A change to another setting merges, and brings the first tab up to date.
    await save(one, "Loudness", "-20")
    await one["#save-bar"].wait_for(state="hidden")
    await expect(one.field("Speed")).to_have_value("0.8")
    sound = site.service.settings.sound
    assert (sound.speed, sound.lead_in_ms, sound.loudness) == (0.8, 300, -20)
