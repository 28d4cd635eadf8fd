"""Other programs as clients of the add-on. Only script/check-addon runs these."""

import asyncio
import shlex
import subprocess
import sys

import numpy as np
import pytest

from tests.home_assistant.driver import ENTITY, Sound
from tests.peers import ENVIRONMENT, Peer, free_port
from tests.remotes import SECONDS_PER_CHAR
from tests.support import until

TEXT = "The front door is locked."


def install(folder, *packages):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", f"--target={folder}"]
    subprocess.run([*pip, *packages], env=ENVIRONMENT, check=True)
    return folder


async def test_wyoming_bench_measures_both_modes(start_addon, piper_data, tmp_path):
    folder = install(tmp_path / "bench", "wyoming-bench", "sentence-stream", "regex")
    addon = await start_addon("cache: off", engine="piper")
    await addon.logs("Piper is ready")
    server = addon.uri.removeprefix("tcp://")
    flags = ["--rounds=2", "--warmup=0", "--no-unique", "--texts", TEXT]
    with Peer(folder, folder / "bin" / "wyoming-bench", "tts", server, *flags) as bench:
        status = await asyncio.to_thread(bench.process.wait)
        print(bench.log)
    replies = (await addon.json("/api/status"))["replies"]
    assert status == 0 and len(replies) >= 4
    assert {reply["outcome"] for reply in replies[:4]} == {"done"}


async def test_wyoming_satellite_plays_an_announcement_once(home, start_addon, fake, tmp_path):
    """It never talks to a speech server: Home Assistant passes the audio on to it."""
    packages = ["wyoming-satellite==1.0.0", "wyoming==1.4.1", "pyring-buffer==1.0.0"]
    folder = install(tmp_path / "satellite", *packages)
    addon = await start_addon("engine: gpu", gpu_server=(await fake()).uri)
    assert await home.do("add", host="127.0.0.1", port=addon.places.wyoming_port) == [ENTITY]
    port, played = free_port(), tmp_path / "played.raw"
    flags = ["--name=kitchen", f"--uri=tcp://127.0.0.1:{port}", "--no-zeroconf", "--debug"]
    # It insists on a microphone. This Home Assistant cannot listen, and logs an error for that.
    flags += ["--mic-command=sleep 30", f"--snd-command=dd {shlex.quote(f'of={played}')}"]
    with Peer(folder, "-m", "wyoming_satellite", *flags) as satellite:
        await until(lambda: "Ready" in satellite.log or satellite.process.poll() is not None)
        assert satellite.process.poll() is None, satellite.log
        entities = await home.do("add", host="127.0.0.1", port=port)
        [entity] = [name for name in entities if name.startswith("assist_satellite.")]
        await until(lambda: "Server set" in satellite.log)
        url = await home.offer(TEXT, "wyoming-satellite")
        data = {"entity_id": entity, "media_id": url, "preannounce": False}
        await home.do("act", action="assist_satellite.announce", data=data)
        await until(lambda: "records out" in satellite.log)
    sound = Sound("raw", 22_050, np.fromfile(played, "<i2") / 32768)
    assert sound.loud_s == pytest.approx(SECONDS_PER_CHAR * len(TEXT), abs=0.1)
