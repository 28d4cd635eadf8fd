import json
import os
import random
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.settings import Remote, Settings, SettingsSource, Sound, make_settings

ROOT = Path(__file__).parents[2]
FROZEN = (ROOT / "tests" / "data" / "settings-v1.yaml").read_text(encoding="utf-8")


@pytest.fixture
def source(tmp_path):
    return SettingsSource({"data_dir": str(tmp_path)})


def save(source, content):
    source.path.write_bytes(content.encode() if isinstance(content, str) else content)
    return source


def text_of(source):
    return source.path.read_bytes().decode()


@pytest.mark.parametrize(
    "content",
    [
        FROZEN,
        FROZEN.encode("utf-8-sig"),
        FROZEN.replace("\n", "\r\n").encode("utf-16"),
        f"---\n{FROZEN}...\n",
    ],
    ids=["plain", "bom", "notepad", "markers"],
)
def test_format_1_always_opens(source, tmp_path, content):
    url = "http://me:hunter2@nas.invalid:8880/v1"
    kokoro = Remote("kokoro", url, "sk-SECRET", "kokoro", ("af_heart", "bf_emma"), ("en", "no"))
    expected = Settings(
        uri=("127.0.0.1", 10201),
        http=("127.0.0.1", 7861),
        zeroconf=False,
        data_dir=tmp_path,
        model=tmp_path / "models" / "mine",
        engine="gpu,kokoro,piper",
        remotes=(Remote("gpu", "tcp://gpu.invalid:10200"), kokoro),
        voice="de-Jürgen_man",
        device="cpu",
        precision="float32",
        threads=3,
        steps=10,
        cfg=1.25,
        solver="sde",
        max_concurrent=2,
        max_queue=0,
        fallback_after_s=1.5,
        pacing=False,
        idle_unload_s=600,
        cache=False,
        cache_mb=50,
        render_ahead=False,
        stt=f"unix://{tmp_path}/whisper.sock",
        sound=Sound(False, 0, 400, 300, 100, -20.5, True, 1.2, 16000, 40),
    )
    assert save(source, content).read() == expected
    assert not re.search("SECRET|hunter2", repr(expected))
    assert source.update({"steps": 4}) == source.read() == replace(expected, steps=4)


@pytest.mark.parametrize(
    ("page", "order"),
    [("settings", ("gpu", "kokoro", "piper")), ("remote", ("gpu", "speech", "vibevoice", "piper"))],
)
def test_the_manuals_example_opens(source, page, order):
    manual = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")
    example = manual.split("```yaml")[1].split("```")[0]
    assert save(source, example).read().engine_order == order


@pytest.mark.parametrize("content", ["", "# nothing\n", "---\n", "speed:\nloudness:\nremotes:\n"])
def test_nothing_said_means_the_defaults(source, content):
    assert save(source, content).read() == make_settings(source.flags)


def test_flags_win_over_the_file(tmp_path):
    flags = {"data_dir": str(tmp_path), "cache": True, "model": "here", "engine": "gpu"}
    settings = save(SettingsSource(flags), FROZEN).read()
    assert (settings.cache, settings.model, settings.engine) == (True, Path("here"), "gpu")
    assert settings.steps == 10


