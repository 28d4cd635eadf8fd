"""The self-check in a server: who speaks, what is kept, and what the user can do about it."""

import asyncio
import json
import logging
from contextlib import asynccontextmanager

import pytest
from speaking_standin import Habits, SpeakingStandIn
from wyoming.asr import Transcript
from wyoming.event import async_read_event

from tests.outliers import cancelling_units, not_a_number, planted
from tests.remotes import ScriptedServer, send
from tests.support import PIPER_VOICE, local_settings, until, who_speaks
from wyoming_vibevoice import machine
from wyoming_vibevoice.engines.self_check import KEPT_RECORDS, Record, SelfCheck
from wyoming_vibevoice.engines.vibevoice import VibeVoiceEngine
from wyoming_vibevoice.engines.vibevoice_files import VibeVoiceFiles
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.files.download import fetch
from wyoming_vibevoice.model.runtime.precision_check import PrecisionResult
from wyoming_vibevoice.speech.pool.limits import PoolLimits
from wyoming_vibevoice.speech.pool.speech_check import check_sentences
from wyoming_vibevoice.speech.service import SpeechService

HEAD, BEN = "model.prediction_head.layers.1.ffn", "en-Ben_man"
PRECISE = PrecisionResult(True, None, {}, {}, {}, {"a": "int8"})


@pytest.fixture
def downloaded(hub, piper_data):
    """Gives a service that downloads that folder as if it were the published model."""

    @asynccontextmanager
    async def downloaded(folder, **values):
        entries = hub.publish_model(folder)
        entries["vibevoice"]["self_check"] = True
        settings = local_settings(
            piper_data, render_ahead=False, **{"engine": "vibevoice"} | values
        )
        async with SpeechService(settings, Catalogue(piper_data, None, entries)) as service:
            yield service

    return downloaded


@pytest.fixture
def standin(tiny, piper_files, pytestconfig):
    standin = SpeakingStandIn(tiny, piper_files[-1], cache=pytestconfig.cache.mkdir("speech"))
    standin.expect(" ".join(check_sentences("en")))
    with standin.installed():
        yield standin


async def reaches(service, phase):
    await until(lambda: service.pool.states[0].phase == phase)
    return service.engines[0].self_check


def test_it_decides_for_the_published_model_and_not_for_a_folder(tmp_path):
    settings = local_settings(tmp_path)
    assert VibeVoiceEngine(settings, Catalogue(tmp_path, None)).self_check.decides
    assert not VibeVoiceEngine(settings, Catalogue(tmp_path, tmp_path)).self_check.decides


async def test_piper_speaks_during_the_check_which_mends_and_passes_once(
    downloaded, tiny_copy, standin
):
    may_answer, answers = asyncio.Event(), iter(check_sentences("en"))

    async def whisper(reader, writer):
        while (await async_read_event(reader)).type != "audio-stop":
            pass
        await may_answer.wait()
        await send(writer, Transcript(next(answers)))

    planted(tiny_copy, cancelling_units(HEAD, 30_000))
    async with (
        ScriptedServer(whisper) as stt,
        downloaded(tiny_copy, engine="auto", stt=stt.uri) as service,
    ):
        await reaches(service, "checking")
        assert await who_speaks(service) == PIPER_VOICE
        assert service.engines[0].self_check.report()["outcome"] == "running"
        may_answer.set()
        first = (await reaches(service, "ready")).report()
        assert (first["outcome"], first["speech"]["not_run"]) == ("passed", [])
        assert await who_speaks(service) == BEN

    async with downloaded(tiny_copy) as service:
        assert (await reaches(service, "ready")).report() == first
        built = service.engines[0].model.builder.layers.built
        assert (built[f"{HEAD}.down_proj"][0], len(standin.takes)) == ("float32", 3)


async def test_speech_that_the_model_does_not_end_fails(downloaded, tiny, standin):
    standin.expect(" ".join(check_sentences("en")), *[Habits(fault="babble")] * 2)
    async with downloaded(tiny) as service:
        check = await reaches(service, "failed")
        assert (
            check.record.problem
            == "2 of 3 test sentences were cut off because the model did not stop"
        )


async def test_no_fallback_starts_during_the_check_without_the_memory_for_both(
    downloaded, hub, tiny, piper_data, monkeypatch
):
    await fetch(VibeVoiceFiles(Catalogue(piper_data, None, hub.publish_model(tiny))).shared())
    (piper_data / "voices").symlink_to(tiny / "voices")
    monkeypatch.setattr(machine, "room_bytes", lambda: 1.1e9)
    async with downloaded(tiny, engine="auto") as service:
        await until(lambda: service.engines[0].self_check.running)
        assert [state.phase for state in service.pool.states] == ["loading", "standby"]


