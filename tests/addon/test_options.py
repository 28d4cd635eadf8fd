"""Options as the Supervisor writes them, and a settings file that would stop the start."""

import pytest

from addon.options import as_flags, fixed_settings, read_options
from addon.repair import repair_settings
from tests.addon.running import CORE_PEER, MANIFEST, local_places
from wyoming_vibevoice.cli.flags import parse
from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.settings import BadSetting, SettingsSource, make_settings

ENGINES = MANIFEST["schema"]["engine"].removeprefix("list(").removesuffix(")").split("|")


@pytest.fixture
def fixed(tmp_path):
    return lambda **options: fixed_settings(MANIFEST["options"] | options, local_places(tmp_path))


@pytest.mark.parametrize("engine", ENGINES)
def test_every_option_reaches_its_setting(fixed, engine):
    options = {"engine": engine, "gpu_server": "box", "voice": "--odd name", "threads": 3}
    options |= {"token": "-sixteen=letters", "allow_clients": "127.0.1.5, 127.0.2.0/24,"}
    assert options.keys() | {"debug", "japanese"} == MANIFEST["schema"].keys()
    _, settings, _ = parse(["serve", *as_flags(fixed(**options))])
    assert (settings.engine, settings.voice, settings.threads) == (engine, "--odd name", 3)
    assert [(r.name, r.url) for r in settings.remotes] == [("gpu", "tcp://box:10200")]
    assert settings.token.matches("-sixteen=letters") and not settings.zeroconf
    assert settings.allow_clients == ("127.0.1.5", "127.0.2.0/24", CORE_PEER, "127.0.0.1")


def test_options_that_are_not_set_leave_the_choice_to_the_page(fixed):
    given = fixed(voice="", gpu_server=" ", token="", allow_clients=" ")
    assert not given.keys() & {"engine", "voice", "threads", "remotes", "token", "allow_clients"}


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        (" box.local ", "tcp://box.local:10200"),
        ("box:10300", "tcp://box:10300"),
        ("tcp://box/", "tcp://box:10200"),
        ("::1", "tcp://[::1]:10200"),
        ("[::1]:10300", "tcp://[::1]:10300"),
        ("http://box:8880/v1", "http://box:8880/v1"),
        ("box:17493", "http://box:17493"),
    ],
)
def test_the_gpu_server_may_be_written_in_any_usual_way(fixed, typed, url):
    assert make_settings(fixed(gpu_server=typed)).remotes[0].url == url


def test_the_gpu_server_may_name_a_model(fixed):
    _, settings, _ = parse(["serve", *as_flags(fixed(gpu_server="http://box:8000/v1#Qwen/TTS"))])
    assert [(r.url, r.model) for r in settings.remotes] == [("http://box:8000/v1", "Qwen/TTS")]


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"gpu_server": "box:port"}, "gpu_server must be HOST"),
        ({"gpu_server": "my box"}, "gpu_server must be HOST"),
        ({"gpu_server": "ftp://user:secret@box"}, "gpu_server must be HOST, HOST:PORT or a URL$"),
        ({"gpu_server": "box:8880#kokoro"}, "must be written as http://HOST:PORT#MODEL"),
        ({"gpu_server": "box#kokoro"}, "must be written as http://HOST:PORT#MODEL"),
        ({"engine": "gpu,piper"}, "gpu_server must be set too"),
        ({"token": "short"}, "the option token must be text of 16 to 256"),
        ({"allow_clients": "box.local"}, "the option allow_clients must be IP addresses"),
        ({"threads": 999}, "the option threads must be a whole number"),
        ({"voice": "two\nlines"}, "the option voice must be one line"),
    ],
)
def test_a_bad_option_is_named(fixed, options, told):
    with pytest.raises(SettingsError, match=told):
        fixed(**options)


@pytest.mark.parametrize("content", [None, b"{", b"[]", b"\xff"])
def test_options_that_cannot_be_read_are_a_plain_error(tmp_path, content):
    path = tmp_path / "options.json"
    if content:
        path.write_bytes(content)
    with pytest.raises(SettingsError, match=r"options\.json"):
        read_options(path)


@pytest.mark.parametrize(
    ("content", "left"),
    [
        ("speed: 1.2\nengine: gpu,piper\n", {"speed": 1.2}),
        ("steps: 999\nspeed: 1.2\ncolour: red\n", {"speed": 1.2}),
        ("speed: [1.2\n", {}),
        ("version: 99\nspeed: 1.2\n", {}),
    ],
)
def test_a_bad_settings_file_is_kept_and_does_not_stop_the_start(fixed, content, left, caplog):
    source = SettingsSource(fixed())
    source.path.parent.mkdir()
    source.path.write_text(content)
    for _ in range(2):
        repair_settings(source)
    assert source.read() and source.stored() == left
    assert source.path.with_name("settings.yaml.rejected").read_text() == content
    assert caplog.text.count("Going back to the default") == 1


@pytest.mark.parametrize("value", ["supervisor", "127.0.0.0/8", "127.0.0.2,127.0.0.3", "", 1])
def test_ingress_is_one_address(value):
    with pytest.raises(BadSetting, match="must be one IP address"):
        make_settings({"ingress": value})
