"""The agent port's answers, and the hand-over that follows its `drain`."""

import asyncio
import signal
from contextlib import ExitStack

import aiohttp
import pytest
from server_process import ServerProcess

from tests.support import local_settings, spoken, until
from tests.wyoming_client import ask
from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.server.agent import Agent
from wyoming_vibevoice.settings import Address
from wyoming_vibevoice.settings.schema import LOCKED, NEEDS_RESTART

ANYWHERE = Address("127.0.0.1", 0)


async def answer(address, saying=b""):
    reader, writer = await asyncio.open_connection(*address)
    writer.write(saying)
    line = await reader.read()
    writer.close()
    return line.decode()


async def until_it_says(address, line):
    while await answer(address) != line:  # noqa: ASYNC110
        await asyncio.sleep(0.05)


def test_it_is_off_until_the_owner_names_an_address(tmp_path):
    assert local_settings(tmp_path).agent is None
    assert "agent" in LOCKED & NEEDS_RESTART
    with pytest.raises(SettingsError, match="--agent must be HOST:PORT, or off"):
        local_settings(tmp_path, agent="10310")


async def test_the_share_falls_with_each_reply_but_never_to_zero(start, fake):
    remote = await fake(hang_after_s=0)
    service = await start(remote, max_concurrent=2)
    [state], replies = service.pool.states, []
    async with Agent(service, ANYWHERE) as agent:
        assert await answer(agent.address, b"drain\n") == "ready up 100%\n"
        for text, share in (("One.", 50), ("Two.", 1), ("Three.", 1)):
            replies.append(asyncio.create_task(spoken(service, text)))
            await until(lambda: state.admission.active + state.admission.waiting == len(replies))
            assert await answer(agent.address) == f"ready up {share}%\n"
        remote.hang_after_s = None
        await asyncio.gather(*replies)
        await until_it_says(agent.address, "ready up 100%\n")


@pytest.mark.parametrize(("spares", "line"), [(0, "down #no engine can speak"), (1, "ready up 1%")])
async def test_without_its_first_engine_it_asks_to_be_spared(start, fake, spares, line):
    service = await start(await fake(voices={}, describes=False), *[await fake()] * spares)
    async with Agent(service, ANYWHERE) as agent:
        assert await answer(agent.address) == f"{line}\n"


async def test_it_tells_a_stranger_nothing_and_names_a_taken_port(start, fake):
    service = await start(await fake(), allow_clients="127.0.0.2")
    async with Agent(service, ANYWHERE) as agent:
        assert await answer(agent.address) == ""
        with pytest.raises(SettingsError, match="choose another --agent"):
            await Agent(service, agent.address).__aenter__()


@pytest.fixture
async def server(fake, tmp_path):
    remote = await fake()
    flags = [f"--data-dir={tmp_path}", f"--remote=box={remote.uri}", "--engine=box", "--no-cache"]
    flags += ["--agent=127.0.0.1:0", "--no-pacing", "--fallback-after-s=60", "--no-render-ahead"]
    with ExitStack() as running:
        server = await asyncio.to_thread(running.enter_context, ServerProcess(flags))
        server.remote = remote
        server.agent = ("127.0.0.1", int(server.wait_for_log(r"agent port is \S+:(\d+)\n")[1]))
        await until_it_says(server.agent, "ready up 100%\n")
        yield server


async def events_until(socket, kind):
    events = []
    async for message in socket:
        if message.type == aiohttp.WSMsgType.TEXT:
            events.append(message.json())
            if events[-1]["type"] == kind:
                break
    return events


async def test_a_long_stop_speaks_what_was_begun_and_sends_the_rest_elsewhere(server):
    async with aiohttp.ClientSession(server.http) as http:
        idle, busy, prepared = [await http.ws_connect("/stream") for _ in range(3)]
        watcher = await http.get("/api/status/events")
        await idle.send_json({"action": "text", "text": "Hello."})
        await idle.send_json({"action": "end"})
        await events_until(idle, "done")
        await busy.send_json({"action": "text", "text": "One. Two", "id": "old"})
        await events_until(busy, "started")
        await prepared.send_json({"action": "init"})

        server.process.send_signal(signal.SIGUSR2)
        await until_it_says(server.agent, "drain\n")
        await events_until(idle, None)
        assert idle.close_code == 1012
        await watcher.read()

        await prepared.send_json({"action": "text", "text": "Expected."})
        await prepared.send_json({"action": "end"})
        assert [e["type"] for e in await events_until(prepared, None)][-2:] == ["done", "error"]
        late = await ask(server.uri, "synthesize", "audio-stop", text="Late.")
        assert late[-1].type == "audio-stop"

        await busy.send_json({"action": "init"})
        await busy.send_json({"action": "text", "text": " more.", "id": "old"})
        await busy.send_json({"action": "text", "text": "Not here.", "id": "new"})
        events = await events_until(busy, None)
        assert [(e["type"], e.get("id")) for e in events][-2:] == [("done", "old"), ("error", None)]
        assert not [e for e in events if e["type"] == "ready" or e.get("id") == "new"]
        assert busy.close_code == prepared.close_code == 1012
    assert await asyncio.to_thread(server.process.wait) == 0


async def test_sigterm_cuts_a_long_stop_short(server):
    server.remote.hang_after_s = 0
    reply = asyncio.create_task(ask(server.uri, "synthesize", "error", text="Never."))
    await until_it_says(server.agent, "ready up 75%\n")
    server.process.send_signal(signal.SIGUSR2)
    await until_it_says(server.agent, "drain\n")
    server.process.terminate()
    assert "shutting down" in (await reply)[-1].data["text"]
    assert await asyncio.to_thread(server.process.wait) == 0
