"""`voices` and `doctor`."""

import json
import re
from types import SimpleNamespace

import pytest

from tests.outliers import not_a_number, planted
from tests.support import local_settings, run_command
from wyoming_vibevoice import machine
from wyoming_vibevoice.cli import doctor
from wyoming_vibevoice.engines import vibevoice, vibevoice_fit
from wyoming_vibevoice.speech.service import SpeechService


@pytest.fixture
def report(piper_data):
    local = ["--uri=tcp://127.0.0.1:0", "--http=127.0.0.1:0", "--device=cpu"]
    return lambda *words: run_command(*words, *local, "--data-dir", piper_data, text=True)


def test_voices_lists_the_catalogue_without_loading_torch(report, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    listed = report("voices")
    assert (listed.stdout.count(" vibevoice "), "lessac" in listed.stdout) == (25, False)
    assert re.search(
        r"en_US-lessac-medium +1 +63 +research", report("voices", "--catalogue").stdout
    )
    assert re.search(r"en-Carter_man +vibevoice +en-US +default, not downloaded", listed.stdout)
    assert re.search(r"kr-Spk1_man +vibevoice +ko +experimental", listed.stdout)
    assert re.search(r"en_US-ljspeech-medium +piper +en-US\n", listed.stdout)
    assert "numpy" in listed.stderr
    assert "torch" not in listed.stderr


def test_doctor_passes_a_sound_installation_and_measures_both_engines(report, tiny):
    checked = report("doctor", "--model", tiny)
    assert checked.returncode == 0, checked.stdout
    assert "VibeVoice can load 6 voices" in checked.stdout
    assert checked.stdout.count("s for each second of speech") == 2
    assert re.search("note  VibeVoice failed its self-check: .*; it speaks anyway", checked.stdout)


@pytest.mark.parametrize("broken", [False, True])
async def test_doctor_gives_its_findings_and_the_self_check_as_json(
    tiny_copy, tmp_path, fake, capsys, broken
):
    if broken:
        planted(tiny_copy, not_a_number("model.tts_language_model.layers.0.mlp"))
    remotes = [{"name": "box", "url": (await fake()).uri}]
    settings = local_settings(tmp_path, model=tiny_copy, engine="vibevoice,box", remotes=remotes)
    status = await doctor.run(settings, SimpleNamespace(json=True, settings_error=None))
    report = json.loads(capsys.readouterr().out)
    assert (status, report["ok"]) == (broken, not broken)
    assert any(re.search("box.* takes", each["text"]) for each in report["findings"])
    precision, speech = report["self_check"]["precision"], report["self_check"]["speech"]
    assert (precision["ok"], speech["ok"]) == (not broken, False)
    assert (precision["parts_db"]["upper stack"] > 30) != broken
    assert [each["ended"] for each in speech["sentences"]] == [True] * 3 * (not broken)


@pytest.mark.parametrize(
    ("free_gb", "values", "beside_a_server", "verdict"),
    [
        (1.7, {}, False, "ok"),
        (1.0, {}, False, "note"),
        (1.0, {"precision": "int8"}, False, "FAIL"),
        (1.0, {"precision": "int4"}, False, "ok"),
        (0.8, {}, False, "FAIL"),
        (0.8, {}, True, "note"),
        (0.8, {"device": "cuda"}, False, "ok"),
        (0.8, {"engine": "piper"}, False, "ok"),
        (2.1, {"precision": "float32"}, False, "FAIL"),
    ],
)
def test_doctor_judges_memory_as_the_server_does(
    tmp_path, monkeypatch, free_gb, values, beside_a_server, verdict
):
    monkeypatch.setattr(machine, "room_bytes", lambda: free_gb * 1e9)
    monkeypatch.setattr(vibevoice_fit, "runs_on_gpu", lambda settings: settings.device == "cuda")
    engines = SpeechService(local_settings(tmp_path, **values)).engines
    assert doctor._memory(engines, beside_a_server=beside_a_server).verdict == verdict


async def test_doctor_says_that_only_int4_fits(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "room_bytes", lambda: 8e9)
    monkeypatch.setattr(doctor.shutil, "disk_usage", lambda _: SimpleNamespace(free=3.1e9))
    monkeypatch.setattr(vibevoice, "forecast_factor", lambda *_: 0.5)
    settings = local_settings(tmp_path, engine="vibevoice")
    told = [finding.text async for finding in doctor._examine(settings, None)]
    assert (
        "would use the precision int4 now, as int8 would not fit: 3.10 GB of disk space" in told[-1]
    )
    monkeypatch.setattr(machine, "room_bytes", lambda: 1e9)
    told = [finding.text async for finding in doctor._examine(settings, None)]
    assert "would use the precision int4 now, as int8 would not fit: 1.00 GB of memory" in told[-1]


@pytest.mark.slow
def test_doctor_names_damaged_files_and_changes_nothing(report, piper_data):
    damaged = piper_data / "models" / "vibevoice" / "config.json"
    damaged.parent.mkdir()
    damaged.write_text("{")
    checked = report("doctor")
    assert checked.returncode == 1
    assert f"FAIL  {damaged} is damaged" in checked.stdout
    assert "not downloaded yet: that needs 2.2 GB" in checked.stdout
    assert re.search(r"would take about \d+\.\d s for each second of speech", checked.stdout)
    assert list(damaged.parent.iterdir()) == [damaged]


def test_doctor_names_proxmox_only_for_a_processor_without_avx2(tmp_path, monkeypatch):
    monkeypatch.setattr(machine.platform, "machine", lambda: "x86_64")
    for flags, notes in (({"sse2"}, 1), ({"sse2", "avx2"}, 0), (set(), 0)):  # the last: unreadable
        monkeypatch.setattr(machine, "cpu_flags", flags.copy)
        found = doctor._machine(local_settings(tmp_path))
        assert sum(verdict == "note" and "Proxmox" in text for verdict, text in found) == notes
