"""The link against a mock, for what is slow to bring about in tests/home_assistant."""

import asyncio
import json
from contextlib import AsyncExitStack
from dataclasses import replace
from itertools import pairwise

import pytest

from tests.addon.running import supervisor
from tests.addon.supervisor import TOKEN
from tests.support import spoken, until
from wyoming_vibevoice.audio.recording import Recording
from wyoming_vibevoice.cli import main
from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.server.home_assistant.link import HomeAssistantLink, LinkLimits
from wyoming_vibevoice.settings import SettingsSource
from wyoming_vibevoice.settings.home_assistant import TOKEN_VARIABLE
from wyoming_vibevoice.settings.schema import check
from wyoming_vibevoice.speech.pool.limits import Backoff, PoolLimits

__all__ = ["supervisor"]

QUICK = LinkLimits(look_s=0.005, clear_s=0, settle_s=0, refresh_s=0, retry_s=0)
RETRYING = PoolLimits(remote_retry=Backoff(0.01, 0.01), probe_retry=Backoff(0.01, 0.01))


@pytest.fixture
async def home(supervisor, fake, start):
    """Home Assistant's API, with a server of ours that has a `box` and a `spare`."""
    home = supervisor.core
    home.box, home.spare = await fake(voices={"amy": ["en"]}), await fake(voices={"bob": ["en"]})
    link = {"home_assistant": f"{supervisor.url}/core", "home_assistant_token": TOKEN}
    home.service = await start(home.box, home.spare, pool_limits=RETRYING, **link)

    async def connect(**limits):
        """Anew, as after a restart."""
        await links.aclose()
        home.link = HomeAssistantLink(home.service, replace(QUICK, **limits))
        await links.enter_async_context(home.link)

    async def clears():
        """Since the last call, once the link has had time for them."""
        seen = home.calls.count("config")
        await until(lambda: home.calls.count("config") >= seen + 3)
        count, home.cleared_at = len(home.cleared_at), []
        return count

    home.connect, home.clears = connect, clears
    async with AsyncExitStack() as links:
        yield home


async def change(service, **values):
    await service.configure(replace(service.settings, **values))


async def test_the_cache_is_cleared_once_the_wanted_voice_is_back_even_after_a_restart(home):
    await home.connect()
    assert await home.clears() == 1  # nothing is known of what it held before
    await spoken(home.service, "All is well.", "amy", door="wyoming")
    assert await home.clears() == 0
    assert (home.sensor["state"], home.sensor["attributes"]["fallback"]) == ("r0", False)

    await home.box.stop()
    await spoken(home.service, "Not for Home Assistant.", "amy", door="websocket")
    await until(lambda: home.sensor["attributes"]["fallback"])
    assert (home.sensor["state"], home.sensor["attributes"]["fallback_spoke_at"]) == ("r1", None)
    await home.box.start()
    await until(lambda: home.sensor["state"] == "r0")
    assert await home.clears() == 0

    await home.box.stop()
    await spoken(home.service, "The box is off.", "amy", door="wyoming")
    await until(lambda: home.sensor["attributes"]["fallback_spoke_at"])
    await home.connect()
    assert home.sensor["state"] == "unavailable"
    assert await home.clears() == 0
    await home.box.start()
    await until(lambda: home.cleared_at)
    assert await home.clears() == 1


async def test_a_start_does_not_look_like_an_outage(home):
    first, spare = home.service.pool.states
    await until(lambda: first.up and spare.up)
    first.phase, first.has_worked = "loading", False
    await home.connect()
    await home.clears()
    assert not home.sensor
    first.phase = spare.phase = "downloading"
    await until(lambda: home.sensor)
    assert (home.sensor["state"], home.sensor["attributes"]["fallback"]) == ("none", False)


async def test_a_voice_that_no_engine_had_listed_is_waited_for(home):
    await home.connect()
    await home.clears()
    await spoken(home.service, "Who is there?", "Cleo", door="wyoming")
    assert await home.clears() == 0
    home.spare.voices["cleo"] = ["en"]
    await home.service.engines[1].load()
    assert await home.clears() == 1


async def test_a_fallback_behind_a_server_of_ours_is_over_when_it_speaks_faithfully(home):
    home.box.program, home.box.faithful = "vibevoice", False
    await home.service.engines[0].load()
    await home.connect()
    await home.clears()
    await spoken(home.service, "Piper says this there.", "amy", door="wyoming")
    assert await home.clears() == 0
    home.box.faithful = True
    await spoken(home.service, "The download is done.", "amy", door="wyoming")
    assert await home.clears() == 1


async def test_each_change_to_the_sound_clears_it_and_no_other(home, start_api, tmp_path):
    service, book = home.service, home.service.phrases.book
    api = await start_api(service)
    await home.connect()
    await home.clears()
    assert service.country == "GB"

    await change(service, max_queue=3, keep_text=True)
    book.add("Hello.", "amy")
    await home.connect()
    assert await home.clears() == 0

    await change(service, sound=replace(service.settings.sound, speed=1.2))
    assert await home.clears() == 1
    await change(service, presets=check("presets", [{"name": "Night", "volume_db": -10}]))
    assert await home.clears() == 1
    (draft := tmp_path / "draft").write_text("Zigbee = zig bee\n")
    draft.rename(tmp_path / "pronunciations.txt")
    assert await home.clears() == 1
    book.pin("Hello.", "amy", Recording(await spoken(service, "Hello."), ()), None)
    assert await home.clears() == 1
    (sounds := tmp_path / "new").mkdir()
    (sounds / "chime.wav").touch()
    sounds.rename(tmp_path / "sounds")
    assert await home.clears() == 1
    home.spare.program = "another model"
    await service.engines[1].load()
    assert await home.clears() == 1
    home.country = "US"
    assert (await home.clears(), service.country) == (1, "US")
    api.context.home_assistant = home.link
    await api.json("DELETE", "/api/cache")
    assert await home.clears() == 1

    await change(service, clear_home_assistant_cache=False, voice="bob")
    assert await home.clears() == 0
    assert not (await api.json("GET", "/api/status"))["home_assistant"]["clears_cache"]


