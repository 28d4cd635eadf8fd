from pathlib import Path

import pytest

from wyoming_vibevoice.cli import serve
from wyoming_vibevoice.cli.flags import parse
from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.settings import SCHEMA, Address, flag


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
    ],
)
def test_a_bad_value_is_named_with_its_flag(argument):
    name, value = argument.split("=")
    with pytest.raises(SettingsError, match=rf"{name} (must|is) .*\(got '{value}'\)"):
        parse([argument])


def test_the_manual_has_every_setting():
    manual = (Path(__file__).parents[1] / "docs" / "usage.md").read_text(encoding="utf-8")
    for setting in SCHEMA.schema:
        name = f"no_{setting}" if setting.default() is True else str(setting)
        assert f"| `{flag(name)}" in manual
