"""A real Home Assistant as the client of the add-on, and the user's two guides from end to end."""

import asyncio
import shlex
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import replace

import aiohttp
import numpy as np
import pytest

from tests.addon.running import read_yaml
from tests.audio.test_sounds import write_sound
from tests.home_assistant.driver import ENTITY, LISTENERS, Sound
from tests.manual import blocks, guide_block, recipe
from tests.peers import ROOT, free_port
from tests.remotes import SECONDS_PER_CHAR, tone
from tests.speech.test_pins import pitches
from tests.support import PIPER_VOICE, until
from wyoming_vibevoice.audio.chimes import TUNES, synthesise
from wyoming_vibevoice.server.home_assistant.api import SENSOR
from wyoming_vibevoice.server.home_assistant.link import HomeAssistantLink, LinkLimits
from wyoming_vibevoice.server.wyoming.listener import WyomingServer
from wyoming_vibevoice.settings import Address
from wyoming_vibevoice.speech.pool.limits import Backoff, PoolLimits

# A first run may have to wait for Home Assistant to be installed.
pytestmark = pytest.mark.timeout(600)

SENTENCES = ["The front door is locked.", "The lights are off."]
TEXT = " ".join(SENTENCES)
SPOKEN_ONCE = pytest.approx(SECONDS_PER_CHAR * len("".join(SENTENCES)), abs=0.15)


@pytest.fixture
async def box(home, fake, start_addon):
    """The only engine of an add-on that was added by hand. It says a tone for each sentence."""
    box = await fake()
    addon = await start_addon("engine: gpu\ncache: off", gpu_server=box.uri)
    await addon.logs("gpu is ready")
    assert await home.do("add", host="127.0.0.1", port=addon.places.wyoming_port) == [ENTITY]
    box.addon = addon
    return box


async def test_a_whole_message_is_spoken_once_in_each_listeners_format(home, box):
    described = await home.do("describe", entity=ENTITY)
    assert described["streaming"] and described["voices"]["en-US"] == ["fake"]
    for listener, (container, rate) in LISTENERS.items():
        sound = await home.hear(TEXT, listener)
        assert (sound.container, sound.rate) == (container, rate or 24_000)
        assert sound.loud_s == SPOKEN_ONCE, listener
    assert " ".join(request.text.strip() for request in box.requests) == " ".join([TEXT] * 5)


async def test_a_voice_pe_hears_a_streamed_message_once_and_before_it_ends(home, box):
    url = await home.offer(None, "voice-pe")
    await home.do("write", pieces=["The fro", "nt **door** is", " locked.", " The "])
    async with aiohttp.request("GET", url, raise_for_status=True) as response:
        early = await response.content.readexactly(12_000)  # well past FLAC's header and padding
        await home.do("write", pieces=["lights are", " off.", None])
        sound = Sound.decode(early + await response.content.read())
    assert (sound.container, sound.rate, sound.loud_s) == ("flac", 48_000, SPOKEN_ONCE)
    assert " ".join(request.text.strip() for request in box.requests) == TEXT
    assert await home.do("errors") == []


async def test_tts_speak_plays_a_chime_and_then_the_speech(home, box):
    chimed, leak = recipe("An announcement with a chime")
    assert chimed == guide_block("Make an announcement")
    action = read_yaml(chimed)
    heard = await home.announce(action)
    [words] = [request.text.strip() for request in box.requests]
    chime = synthesise(TUNES["chime"])
    start = np.argmax(abs(heard.samples) > 0.01)  # the MP3 encoder puts silence in front
    match = np.correlate(heard.samples[: start + len(chime) + 100], chime[100:])
    played, speech = np.split(heard.samples[match.argmax() :], [len(chime) - 100])
    assert words == "Dinner is ready." and np.corrcoef(played, chime[100:])[0, 1] > 0.98
    assert pitches(speech) == [400]

    write_sound(box.addon.places.voices / "sounds" / "Front door.wav", tone(0.6, hertz=800))
    action["data"]["message"] = f'<audio src="front door"/>{TEXT}'
    assert pitches((await home.announce(action)).samples) == [800, 400]

    action["data"] |= read_yaml(leak)
    await home.announce(action)
    said = [request.text.strip() for request in box.requests[-2:]]
    assert said == ["The washing machine is leaking.", "Turn off the water now."]


async def test_a_voice_pe_hears_a_leading_sound_before_any_speech_is_made(home, box):
    box.delay_s, spoken_s = 600, box.spoken_s
    url = await home.offer(f'<audio src="chime"/>{TEXT}', "voice-pe")
    async with aiohttp.request("GET", url, raise_for_status=True) as response:
        await response.content.readexactly(20_000)  # well past FLAC's header and padding
    assert box.spoken_s == spoken_s


async def test_an_action_that_was_written_for_the_piper_add_on_is_taken(home, box):
    await home.announce(read_yaml(guide_block("Coming from the Piper add-on")))
    assert [request.text.strip() for request in box.requests] == ["The washing is done."]