def test_yaml_is_not_imported_without_a_file(tmp_path):
    code = (
        "import sys; from wyoming_vibevoice.cli.flags import parse;"
        "parse(['settings', '--data-dir', sys.argv[1]]); assert 'ruamel.yaml' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)


@pytest.mark.parametrize(
    ("content", "mistake"),
    [
        ("cfg: 1\nsped: 1", "line 2: sped is not a setting; did you mean speed?"),
        ("Lead-In-Ms: 1", "did you mean lead_in_ms?"),
        ("\n\nspeed: 1,2", "line 3: speed must be a number from 0.5 to 2 (got '1,2')"),
        ("tail_ms: 1.000", "line 1: tail_ms must be a whole number"),
        ("steps: true", "line 1: steps must be a whole number"),
        ("steps: 0x" + "f" * 9000, "line 1: steps must be a whole number"),
        ("cfg: .nan", "line 1: cfg must be a number"),
        ("cache: maybe", "line 1: cache must be true or false"),
        ("voice: 12", "line 1: voice must be text; put it in quotes"),
        ("cfg: 1\nengine: gpu", "line 2: engine must be one of auto, vibevoice, piper"),
        ("data_dir: /srv", "line 1: data_dir cannot be in the file"),
        ("cfg: 1\nsteps: 2\ncfg: 2", "line 3: cfg is already set in line 1"),
        ("cfg: 1\n\tsteps: 2", "line 2: use spaces, not a tab"),
        ("cfg:\xa01\nsteps: 2", "line 1: retype the no-break space"),
        ("speed:1.2", "line 1: write each setting as NAME: VALUE"),
        ("cfg: 1\nspeed:1.2\nsteps: 2", "line 2: this is not YAML"),
        ("voice: 'a\ncfg: 1\n", "line 1: this is not YAML"),
        ("cfg: 1\n---\ncfg: 2", "line 2: this is not YAML"),
        ("cfg: 1\n\0\0", "line 2: remove the control character"),
        ("cfg: 1\nvoice: Jürgen".encode("cp1252"), "line 2: save the file as UTF-8"),
        ("a: &a [1, 1]\nb: &b [*a, *a]\nc: [*b, *b]", "line 1: &anchors, *aliases and !tags"),
        ("voice: " + "[" * 100, "line 1: this is nested too deeply"),
        ("#" * 70_000, "is larger than 64 KiB"),
        ("version: one", "line 1: version must be 1"),
        ("version: 2\nnovelty: 1", "line 1: this file is from a newer release"),
        ("remotes:\n- url: unix://a\n  apikey: SECRET", "line 3: remotes entry 1: may only have"),
        ("remotes:\n- url: unix://a\n- api_key: SECRET", "line 3: remotes entry 2: url is missing"),
        ("remotes:\n- {url: 'unix://a', api_key:SECRET}", "line 2: remotes entry 1"),
        ("remotes:\n- api_key: *SECRET", "line 2: &anchors"),
        ("remotes:\n- api_key: !SECRET!x", "line 2: this is not YAML"),
        ("remotes:\n- api_key: SECRET\n  api_key: SECRET", "line 3: api_key is already set"),
        ("voice:\n  api_key: SECRET", "line 1: voice must be text"),
        ("api_key:SECRET: 1", "line 1: api_key is not a setting"),
        ("stt: http://me:SECRET@a.invalid", "(got 'http://***@a.invalid')"),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_a_mistake_is_named_and_the_file_left_alone(source, content, mistake):
    before = save(source, content).path.read_bytes()
    for action in (source.read, lambda: source.update({"trim": False})):
        with pytest.raises(SettingsError) as caught:
            action()
        assert str(caught.value).startswith(str(source.path))
        assert mistake in str(caught.value)
        assert "SECRET" not in str(caught.value)
    assert source.path.read_bytes() == before


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_something_else_in_the_files_place(source, make):
    make(source.path)
    with pytest.raises(SettingsError, match="is not a file"):
        source.read()


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_update_changes_only_its_own_lines(source, newline):
    save(source, FROZEN.replace("\n", newline))
    remotes = source.stored()["remotes"]
    remotes[1]["api_key"] = "new"
    changes = {"model": "models/ours", "remotes": remotes, "speed": "0.8", "loudness": None}
    source.update(changes, remove=["stt"])
    expected = FROZEN.replace("stt: unix://whisper.sock\n", "")
    for old, new in {"mine": "ours", "sk-SECRET": "new", "1.2\n": "0.8\n", "-20.5": "off"}.items():
        expected = expected.replace(old, new)
    assert re.sub(" +#", " #", text_of(source)) == re.sub(" +#", " #", expected).replace(
        "\n", newline
    )


@pytest.mark.parametrize(
    "content",
    ["# mine", "cfg: 2 # mine", "  cfg: 2\n  # mine\n", "cfg: 2 # mine\n...\n", "---\n# mine\n"],
)
def test_any_layout_can_be_added_to(source, content):
    assert save(source, content).update({"steps": 3}) == source.read()
    assert source.read().steps == 3
    assert "# mine" in text_of(source)


def test_remotes_keep_their_comments_when_one_is_added(source):
    lines = ["remotes: # 1", "  # 2", "  - name: a # 3", "    url: unix:///a", "    voices: [x]"]
    lines += ["  # 4", "  - name: b", "    url: unix:///b", "  # 5", "  - c=unix:///c", "# 6"]
    save(source, "\n".join(lines))
    source.update({"remotes": [*source.stored()["remotes"], "d=unix:///d"]})
    assert sorted(re.findall(r"# (\d)", text_of(source))) == list("123456")


def test_json_is_yaml_too(source):
    save(source, json.dumps({"cfg": 2, "steps": 2, "trim": False}, indent=2))
    source.update({"steps": 3, "speed": 2}, remove=["cfg"])
    assert source.stored() == {"steps": 3, "trim": False, "speed": 2}


def test_an_update_is_checked_as_a_whole(source):
    save(source, FROZEN)
    with pytest.raises(SettingsError, match="line 7: engine must be one of"):
        source.update({"steps": 2}, remove=["remotes"])
    with pytest.raises(SettingsError, match=r"^speed must be") as caught:
        source.update({"steps": 2, "speed": 9})
    assert (caught.value.name, text_of(source)) == ("speed", FROZEN)


def random_changes(rng):
    awkward = ["no", "1.5", "~", "a: b", " #x", "'\"", "日本語", "*a", "- x", "2020-13-45", "1e3"]
    remotes = [
        {"name": name, "url": "http://a.invalid", "api_key": rng.choice(awkward), "voices": ["no"]}
        for name in rng.sample(["a", "12", "null", "-"], rng.randrange(4))
    ]
    changes = {
        "voice": rng.choice([*awkward, None]),
        "cfg": rng.choice([rng.uniform(0, 10), 1e-7, "2"]),
        "loudness": rng.choice([None, "off", rng.uniform(-30, -10)]),
        "chunk_ms": rng.choice([None, rng.randint(10, 1000)]),
        "cache": rng.choice([True, False, "yes", "Off"]),
        "http": rng.choice(["[::1]:80", "localhost:1"]),
        "engine": rng.choice(["auto", ["piper", "vibevoice"]]),
        "remotes": remotes,
    }
    return dict(rng.sample(list(changes.items()), rng.randrange(4)))


def test_what_is_stored_is_read_back(source):
    rng, values = random.Random(1), {}
    for _ in range(60):
        changes, remove = random_changes(rng), list(random_changes(rng))[:1]
        values = {name: value for name, value in values.items() if name not in remove} | changes
        expected = make_settings(values | source.flags)
        assert source.update(changes, remove) == source.read() == expected


def damaged(rng, content):
    pieces = [*(bytes([c]) for c in b"\n\t\r :-#[]{},'\"\\|>?%!&*\0\xff"), b"\n...\n", b": "]
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(content) + 1)
        piece = rng.choice([*pieces, b"", "\u2028".encode(), rng.randbytes(2)])
        content = content[:at] + piece + content[at + rng.choice([0, 0, 1, 20, 1000]) :]
    return content


def test_a_damaged_file_gives_settings_or_a_settings_error(source):
    rng = random.Random(2)
    for _ in range(200):
        save(source, damaged(rng, FROZEN[: FROZEN.index("device")].encode()))
        try:
            source.read()
        except SettingsError:
            continue
        assert source.update({"steps": 7}, remove=["model"]) == source.read()
