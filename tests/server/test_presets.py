"""A preset is a voice at every front door."""

import re
from types import SimpleNamespace

import aiohttp
import numpy as np
import pytest

from tests.addon.running import read_yaml
from tests.peers import ROOT
from tests.remotes import FakeOpenAiServer
from tests.support import read_wav, spoken
from tests.wyoming_client import ask, audio_of
from wyoming_vibevoice.audio.recording import Recording
from wyoming_vibevoice.cli import main
from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.priority import Priority
from wyoming_vibevoice.server.wyoming.listener import WyomingServer
from wyoming_vibevoice.settings import Address, SettingsSource
from wyoming_vibevoice.settings.values import Preset

TEXT = "The back door is still open."
NIGHT = {"name": "Zoë, night", "voice": "zoe", "speed": 0.8, "volume_db": -12}
ALARM = {"name": "Alarm", "sound": "alert", "priority": "alert", "instructions": "Shout."}
VOICES = {"amy": ["en_US"], "zoe": ["de_DE"]}


@pytest.fixture
async def box(fake):
    return await fake(voices=VOICES, program="vibevoice", default="amy")


@pytest.fixture
async def service(box, start):
    return await start(box, presets=[NIGHT, ALARM])


def assert_like_night(heard, plain):
    assert len(heard) / len(plain) == pytest.approx(1 / 0.8, rel=0.05)
    assert 20 * np.log10(heard.std() / plain.std()) == pytest.approx(-12, abs=0.7)


async def test_each_door_lists_and_speaks_it(box, service, server, api):
    async def wyoming(voice):
        events = await ask(server.uri, "synthesize", "audio-stop", text=TEXT, voice={"name": voice})
        return audio_of(events)

    async def openai(voice):
        body = {"input": TEXT, "voice": voice, "response_format": "pcm"}
        async with api.http.post("/v1/audio/speech", json=body, raise_for_status=True) as answer:
            return np.frombuffer(await answer.read(), "<i2") / 32768

    async def websocket(voice):
        async with api.http.ws_connect("/stream", params={"text": TEXT, "voice": voice}) as socket:
            parts = [m.data async for m in socket if m.type is aiohttp.WSMsgType.BINARY]
        return np.frombuffer(b"".join(parts), "<i2") / 32768

    for door in (wyoming, openai, websocket):
        assert_like_night(await door("zoe\u0308,  NIGHT "), await door("zoe"))
    assert [request.voice for request in box.requests] == ["zoe"] * 6

    [info] = await ask(server.uri, "describe", "info")
    languages = {voice["name"]: voice["languages"] for voice in info.data["tts"][0]["voices"]}
    assert (languages[NIGHT["name"]], languages["Alarm"]) == (languages["zoe"], languages["amy"])
    listed = (await api.json("GET", "/api/voices"))["voices"]
    assert [voice["preset"] for voice in listed] == [None, None, NIGHT, ALARM]
    assert set((await api.json("GET", "/config"))["voices"]) == languages.keys()
    assert [v["id"] for v in (await api.json("GET", "/v1/audio/voices"))["voices"]] == [*languages]
    preview = await api.json("POST", "/api/text", {"text": "21", "voice": NIGHT["name"]})
    assert preview["sentences"][0]["spoken"].startswith("einundzwanzig")


async def test_its_sound_priority_and_instructions_yield_to_the_requests(start):
    async with FakeOpenAiServer() as box:
        service = await start(box, presets=[ALARM])
        service.on_report.append((reports := []).append)
        plain, alarm = await spoken(service, TEXT), await spoken(service, TEXT, "Alarm")
        await spoken(service, TEXT, "Alarm", priority=Priority.BACKGROUND, instructions="Whisper.")
    sound = service.sounds.get("alert")
    assert np.corrcoef(alarm[: len(sound)], sound)[0, 1] > 0.98
    assert len(alarm) >= len(sound) + len(plain)
    assert [r.priority.name for r in reports] == ["REPLY", "ALERT", "BACKGROUND"]
    assert [body.get("instructions") for body in box.requests] == [None, "Shout.", "Whisper."]
    assert not any(report.missed for report in reports)


async def test_a_change_of_speed_in_mid_reply_keeps_its_factor(box, service, api):
    plain, box.hang_after_s = await spoken(service, TEXT, "zoe"), 0
    async with api.http.ws_connect("/stream", params={"voice": NIGHT["name"]}) as socket:
        await socket.send_json({"action": "text", "text": TEXT})
        await socket.send_json({"action": "end"})
        await socket.send_json({"action": "update_speed", "value": 1.25})
        await socket.send_json({"action": "init"})  # answered after the update
        heard, readies = 0, 0
        async for message in socket:
            if message.type is aiohttp.WSMsgType.BINARY:
                heard += len(message.data) // 2
            elif (kind := message.json()["type"]) == "done":
                break
            elif kind == "ready" and (readies := readies + 1) == 2:
                box.hang_after_s = None
    assert heard == pytest.approx(len(plain), rel=0.05)


