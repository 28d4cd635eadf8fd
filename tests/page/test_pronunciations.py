"""The pronunciations list, beside a spreadsheet and another tab."""

import re

import pytest
from playwright.async_api import expect

from tests.support import until

pytestmark = pytest.mark.asyncio(loop_scope="session")

SHEET = "Wort;Aussprache;Notiz\r\nBüro;Bü roh;oben\r\nKüche;Kü che;unten\r\nTür;Tühr;vorn\r\n"


async def opened(site, data):
    (file := site.folder / "pronunciations.txt").write_bytes(data)
    await site.start()
    return file, await site.tab("#pronunciations")


async def test_a_sheet_is_previewed_whole_imported_and_searched(site):
    file, tab = await opened(site, b"")
    rows = "".join(f"Raum{n};Raum {n};\r\n" for n in range(30))
    async with tab.page.expect_file_chooser() as chooser:
        await tab.press("Import")
    await expect(tab["#import-file"]).to_have_attribute("accept", re.compile(r"\.csv"))
    await (await chooser.value).set_files(
        {"name": "a.csv", "mimeType": "text/csv", "buffer": (SHEET + rows).encode("cp1252")}
    )
    await expect(tab["dialog li"]).to_have_count(33)
    await expect(tab["dialog li"].first).to_have_text("Büro: “Bü roh”")
    await tab.audit()
    await tab.answer("Import")
    await tab.sees("#toast", "Added 33")
    assert "Küche = Kü che\n" in file.read_text(encoding="utf-8")
    await tab.field("Search pronunciations").fill("kuche")
    await expect(tab["#words strong"]).to_have_text(["Küche"])


async def test_a_double_click_removes_one_and_undo_brings_its_note_back(site):
    file, tab = await opened(site, data := SHEET.encode("cp1252"))
    await tab.button("Remove Büro").hover()
    mouse = tab.page.mouse
    await mouse.down()
    await mouse.up()
    await expect(tab.button("Undo the removal of Büro")).to_be_visible()
    await tab.button("Remove Küche").hover()
    await mouse.down(click_count=2)
    await mouse.up(click_count=2)
    await tab.press("Undo the removal of Büro")
    await expect(tab.button("Remove Büro")).to_be_focused()
    assert file.read_bytes() == data


@pytest.mark.parametrize("width", [1100, 360])
async def test_a_removed_entry_keeps_its_row_and_its_own_undo(site, width):
    rows = [f"w{n};{'a long way to say it ' * 4};note {n}\r\n" for n in range(10, 50)]
    file, tab = await opened(site, data := "".join(["Word;Spoken;Notes\r\n", *rows]).encode())
    await tab.page.set_viewport_size({"width": width, "height": 700})
    await tab.button("Remove w40").evaluate("bin => bin.scrollIntoView({block: 'center'})")
    places = "rows => rows.map((row) => row.getBoundingClientRect().top)"
    before = await tab["#words li"].evaluate_all(places)
    for name in ("w40", "w41"):
        await tab.press(f"Remove {name}")
        await expect(tab.button(f"Undo the removal of {name}")).to_be_focused()
        await tab.page.mouse.down()  # a slow second click
        await tab.page.mouse.up()
        assert await tab["#words li"].evaluate_all(places) == before
    await expect(tab["#words .removed"]).to_contain_text(["Removed", "Removed"])
    await tab.audit()
    for name, expected in (("w40", data.replace(rows[31].encode(), b"")), ("w41", data)):
        await tab.press(f"Undo the removal of {name}")
        await expect(tab.button(f"Remove {name}")).to_be_focused()
        assert file.read_bytes() == expected


async def test_a_stale_tab_revives_nothing_unasked(site):
    file, tab = await opened(site, b"Hue = hyoo\nNest = nested\n")
    tab.expect_errors(409)
    await tab.press("Edit Hue")
    await tab.field("Spoken as").fill("hew")
    file.write_text(theirs := "Hugh = hyoo\nNest = nested\n")
    await tab.press("Save")
    await tab.sees("#word-error", "removed or renamed somewhere else")
    assert file.read_text() == theirs
    await tab.press("Add it anyway")
    await tab.sees("#words", "hew")

    file.write_text(theirs := "Hugh = hyoo\n")
    await tab.press("Remove Nest")
    await tab.sees("#words-notice", "changed somewhere else")
    await expect(tab["#words .removed"]).to_have_count(0)
    assert file.read_text() == theirs

    await tab.press("Add")
    await tab.sees("#word-error", "is empty")
    await tab.field("Written as").fill("HUGH")
    await expect(tab["#word-error"]).to_be_empty()
    await tab.field("Spoken as").fill("capitals")
    await tab.press("Add")
    await expect(tab["#words li"]).to_have_count(2)
    await expect(tab["#words-notice"]).to_be_empty()


async def test_a_draft_sounds_as_the_saved_entry_will(site):
    _, tab = await opened(site, b"Hue = hyoo\n")
    await tab.field("Written as").fill("hub")
    await tab.field("Spoken as").fill("USB Hue")
    await tab.press("Hear it")
    await until(lambda: any("USB Hue" in request.text for request in site.remote.requests))