async def test_a_reply_that_fails_midway_is_not_cached(home, box):
    box.hang_after_s = box.drop_after_s = box.spoken_s + 1.5
    async with aiohttp.request("GET", await home.offer(TEXT)) as response:
        await response.content.readexactly(24_000)  # half a second has been heard
        box.hang_after_s = None
        with suppress(aiohttp.ClientError):
            await response.read()
    assert await home.do("errors") and await home.do("cached") == 0

    box.drop_after_s = None
    assert (await home.hear(TEXT)).loud_s == SPOKEN_ONCE
    assert await home.do("cached") == 1


async def test_a_night_preset_is_in_the_picker_and_is_slower_and_quieter(home, fake, start):
    box = await fake(voices={"en-Emma_woman": ["en_US"]})
    presets, action, by_the_hour = map(read_yaml, recipe("A quiet voice for the night"))
    service = await start(box, **presets)

    async def at(hour):
        action["data"]["options"]["voice"] = by_the_hour["voice"].replace("now().hour", str(hour))
        return (await home.announce(action)).samples

    async with WyomingServer(service, Address("127.0.0.1", 0)) as server:
        await home.do("add", host="127.0.0.1", port=server.address.port)
        assert "Emma, night" in (await home.do("describe", entity=ENTITY))["voices"]["en-US"]
        night = (await home.announce(action)).samples
        day = await at(12)
        assert np.array_equal(await at(23), night)
    assert len(night) / len(day) == pytest.approx(1 / 0.9, rel=0.03)
    assert 20 * np.log10(night.std() / day.std()) == pytest.approx(-12, abs=0.7)


async def test_a_message_without_a_voice_is_read_in_its_language_and_the_homes_region(
    home, fake, start_addon
):
    box = await fake(voices={"amy": ["en_US"], "anna": ["de_DE"]})
    addon = await start_addon("engine: gpu\nvoice: amy", gpu_server=box.uri)
    await addon.logs("gpu is ready")
    await home.do("add", host="127.0.0.1", port=addon.places.wyoming_port)

    async def said(message, language):
        data = {"media_player_entity_id": "media_player.kitchen", "message": message}
        data["language"] = language
        await home.announce({"action": "tts.speak", "target": {"entity_id": ENTITY}, "data": data})
        return box.requests[-1].voice, box.requests[-1].text.strip()

    german = "Die Waschmaschine ist seit {} Minuten fertig."
    assert await said(german.format(5), "de-AT") == ("anna", german.format("fünf"))
    voice, words = await said("It is due on 04/03/2027.", "en-GB")  # the Supervisor's home is in GB
    assert voice == "amy" and "March" in words

    await home.announce(read_yaml(*recipe("Two languages")))
    assert [(request.voice, request.text.strip()) for request in box.requests[-2:]] == [
        ("amy", "Dinner is ready in five minutes."),
        ("anna", "Das Essen ist in fünf Minuten fertig."),
    ]


async def test_a_message_first_spoken_while_a_remote_is_frozen_gets_its_voice(home, fake, start):
    async def sensor_says(engine):
        async with asyncio.timeout(60):
            while True:
                if (sensor := await home.do("state", entity=SENSOR)) and sensor["state"] == engine:
                    return sensor
                await asyncio.sleep(0.02)

    async def pitch():
        return pitches((await home.announce(action)).samples)

    box, spare = await fake(voices={"amy": ["en_US"]}), await fake(hertz=800)
    url, token = await home.do("sign_in")
    await home.do("automate", automation=read_yaml(*recipe("A GPU box that sleeps")))
    soon = Backoff(0.05, 0.05)
    service = await start(
        *(box, spare),
        **{"home_assistant": url, "home_assistant_token": token, "fallback_after_s": 0.5},
        pool_limits=PoolLimits(remote_retry=soon, probe_retry=soon),
    )
    action = read_yaml(guide_block("Make an announcement"))
    action["data"] |= {"message": "The back door is still open.", "options": {"voice": "amy"}}
    async with (
        WyomingServer(service, Address("127.0.0.1", 0)) as server,
        HomeAssistantLink(service, LinkLimits(look_s=0.02, clear_s=0, settle_s=0.2)) as link,
    ):
        await home.do("add", host="127.0.0.1", port=server.address.port)
        await until(lambda: link.facts["cleared_at"])
        first_clearing = link.facts["cleared_at"]
        assert not (await sensor_says("r0"))["fallback"]

        box.frozen = True
        assert await pitch() == [800]
        assert (await sensor_says("r1"))["fallback"]
        assert await pitch() == [800] and len(spare.requests) == 1  # from Home Assistant's cache

        box.frozen = False
        await until(lambda: link.facts["cleared_at"] != first_clearing)
        await service.configure(replace(service.settings, fallback_after_s=60))
        assert await pitch() == [400]
        assert not (await sensor_says("r0"))["fallback"]
    await sensor_says("unavailable")
    assert (await home.do("state", entity="test.runs"))["state"] == "1"


