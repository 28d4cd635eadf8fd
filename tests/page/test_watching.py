"""The status, each failure, the token, and the frame."""

import asyncio
import json
import re

import pytest
from playwright.async_api import expect

from tests.page.tab import HOSTILE
from tests.support import set_limits, spoken, until
from wyoming_vibevoice import machine
from wyoming_vibevoice.errors import RemoteError

pytestmark = pytest.mark.asyncio(loop_scope="session")

TOKEN = "open-sesame-open-sesame"
REFUSED_SOCKET = "WebSocket connection"


@pytest.fixture(autouse=True)
def quick_status(site):
    set_limits(site, status_every_s=0.5)


async def test_a_processor_without_avx2_is_named_with_its_remedy(site, monkeypatch):
    monkeypatch.setattr(machine.platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(machine, "cpu_flags", lambda: {"sse2", "hypervisor"})
    await site.start()
    tab = await site.tab("#status")
    await tab.sees("#verdict", re.compile("has no AVX2.*In Proxmox, set the type .* to host"))


async def test_the_status_is_live_and_has_text_only_when_asked(site):
    await site.start()
    tab = await site.tab("#status")
    await tab.sees("#who-speaks", "on another server. It is the first choice.")
    await until(lambda: "/api/status/events" in site.ingress.requests)
    await tab.page.evaluate("""() => {
      window.chatter = [];
      for (const region of document.querySelectorAll("[role=status], [role=alert]"))
        new MutationObserver(() => chatter.push(region.textContent))
          .observe(region, { childList: true, subtree: true });
    }""")
    await spoken(site.service, "A secret.", door="wyoming")
    await tab.sees("#replies", "box-default (box)")
    await expect(tab["#first-audio-plot rect"]).to_have_count(1)
    await tab.sees("#first-audio-plot figcaption", "over 1 reply")
    await tab.sees("#load-plot figcaption", re.compile("[1-9] at most"))
    await tab.sees("[data-view=status] [data-connect]", "Connected")
    assert "A secret" not in await tab["main"].text_content()

    rtf = site.service.pool.states[0].rtf
    for factor, words in ((0.1, "It keeps up"), (3, "too slow.*What would help.*faster remote")):
        rtf.record(1, 1000 * factor, 1000, 0)
        await tab.sees("#verdict", re.compile(words))
    assert set(await tab.page.evaluate("chatter")) - {"Ready"} == {"Slow"}

    await tab.go("Settings")
    await tab["summary:has-text('privacy')"].click()
    await tab.field("Show the text of replies").check()
    await tab.press("Save")
    await tab["#save-bar"].wait_for(state="hidden")
    await tab.go("Status")
    await spoken(site.service, f"A secret `{HOSTILE}`.")
    await tab.sees("#replies", HOSTILE)
    await tab.audit()
    report = await tab.download("Download diagnostics")
    assert json.loads(report)["status"]["replies"] and b"A secret" not in report


@pytest.mark.slow
async def test_failures_say_what_to_do_and_edits_outlast_them(site):
    await site.start(max_concurrent=1, max_queue=0)
    set_limits(site.context, max_watchers=0)  # so the page has to poll
    tab = await site.tab()
    tab.expect_errors(401, 409, 429, 502, 503, REFUSED_SOCKET)
    await tab.field("Text to speak").fill("Hi.")

    site.remote.hang_after_s = 0
    other = asyncio.create_task(spoken(site.service, "Someone else."))
    await until(lambda: site.remote.requests)
    await tab.press("Speak")
    await tab.sees("#speak-notice", re.compile(r"The server is busy.*Try again in \d+ second"))
    site.remote.hang_after_s = None
    await other
    site.remote.error, site.remote.error_after_s = HOSTILE, 0
    await tab.press("Speak")
    await tab.sees("#speak-notice", "onerror")
    site.remote.error_after_s = None
    set_limits(site.context, max_watchers=16)

    await tab.go("Settings")
    await tab.field("Speed").fill("1.5")
    await site.stop_http()
    await tab.sees("#offline", re.compile("cannot be reached.*reconnects by itself"))
    await tab.press("Save")
    await tab.sees("#save-notice", "cannot be reached")
    await tab.audit()
    await tab.press("Try now")
    site.ingress.refusal = 401
    await tab.sees("#offline", "Your session has ended")
    site.ingress.refusal = None
    await site.start_http()
    await expect(tab["#offline"]).to_be_empty()
    await expect(tab["#save-notice"]).to_be_empty()
    await tab.press("Save")
    await tab["#save-bar"].wait_for(state="hidden")
    assert site.service.settings.sound.speed == 1.5
    await tab.go("Speak")
    await tab.press("Speak")
    await tab.sees("#playing", "Finished")

    await site.remote.stop()
    await tab.field("Text to speak").fill("Anyone there?")
    await tab.press("Speak")
    await tab.sees("#activity", re.compile("is unavailable.*Nothing else can speak"))
    await tab["#activity a"].click()
    await tab.sees("#verdict", "Check that server")


async def test_a_remote_that_cannot_speak_and_one_that_is_left_out_are_shown_so(site):
    await site.start()
    remotes = [{"name": name, "url": site.remote.uri} for name in ("box", "spare")]
    site.source.update({"remotes": remotes})
    await site.service.configure(site.source.read())
    tab = await site.tab("#status")
    await tab.sees("#engines", re.compile("spare.*Unused.*leaves it out"))
    site.remote.fault, site.remote.error = "error", HOSTILE
    with pytest.raises(RemoteError):
        await spoken(site.service, "Hello there.")
    await tab.sees("#verdict", re.compile("cannot speak.*Remote box is unavailable.*onerror"))
    await tab.sees("#state", "Cannot speak")
    site.remote.fault = None
    await tab.sees("#who-speaks", "Remote box speaks")


async def test_the_token_is_asked_for_and_stays_out_of_the_address(site):
    await site.start(token=TOKEN)
    tab = await site.tab()
    tab.expect_errors(401)
    await expect(tab.field("Token")).to_be_focused()
    for wrong in ("wrong", "鍵"):
        await tab.field("Token").fill(wrong)
        await tab.press("Continue")
        await tab.sees("#token-error", "not this server's token")
    await tab.audit()
    await tab.field("Token").fill(TOKEN)
    await tab.page.keyboard.press("Enter")
    await tab.field("Text to speak").fill("Hi.")
    await tab.press("Speak")
    await tab.sees("#playing", "Finished")
    assert tab.page.url == site.ingress.url
    assert TOKEN not in await tab.page.evaluate("JSON.stringify(localStorage)")
    assert {path[:7] for path in site.ingress.requests if TOKEN in path} == {"/stream"}

    await tab.go("Status")
    assert TOKEN.encode() not in await tab.download("Download diagnostics")
    await tab.press("Forget the token")
    await expect(tab.field("Token")).to_be_focused()
    await tab.page.goto(f"{site.ingress.url}?token={TOKEN}#status")
    await tab.sees("#state", re.compile("Ready|Slow"))
    assert tab.page.url == f"{site.ingress.url}#status"


async def test_only_its_own_origin_frames_it_and_lends_it_a_theme(site):
    await site.start()
    tab = await site.tab(url=site.ingress.origin)
    framed = tab.page.frame_locator("iframe")
    await expect(framed.locator("#state")).to_have_text("Ready")
    await expect(framed.locator("html")).to_have_attribute("data-theme", "light")
    await tab.page.evaluate("""() => {
      document.documentElement.style.setProperty("--primary-text-color", "#eee");
      document.documentElement.style.setProperty("--primary-background-color", "rgb(1, 2, 30)");
    }""")
    await expect(framed.locator("html")).to_have_attribute("data-theme", "dark")
    await expect(framed.locator("body")).to_have_css("background-color", "rgb(1, 2, 30)")

    assert (await tab.page.request.get(f"{site.ingress.url}static/index.html")).status == 404
    tab.expect_errors("frame-ancestors", "Trusted", "policy: require-trusted-types-for")
    with pytest.raises(Exception, match="TrustedHTML"):
        await framed.locator("body").evaluate("(body) => { body.innerHTML = '<b>' }")
    # The same server without the proxy is another origin.
    await tab["iframe"].evaluate("(frame, url) => { frame.src = url }", site.ingress.target)
    await until(lambda: any("frame-ancestors" in error for error in tab.errors))
