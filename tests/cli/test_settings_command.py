import re
import shutil
from pathlib import Path

import pytest

from wyoming_vibevoice.cli import flags, main, running
from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.settings import SCHEMA, SettingsSource

FROZEN = Path(__file__).parents[1] / "data" / "settings-v1.yaml"


@pytest.fixture
def source(tmp_path):
    return SettingsSource({"data_dir": str(tmp_path)})


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(running, "start_logging", lambda level: None)

    def run(line, status=0):
        assert main([*line.split(), "--data-dir", str(tmp_path)]) == status
        return re.sub(" +", " ", "".join(capsys.readouterr()))

    return run


def test_the_list_gives_each_value_and_its_origin_but_no_secret(run, source):
    shutil.copy(FROZEN, source.path)
    run("settings unset cfg")
    listed = run("settings --cache")
    assert all(f"\n{name} " in listed for name in SCHEMA.schema)
    for row in ("speed file 1.2", "cache flag on", "cfg default not set", "http://***@nas.invalid"):
        assert row in listed
    assert not re.search("SECRET|hunter2", listed)


@pytest.mark.parametrize(
    ("words", "answer"),
    [
        ("set loudness -20.5", "loudness is -20.5"),
        ("set loudness off", "loudness is off"),
        ("set lead-in-ms 300", "lead_in_ms is 300"),
        ("set engine piper vibevoice", "engine is piper,vibevoice"),
        ("set threads 3", "threads is 3; restart the server to apply this"),
        ("set steps 3 --steps 4", "steps is saved, but --steps overrides the file"),
        ("unset speed", "speed is 1"),
    ],
)
def test_a_change_is_confirmed(run, words, answer):
    assert run(f"settings {words}") == f"{answer}\n"


@pytest.mark.parametrize(
    ("words", "mistake"),
    [
        ("set sped 1", "did you mean speed?"),
        ("unset sped", "did you mean speed?"),
        ("set speed 9", "error: speed must be a number from 0.5 to 2"),
        ("set speed", "settings set NAME VALUE"),
        ("set voice a b", "takes one value"),
        ("set data_dir x", "use --data-dir"),
        ("set engine gpu", "error: engine must be one of"),
        ("set remotes gpu", "error: remotes entry 1: url must be"),
    ],
)
def test_a_mistake_changes_nothing(run, source, words, mistake):
    assert mistake in run(f"settings {words}", status=2)
    assert not source.path.exists()


def test_a_remote_that_moves_keeps_its_key(run, source):
    shutil.copy(FROZEN, source.path)
    run("settings set remotes kokoro=http://a.invalid gpu=tcp://b.invalid:1")
    kokoro, gpu = source.read().remotes
    assert (kokoro.url, kokoro.api_key, gpu.api_key) == ("http://a.invalid", "sk-SECRET", None)


def test_a_model_is_typed_behind_the_url(run, source):
    run("settings set remotes box=http://a.invalid:8000/v1#Qwen/Qwen3-TTS")
    run("settings set remotes box=http://b.invalid")
    assert [(r.url, r.model) for r in source.read().remotes] == [
        ("http://b.invalid", "Qwen/Qwen3-TTS")
    ]


@pytest.mark.parametrize(
    ("url", "own"),
    [
        ("tcp://localhost:10277", True),
        ("tcp://127.0.0.2:10277", True),
        ("http://localhost:10278/v1", True),
        ("http://127.0.0.2:10278", False),
        ("tcp://localhost:10279", False),
        ("tcp://b.invalid:10277", False),
    ],
)
def test_a_remote_at_this_servers_own_address_is_noticed(run, url, own):
    run("settings set uri tcp://0.0.0.0:10277")
    run("settings set http 127.0.0.1:10278")
    assert ("gpu has this server's own address" in run(f"settings set remotes gpu={url}")) == own


def test_the_variable_is_named_when_it_overrides_a_saved_token(run, monkeypatch):
    monkeypatch.setenv("WYOMING_VIBEVOICE_TOKEN", "the-variables-token")
    assert "but $WYOMING_VIBEVOICE_TOKEN overrides" in run("settings set token the-files-own-token")


def test_a_typed_path_starts_at_the_current_folder(run, source):
    run("settings set model here")
    run("settings set uri unix://a.sock")
    assert (source.read().model, source.read().uri) == (Path.cwd() / "here", Path.cwd() / "a.sock")
    run("settings set voices_dir mine")
    assert source.read().voices_dir == Path.cwd() / "mine"


def test_a_bad_file_stops_commands_until_it_is_repaired(run, source):
    source.path.write_text("sped: 1\nsteps: 99\n")
    for command in ("text Hello", "settings"):
        assert "settings.yaml, line 1: sped is not a setting" in run(command, status=2)
    run("settings unset sped steps")
    source.path.write_text("steps: 99\n")
    run("settings set steps 9")
    assert run("text Hello") == "Hello.\n"


def test_doctor_runs_on_its_flags_when_the_file_is_bad(source, tmp_path):
    words = ["doctor", "--data-dir", str(tmp_path), "--engine=gpu", "--cfg=2"]
    with pytest.raises(SettingsError, match="--engine must be one of"):
        flags.parse(words)
    source.path.write_text("steps: 99\n")
    _, settings, options = flags.parse(words)
    assert (settings.cfg, settings.steps) == (2, 5)
    assert "line 1: steps must be" in str(options.settings_error)
