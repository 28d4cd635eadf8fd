"""Loading the page costs more than using it, so each test goes through several things."""

import asyncio
import io
import re
import wave

import pytest
from playwright.async_api import expect

from tests.file_server import FileServer
from tests.page.tab import HOSTILE
from tests.support import set_limits, until
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.server.http.stream import microphone

pytestmark = pytest.mark.asyncio(loop_scope="session")

# The audio clock stands still until `release()`, so that a busy machine cannot cause a gap.
HOLD_AUDIO = """() => {
  const { start, stop } = AudioBufferSourceNode.prototype, { resume } = AudioContext.prototype;
  window.sources = new Map();
  AudioContext.prototype.resume = function () {
    window.release = () => ((AudioContext.prototype.resume = resume), this.resume());
    return this.suspend();
  };
  Object.assign(AudioBufferSourceNode.prototype, {
    start(at) { sources.set(this, [at * 24000, this.buffer.length]); start.call(this, at); },
    stop(at) { sources.delete(this); stop.call(this, at); },
  });
}"""
WAVE_HEIGHT = """(() => {
  const { width, height } = wave, copy = new OffscreenCanvas(width, height).getContext("2d");
  copy.drawImage(wave, 0, 0);
  return copy.getImageData(0, 0, width, height / 3).data.some(Boolean);
})()"""


async def test_a_text_is_scheduled_without_gaps_shown_and_saved(site):
    await site.start()
    tab = await site.tab(motion="no-preference")
    await tab.sees("#speaking-as", "box, en-US")
    await tab.page.evaluate(HOLD_AUDIO)
    await tab.field("Text to speak").fill("It is 21 °C. Bye.")
    await expect(tab["#reading td"]).to_have_text(
        ["It is 21 °C.", "It is twenty-one degrees Celsius.", "Bye.", "Bye."]
    )
    await tab.sees("#reading mark", "twenty-one degrees Celsius")

    await tab.page.keyboard.press("Control+Enter")
    with wave.open(io.BytesIO(await tab.download("Save audio"))) as file:
        samples = file.getnframes()
    scheduled = sorted(await tab.page.evaluate("[...sources.values()]"))
    ends = [at + length for at, length in scheduled]
    assert [at for at, _ in scheduled[1:]] == pytest.approx(ends[:-1], abs=0.01)
    assert sum(length for _, length in scheduled) == samples > 24_000
    await expect(tab["#buffer"]).to_have_text(re.compile(r"[1-9]\.\d s"))
    await expect(tab["#first-audio"]).to_have_text(re.compile(r"\d m?s"))
    await expect(tab["#made-at"]).to_have_text(re.compile(r"\d×"))
    assert not await tab.page.evaluate(WAVE_HEIGHT)
    await tab.page.evaluate("release()")
    await tab.until(WAVE_HEIGHT)
    await expect(tab["#wave"]).to_have_accessible_name(re.compile("Finished: .* of speech"))
    await tab.sees("#gaps", "ready to play")

    # Playback does not wait for the end of a reply that never ends.
    site.remote.hang_after_s = site.remote.spoken_s + 1
    await tab.page.evaluate("sources.clear()")
    await tab.field("Text to speak").fill("This sentence is never spoken to its very end.")
    await tab.press("Speak")
    await tab.until("sources.size > 0")
    await tab.press("Stop")
    await tab.sees("#playing", "Stopped")
    await until(lambda: not site.service.replies)


@pytest.mark.slow
async def test_voices_are_previewed_tuned_and_made_the_default(site):
    await site.start()
    site.remote.voices[HOSTILE] = ["en_US"]
    await site.service.pool.states[0].engine.load()
    tab = await site.tab()
    await expect(tab["#voices summary strong"]).to_have_text(["English", "German"])
    await tab.sees("#welcome", "port 10345")
    await tab.sees("#voices", "onerror")
    await tab.field("Text to speak").fill(f"Say `{HOSTILE}` now.")
    await tab.sees("#reading", "onerror")
    await tab.audit()

    await tab["#voices summary"].last.click()
    await tab.page.get_by_role("button", name="Preview dora").click()
    await until(lambda: site.remote.requests and site.remote.requests[0].ended)
    assert (site.remote.requests[0].voice, site.remote.requests[0].text[:5]) == ("dora", "Hallo")

    await tab.page.get_by_role("radio", name="dora").check()
    await tab.field("Text to speak").fill("3 km.")
    await tab.sees("#reading", "Kilometer")
    await tab.sees("#tune-cfg-value", "automatic")
    assert await tab.field("Guidance (cfg)").input_value() == "3"  # for a German voice
    for label, value in (("Speed", "1.5"), ("Guidance (cfg)", "2.5"), ("Steps", "8")):
        await tab.field(label).fill(value)
    await tab.press("Speak")
    await tab.sees("#playing", "Finished")
    asked = [message for message in site.ingress.sent("init") if "voice" in message][-1]
    assert [asked[name] for name in ("voice", "speed", "cfg", "steps")] == ["dora", 1.5, 2.5, 8]

    await tab.press("Make this the default")
    await tab.sees("#toast", "Saved")
    settings = site.service.settings
    assert (settings.voice, settings.sound.speed, settings.steps) == ("dora", 1.5, 8)
    await tab.press("Hide")
    await tab.page.reload()
    await expect(tab.field("Text to speak")).to_have_value("3 km.")
    await expect(tab["#welcome"]).to_be_hidden()