async def test_a_model_that_gives_noise_is_passed_over_until_the_user_overrules(
    downloaded, tiny, start_api, tmp_path, fake
):
    remotes = [{"name": "box", "url": (await fake()).uri}]
    async with downloaded(tiny, engine="vibevoice,box", remotes=remotes) as service:
        await reaches(service, "failed")
        api = await start_api(service)
        status = await api.json("GET", "/api/status")
        assert status["engines"][0]["detail"].startswith("it failed its self-check: 3 of 3 test")
        assert "use it anyway" in status["verdict"]["advice"][0]
        assert await who_speaks(service) == "fake"

        report = (await api.json("GET", "/api/self-check"))["self_check"]
        assert report == status["self_check"]
        assert (report["precision"]["ok"], report["speech"]["ok"]) == (True, False)
        assert str(tmp_path) not in json.dumps(report) and "127.0.0.1" not in json.dumps(report)
        wav = await (await api.http.get("/api/self-check/samples")).read()
        spoken_s = sum(each["length_s"] + 0.5 for each in report["speech"]["sentences"])
        assert (wav[:4], len(wav) / 48_000) == (b"RIFF", pytest.approx(spoken_s, abs=0.05))

        await api.json("POST", "/api/self-check", {"overruled": True})
        await reaches(service, "ready")
        assert await who_speaks(service) == BEN

    async with downloaded(tiny) as service:
        await reaches(service, "ready")
        api = await start_api(service)
        await api.json("POST", "/api/self-check", {"overruled": False})
        await reaches(service, "failed")


async def test_a_failed_precision_alone_leaves_the_server_up_for_the_page(downloaded, tiny_copy):
    planted(tiny_copy, not_a_number(HEAD))
    async with downloaded(tiny_copy) as service:
        check = await reaches(service, "failed")
        assert "the diffusion head gives values that are not numbers" in str(service.pool)
        assert (check.record.speech.ok, check.samples()) == (False, None)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(service.pool.wait_until_hopeless(), 0.05)


async def test_a_folder_speaks_at_once_and_is_checked_and_mended_when_it_is_quiet(
    tiny_copy, tmp_path, start_api, caplog
):
    caplog.set_level(logging.INFO)
    planted(tiny_copy, cancelling_units(HEAD, 30_000))
    settings = local_settings(tmp_path, model=tiny_copy, engine="vibevoice", render_ahead=False)
    async with SpeechService(settings) as service:
        assert (await reaches(service, "ready")).report()["outcome"] == "pending"

    async with SpeechService(settings, pool_limits=PoolLimits(self_check_quiet_s=0.01)) as service:
        check = service.engines[0].self_check
        await until(lambda: "speaks, but failed its self-check" in caplog.text)
        assert (check.record.precision.ok, check.record.speech.ok) == (True, False)
        built = service.engines[0].model.builder.layers.built
        assert built[f"{HEAD}.down_proj"][0] == "float32"
        assert await who_speaks(service, BEN) == BEN

        api = await start_api(service)
        refusal = await api.json("POST", "/api/self-check", {"overruled": True}, status=400)
        assert "needs a failure that keeps the engine from speaking" in refusal["error"]
        await api.json("POST", "/api/self-check", {"repeat": True})
        await until(lambda: caplog.text.count("speaks, but failed its self-check") == 2)
        await reaches(service, "ready")


def selected(folder, model="model", device="cpu", precision="int8"):
    check = SelfCheck(folder, decides=True)
    check.select(model, device, precision)
    return check


def test_a_record_is_for_one_model_device_and_precision(tmp_path):
    selected(tmp_path).update(precision=PRECISE, overruled=True)
    assert selected(tmp_path).record == Record(PRECISE, None, overruled=True)
    for other in ({"model": "other"}, {"device": "cuda:0"}, {"precision": "int4"}):
        assert selected(tmp_path, **other).record == Record()
    for model in range(20):
        selected(tmp_path, model).update(b"RIFF", precision=PRECISE)
    assert len(list(tmp_path.glob("models/self-check/*"))) == 2 * KEPT_RECORDS


@pytest.mark.parametrize(
    ("old", "new"), [("}", ""), ("int8", "int3"), ('"raised"', '"razed"'), ('{"a": "int8"}', "5")]
)
def test_a_damaged_record_is_none(tmp_path, old, new):
    selected(tmp_path).update(precision=PRECISE)
    [path] = tmp_path.glob("models/self-check/*")
    path.write_text(path.read_text().replace(old, new))
    assert selected(tmp_path).record == Record()


def test_overruling_outlasts_a_reload_on_a_disk_that_cannot_be_written(tmp_path, caplog):
    (tmp_path / "models").touch()
    (check := selected(tmp_path)).update(precision=PRECISE, overruled=True)
    check.select("model", "cpu", "int8")
    assert check.record.overruled and "not kept for the next start" in caplog.text
