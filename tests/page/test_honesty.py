"""The page saves what was meant, and says what is so."""

import re

import pytest
from playwright.async_api import expect

from tests.page.test_editing import UNFOLD
from tests.support import spoken, until
from wyoming_vibevoice.server.http.api import status

pytestmark = pytest.mark.asyncio(loop_scope="session")

TOKEN = "open-sesame-open-sesame"


async def test_a_stale_tab_compares_its_tuning_with_the_settings_as_they_are(site):
    await site.start()
    tab = await site.tab()
    await tab.sees("#tune-speed-value", "1×")
    await tab.sees("#speaking-as", "box, en-US")
    site.source.update({"speed": 1.2, "voice": "dora"})
    await site.reload()
    await tab.press("Make this the default")
    await tab.sees("dialog", re.compile("Speed is now 1.2×; yours is 1×.*voice is now dora"))
    await tab.answer("Save mine anyway")
    await tab.sees("#toast", "Saved")
    assert (site.service.settings.sound.speed, site.service.settings.voice) == (1, "box-default")
    await tab.press("Make this the default")
    await tab.sees("#toast", "This is the default already")

    await tab.field("Steps").fill("8")
    site.source.update({"steps": 9})
    await tab.press("Make this the default")
    await tab.sees("dialog", "Steps is now 9; yours is 8")
    await tab.answer("Cancel")
    await tab.sees("#tune-steps-value", "8 (default 9)")
    assert site.source.read().steps == 9


async def test_the_speed_is_beside_speak_outlasts_a_reload_and_reaches_previews(site):
    await site.start()
    site.remote.voices |= {f"v{n}": ["en_US"] for n in range(6)} | {"zoë": ["fr_FR"]}
    await site.service.pool.states[0].engine.load()
    tab = await site.tab()
    await tab.page.set_viewport_size({"width": 360, "height": 700})
    await tab.field("Speed").fill("1.5")
    slider, speak = await tab.field("Speed").bounding_box(), await tab["#say"].bounding_box()
    assert 0 < slider["y"] - speak["y"] < 150
    await tab.page.set_viewport_size({"width": 1100, "height": 700})
    await tab.page.reload()
    await expect(tab.field("Speed")).to_have_value("1.5")
    await tab.field("Search voices").fill("ZOE french")
    await expect(tab["#voices li"]).to_have_count(1)
    await tab.page.get_by_role("button", name="Preview zoë").click()
    await until(lambda: site.remote.requests)
    assert site.ingress.sent("init")[-1]["speed"] == 1.5

    await tab.field("Text to speak").fill("")
    await tab.press("Speak")
    await tab.sees("#speak-notice", "There is nothing to say")
    await tab.field("Text to speak").fill("***")
    await expect(tab["#speak-notice"]).to_be_empty()
    await tab.press("Speak")
    await tab.sees("#playing", "That text has nothing to say")
    await expect(tab.button("Save audio")).to_be_disabled()
    await tab.field("Text to speak").fill('<break time="200ms"/>')
    await tab.press("Speak")
    await expect(tab.button("Save audio")).to_be_enabled()
    await tab.sees("#playing", "That text has nothing to say")


async def test_an_error_names_its_remote_once_and_goes_with_its_cause(site):
    await site.start()
    tab = await site.tab()
    await tab.sees("#state", "Ready")
    await site.remote.stop()
    await tab.press("Speak")
    await tab.sees("#speak-notice", "Speech is not available")
    await tab.sees("#activity", "Remote box is unavailable")
    assert str(site.service.pool).startswith("Remote box is unavailable: cannot connect")
    assert (await tab["#speak-notice"].text_content()).count("Remote box") == 1
    await site.remote.start()
    await expect(tab["#speak-notice"]).to_be_empty()


async def test_numbers_keys_and_remotes_are_saved_as_they_were_meant(site):
    await site.start()
    box = {"name": "box", "url": site.remote.uri}
    paid = {"name": "paid", "url": "http://127.0.0.1:1/v1", "api_key": "sk-old"}
    site.source.update({"remotes": [{"name": "old", "url": site.remote.uri}, paid, box]})
    tab = await site.tab("#settings")
    tab.expect_errors(400)
    await expect(tab[".remote"]).to_have_count(3)
    await tab.page.evaluate(UNFOLD)
    first, second = tab[".remote"].nth(0), tab[".remote"].nth(1)

    async def save():
        await tab.press("Save")
        await tab["#save-bar"].wait_for(state="hidden")
        await tab.page.evaluate(UNFOLD)
        return {remote.name: remote.api_key for remote in site.source.read().remotes}

    for typed in ("1.000", "1,000", "0x10"):
        await tab.field("Silence before a reply (ms)").fill(typed)
        await tab.press("Save")
        await tab.sees("#setting-lead_in_ms-problem", f"from 0 to 5000 (got '{typed}')")
    await tab.field("Silence before a reply (ms)").fill("1000")
    await expect(tab["#save-notice"]).to_be_empty()

    # Neither a double click nor a late second one reaches the next remote.
    await first.get_by_role("button", name="Remove").scroll_into_view_if_needed()
    place = await second.bounding_box()
    await first.get_by_role("button", name="Remove").dblclick()
    await expect(first).to_contain_text("removed when you save")
    assert await second.bounding_box() == place
    await second.get_by_label("Address").fill("nonsense")
    await tab.press("Save")
    await expect(second.locator(".problem").first).to_have_text(re.compile("^Address must be tcp"))
    await second.get_by_label("Address").fill(paid["url"])
    assert await save() == {"paid": "sk-old", "box": None}
    assert site.service.settings.sound.lead_in_ms == 1000

    await first.get_by_label("API key").click()
    await tab.page.keyboard.insert_text("sk-new")
    assert (await save())["paid"] == "sk-new"
    await first.get_by_label("Remove the saved key").check()
    assert (await save())["paid"] is None