async def test_it_can_be_the_default_and_plays_its_voices_pins(box, service, start, start_api):
    plain = await spoken(service, TEXT, "zoe")
    service = await start(box, presets=[NIGHT], voice=NIGHT["name"])
    assert_like_night(await spoken(service, TEXT), plain)
    assert (await spoken(service, TEXT, "amy")).std() == pytest.approx(plain.std(), rel=0.1)
    api = await start_api(service)
    assert (await api.json("GET", "/config"))["default_voice"] == NIGHT["name"]

    book = await api.json("POST", "/api/phrases", {"text": TEXT, "voice": NIGHT["name"]})
    assert book["phrases"][0]["voice"] == "zoe"
    service.phrases.book.pin(TEXT, "zoe", Recording(plain.astype(np.float32), ()), None)
    box.requests.clear()
    pinned = await spoken(service, TEXT, "zoe", seed=None)
    assert_like_night(await spoken(service, TEXT, NIGHT["name"], seed=None), pinned)
    assert not box.requests


@pytest.mark.parametrize("door", ["wyoming", "openai"])
async def test_a_server_does_not_offer_or_get_its_remotes_presets(box, start, start_api, door):
    far = await start(box, presets=[NIGHT, ALARM], voice="Alarm")
    api = await start_api(far)
    async with WyomingServer(far, Address("127.0.0.1", 0)) as server:
        near = await start(server if door == "wyoming" else SimpleNamespace(uri=api.url))
        assert [voice.name for voice in await near.resolver.voices()] == ["amy", "zoe"]
        plain = await spoken(far, TEXT, "amy")
        assert len(await spoken(near, TEXT)) == pytest.approx(len(plain), rel=0.15)


async def test_a_preset_hides_its_namesake_from_clients_but_not_from_another_server(box, start):
    far = await start(box, presets=[NIGHT | {"name": "zoe"}])
    async with WyomingServer(far, Address("127.0.0.1", 0)) as server:
        near = await start(server)
        assert len(await spoken(near, TEXT, "zoe")) < 0.9 * len(await spoken(far, TEXT, "zoe"))
        assert [request.voice for request in box.requests] == ["zoe"] * 2


async def test_a_mistyped_name_is_logged_even_if_the_message_is_stored(box, service, caplog):
    service.phrases.book.pin(TEXT, "amy", Recording(await spoken(service, TEXT, "amy"), ()), None)
    await spoken(service, TEXT, "Alram", seed=None)
    assert len(box.requests) == 1 and "no voice 'Alram'; speaking with amy" in caplog.text


def test_the_commands_know_it(piper_data, tmp_path, capsys):
    flags = [f"--data-dir={piper_data}", "--engine=piper"]
    presets = '[{"name": "Quiet", "volume_db": -20}]'
    assert main(["settings", "set", "presets", presets, *flags]) == main(["voices", *flags]) == 0
    assert re.search(r"(?m)^Quiet +piper .*preset$", capsys.readouterr().out)
    assert main(["say", TEXT, "--voice=quiet", f"-o{tmp_path / 'quiet.wav'}", *flags]) == 0
    assert 0.005 < abs(read_wav(tmp_path / "quiet.wav")).max() < 0.11


def read(folder, text):
    (folder / "settings.yaml").write_text(text, "utf-8")
    return SettingsSource({"data_dir": str(folder)}).read().presets


def test_the_manuals_example_and_loosely_typed_entries_are_read(tmp_path):
    manual = (ROOT / "docs" / "voices-and-text.md").read_text("utf-8")
    example = re.search(r"(?s)```yaml\n(presets:.*?)```", manual)[1]
    assert [p.name for p in read(tmp_path, example)] == [
        entry["name"] for entry in read_yaml(example)["presets"]
    ]
    loose = 'presets:\n- name: " A  b "\n  voice:\n  speed: "1.5"\n  instructions: |\n   x\n   y\n'
    [preset] = read(tmp_path, loose)
    assert preset == Preset("A b", speed=1.5, instructions="x y")


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ("  Night:\n    speed: 1", "line 1: presets must be a list"),
        ("- voice: amy", "line 2: presets entry 1: name is missing"),
        ("- name: 7", "name must be text; put it in quotes"),
        ("- name: a\n- name: A", "line 3: presets entry 2: name is used twice"),
        ("- name: a\n  volume: -6", "line 3: .* did you mean volume_db"),
        ("- name: a\n  volume_db: -6 dB", "volume_db must be a number from -40 to 12"),
        ("- name: a\n  speed: .nan", "speed must be a number from 0.5 to 2"),
        ("- name: a\n  priority: [high]", "priority must be one of alert, reply, background"),
        ("- name: a\n  voice: b\n- name: b", "entry 1: voice must be a voice, not another preset"),
        (f"- name: {'a' * 65}", "name must be at most 64 characters"),
        ("".join(f"- name: n{n}\n" for n in range(65)), "presets must be at most 64"),
    ],
    ids=range(11),
)
def test_a_mistake_is_named(tmp_path, entries, message):
    with pytest.raises(SettingsError, match=message):
        read(tmp_path, f"presets:\n{entries}\n")
