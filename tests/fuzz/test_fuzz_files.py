"""The files that people edit, and the flags."""

import json
import os
from pathlib import Path

import pytest

from tests.fuzz.caps import capped
from tests.fuzz.inputs import DATA, altered, damaged
from wyoming_vibevoice.cli.flags import parse as parse_flags
from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.settings import Address, SettingsSource, flag, make_settings
from wyoming_vibevoice.settings.plain import shown_values
from wyoming_vibevoice.text.library import Library
from wyoming_vibevoice.text.preparer import spoken_form
from wyoming_vibevoice.text.pronunciation_edits import make_entry, with_entries
from wyoming_vibevoice.text.pronunciations import FILE_NAME, parse, read_pronunciations

SETTINGS = (DATA / "settings-v1.yaml").read_bytes()
WORDS = (DATA / "pronunciations-v1.txt").read_bytes()
YAML = [b"&a ", b"*a", b"!!set ", b"<<: ", b"? ", b"- ", b": ", b"|\n", b"\n---\n", b"%YAML 1.1\n"]
YAML += [b".nan", b"0o", b"0x", b"1:1", b"2020-13-45", b'"\\U99999999"', b'"\\ud800"', b"\xc2\x85"]
GOOD = shown_values(make_settings({})) | {
    "agent": "[::1]:1",
    "token": "0123456789abcdef",
    "allow_origins": ["https://a.invalid:1"],
    "allow_clients": "127.0.0.0/8,::1",
    "ingress": "127.0.0.1",
    "model": "~/a",
    "voice": "a",
    "stt": "unix://a",
    "remotes": [
        {"name": "a", "url": "http://a.invalid/v1", "voices": ["a"]},
        "b=tcp://b.invalid:1",
    ],
}
del GOOD["data_dir"]


@pytest.fixture
def source(tmp_path):
    return SettingsSource({"data_dir": str(tmp_path)})


def assert_usable(settings):
    """The system refuses some names with a ValueError, which no caller expects."""
    json.dumps(shown_values(settings), allow_nan=False)
    for value in vars(settings).values():
        if isinstance(value, Path):
            assert b"\0" not in os.fsencode(value)
        elif isinstance(value, Address):
            assert b"\0" not in value.host.encode("idna")


def assert_clear(error, *about):
    assert any(str(subject) in str(error) for subject in about)
    assert str(error).isprintable()
    assert len(str(error)) < 2500


def test_a_damaged_settings_file_is_read_and_edited_or_refused(source, rounds):
    lines = SETTINGS.splitlines(keepends=True)
    for chance in rounds(150):
        start = chance.choice([0, 7, 19, 33])
        source.path.write_bytes(damaged(chance, b"".join(lines[start : start + 10]), YAML))
        try:
            assert_usable(source.read())
            before = source.stored()
            assert source.update({"steps": 7}) == source.read()
        except SettingsError as error:
            assert_clear(error, source.path)
        else:
            assert source.stored() == before | {"steps": 7}


def test_any_value_is_stored_and_read_back_or_refused(source, rounds):
    for chance in rounds(400):
        name = chance.choice([*GOOD, *["remotes", "uri", "agent", "model"] * 5])
        try:
            updated = source.update({name: altered(chance, GOOD[name])})
        except SettingsError as error:
            assert_clear(error, name)
        else:
            assert_usable(updated)
            assert source.read() == updated
            source.path.unlink()


def test_a_path_with_an_unusual_line_break_is_stored(source):
    source.update({"model": "a\x85b"})
    assert source.stored() == {"model": "a\x85b"}


def test_any_flag_is_taken_or_refused(tmp_path, rounds):
    names = [name for name, value in GOOD.items() if not isinstance(value, bool)]
    for chance in rounds(40):
        name = chance.choice(names)
        value = altered(chance, str(GOOD[name]))
        try:
            _, settings, _ = parse_flags(
                ["text", "a", f"--data-dir={tmp_path}", f"{flag(name)}={value}"]
            )
        except SettingsError as error:
            assert_clear(error, flag(name))
        else:
            assert_usable(settings)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("uri", "tcp://a..invalid:1"),
        ("agent", "a" * 64 + ".invalid:1"),
        ("agent", "a\0.invalid:1"),
        ("uri", "unix://a\0"),
        ("uri", "unix://\ud800"),
        ("voices_dir", "\ud800"),
    ],
    ids=ascii,
)
def test_a_name_that_no_system_takes_is_refused(name, value):
    with pytest.raises(SettingsError, match=flag(name)):
        make_settings({name: value})


LAUGHS = "a0: &a0 [a]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(99))
HEAVY_SETTINGS = {
    "aliases": (LAUGHS, "*aliases"),
    "brackets": ("[" * 65_000, "nested too deeply"),
    "dashes": ("- " * 32_000, "nested too deeply"),
    "digits": ("cfg: " + "1" * 65_000, "must be a number"),
    "base 60": ("%YAML 1.1\n---\ncfg: 1" + ":1" * 32_000, "must be a number"),
    "name": ("? " + "a" * 65_000 + "\n: 1", "is not a setting"),
}


@pytest.mark.parametrize(("content", "cause"), HEAVY_SETTINGS.values(), ids=HEAVY_SETTINGS)
def test_a_small_settings_file_cannot_take_much(source, content, cause):
    source.path.write_text(content)
    with capped(), pytest.raises(SettingsError) as caught:
        source.read()
    assert_clear(caught.value, cause)


def entries_in(data):
    return {line.entry for line in parse(data) if line.entry and not line.mistake}


def test_damaged_pronunciations_are_used_and_edited_as_far_as_they_go(tmp_path, rounds):
    added = make_entry("", "Added", "new")
    for chance in rounds(150):
        data = damaged(chance, WORDS, [b"[de]", b" # ", b" = ", "→".encode(), b"<think>", b"5 %"])
        (tmp_path / FILE_NAME).write_bytes(data)
        for mistake in read_pronunciations(tmp_path / FILE_NAME).mistakes:
            assert_clear(mistake, FILE_NAME)
        preparer = Library(tmp_path).preparer(chance.choice(["en-GB", "de", "ja", None]))
        spoken_form(data[-200:].decode(errors="replace"), preparer)
        wanted = {entry.key: entry for entry in entries_in(data)} | {added.key: added}
        if b"\0" not in data:
            read = entries_in(with_entries(data, wanted.values()))
            assert {e.key: e.spoken for e in read} == {k: e.spoken for k, e in wanted.items()}


def test_a_long_run_of_accents_is_refused_before_it_is_sorted():
    with capped():
        [line] = parse(("a = b" + "\u0301" * 65_000 + "\u0316" * 65_000).encode())
    assert "the limits are" in line.mistake


def test_a_long_run_of_spaces_is_edited():
    with capped():
        assert with_entries(b"a = b" + b" " * 260_000, [make_entry("", "a", "c")]) == b"a = c\n"


def huge(path):
    with path.open("wb") as file:
        file.truncate(1 << 33)


@pytest.mark.parametrize(("make", "cause"), [(huge, "is larger than"), (os.mkfifo, "not a file")])
def test_what_cannot_be_read_to_its_end_is_not_read(source, tmp_path, make, cause):
    make(source.path)
    make(tmp_path / FILE_NAME)
    with capped():
        with pytest.raises(SettingsError, match=cause):
            source.read()
        [mistake] = read_pronunciations(tmp_path / FILE_NAME).mistakes
    assert cause in mistake
