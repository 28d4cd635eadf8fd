"""Machines with too little memory or disk for VibeVoice. Nothing here downloads."""

import shutil
from itertools import chain, repeat
from types import SimpleNamespace

import pytest

from tests.support import local_settings, until, who_speaks
from wyoming_vibevoice import machine
from wyoming_vibevoice.errors import DownloadError, ModelError
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.model.backends import choice, requirements
from wyoming_vibevoice.model.backends.torch import devices
from wyoming_vibevoice.speech import fit, roster
from wyoming_vibevoice.speech.speaker import Speaker


@pytest.fixture
def free(monkeypatch):
    """Call it with the disk's free GB and the memory's at each look; the last of those stays."""

    def free(*memory, disk=50):
        looks = chain(memory, repeat(memory[-1]))
        monkeypatch.setattr(machine, "available_bytes", lambda: next(looks) * 1e9)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=disk * 1e9))

    monkeypatch.setattr(machine, "resident_bytes", lambda: 0)
    monkeypatch.setattr(fit, "LOOK_EVERY_S", 0)
    return free


@pytest.fixture
def check(tmp_path):
    checker = fit.Fit(Catalogue(tmp_path, None))
    return lambda **values: checker.check(local_settings(tmp_path, **values))


async def test_a_busy_moment_does_not_turn_it_away_then_or_later(free, check):
    free(0.3, 0.4, 0.3, 2.1, 0.3)
    await check()
    await check()


async def test_once_turned_away_it_wants_lasting_room_to_spare(free, check):
    for looks in ([1.9], [2.1], [3, 3, 3, 1]):
        free(*looks)
        with pytest.raises(ModelError, match="too little memory"):
            await check()
    free(2.4)
    await check()


async def test_weights_that_are_already_there_need_less(free, check, tmp_path):
    for file in Catalogue(tmp_path, None).model_files():
        file.path.parent.mkdir(parents=True, exist_ok=True)
        file.path.touch()
    free(1.8, disk=0)
    with pytest.raises(ModelError, match=r"1\.80 GB is available, and 3\.6 GB is needed"):
        await check(precision="float32")
    await check()


@pytest.mark.parametrize("device", ["cuda", "auto"])
async def test_a_gpu_holds_the_weights_and_needs_no_converted_copy(
    free, check, device, monkeypatch
):
    monkeypatch.setattr(requirements, "gpu_present", lambda: True)
    monkeypatch.setattr(choice, "torch_sees_gpus", lambda: True)
    monkeypatch.setattr(devices, "find_device", lambda _: SimpleNamespace(type="cuda"))
    free(0.5, disk=2.5)
    await check(device=device)


async def test_a_gpu_build_of_torch_without_a_gpu_is_no_help(free, check, monkeypatch):
    monkeypatch.setattr(requirements, "gpu_present", lambda: True)
    monkeypatch.setattr(choice, "torch_sees_gpus", lambda: True)
    monkeypatch.setattr(devices, "find_device", lambda _: SimpleNamespace(type="cpu"))
    free(0.5)
    with pytest.raises(ModelError):
        await check(device="auto")


async def test_the_disk_must_hold_the_converted_weights_too(free, check, tmp_path):
    free(8, disk=3)
    with pytest.raises(DownloadError, match=r"3\.00 GB free, and 3\.2 GB is needed"):
        await check()
    partial = tmp_path / "models" / "vibevoice" / ".partial"
    partial.mkdir(parents=True)
    with (partial / "model.safetensors").open("wb") as begun:
        begun.truncate(300_000_000)
    await check()


async def test_with_no_engine_after_it_it_is_tried_anyway(free, check, caplog):
    free(0.5)
    await check(engine="vibevoice")
    assert "Trying VibeVoice, as no engine follows it, although this machine" in caplog.text


async def test_a_piper_that_is_not_installed_does_not_count(free, check, caplog, monkeypatch):
    monkeypatch.setattr(fit.PiperEngine, "installed", staticmethod(lambda: False))
    free(1.0)
    await check()
    assert "no engine follows it" in caplog.text and "1.4 GB is needed" in caplog.text


async def test_it_is_turned_away_behind_another_engine_too(free, check):
    free(0.5)
    with pytest.raises(ModelError, match="too little memory"):
        await check(remotes="gpu=tcp://127.0.0.1:0")


async def test_piper_speaks_until_there_is_room(free, hub, tiny, piper_data, monkeypatch, caplog):
    monkeypatch.setattr(roster, "FIRST_RETRY_S", 0.05)
    monkeypatch.setattr(roster, "LAST_RETRY_S", 0.05)
    free(8, disk=0.5)
    hub.gate.clear()
    catalogue = Catalogue(piper_data, None, hub.publish_model(tiny))
    async with Speaker(local_settings(piper_data, render_ahead=False), catalogue) as speaker:
        assert (await who_speaks(speaker, text="Hi.")).endswith("-medium")
        await until(lambda: "Piper speaks for now" in caplog.text)
        assert caplog.text.count("too little disk space") == 1 and hub.requests == []
        free(8)
        await until(lambda: hub.requests)