async def test_the_page_tells_how_to_set_a_token_and_that_removing_one_waits(site):
    await site.start()
    tab = await site.tab(url=f"{site.ingress.target}/#settings")
    tab.expect_errors(401, "net::ERR_")  # a new token ends the open connections
    await tab["summary:has-text('Network')"].click()
    await tab.sees("#setting-token-help", re.compile(r'add the line token: ".*settings\.yaml'))
    before = site.source.path.read_text()
    site.source.update({"token": TOKEN, "allow_clients": "127.0.0.1"})
    await site.reload()
    await tab["#token"].fill(TOKEN)
    await tab.field("Remember it on this device").check()
    await tab.press("Continue")
    await tab.sees("#state", "Ready")

    site.source.path.write_text(before)
    await site.reload()
    await tab.page.evaluate("sessionStorage.clear()")
    await tab.page.goto(f"{site.ingress.target}/?token=mistyped#settings")
    await tab.sees("#toast", "The token in the address is not this server's")
    await tab.sees("#settings-state", re.compile("A restart will.*Token, Wyoming clients allowed"))
    await tab.page.goto(f"{site.ingress.target}/?token={TOKEN}#status")
    await tab.sees("#state", "Ready")
    assert TOKEN in await tab.page.evaluate("JSON.stringify(localStorage)")
    await tab.press("Forget the token")
    assert TOKEN not in await tab.page.evaluate("JSON.stringify([localStorage, sessionStorage])")


# Holds the page's timers of a second or more, so that a test says how much time passes.
SLOW_CLOCK = """() => {
  const { setTimeout: set, clearTimeout: clear, fetch: get } = window, held = new Map();
  let [now, ids, asking] = [0, -1, 0];
  window.setTimeout = (run, ms) =>
    ms >= 1000 && ms < 5000 ? (held.set(--ids, [now + ms, run]), ids) : set(run, ms);
  window.clearTimeout = (id) => held.delete(id) || clear(id);
  window.fetch = async (url, options) => {
    if (url !== "api/text") return get(url, options);
    asking++;
    const answer = await get(url, options).then((response) => response.json());
    set(() => asking--);
    return { ok: true, json: async () => answer };
  };
  window.pass = async (ms) => {
    now += ms;
    for (const [id, [at, run]] of [...held]) if (at <= now && held.delete(id)) run();
    while (asking) await new Promise((resolve) => set(resolve, 5));
  };
}"""


async def test_typing_is_spoken_in_whole_sentences(site):
    await site.start()
    tab = await site.tab()
    await tab.sees("#speaking-as", "box, en-US")
    box, keyboard, said = tab.field("Text to speak"), tab.page.keyboard, []
    await box.fill("")
    await tab.field("Speak while I type").check()
    await box.focus()
    await tab.page.evaluate(SLOW_CLOCK)

    async def enter(*keys, then_ms=0):
        for key in keys:
            await keyboard.press(key)
            await tab.page.evaluate("pass(300)")  # 40 words a minute
        await tab.page.evaluate(f"pass({then_ms})")

    async def hears(sentence):
        said.append(f"{sentence} ")
        await until(lambda: len(site.ingress.sent("text")) >= len(said))
        assert [message["text"] for message in site.ingress.sent("text")] == said

    await enter(*"Dr. Lee has 21.", then_ms=2000)
    await enter(*"5 kg. ")
    await hears("Dr. Lee has 21.5 kg.")
    await until(lambda: site.remote.requests and site.remote.requests[0].ended)
    assert "Lee has twenty-one point five kilograms" in site.remote.requests[0].text

    await enter(*"Go hom", "Backspace", then_ms=5000)
    await enter(*"me!", then_ms=1500)
    await hears("Go home!")
    await enter(*["Backspace"] * 3, *"t!", then_ms=1500)
    await hears("Go hot!")
    await enter(*" No wa", "Escape", then_ms=5000)
    await enter(*"y", "Enter")
    await hears("No way")
    await enter(*"Bye", then_ms=5000)
    await hears("Bye")
    await enter("Enter", *"See x.con", *["Backspace"] * 3, then_ms=5000)
    await enter(*"com!", then_ms=1500)
    await hears("See x.com!")

    await enter("Control+Home", *"Do it. ")
    await hears("Do it.")
    await enter(*"It is 21. ", then_ms=1500)
    await hears("It is 21.")
    await enter(*"Old ", then_ms=5000)  # a correction
    await enter("Control+End", *" End. ")
    await hears("End.")


async def test_the_status_has_the_address_to_enter_and_no_speech_for_silence(site, monkeypatch):
    monkeypatch.setattr(status, "reachable_hosts", lambda _: ["192.0.2.5", "192.0.2.6"])
    await site.start()
    await spoken(site.service, "***")
    tab = await site.tab(url=f"{site.ingress.target}/#status")
    await tab.sees("[data-view=status] .steps", re.compile("host 192.0.2.5 and port 10345.*2.6"))
    await tab.sees("#replies", "Nothing to say")
    await expect(tab["#replies td"].nth(3)).to_have_text("–")
