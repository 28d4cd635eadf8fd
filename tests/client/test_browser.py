"""Starting a browser takes seconds, so each test goes through several things."""

import asyncio
import io
import json
import math
import random
import re
import wave
from pathlib import Path

import numpy as np
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.client.proxy import Proxy
from tests.support import until
from wyoming_vibevoice.client import Client
from wyoming_vibevoice.server.http.stream import microphone
from wyoming_vibevoice.server.limits import ServerLimits

HERE = Path(__file__).parent
DOCS = HERE.parents[1] / "docs" / "api.md"
TEXT = "The door is locked."
LONG = "This goes on and on. " * 30
OPEN = """async (url) => {
  window.Speech = (await import(url)).Speech;
  window.speech = new Speech({ seed: 1 });
  window.next = (target, type) =>
    new Promise((resolve) => target.addEventListener(type, resolve, { once: true }));
  window.outcome = (reply) => reply.finished.then((done) => done.interrupted, (e) => e.code);
}"""


async def open_page(page, url):
    await page.goto(f"{url}/health")  # any page with the server's content security policy
    await page.evaluate(OPEN, f"{url}/static/speech.js")


async def run(page, code):
    async with asyncio.timeout(60):
        texts = f"const [TEXT, LONG] = {json.dumps([TEXT, LONG])};"
        return await page.evaluate(f"async () => {{ {texts} {code} }}")


async def expected(url, text=TEXT, **options):
    async with Client(url, seed=1, **options) as client:
        return np.frombuffer(await client.speak(text).read(), "<i2").tolist()


async def test_the_player_is_exact_and_never_clicks(api, page):
    await page.goto(f"{api.url}/health")

    async def render(steps, seconds, pcm, rate=8000):
        given = {"steps": steps, "seconds": seconds, "rate": rate, "pcm": pcm}
        made = await page.evaluate(
            (HERE / "player.js").read_text(), given | {"url": f"{api.url}/static/speech-player.js"}
        )
        return np.array(json.loads(made["samples"])) * 32768, made

    # Noise shows a slip of one sample. The chunks are odd, some shorter than a fade.
    chance = random.Random(1)
    for rate in (24_000, 22_050):
        sizes = [2400, *(chance.choice([1, 77, 961, 1603]) for _ in range(24))]
        noise = [chance.randint(1, 9999) for _ in range(sum(sizes))]
        heard, made = await render([(n / 100, s) for n, s in enumerate(sizes)], 1.2, noise, rate)
        begin, fade = np.flatnonzero(heard)[0] - 1, round(0.005 * rate)
        heard = heard[begin : begin + len(noise)]
        np.testing.assert_allclose(heard[fade:-fade], noise[fade:-fade], atol=0.1)
        assert made["underruns"] == 0

    # A constant level shows any step. The second chunk comes as the first fades out.
    level = [10_000] * 48_000
    steps = [(0, 800), (0.16, 800), (0.8, 800), (0.8, "rest"), (0.8, "mark"), (1.5, 8000)]
    steps += [(1.5, "mark"), (2, "stop"), (2.2, 400)]
    heard, made = await render(steps, 3, level)
    assert np.abs(np.diff(heard)).max() <= 10_000 / 30
    assert np.count_nonzero(np.diff(heard > 5000)) == 2 * 5
    assert heard[round(2.04 * 8000) : round(2.2 * 8000)].max() < 10
    assert made["underruns"] == 2
    assert [mark > 1 for mark in made["marks"]] == [True]
    first, second, third, after_rest, *_ = made["delays"]
    assert first < second < third > after_rest

    # More than is scheduled at once.
    steps = [*[(0, 4000)] * 12, *((n / 2, "rest") for n in range(1, 10))]
    heard, made = await render(steps, 6.5, level)
    assert np.count_nonzero(np.diff(heard > 5000)) == 2
    assert np.count_nonzero(heard) == 48_000 - 2


