"""The real kernels are timed at the tiny model's sizes. A limit of 0 makes that far too slow."""

import json
import threading
import time
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support import PIPER_VOICE, local_settings, until, who_speaks
from wyoming_vibevoice.cli import doctor
from wyoming_vibevoice.engines import vibevoice
from wyoming_vibevoice.engines.forecast import MAX_TIMINGS, Forecast, TooSlowError
from wyoming_vibevoice.files.catalogue import Catalogue, read_catalogue
from wyoming_vibevoice.model.backends.cpu.machine_code import MachineCode
from wyoming_vibevoice.model.network.config import sizes
from wyoming_vibevoice.model.runtime.forecast import forecast_factor
from wyoming_vibevoice.server.http.api.engine_facts import pool_facts
from wyoming_vibevoice.speech.pool.limits import Backoff, PoolLimits
from wyoming_vibevoice.speech.service import SpeechService

PUBLISHED = Path(__file__).parents[1] / "data" / "published-model.json"


@pytest.fixture
def slow(hub, tiny, tmp_path):
    entries = hub.publish_model(tiny)
    entries["vibevoice"]["sizes"] = json.loads((tiny / "config.json").read_text())
    hub.gate.clear()

    def slow(retry_s=600, folder=tmp_path, **values):
        settings = local_settings(folder, **{"pacing": True, "render_ahead": False} | values)
        limits = PoolLimits(start_retry=Backoff(retry_s, retry_s))
        service = SpeechService(settings, Catalogue(folder, None, entries), pool_limits=limits)
        service.engines[0].forecast.limit = 0
        return service

    return slow


async def test_piper_speaks_and_nothing_is_downloaded_until_that_is_asked_for(
    slow, hub, piper_data, caplog
):
    async with slow(folder=piper_data) as service:
        await until(lambda: service.pool.states[0].down)
        assert await who_speaks(service) == PIPER_VOICE
        await until(lambda: "change the engine setting to vibevoice,piper" in caplog.text)
        assert "too slow for it" in caplog.text and hub.requests == []
        shown = pool_facts(service.pool)
        assert "a GPU, here or in another machine" in shown["engines"][0]["detail"]
        assert shown["verdict"]["advice"][0].startswith("If you have a faster machine")
        service.pool.configure(replace(service.settings, engine="vibevoice,piper"))
        await until(lambda: hub.requests)


async def test_a_later_timing_that_is_better_starts_the_download(slow, hub):
    async with slow(retry_s=0.01) as service:
        await until(lambda: service.pool.states[0].down)
        service.engines[0].forecast.limit = 100
        await until(lambda: hub.requests)


@pytest.mark.parametrize("case", ["named", "unpaced", "float32", "gpu", "on disk", "no piper"])
async def test_when_there_is_no_forecast(slow, hub, monkeypatch, case):
    values = {
        "named": {"engine": "vibevoice,piper"},
        "unpaced": {"pacing": False},
        "float32": {"precision": "float32"},
    }
    service = slow(**values.get(case, {}))
    engine, piper = service.engines
    monkeypatch.setattr(vibevoice, "runs_on_gpu", lambda _: case == "gpu")
    monkeypatch.setattr(piper, "installed", lambda: case != "no piper")
    if case == "on disk":
        (weights := engine.files()[-1].path).parent.mkdir(parents=True)
        weights.write_bytes(hub.files["model.safetensors"])
    async with service:
        await until(lambda: service.pool.states[0].phase == "downloading")
    assert engine.forecast.timings == 0


async def test_the_best_timing_counts_and_the_timings_end():
    forecast = Forecast("It", lambda: True, iter([9, 3, *[6] * (MAX_TIMINGS - 2)]).__next__)
    for _ in range(MAX_TIMINGS + 2):
        with pytest.raises(TooSlowError):
            await forecast.check(())
    assert (forecast.factor, forecast.timings) == (3, MAX_TIMINGS)


def test_waiting_for_a_core_is_not_counted(tiny, tmp_path, monkeypatch):
    config = sizes(json.loads((tiny / "config.json").read_text()))
    call, waits = MachineCode.call, []

    def late_call(*arguments):
        waits.append(time.sleep(0.002))
        call(*arguments)

    monkeypatch.setattr(MachineCode, "call", late_call)
    factor = forecast_factor(config, 1, tmp_path, threading.Event(), timed_s=0)
    waited_s, audio_s = 0.002 * len(waits), 3 * 3200 / 24_000  # one frame, then two that are timed
    assert 0 < factor < waited_s / audio_s / 2


def test_the_catalogue_has_the_published_sizes():
    published = json.loads(PUBLISHED.read_text())
    assert sizes(read_catalogue()["vibevoice"]["sizes"]) == sizes(published)


async def test_doctor_gives_the_same_forecast(slow):
    async def told(service):
        findings = doctor._engine(service.engines[0], service.settings)
        return [finding async for finding in findings][-1]

    verdict, text = await told(slow())
    assert verdict == "note" and "too slow for it" in text and "setting to vibevoice,piper" in text
    assert "downloaded anyway" in (await told(slow(engine="vibevoice"))).text
    (quick := slow()).engines[0].forecast.limit = 100
    assert "for each second of speech, at its fastest" in (await told(quick)).text
