"""Takes and pins on the page: nothing is lost unasked, and what it says plays does."""

import re
from dataclasses import replace

import pytest
from playwright.async_api import expect

from tests.page.tab import HOSTILE
from tests.speech.test_phrases import takes_of
from tests.support import spoken
from wyoming_vibevoice.store.cache import MAX_TAKES

pytestmark = pytest.mark.asyncio(loop_scope="session")

LOOK_AGAIN = "dispatchEvent(new Event('focus'))"
STAY_STALE = "addEventListener('focus', (event) => event.stopImmediatePropagation(), true)"


async def with_takes(site, count, text="Night."):
    site.service.phrases.book.add(text, "amy")
    takes, made = await takes_of(site.service, text, "amy"), []
    for _ in range(count):
        site.remote.hertz += 100
        made.append(await takes.make())
    return takes, made


async def opened(site):
    tab = await site.tab("#phrases")
    await tab["#book summary"].first.click()
    await tab.sees("#book", "Take 1")
    return tab


async def pinned_take(takes):
    return await takes.copy_of(await takes.pinned())


async def slow_double_click(tab, name, done):
    """Its second click comes once the first has had its effect."""
    await tab.button(name).first.click()
    await done()
    await tab.page.mouse.down(click_count=2)
    await tab.page.mouse.up(click_count=2)


async def test_pin_takes_the_one_pressed_and_asks_before_it_replaces_another(site):
    await site.start()
    takes, made = await with_takes(site, 3)
    tab = await opened(site)
    place = await tab.button("Pin take 3").evaluate("(pin) => pin.offsetTop")
    await slow_double_click(tab, "Pin take 3", tab.button("Unpin").wait_for)
    await tab.sees("#book li", re.compile("Take 3.*Pinned"))
    assert await tab.button("Pin take 3").evaluate("(pin) => pin.offsetTop") == place
    assert await pinned_take(takes) == made[2]

    await tab.press("Pin take 1")
    await tab.sees("dialog", "as take 3")
    await tab.answer("Cancel")
    assert await pinned_take(takes) == made[2]
    site.service.phrases.cache.clear()
    await tab.press("Make another take")
    await tab.press("Pin take 4")
    await tab.sees("dialog", "the only copy")
    await tab.answer("Replace")
    await tab.sees("#book li", re.compile("Take 4.*Pinned"))


@pytest.mark.parametrize("width", [320, 375, 1100])
async def test_the_first_pin_moves_no_button(site, width):
    await site.start()
    await with_takes(site, 3, "The washing is done, so hang it up.")
    tab = await opened(site)
    await tab.page.set_viewport_size({"width": width, "height": 900})
    pins = tab["#book [data-key^=pin]"]
    await tab.page.evaluate("scrollTo(0, 1e6)")  # where a page that gets shorter scrolls back
    await pins.first.scroll_into_view_if_needed()
    places = "(pins) => pins.map((pin) => pin.getBoundingClientRect().top)"
    before = await pins.evaluate_all(places)
    await pins.first.dispatch_event("click")
    await tab.sees("#book", "This one plays")
    assert await pins.evaluate_all(places) == before


async def test_a_stale_tab_neither_replaces_nor_deletes_anothers_pin(site):
    await site.start()
    book = site.service.phrases.book
    takes, made = await with_takes(site, 3)
    tab = await opened(site)
    tab.expect_errors(409)
    await tab.page.evaluate(STAY_STALE)

    async def refused(take):
        await tab.sees("#book [role=alert]", "changed somewhere else")
        await tab.sees("#book li", re.compile(f"Take {take + 1}.*Pinned"))
        assert await pinned_take(takes) == made[take]

    await takes.pin(made[0])
    await tab.press("Remove phrase")
    await refused(0)
    await takes.pin(made[1])
    await tab.press("Unpin")
    await tab.answer("Unpin")
    await refused(1)
    await takes.pin(made[0])
    await tab.press("Pin take 3")
    await tab.answer("Replace")
    await refused(0)
    book.remove("Night.", "amy")
    await tab.press("Pin take 3")
    await tab.answer("Replace")
    await tab.sees("#book-notice", "changed somewhere else")
    assert book.phrases() == []


async def test_a_take_too_many_names_the_one_that_goes(site):
    await site.start()
    takes, made = await with_takes(site, MAX_TAKES)
    tab = await opened(site)
    await tab.press("Make another take")
    [number] = re.findall(r"take (\d) is deleted", await tab["dialog"].text_content())
    await tab.answer("Make another")
    await tab.sees("#book", f"Take {MAX_TAKES + 1}")
    assert set(made) - {take.id for take in await takes.listed()} == {made[int(number) - 1]}