async def test_the_page_and_its_socket_work_through_ingress(home, box, supervisor):
    base = await home.do("open_ingress", supervisor=supervisor.url)
    headers = {"Host": "homeassistant.local:8123", "Origin": "http://homeassistant.local:8123"}
    async with aiohttp.ClientSession(base, headers=headers, raise_for_status=True) as browser:
        assert "<title>" in await (await browser.get("./")).text()
        await browser.get("static/speech.js")
        revision = (await (await browser.get("api/settings")).json())["revision"]
        await browser.patch("api/settings", json={"revision": revision, "values": {"tail_ms": 5}})
        async with browser.ws_connect("stream", params={"text": "Hello."}) as socket:
            assert aiohttp.WSMsgType.BINARY in [message.type async for message in socket]


async def test_a_broken_socket_is_resumed_through_ingress(home, box, supervisor):
    base = await home.do("open_ingress", supervisor=supervisor.url)
    async with aiohttp.ClientSession(base) as browser:
        socket = await browser.ws_connect("stream", params={"numbered": "true"})
        ready = await socket.receive_json()
        await socket.close(code=4000)  # as the page gives one up
        await asyncio.sleep(0.2)  # for that to reach the add-on first
        query = {"resume": ready["session"], "after": ready["seq"]}
        async with browser.ws_connect("stream", params=query) as socket:
            assert (await socket.receive_json())["type"] == "resumed"


async def test_the_guide_to_the_add_on_alone(home, start_addon, supervisor, piper_data):
    """The hub cannot be reached, so it stays where a first start begins: with Piper."""
    supervisor.core.real = await home.do("sign_in")
    addon = await start_addon()
    await addon.logs("Cleared Home Assistant's cache")
    assert await home.do("discover", **supervisor.discoveries[0]) == [ENTITY]
    voices = (await home.do("describe", entity=ENTITY))["voices"]
    assert {"en-Carter_man", PIPER_VOICE} <= set(voices["en-US"]) and "ja" in voices
    await addon.logs("Piper speaks for now")
    assert (await home.hear("Good morning.", "voice-pe", "en-Carter_man")).loud_s > 0.3
    assert await home.do("cached") == 1
    assert (await home.do("state", entity=SENSOR))["friendly_name"] == "VibeVoice engine"
    [clearing] = blocks("docs/troubleshooting.md", "In Home Assistant", "yaml")
    await home.do("act", **read_yaml(clearing))
    assert await home.do("cached") == 0


@contextmanager
def gpu_box(folder, tiny, port):
    """The guide's commands. The clone borrows this checkout's script/run, to spare an install."""
    clone, enter, run = guide_block("With a GPU box", "sh").splitlines()
    local = [f"--uri=tcp://127.0.0.1:{port}", "--http=127.0.0.1:0", f"--data-dir={folder / 'box'}"]
    local += [f"--model={tiny}", "--precision=float32", "--threads=1", "--max-concurrent=1"]
    local += ["--no-pacing", "--no-render-ahead", "--fallback-after-s=60"]
    run = run.replace("HOME_ASSISTANT_ADDRESS", "127.0.0.1")
    script = f"""{clone.replace("REPOSITORY_URL", '"$0"')} && {enter} && test -x {run.split()[0]} &&
        exec "$0"/{run} {shlex.join(local)}"""
    with (folder / "box.log").open("wb") as log:
        box = subprocess.Popen(["sh", "-c", script, ROOT], cwd=folder, stderr=log)
    with box:
        try:
            yield box
        finally:
            box.kill()


async def test_the_guide_with_a_gpu_box(home, start_addon, supervisor, piper_data, tiny, tmp_path):
    async def engine_that_speaks(text):
        assert len((await home.hear(text, "voice-pe", "en-Ada_woman")).samples)
        return (await addon.json("/api/status"))["replies"][0]["engine"]

    port, log = free_port(), tmp_path / "box.log"
    options = guide_block("With a GPU box").replace("GPU_BOX_ADDRESS", f"127.0.0.1:{port}")
    with gpu_box(tmp_path, tiny, port) as box:
        await until(lambda: "VibeVoice is ready" in log.read_text() or box.poll() is not None)
        assert box.poll() is None, log.read_text()
        addon = await start_addon(**read_yaml(options))
        await addon.logs("gpu is ready")
        assert await home.do("discover", **supervisor.discoveries[0]) == [ENTITY]
        assert await engine_that_speaks("Hello.") == "gpu"
        box.kill()
        await asyncio.to_thread(box.wait)
    assert await engine_that_speaks("Goodbye.") == "piper"
    assert not (piper_data / "models" / "vibevoice").exists()