async def test_it_speaks_back_to_back_under_a_prefix(proxy, page):
    await open_page(page, proxy.url)
    got = await run(
        page,
        """
        const sources = [], { start, stop } = AudioBufferSourceNode.prototype;
        Object.assign(AudioBufferSourceNode.prototype, {
          start(at) { sources.push(Object.assign(this, { at })); start.call(this, at); },
          stop(at) { this.replaced = true; stop.call(this, at); },
        });
        // Held until all has come, so that a busy machine cannot cause a gap.
        const reply = speech.begin({ keep: true, lead_ms: null }), { context } = speech.analyser;
        await context.suspend();
        const events = [];
        for (const type of ["started", "sentence", "done"])
          reply.addEventListener(type, () => events.push(type));
        for (const word of TEXT.split(/(?= )/)) reply.write(word);
        reply.end();
        await next(reply, "done");
        const bufferedS = speech.bufferedS, wave = new Float32Array(2048);
        context.resume();
        let peak = 0;
        const watch = setInterval(() => {
          speech.analyser.getFloatTimeDomainData(wave);
          peak = Math.max(peak, ...wave);
        }, 20);
        const done = await reply.finished;
        clearInterval(watch);
        return {
          done, events, bufferedS, peak, left: speech.bufferedS, first: reply.firstAudioMs,
          pcm: [...reply.pcm()], wav: [...new Uint8Array(await reply.wav().arrayBuffer())],
          played: sources.filter((s) => !s.replaced).map((s) => [s.at * 24000, s.buffer.length]),
        };
        """,
    )
    assert got["pcm"] == await expected(proxy.url)
    starts, lengths = np.array(got["played"]).T
    np.testing.assert_allclose(starts, round(starts[0]) + np.cumsum(lengths) - lengths, atol=1e-6)
    assert lengths.sum() == len(got["pcm"])
    assert (got["done"]["interrupted"], {*got["events"]}) == (None, {"started", "sentence", "done"})
    assert got["bufferedS"] >= len(got["pcm"]) / 24_000 > got["left"]
    assert got["peak"] > 0.01
    assert got["first"] > 0
    with wave.open(io.BytesIO(bytes(got["wav"]))) as file:
        assert (file.getframerate(), file.getnchannels()) == (24_000, 1)
        assert np.frombuffer(file.readframes(1 << 30), "<i2").tolist() == got["pcm"]

    got = await run(
        page,
        """
        const warnings = [];
        speech.addEventListener("warning", ({ detail }) => warnings.push(detail.code));
        const bad = outcome(speech.speak(TEXT, { steps: 0 }));
        const one = speech.begin({ voice: "nobody" });
        one.write("One moment");
        one.flush();
        await next(one, "spoken");
        speech.update({ cfg: 99 });
        speech.update({ cfg: 3 });
        const waiting = speech.speak(LONG);
        await next(waiting, "started");
        await new Promise((resolve) => setTimeout(resolve, 300));
        const bufferedS = speech.bufferedS;
        speech.interrupt();
        const left = speech.bufferedS, last = speech.speak(TEXT, { keep: true, lead_ms: null });
        await next(last, "done");
        speech.close();
        const outcomes = await Promise.all([bad, outcome(waiting), outcome(last)]);
        return { warnings, bufferedS, left, outcomes, pcm: [...last.pcm()], state: speech.state };
        """,
    )
    assert got["outcomes"] == ["bad-request", "client", "client"]
    assert got["warnings"] == ["bad-voice", "bad-request"]
    assert (got["left"], got["state"]) == (0, "closed")
    assert got["bufferedS"] < 10  # of over a minute
    assert got["pcm"] == await expected(proxy.url, cfg=3)
    assert proxy.count("numbered=") == 3  # one of the page's, and two for comparing


async def test_it_resumes_and_reconnects(proxy, restart, page, service, start_api):
    await open_page(page, proxy.url)
    wanted = await expected(proxy.url)
    chance = random.Random(1)
    proxy.budgets = lambda: (math.inf, chance.randint(100, len(wanted) // 2))
    proxy.cut()
    speak = """
        const reply = speech.speak(TEXT, { keep: true, lead_ms: null, chunk_ms: 20 });
        await Promise.race([next(reply, "done"), reply.finished]);
        speech.interrupt();
        return [...reply.pcm()];
    """
    assert await run(page, speak) == wanted
    assert proxy.count("resume=") > 3

    proxy.budgets = lambda: (math.inf, math.inf)
    proxy.cut()
    await run(page, "await next(window.reply = speech.speak(LONG), 'started'); outcome(reply);")
    await restart()
    assert await run(page, "return outcome(reply)") == "unavailable"
    assert await run(page, speak) == wanted

    # Another server, which has never heard of the session, and has no room for a numbered one.
    proxy.target = (await start_api(service, ServerLimits(max_numbered=0))).url
    proxy.cut()
    assert await run(page, speak) == wanted

    proxy.budgets = lambda: (0, 0)
    proxy.cut()
    assert await run(page, "return outcome(speech.speak(TEXT))") == "unreachable"
    assert await run(page, "return speech.state") == "reconnecting"
    proxy.budgets = lambda: (math.inf, math.inf)
    await run(page, "while (speech.state !== 'ready') await next(speech, 'state');")


async def test_the_microphone_barges_in_and_a_token_is_needed(
    service, start_api, page, monkeypatch
):
    heard, speaking = [], asyncio.Event()

    async def hears_speech(self, pcm):  # the fake microphone only beeps
        heard.append(np.abs(np.frombuffer(pcm, "<i2").astype(int)).max())
        return speaking.is_set()

    monkeypatch.setattr(microphone.Microphone, "hears_speech", hears_speech)
    api = await start_api(service, token="open-sesame-open-sesame")
    async with Proxy(api.url) as proxy:
        await open_page(page, proxy.url)
        assert await run(page, "return outcome(speech.speak(TEXT))") == "unauthorized"
        await run(
            page,
            """
            speech.close();
            window.speech = new Speech({ token: "open-sesame-open-sesame" });
            await speech.listen();
            window.barged = next(speech, "barge-in");
            await next((window.reply = speech.speak(LONG)), "started");
            """,
        )
        await until(lambda: any(heard))
        speaking.set()
        assert await run(page, "await barged; return outcome(reply)") == "barge-in"
        assert await run(page, "speech.stopListening(); return speech.listening") is False
        await until(lambda: not service.replies)


@pytest.mark.slow
async def test_the_example_runs_on_another_origin(service, start_api, page):
    (example,) = re.findall(r"```js\n(.*?)```", DOCS.read_text(), re.DOTALL)

    async def index(_):
        script = example.replace("http://127.0.0.1:7860", api.url)
        html = f'<button>Speak</button><script type="module">{script}</script>'
        return web.Response(text=html, content_type="text/html")

    async with RawTestServer(index, host="127.0.0.1") as site:
        origin = f"http://127.0.0.1:{site.port}"
        api = await start_api(service, allow_origins=[origin])
        await page.goto(origin)
        async with page.expect_console_message(lambda said: "first audio after" in said.text):
            await page.click("button")
    assert not page.console_errors