@pytest.mark.slow
async def test_typing_is_spoken_and_talking_stops_it(site, monkeypatch):
    heard, talking = asyncio.Event(), asyncio.Event()

    async def hears_speech(self, pcm):  # the fake microphone only beeps
        heard.set()
        return talking.is_set()

    def typed():
        return "".join(message["text"] for message in site.ingress.sent("text"))

    monkeypatch.setattr(microphone.Microphone, "hears_speech", hears_speech)
    await site.start()
    tab = await site.tab()
    box, keyboard = tab.field("Text to speak"), tab.page.keyboard
    await box.fill("Old. ")
    await tab.field("Speak while I type").check()
    await box.press_sequentially("Hi there. ")
    await until(lambda: typed() == "Hi there. " and site.remote.requests)
    await keyboard.press("Home")
    await keyboard.type("Not this ")
    await keyboard.press("End")
    await keyboard.type("You.")
    await until(lambda: typed() == "Hi there. You. ")
    await box.fill("Anew. ")
    await until(lambda: typed() == "Hi there. You. Anew. ")
    await tab.field("Speak while I type").uncheck()

    await tab.field("Stop when I talk").check()
    await until(heard.is_set)
    site.remote.hang_after_s = site.remote.spoken_s + 30
    await box.fill("This goes on and on. " * 100)
    await tab.press("Speak")
    await tab.sees("#playing", "Speaking as box-default")
    talking.set()
    await tab.sees("#playing", "Stopped, because you spoke")

    await tab.field("Stop when I talk").uncheck()
    await tab.page.evaluate(
        "() => { navigator.mediaDevices.getUserMedia = () => Promise.reject(Error('denied')) }"
    )
    await tab.field("Stop when I talk").click()
    await tab.sees("#speak-notice", "The microphone is not available")
    await expect(tab.field("Stop when I talk")).not_to_be_checked()


@pytest.mark.slow
async def test_a_first_visit_shows_the_download_and_then_the_model(site, tiny_copy):
    with (tiny_copy / "tokenizer.json").open("a") as file:
        file.write(" " * 4_000_000)  # progress is told in megabytes
    async with FileServer() as hub:
        catalogue = Catalogue(site.folder, None, hub.publish_model(tiny_copy))
        hub.gate.clear()
        await site.start(catalogue, engine="vibevoice,box", precision="float32", threads=1)
        tab = await site.tab()
        await tab.sees("#activity", "VibeVoice is downloading")
        await tab.sees("#activity", "speaks until it is ready")
        await expect(tab["#activity progress"]).to_have_accessible_name("Download of VibeVoice")
        await expect(tab["#activity progress"]).to_have_attribute("value", re.compile(r"^0"))
        await tab.sees("#state", "Downloading")
        await tab.sees("#voices details:has-text('German')", "Experimental")
        await tab.sees("#voices", "downloads on first use")
        await tab.field("Text to speak").fill("Hi.")
        await tab.press("Speak")
        await tab.sees("#speak-notice", "Another voice stood in")
        await tab.audit()
        await tab.go("Status")
        await tab.sees("#who-speaks", re.compile("on another server.*VibeVoice is downloading"))

        hub.gate.set()
        await tab.sees(
            "#who-speaks", "VibeVoice speaks, on this machine's processor (cpu, float32)"
        )
        await expect(tab["#activity"]).to_be_empty()

        ada = site.folder / "models" / "vibevoice" / "voices" / "en-Ada_woman.pt"
        ada.unlink(missing_ok=True)
        hub.gate.clear()
        set_limits(site.service, download_wait_s=0.01)
        reports = []
        site.service.on_report.append(reports.append)
        await tab.go("Speak")
        await tab.page.get_by_role("button", name="Preview Ada").click()
        await until(lambda: reports)
        assert reports[0].outcome == "unavailable"
        hub.gate.set()
        await until(lambda: len(reports) > 1 and reports[-1].outcome == "done")
        await expect(tab["#voices-notice"]).to_be_empty()


async def test_the_word_that_is_being_spoken_is_marked_in_the_text(site):
    await site.start()
    tab = await site.tab()
    await tab.sees("#speaking-as", "box, en-US")
    await tab.page.evaluate("""() => {
      const copy = document.querySelector(".highlight");
      window.marked = [];
      new MutationObserver((changes) => marked.push(...changes.flatMap(({ addedNodes }) =>
        [...addedNodes].filter((node) => node.localName === "mark").map((node) => node.textContent),
      ))).observe(copy, { childList: true });
    }""")
    await tab.field("Text to speak").fill("😀 **Hi**, it is 2 °C.")
    await tab.press("Speak")
    await tab.sees("#playing", "Finished")
    assert [*dict.fromkeys(await tab.page.evaluate("marked"))] == ["Hi", "it", "is", "2", "°C"]
    await expect(tab[".highlight"]).to_be_hidden()