async def test_a_reply_that_began_before_a_change_is_cleared_after_it(home):
    await home.connect()
    await home.clears()
    home.box.hang_after_s = home.box.spoken_s + 0.3
    reply = asyncio.create_task(spoken(home.service, "This takes a while.", door="wyoming"))
    await until(lambda: home.box.spoken_s >= home.box.hang_after_s)
    await change(home.service, sound=replace(home.service.settings.sound, tail_ms=9))
    assert await home.clears() == 1
    home.box.hang_after_s = None
    await reply
    assert await home.clears() == 1


async def test_changes_in_a_row_wait_their_turn_and_the_last_is_not_lost(home):
    await home.connect(clear_s=0.2)
    for steps in (6, 7):
        seen = len(home.cleared_at)
        await until(lambda seen=seen: len(home.cleared_at) > seen)
        await change(home.service, steps=steps)
    await until(lambda: len(home.cleared_at) == 3)
    assert all(later - earlier >= 0.2 for earlier, later in pairwise(home.cleared_at))


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        ({"status": 502}, "it answers HTTP 502 for /api/config"),
        ({"status": 302, "headers": {"Location": "/core/api/moved"}}, "HTTP 302"),
        ({"text": "<html>"}, "is not Home Assistant"),
        ({"text": "{}"}, "is not Home Assistant"),
        ({"text": " " * (1 << 21)}, "larger than 1 MiB"),
    ],
)
async def test_a_failure_is_told_once_and_made_up_for(home, caplog, answer, problem):
    home.answer = answer
    await home.connect()
    assert await home.clears() == 0
    assert problem in home.link.facts["problem"] and caplog.text.count(problem) == 1
    assert set(home.calls) == {"config"}
    home.answer = None
    assert await home.clears() == 1
    assert home.link.facts["problem"] is None and home.link.facts["clears_cache"]


async def test_a_refused_token_is_not_tried_again_since_that_gets_an_address_banned(home):
    await change(home.service, home_assistant_token="revoked")
    await home.connect()
    await until(lambda: home.link.facts["problem"])
    await spoken(home.service, "Time passes.", door="wyoming")
    assert "refuses the token" in home.link.facts["problem"] and home.refusals == 1
    await change(home.service, home_assistant_token=TOKEN)
    assert await home.clears() == 1

    home.admin = False
    assert await home.clears() == 0
    await change(home.service, steps=9)
    assert (await home.clears(), home.refusals) == (1, 2)
    assert "administrator" in home.link.facts["problem"]


@pytest.mark.parametrize("content", ["", "[]", '{"sound": 1, "awaited": 2, "country": 3}', "\0"])
async def test_a_damaged_record_costs_one_clearing(home, tmp_path, content):
    (tmp_path / "home-assistant.json").write_text(content)
    await home.connect()
    assert await home.clears() == 1


async def test_the_token_is_never_shown_nor_sent_elsewhere(home, start_api, tmp_path, caplog):
    caplog.set_level("DEBUG", "wyoming_vibevoice")
    api = await start_api(home.service)
    await home.connect()
    await home.clears()
    shown = [await api.json("GET", f"/api/{path}") for path in ("settings", "diagnostics")]
    record = (tmp_path / "home-assistant.json").read_text()
    assert TOKEN not in json.dumps(shown) + caplog.text + record + repr(home.service.settings)

    api = await start_api(home.service, home_assistant=None, home_assistant_token=None)
    body = {"revision": "", "values": {"home_assistant": api.url}}
    assert (await api.json("PATCH", "/api/settings", body, status=403))["code"] == "forbidden"


def test_the_command_line_keeps_the_token_secret_too(tmp_path, monkeypatch, capsys):
    folder = f"--data-dir={tmp_path}"
    assert main(["settings", "set", "home_assistant_token", f" {TOKEN}", folder]) == 0
    assert main(["settings", folder]) == 0
    assert main(["settings", "set", "home_assistant_token", f"Bearer {TOKEN}", folder]) == 2
    assert main(["settings", "set", "home_assistant", TOKEN, folder]) == 2
    assert TOKEN not in "".join(capsys.readouterr())
    source = {"data_dir": str(tmp_path)}
    assert SettingsSource(source).read().home_assistant_token == TOKEN
    monkeypatch.setenv(TOKEN_VARIABLE, "another")
    assert SettingsSource(source).read().home_assistant_token == "another"


def test_an_address_is_taken_as_people_paste_it():
    for typed in ("http://home:8123", "HTTP://Home:8123/", " http://home:8123/api/ "):
        assert check("home_assistant", typed) == "http://home:8123"
    for typed in ("home:8123", "http://me:secret@home", "http://home?x", "tcp://home:1", 8123):
        with pytest.raises(SettingsError, match="must be an address like"):
            check("home_assistant", typed)
