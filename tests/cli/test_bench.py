import asyncio
import json
import re
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from server_process import ServerProcess
from wyoming.audio import AudioChunk
from wyoming.event import Event, async_read_event, async_write_event

from tests.audio.signals import tone
from tests.support import run_command
from wyoming_vibevoice.audio import silence, to_pcm
from wyoming_vibevoice.cli import bench as bench_command
from wyoming_vibevoice.cli import main
from wyoming_vibevoice.cli.benchmark.listeners import time_replies


@pytest.fixture
def bench(piper_data, tmp_path):
    flags = ["--device=cpu", "--rounds=1", "--data-dir", piper_data]
    return lambda *words: run_command("bench", *flags, *words, text=True, cwd=tmp_path)


def written(tmp_path):
    return json.loads((tmp_path / "bench.json").read_text())


@pytest.mark.slow
def test_our_own_server_by_streams_and_steps_beside_float32(bench, tiny, tmp_path):
    table = bench("--model", tiny, "--streams", 1, 3, "--by-steps", 5, 20, "--minutes=1").stdout
    assert re.search(r"cpu int8 +1 +5( +\d+ ms){3} +\d\.\d{3} +\d+\.\dx +\d+ ms +\d+ ms", table)
    int8, float32 = written(tmp_path)
    assert [(r["streams"], r["steps"]) for r in int8["runs"]] == [(1, 5), (3, 5), (1, 20), (3, 20)]
    assert (float32["name"], len(float32["runs"]), len(int8["minutes"])) == ("cpu float32", 1, 1)
    assert int8["stage_ms_per_frame"].keys() == {"stacks", "diffusion head", "decoder"}
    assert int8["figures"]["floor_real_time_factor"] > 0
    assert "cpu int8, 20 steps" in "".join(
        ElementTree.parse(tmp_path / "bench.svg").getroot().itertext()
    )


def test_without_torch_there_is_no_float32_and_without_leather_no_plot(
    tiny, tmp_path, monkeypatch, capsys
):
    monkeypatch.setitem(sys.modules, "leather", None)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(bench_command, "torch_installed", lambda: False)
    flags = ["--device=cpu", "--rounds=1", "--streams=1", "--by-steps=5", "--data-dir=data"]
    assert main(["bench", f"--model={tiny}", *flags]) == 0
    assert [entry["name"] for entry in written(tmp_path)] == ["cpu int8"]
    assert "[plot] extra" in capsys.readouterr().err and not (tmp_path / "bench.svg").exists()


@pytest.mark.slow
def test_a_running_server_and_another_beside_our_own_piper(bench, piper_data, tmp_path):
    with ServerProcess(["--engine=piper", f"--data-dir={piper_data}"]) as server:
        bench("--server", server.uri, "--streams=1")
        assert [entry["name"] for entry in written(tmp_path)] == [server.uri]
        bench("--engine=piper", "--against", server.uri, "--streams=2")
        assert [entry["name"] for entry in written(tmp_path)] == ["piper", server.uri]
    gone = bench("--server", server.uri)
    assert gone.returncode == 1
    assert gone.stderr.startswith(f"error: cannot measure {server.uri}: ConnectionRefusedError")


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ([], 1, "error: VibeVoice is unavailable"),  # and Piper does not stand in
        (["--streams=0"], 2, "must be a whole number from 1 to 1024"),
        (["-o", "absent/bench"], 2, "there is no folder absent"),
        (["--server=nowhere", "--by-steps=5"], 2, "does not go with --server"),
        (["--server=nowhere"], 1, "cannot measure nowhere"),
    ],
)
def test_a_failure_is_named(bench, flags, status, cause):
    measured = bench(*flags)
    assert (measured.returncode, measured.stdout) == (status, "")
    assert cause in measured.stderr


async def test_silence_before_the_first_sound_counts_as_waiting():
    async def serve(reader, writer):
        await async_read_event(reader)
        for samples in (silence(0.5), np.r_[silence(0.25), tone(0.1)]):
            await async_write_event(AudioChunk(24_000, 2, 1, to_pcm(samples)).event(), writer)
        await async_write_event(Event("audio-stop"), writer)
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        uri = f"tcp://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        timing = await time_replies(uri, None, "Hello.", streams=1, rounds=1)
    assert timing.first_sound_p50_ms - timing.first_chunk_p50_ms == pytest.approx(750, abs=1)