async def test_it_says_what_plays_and_marks_an_old_pronunciation(site):
    await site.start()
    other, _ = await with_takes(site, 1, "Night")
    await with_takes(site, 0, "Night.")
    tab = await opened(site)
    row = "#book details[open]"
    await tab.sees(f"{row} li", re.compile("Take 1.*Plays from the cache"))
    await site.service.configure(replace(site.service.settings, cache=False))
    await tab.press("Make another take")
    await tab.sees(row, "The cache is off")
    await expect(tab[row]).not_to_contain_text("Plays from")
    await other.pin((await other.listed())[0].id)
    await tab.page.evaluate(LOOK_AGAIN)
    await tab.sees(f"{row} li", re.compile("This one plays.*From “Night”"))
    (site.folder / "pronunciations.txt").write_text("night = nite")
    await tab.page.evaluate(LOOK_AGAIN)
    await tab["#book summary"].filter(has_text="Old pronunciation").click()
    await tab.sees("#book .notice", "says “Night.”, and the phrase is now read as “nite.”")
    async with tab.page.expect_request(re.compile("phrases/audio.*as_reply=true")):
        await tab.button("Hear pinned take").first.click()


async def test_a_reply_that_was_just_heard_leads_to_its_takes(site):
    await site.start()
    tab = await site.tab("#phrases")
    await tab.sees("#recent-phrases", "turn on “Show the text of replies”")
    with (site.folder / "settings.yaml").open("a") as file:
        file.write("keep_text: true\n")
    await site.service.configure(site.source.read())
    await tab.page.evaluate(LOOK_AGAIN)
    for text in ("Too long. " * 31, f"A `{HOSTILE}`", "Door open.", "Door open."):
        await spoken(site.service, text, "bob", seed=None)
    await tab.press("Show takes of Door open. (bob)")
    await tab.sees("#book details[open]", re.compile("Door open.bob.*Take 1"))
    await expect(tab["#recent-phrases li"]).to_have_count(2)
    await tab.audit()
    paused = 'Listen up. <break time="500ms"/> The bins go out tonight.'
    await spoken(site.service, paused, "bob", seed=None)
    await tab.page.mouse.move(0, 0)
    await tab.press(f"Show takes of {paused} (bob)")
    await tab.sees("#book details[open]", re.compile("Listen up.*Take 1"))


async def test_the_book_is_searched_and_a_double_click_removes_one_phrase(site):
    await site.start()
    book = site.service.phrases.book
    for text in ("Café ouvert", "Tür zu", "Tür auf"):
        book.add(text, "dora")
    tab = await site.tab("#phrases")
    shown = tab["#book strong"].filter(visible=True)
    for query, found in [("CAFE", ["Café ouvert"]), ("x", []), ("tur", ["Tür auf", "Tür zu"])]:
        await tab.field("Search the phrase book").fill(query)
        await expect(shown).to_have_text(found)
    for place in (0, 1):
        await shown.nth(place).click()
    await slow_double_click(tab, "Remove phrase", lambda: expect(shown).to_have_count(1))

    await tab.press("Add")
    await tab.sees("#phrase-error", "The phrase is empty")
    await tab.field("Phrase").fill("Café ouvert")
    await expect(tab["#phrase-error"]).to_be_empty()
    await tab["#phrase-voice"].select_option("dora")
    await tab.press("Add")
    await tab.sees("#book details[open]", "Café ouvert")
    assert [phrase.text for phrase in book.phrases()] == ["Café ouvert", "Tür zu"]


async def test_an_error_about_takes_goes_once_they_load(site):
    await site.start()
    await with_takes(site, 1)
    site.service.phrases.book.add("Night.", "zoe")
    tab = await site.tab("#phrases")
    tab.expect_errors(400)
    await tab["#book summary"].first.click()
    await tab.sees("#book", "That voice cannot be used")
    other = await site.fake(voices={"zoe": ["en_US"]})
    (site.folder / "settings.yaml").write_text(f"remotes:\n  - name: box\n    url: {other.uri}\n")
    await site.service.configure(site.source.read())
    await tab.page.evaluate(LOOK_AGAIN)
    await tab.sees("#book", "No takes yet")
    await expect(tab["#book .notice"]).to_have_count(0)
