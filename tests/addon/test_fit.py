"""Machines with too little memory or disk for VibeVoice. Nothing here downloads."""

import functools
import shutil
from itertools import chain, repeat
from types import SimpleNamespace

import pytest

from tests.support import local_settings, until, who_speaks
from wyoming_vibevoice import machine
from wyoming_vibevoice.engines.piper import PiperEngine
from wyoming_vibevoice.engines.vibevoice_files import VibeVoiceFiles
from wyoming_vibevoice.engines.vibevoice_fit import Fit
from wyoming_vibevoice.errors import DownloadError, ModelError
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.model.backends import choice, requirements
from wyoming_vibevoice.model.backends.cpu.converted import ConvertedWeights
from wyoming_vibevoice.model.backends.cpu.targets import usable_targets
from wyoming_vibevoice.model.backends.torch import devices
from wyoming_vibevoice.speech.pool.limits import Backoff, PoolLimits
from wyoming_vibevoice.speech.service import SpeechService


@pytest.fixture
def free(monkeypatch):
    """Call it with the disk's free GB and the memory's at each look; the last of those stays."""

    def free(*memory, disk=50):
        looks = chain(memory, repeat(memory[-1]))
        monkeypatch.setattr(machine, "available_bytes", lambda: next(looks) * 1e9)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=disk * 1e9))

    monkeypatch.setattr(machine, "resident_bytes", lambda: 0)
    return free


@pytest.fixture
def check(tmp_path):
    """One engine for each set of settings, with Piper behind it."""

    @functools.cache
    def fit(**values):
        return Fit(local_settings(tmp_path, **values), look_every_s=0)

    files = VibeVoiceFiles(Catalogue(tmp_path, None)).shared()
    return lambda **values: fit(**values).check(files, PiperEngine.fallback_bytes, last=False)


@pytest.fixture
def verdict_of(tmp_path):
    """VibeVoice's state after its first try in a pool. The hub cannot be reached."""

    async def verdict_of(**values):
        service = SpeechService(local_settings(tmp_path, **values))
        [state] = [state for state in service.pool.states if state.engine.name == "vibevoice"]
        state.engine.fit.look_every_s = 0
        async with service:
            await until(lambda: state.down)
        return state

    return verdict_of


async def test_a_busy_moment_does_not_turn_it_away_then_or_later(free, check):
    free(0.3, 0.4, 0.3, 1.5, 2.1, 0.3)
    assert await check() is await check() is None


async def test_auto_takes_int4_where_only_that_fits_and_keeps_to_it(free, check):
    free(0.3, 1.5, 0.3, 0.3, 0.3, 0.3, 0.3, 8)
    why = "int8 would not fit: 1.50 GB of memory was available, and it needs 1.65 GB"
    assert await check() == await check() == why


@pytest.mark.parametrize(
    ("precision", "room", "needed"), [("auto", 1.4, 1.48), ("int8", 1.5, 1.65)]
)
async def test_a_refusal_names_the_least_that_would_do(free, check, precision, room, needed):
    free(room)
    with pytest.raises(ModelError, match=f"{needed} GB is needed"):
        await check(precision=precision)


async def test_once_turned_away_it_wants_lasting_room_to_spare(free, check):
    for looks in ([1.4], [1.6], [3, 3, 3, 1]):
        free(*looks)
        with pytest.raises(ModelError, match="too little memory"):
            await check()
    free(2.0)
    assert await check() is None


async def test_weights_that_are_already_there_need_less(free, check, tmp_path):
    for file in VibeVoiceFiles(Catalogue(tmp_path, None)).shared():
        file.path.parent.mkdir(parents=True, exist_ok=True)
        file.path.touch()
    free(1.8, disk=0)
    with pytest.raises(ModelError, match=r"1\.80 GB is available, and 3\.60 GB is needed"):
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
    assert await check(device=device) is None


async def test_a_gpu_build_of_torch_without_a_gpu_is_no_help(free, check, monkeypatch):
    monkeypatch.setattr(requirements, "gpu_present", lambda: True)
    monkeypatch.setattr(choice, "torch_sees_gpus", lambda: True)
    monkeypatch.setattr(devices, "find_device", lambda _: SimpleNamespace(type="cpu"))
    free(0.5)
    with pytest.raises(ModelError):
        await check(device="auto")


