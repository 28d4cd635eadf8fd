"""Three real instances behind real HAProxy, set up and restarted by the manual's commands."""

import asyncio
import csv
import itertools
import json
import shutil
import signal
import string
import sys
from collections import Counter
from contextlib import asynccontextmanager

import aiohttp
import pytest
import pytest_asyncio
from wyoming.client import AsyncClient

from tests.deploy.host import Host, commands
from tests.remotes import FakeVoiceServer, tone_for
from tests.support import until
from tests.wyoming_client import audio_of, stream_like_home_assistant
from wyoming_vibevoice.client import Client, SpeechError

pytestmark = pytest.mark.asyncio(loop_scope="module")

SET_UP, ROLLING_RESTART = commands("scaling.md")
NAMES = ["voice0", "voice1", "voice2"]
TOKEN = "a-token-for-the-fleet"
AUTHORIZED = {"Authorization": f"Bearer {TOKEN}"}
# No two alike, or they would be shared and cached; all of one length.
TEXTS = (
    f"Door x{''.join(x)} is shut." for x in itertools.product(string.ascii_lowercase, repeat=3)
)
WHOLE = 0.95 * len(tone_for(next(TEXTS)))


class Fleet:
    """Each way to ask tells whether the reply was heard whole."""

    def __init__(self, host, remote):
        self.host, self.remote = host, remote

    async def by_wyoming(self):
        async with AsyncClient.from_uri(self.host.uri) as client:
            events = await stream_like_home_assistant(client, [next(TEXTS)])
        ended = bool(events) and events[-1].type == "synthesize-stopped"
        return ended and len(audio_of(events)) > WHOLE

    async def by_http(self):
        body = {"input": next(TEXTS), "response_format": "pcm"}
        url = f"{self.host.http}/v1/audio/speech"
        async with aiohttp.request("POST", url, json=body, headers=AUTHORIZED) as response:
            return response.ok and len(await response.read()) / 2 > WHOLE

    async def by_socket(self):
        async with Client(self.host.http, token=TOKEN) as client:
            return await in_session(client)

    async def servers(self, backend):
        through = f"/proc/{self.host.services['haproxy'].pid}/cwd"  # a short way to the socket
        reader, writer = await asyncio.open_unix_connection(f"{through}/run/haproxy/admin.sock")
        writer.write(b"show stat\n")
        rows = csv.DictReader((await reader.read()).decode().splitlines())
        writer.close()
        return {r["svname"]: r for r in rows if r["# pxname"] == backend and r["svname"] in NAMES}

    async def until(self, condition):
        """It holds for every server of both backends."""
        async with asyncio.timeout(90):
            while True:
                wyoming, http = await self.servers("wyoming"), await self.servers("http")
                if all(map(condition, [*wyoming.values(), *http.values()])):
                    return
                await asyncio.sleep(0.1)

    async def until_idle(self):
        await self.until(lambda s: is_up(s) and (s["scur"], s["weight"]) == ("0", "100"))

    @asynccontextmanager
    async def holding(self, ask, count):
        """That many replies stay live, in the middle of their audio or before it."""
        if self.remote.hang_after_s is None:
            self.remote.hang_after_s = self.remote.spoken_s + 0.4
        wanted = len(self.remote.requests) + count
        replies = asyncio.gather(*(ask() for _ in range(count)), return_exceptions=True)
        try:
            await until(lambda: len(self.remote.requests) >= wanted)
            yield replies
        finally:
            self.remote.hang_after_s = None


def is_up(server):
    return server["status"] == "UP" and server["check_status"].endswith("L7OK")


async def in_session(client):
    async def like_an_llm():
        await asyncio.sleep(0.2)
        yield next(TEXTS)

    return len(await client.speak(like_an_llm()).read()) / 2 > WHOLE


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def running_fleet(tmp_path_factory):
    with Host(tmp_path_factory.mktemp("fleet")) as host:
        if not shutil.which("haproxy", path=host.env["PATH"]):
            pytest.fail("These tests need HAProxy (Debian: apt install haproxy).", pytrace=False)
        (host.root / "opt").mkdir()
        (host.root / "opt/wyoming-vibevoice").symlink_to(sys.prefix)
        async with FakeVoiceServer(program="vibevoice") as remote:
            settings = {"remotes": [{"name": "box", "url": remote.uri}], "engine": "box"}
            settings |= {"token": TOKEN, "max_concurrent": 20, "render_ahead": False}
            settings |= {"pacing": False, "fallback_after_s": 60}  # the machine may be busy
            (host.data / "settings.yaml").write_text(json.dumps(settings))
            await asyncio.to_thread(host.run, SET_UP)
            yield Fleet(host, remote)


@pytest_asyncio.fixture(loop_scope="module")
async def fleet(running_fleet):
    await running_fleet.until_idle()
    return running_fleet


@pytest.mark.parametrize(
    ("door", "backend"), [("by_wyoming", "wyoming"), ("by_socket", "http"), ("by_http", "http")]
)
@pytest.mark.slow
async def test_load_spreads_and_the_weights_follow_it(fleet, door, backend):
    async with fleet.holding(getattr(fleet, door), 9) as replies:
        assert all(int(server["scur"]) >= 2 for server in (await fleet.servers(backend)).values())
        await fleet.until(lambda server: int(server["weight"]) <= 90)
    assert await replies == [True] * 9


