"""No setting that is made on the page takes the page away."""

import importlib.util

import aiohttp
import pytest
from server_process import ServerProcess

from tests.support import until
from wyoming_vibevoice import machine
from wyoming_vibevoice.server.http.api import workable


@pytest.fixture
async def refusal(fake, start, start_api):
    """Gives the problems of a change, which must leave the file as it was."""
    api = await start_api(await start(await fake()), engine=None, device=None, precision=None)

    async def change(**values):
        revision = (await api.json("GET", "/api/settings"))["revision"]
        body = {"revision": revision, "values": values}
        answer = await api.json("PATCH", "/api/settings", body, status=400)
        assert api.context.source.revision() == revision
        return answer["problems"]

    return change


async def test_a_device_that_is_not_there_is_refused(refusal, monkeypatch):
    problems = await refusal(device="cuda:77", engine="vibevoice")
    assert "there is no device cuda:77" in problems["device"]
    assert "CPU only" in (await refusal(device="cuda", precision="int8"))["precision"]
    monkeypatch.setattr(workable, "torch_sees_gpus", lambda: True)
    assert "there is no device cuda:77: torch" in (await refusal(device="cuda:77"))["device"]


async def test_vibevoice_alone_is_refused_where_loading_it_would_kill_the_server(
    refusal, monkeypatch
):
    monkeypatch.setattr(machine, "room_bytes", lambda: 2e9)
    problems = await refusal(engine="vibevoice", device="cpu", precision="float32")
    assert "3.60 GB of memory, 2.00 GB is available" in problems["engine"]


async def test_a_speed_is_refused_without_the_package_that_it_needs(refusal, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n: None if n == "av" else find(n))
    assert "needs PyAV" in (await refusal(speed=1.2))["speed"]


async def test_a_server_whose_saved_engine_cannot_start_stays_to_be_mended(fake, tmp_path):
    remote = await fake()
    (tmp_path / "settings.yaml").write_text("engine: vibevoice\n")
    flags = [f"--model={tmp_path}", f"--data-dir={tmp_path}", f"--remote=box={remote.uri}"]
    with ServerProcess(flags) as server:
        await until(lambda: "Nothing can speak" in server.log or server.process.poll())
        assert "config.json is missing" in server.log
        assert server.health()[0] == 503
        async with aiohttp.ClientSession(server.http, raise_for_status=True) as http:
            revision = (await (await http.get("/api/settings")).json())["revision"]
            body = {"revision": revision, "values": {"engine": "box"}}
            await http.patch("/api/settings", json=body)
        await until(lambda: "Remote box is ready" in server.log)