async def test_the_disk_must_hold_the_converted_weights_too(free, check, tmp_path):
    free(8, disk=3)
    with pytest.raises(DownloadError, match=r"3\.00 GB free, and 3\.03 GB is needed"):
        await check()
    partial = tmp_path / "models" / "vibevoice" / ".partial"
    partial.mkdir(parents=True)
    with (partial / "model.safetensors").open("wb") as begun:
        begun.truncate(300_000_000)
    assert await check() is None


async def test_a_disk_with_room_for_int4_alone_gets_it_at_later_starts_too(free, tmp_path):
    catalogue, settings = Catalogue(tmp_path, None), local_settings(tmp_path)

    def write(path, size):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.truncate(size)

    free(8, disk=3.1)
    why = await Fit(settings).check(VibeVoiceFiles(catalogue).shared(), 0, last=False)
    assert why == "int8 would not fit: 3.10 GB of disk space was available, and it needs 3.20 GB"
    for file in VibeVoiceFiles(catalogue).shared():
        write(file.path, 0)
    folder = ConvertedWeights(tmp_path, tmp_path, usable_targets()[0]).folder
    write(folder / "layers.int4", 590_000_000)
    for disk, int8_bytes, fits in ((0.45, 0, False), (0.6, 0, True), (0.1, 350_000_000, True)):
        write(folder / "layers.int8", int8_bytes)
        free(8, disk=disk)
        assert (
            await Fit(settings).check(VibeVoiceFiles(catalogue).shared(), 0, last=False) is None
        ) == fits


async def test_with_no_engine_after_it_it_is_tried_anyway(free, verdict_of, caplog):
    free(0.5)
    state = await verdict_of(engine="vibevoice")
    assert "int4 may not either" in state.engine.precision.why_int4
    assert "Trying VibeVoice, as it has no fallback, although this machine" in caplog.text


async def test_a_piper_that_is_not_installed_does_not_count(free, verdict_of, caplog, monkeypatch):
    monkeypatch.setattr(PiperEngine, "installed", staticmethod(lambda: False))
    free(0.8)
    await verdict_of()
    assert "it has no fallback" in caplog.text and "0.88 GB is needed" in caplog.text


async def test_it_is_turned_away_behind_another_engine_too(free, verdict_of):
    free(0.5)
    state = await verdict_of(remotes="gpu=tcp://127.0.0.1:0")
    assert "too little memory" in state.detail and "1.48 GB is needed" in state.detail


async def test_int4_that_was_taken_to_fit_is_loaded_and_stays_however_fast(
    free, hub, tiny, tmp_path
):
    free(1.0)
    catalogue = Catalogue(tmp_path, None, hub.publish_model(tiny))
    settings = local_settings(tmp_path, engine="vibevoice", pacing=True, render_ahead=False)
    service = SpeechService(settings, catalogue)
    service.engines[0].fit.look_every_s = 0
    async with service:
        engine, [state] = await service.pool.wait_for_engine(), service.pool.states
        assert engine.model.precision == "int4" and "would not fit" in engine.precision_reason
        state.rtf.record(1, 100, 1000, 0)
        assert not service.pool.supervisor.adjust_precision(state)


async def test_piper_speaks_until_there_is_room(free, hub, tiny, piper_data, caplog):
    limits = PoolLimits(start_retry=Backoff(0.05, 0.05))
    free(8, disk=0.5)
    hub.gate.clear()
    catalogue = Catalogue(piper_data, None, hub.publish_model(tiny))
    async with SpeechService(
        local_settings(piper_data, render_ahead=False), catalogue, pool_limits=limits
    ) as service:
        assert (await who_speaks(service, text="Hi.")).endswith("-medium")
        await until(lambda: "Piper speaks for now" in caplog.text)
        assert caplog.text.count("too little disk space") == 1 and hub.requests == []
        free(8)
        await until(lambda: hub.requests)
