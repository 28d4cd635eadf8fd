from pathlib import Path

import platformdirs
import pytest

from wyoming_vibevoice.cli import serve
from wyoming_vibevoice.cli.flags import parse
from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.settings import Address, Sound, make_settings

GPU = "gpu=tcp://127.0.0.1:1"


@pytest.fixture(autouse=True)
def no_settings_file(monkeypatch, tmp_path):
    monkeypatch.setattr(platformdirs, "user_data_dir", lambda name: str(tmp_path))


def test_no_arguments_serve_on_the_usual_ports():
    command, settings, _ = parse([])
    assert command is serve
    assert (settings.uri, settings.http) == (("0.0.0.0", 10200), ("127.0.0.1", 7860))
    assert (settings.engine, settings.model, settings.zeroconf) == ("auto", None, True)


def test_flags_may_stand_before_or_after_the_command():
    _, settings, _ = parse(["--steps=7", "--no-cache", "voices", "--cfg=2", "--no-zeroconf"])
    assert (settings.steps, settings.cfg, settings.cache, settings.zeroconf) == (7, 2, False, False)


@pytest.mark.parametrize(
    ("uri", "address"),
    [("tcp://[::1]:5", Address("::1", 5)), ("unix:///run/a.sock", Path("/run/a.sock"))],
)
def test_uris(uri, address):
    assert parse(["--uri", uri])[1].uri == address


@pytest.mark.parametrize(
    "argument",
    [
        "--uri=127.0.0.1:10200",
        "--uri=tcp://127.0.0.1",
        "--uri=tcp://127.0.0.1:70000",
        "--http=0.0.0.0:7860",
        "--steps=0",
        "--steps=2.5",
        "--cfg=nan",
        "--threads=many",
        "--engine=kokoro",
        "--device=gpu",
        "--data-dir=",
        "--data-dir=~nobody-at-all/x",
        "--engine=",
        "--engine=auto,piper",
        "--engine=piper,piper",
        "--speed=2.1",
        "--loudness=0",
        "--chunk-ms=9",
        "--max-queue=-1",
        "--stt=http://127.0.0.1:1",
    ],
)
def test_a_bad_value_is_named_with_its_flag(argument):
    name, value = argument.split("=")
    with pytest.raises(SettingsError, match=rf"{name} (must|is) .*\(got '{value}'\)"):
        parse([argument])


def test_flat_names_fill_the_sound():
    assert make_settings({}).sound == Sound()
    flags = ["--speed=1.2", "--loudness", "-20", "--compress", "--no-trim", "--chunk-ms=off"]
    assert parse(flags)[1].sound == Sound(speed=1.2, loudness=-20, compress=True, trim=False)
    assert parse(["--loudness=off"])[1].sound.loudness is None


def test_auto_tries_the_remotes_from_either_side_of_the_command_first():
    bare = ["--remote=https://me:pw@Tts.invalid/v1?a=b", "--remote=unix:///run/piper.sock"]
    order = parse(["--remote", GPU, "text", "Hi", *bare])[1].engine_order
    assert order == ("gpu", "tts-invalid-443", "unix-piper", "vibevoice", "piper")


@pytest.mark.parametrize("engine", ["piper, gpu", ["piper", "gpu"]])
def test_engines_keep_the_order_given(engine):
    settings = make_settings({"engine": engine, "remotes": [GPU]})
    assert (settings.engine, settings.engine_order) == ("piper,gpu", ("piper", "gpu"))


@pytest.mark.parametrize(
    ("remotes", "mistake"),
    [
        ([GPU, GPU], "entry 2: name is used twice"),
        (["piper=tcp://127.0.0.1:1"], "name must be none of"),
        (["My GPU=tcp://127.0.0.1:1"], "name must be 1 to 32"),
        (["a=ftp://me:SECRET@127.0.0.1"], "url must be"),
        (["a=http://me:SECRET@127.0.0.1:port"], "url must be"),
        (["a=tcp://127.0.0.1"], "url must be"),
        ([f"tcp://127.0.0.1:{port}" for port in range(1, 10)], "at most 8"),
    ],
)
def test_a_bad_remote_is_named_without_its_password(remotes, mistake):
    with pytest.raises(SettingsError, match=f"--remote .*{mistake}") as caught:
        parse([f"--remote={remote}" for remote in remotes])
    assert "SECRET" not in str(caught.value)