@pytest.mark.slow
async def test_a_rolling_restart_under_load_fails_no_request(fleet):
    host, outcomes = fleet.host, Counter()
    # In place of the manual's three seconds, for as long as this machine takes.
    real_sleep = shutil.which("sleep")
    host.stand_in(
        "sleep", f"cd {host.root}; touch asleep; while [ -e asleep ]; do {real_sleep} .1; done"
    )
    restarting = asyncio.create_task(asyncio.to_thread(host.run, ROLLING_RESTART))

    async def wake_once_all_are_up():
        while not restarting.done():
            if (host.root / "asleep").exists():
                await fleet.until(is_up)
                (host.root / "asleep").unlink()
            await asyncio.sleep(0.1)

    async def keep_asking(name, ask):
        while not restarting.done():
            try:
                outcomes[name, await ask()] += 1
            except (SpeechError, aiohttp.ClientError, OSError) as error:
                outcomes[name, repr(error)] += 1

    async def keep_a_session():
        async with Client(host.http, token=TOKEN) as client:
            await keep_asking("session", lambda: in_session(client))

    fleet.remote.rtf = 0.8
    async with Client(host.http, token=TOKEN) as idle:
        before = await in_session(idle)
        await asyncio.gather(
            wake_once_all_are_up(),
            *(keep_asking("wyoming", fleet.by_wyoming) for _ in range(3)),
            *(keep_asking("http", fleet.by_http) for _ in range(3)),
            *(keep_a_session() for _ in range(3)),
        )
        await restarting
        fleet.remote.rtf = 0
        assert before and await in_session(idle)
    assert outcomes.keys() == {("wyoming", True), ("http", True), ("session", True)}, outcomes
    assert host.exits == [0, 0, 0]
    assert "Traceback" not in host.log()


async def test_a_client_that_hangs_up_before_its_first_audio_gives_up_its_turn(fleet):
    fleet.remote.hang_after_s = 0
    async with fleet.holding(fleet.by_http, 1) as replies:
        replies.cancel()
        async with asyncio.timeout(20):
            await until(lambda: not fleet.remote.connections)


async def test_a_broken_socket_is_resumed_where_it_began(fleet):
    url = f"{fleet.host.http}/stream"
    async with aiohttp.ClientSession(headers=AUTHORIZED) as http:
        sockets = [await http.ws_connect(url, params={"numbered": "true"}) for _ in range(3)]
        greetings = [await socket.receive_json() for socket in sockets]
        # Each twice running, which no rotation of the instances would match.
        for ready in (each for each in greetings for _ in range(2)):
            query = {"resume": ready["session"], "after": ready["seq"]}
            sockets.append(await http.ws_connect(url, params=query))
            assert (await sockets[-1].receive_json())["type"] == "resumed"
        await asyncio.gather(*(socket.close() for socket in sockets))


async def test_the_balancer_needs_the_token_and_shows_no_instances_affairs(fleet):
    async def get(path, headers=None):
        async with aiohttp.request("GET", fleet.host.http + path, headers=headers) as response:
            return response.status, await response.json()

    assert await get("/health") == (200, {"ready": True})
    assert (await get("/api/voices"))[0] == 401
    assert (await get("/api/voices", AUTHORIZED))[0] == 200
    status, body = await get(f"/api/settings?token={TOKEN}")
    assert (status, body["code"]) == (404, "not-found")
    assert TOKEN not in fleet.host.log()


@pytest.mark.slow
async def test_an_instance_that_hangs_is_taken_out_though_it_accepts_connections(fleet):
    frozen = fleet.host.services["wyoming-vibevoice@2"]
    frozen.send_signal(signal.SIGSTOP)
    try:
        await fleet.until(lambda s: (s["status"] == "DOWN") == (s["svname"] == "voice2"))
        assert await asyncio.gather(*(fleet.by_wyoming() for _ in range(6))) == [True] * 6
    finally:
        frozen.send_signal(signal.SIGCONT)


async def test_a_killed_instance_costs_only_its_own_live_replies(fleet):
    async def live(backend):
        return int((await fleet.servers(backend))["voice1"]["scur"])

    doors = (fleet.by_wyoming, fleet.by_socket, fleet.by_http)
    async with (
        fleet.holding(fleet.by_wyoming, 6) as wyoming,
        fleet.holding(fleet.by_socket, 6) as sockets,
    ):
        its_sockets = await live("http")
        async with fleet.holding(fleet.by_http, 6) as http:
            its_own = [await live("wyoming"), its_sockets, await live("http") - its_sockets]
            victim = fleet.host.services["wyoming-vibevoice@1"]
            victim.kill()
            await asyncio.to_thread(victim.wait)
    # Most likely before any check has missed it.
    assert await asyncio.gather(*(ask() for ask in doors * 3)) == [True] * 9
    lost = [6 - (await replies).count(True) for replies in (wyoming, sockets, http)]
    assert lost == its_own and its_own[0] and its_own[1]

    await fleet.until(lambda server: is_up(server) == (server["svname"] != "voice1"))
    fleet.host.start("wyoming-vibevoice@1")
    await fleet.until_idle()
