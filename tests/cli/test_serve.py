"""The server as a process."""

import asyncio
import re
import signal
import socket

import pytest
from server_process import ServerProcess
from wyoming.client import AsyncClient

from tests.support import run_command, until
from tests.wyoming_client import ask, outline, read_until, send, stream_like_home_assistant


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.slow
async def test_a_signal_lets_a_short_reply_finish_and_fails_a_long_one(tiny, tmp_path, number):
    with ServerProcess([f"--model={tiny}", f"--data-dir={tmp_path}", "--no-pacing"]) as server:
        async with (
            AsyncClient.from_uri(server.uri) as client,
            AsyncClient.from_uri(server.uri) as brief,
        ):
            await send(client, "synthesize", text="The door is still open. " * 1000)
            await send(brief, "synthesize-start")
            await send(brief, "synthesize-chunk", text="The door is still open and the")
            await read_until(client, "audio-chunk")
            await read_until(brief, "audio-chunk")
            server.process.send_signal(number)
            await until(lambda: "Stopping" in server.log)
            await send(brief, "synthesize-stop")
            assert "synthesize-stopped" in outline(await read_until(brief, "synthesize-stopped"))
            events = await read_until(client, None)
        assert events[-1].data == {"code": "unavailable", "text": "the server is shutting down"}
        assert "audio-stop" not in outline(events)
        assert server.process.wait() == 0
        assert "Traceback" not in server.log


async def test_settings_reload_without_dropping_a_stream(fake, tmp_path):
    remote, path = await fake(), tmp_path / "settings.yaml"

    async def rate():
        return (await ask(server.uri, "synthesize", "audio-stop", text="Hi."))[0].data["rate"]

    flags = [f"--data-dir={tmp_path}", f"--remote=box={remote.uri}", "--engine=box"]
    with ServerProcess(flags) as server:
        async with AsyncClient.from_uri(server.uri) as client:
            await send(client, "synthesize-start")
            await send(client, "synthesize-chunk", text="The door is open. And")
            await read_until(client, "audio-chunk")
            path.write_text("sample_rate: 16000\nthreads: 77\n")
            await until(lambda: "A restart is needed to change threads" in server.log)
            assert await rate() == 16_000
            await send(client, "synthesize-stop")
            events = await read_until(client, "synthesize-stopped")
        assert outline(events)[-1] == "synthesize-stopped"
        assert {event.data["rate"] for event in events if event.payload} == {24_000}
        path.write_text("sample_rate: 8000\nsped: 2\n")
        await until(lambda: "Keeping the old settings" in server.log)
        assert "line 2: sped is not a setting" in server.log
        for count, number in enumerate((signal.SIGHUP, signal.SIGUSR1), 2):
            server.process.send_signal(number)
            await until(lambda count=count: server.log.count("Keeping the old") >= count)
        assert await rate() == 16_000


async def test_a_signal_while_loading_ends_the_server_cleanly(tiny, tmp_path):
    with ServerProcess([f"--model={tiny}", f"--data-dir={tmp_path}"]) as server:
        server.process.terminate()
        assert server.process.wait() == 0
        assert "Traceback" not in server.log


async def test_describe_and_health_answer_before_anything_can_speak(hub, tmp_path):
    flags = [
        f"--data-dir={tmp_path}",
        "--engine=vibevoice,piper",
    ]  # named, so its speed is not forecast
    with ServerProcess(flags, {"HF_ENDPOINT": hub.url}) as server:
        await until(lambda: "Nothing can speak yet" in server.log)
        status, health = server.health()
        assert (status, health["ready"], health["engine"]) == (503, False, None)
        [info] = await ask(server.uri, "describe", "info")
        assert len(info.data["tts"][0]["voices"]) == 25 + 57  # one of Piper's for each language
        [error] = await ask(server.uri, "synthesize", None, text="Hello.")
        assert error.data == {"code": "unavailable", "text": health["message"]}
        assert "HTTP 404" in health["message"]


async def test_without_vibevoice_the_server_speaks_with_piper(hub, piper_data):
    flags = [
        f"--data-dir={piper_data}",
        "--engine=vibevoice,piper",
    ]  # named, so its speed is not forecast
    with ServerProcess(flags, {"HF_ENDPOINT": hub.url}) as server:
        await asyncio.to_thread(server.wait_until_ready)
        status, health = server.health()
        assert (status, health["ready"], health["engine"]) == (200, True, "piper")
        async with AsyncClient.from_uri(server.uri) as client:
            events = await stream_like_home_assistant(client, ["Good mor", "ning."])
        assert outline(events)[-3:] == ["audio-chunk", "audio-stop", "synthesize-stopped"]
        assert server.log.count("HTTP 404") == 1


@pytest.mark.parametrize(("flag", "scheme"), [("--uri", "tcp://"), ("--http", "")])
def test_a_port_in_use_is_named_with_its_flag(tmp_path, flag, scheme):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        local = ["--uri=tcp://127.0.0.1:0", "--http=127.0.0.1:0", "--no-zeroconf"]
        address = f"{scheme}127.0.0.1:{taken.getsockname()[1]}"
        served = run_command(*local, flag, address, "--data-dir", tmp_path, text=True)
    assert served.returncode == 2
    assert f"{address}: Address already in use; choose another {flag}" in served.stderr


def test_a_server_that_can_never_speak_says_why_and_exits(tmp_path):
    flags = ["--engine=vibevoice", f"--model={tmp_path}", f"--data-dir={tmp_path}"]
    with ServerProcess(flags) as server:
        assert server.process.wait() == 1
        assert f"error: VibeVoice is unavailable: {tmp_path}/config.json is missing" in server.log


LOSES_ITS_GPU = """
import sys
from wyoming_vibevoice import cli, restart
from wyoming_vibevoice.errors import DeviceLostError
from wyoming_vibevoice.model import loaded

def lost(*_):
    raise DeviceLostError("cuda:0 has stopped working")

if {for_good} or not restart.has_restarted():
    loaded.choose_backend = lost
sys.exit(cli.main())
"""


@pytest.mark.parametrize("for_good", [False, True])
async def test_a_lost_gpu_restarts_the_process_once(tiny, fake, tmp_path, for_good):
    flags = [f"--model={tiny}", f"--data-dir={tmp_path}", "--no-pacing", "--engine=vibevoice,box"]
    flags.append(f"--remote=box={(await fake()).uri}")
    with ServerProcess(flags, program=["-c", LOSES_ITS_GPU.format(for_good=for_good)]) as server:
        outcome = "speaks for now" if for_good else "VibeVoice is ready"
        await asyncio.to_thread(server.wait_for_log, f"(?s)Restarting.*Listening.*{outcome}")
        uri = re.findall(r"Wyoming on (\S+)", server.log)[-1]
        events = await ask(uri, "synthesize", "audio-stop", text="The door is open.")
        assert outline(events)[-1] == "audio-stop"
        assert server.log.count("Restarting the server, as cuda:0 has stopped working") == 1
        assert server.process.poll() is None
