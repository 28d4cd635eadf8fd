"""Every version of every stored format opens, from a file that was frozen when it was current.

The values of `settings-v1.yaml` are in settings/test_file.py, and of `phrases-v1.db` in
store/test_book.py.
"""

import shutil
from contextlib import closing
from pathlib import Path

import pytest

from tests.store.support import same, take
from wyoming_vibevoice.settings import SettingsSource, source
from wyoming_vibevoice.store import book
from wyoming_vibevoice.text.pronunciations import read_pronunciations

DATA = Path(__file__).parent / "data"


def frozen(name):
    assert (DATA / name).exists(), f"Freeze a file of the new format as tests/data/{name}."
    return DATA / name


@pytest.mark.parametrize("version", range(1, source.VERSION + 1))
def test_settings_of_every_version_open(tmp_path, version):
    path = shutil.copy(frozen(f"settings-v{version}.yaml"), tmp_path / "settings.yaml")
    assert f"\nversion: {version}\n" in path.read_text(encoding="utf-8")
    assert SettingsSource({"data_dir": str(tmp_path)}).read().remotes


@pytest.mark.parametrize("version", range(1, book._FORMAT.version + 1))
def test_phrase_books_of_every_version_open(tmp_path, version):
    path = shutil.copy(frozen(f"phrases-v{version}.db"), tmp_path / "phrases.db")
    assert int.from_bytes(path.read_bytes()[60:64]) == version  # SQLite's user_version
    with closing(book.PhraseBook(tmp_path)) as phrases:
        pins = [phrases.pinned(p.text, p.voice) for p in phrases.phrases() if p.pinned]
    assert pins and all(pins)


def test_a_format_1_book_has_the_words_of_its_pins(tmp_path):
    shutil.copy(DATA / "phrases-v1-spoken.db", tmp_path / "phrases.db")
    with closing(book.PhraseBook(tmp_path)) as phrases:
        read = phrases.phrases()
        assert [(p.text, p.voice, p.pinned, p.seed, p.seconds, p.spoken) for p in read] == [
            ("It is 5.", "en-Carter_man", True, 7, 0.01, "It is five."),
            ("Tür zu. <break/> Danke.", "de-Spk0_man", True, None, 0.01, "Tür zu.\nDanke."),
            ("No words noted", "en-Carter_man", True, 3, 0.01, None),
            ("Not pinned", "en-Carter_man", False, None, None, None),
        ]
        for number, phrase in enumerate(read[:3], 1):
            assert same(phrases.pinned(phrase.text, phrase.voice), take(number, 240))


def test_format_1_access_settings_open_whole(tmp_path):
    shutil.copy(DATA / "settings-v1-access.yaml", tmp_path / "settings.yaml")
    read = SettingsSource({"data_dir": str(tmp_path)}).read()
    assert (read.uri, read.voices_dir) == (tmp_path / "wyoming.sock", tmp_path / "my voices")
    assert (read.http, read.agent) == (("0.0.0.0", 7861), ("127.0.0.1", 7862))
    assert read.token.matches("not-a-real-token-0123")
    assert read.allow_origins == ("https://home.invalid", "http://tablet.invalid:8080")
    assert (read.allow_clients, read.ingress) == (("192.0.2.0/24", "127.0.0.1"), "192.0.2.2")
    assert read.keep_text
    assert read.sound.loudness is read.sound.chunk_ms is read.stt is None


@pytest.mark.parametrize(("start", "newline"), [(b"", b"\n"), (b"\xef\xbb\xbf", b"\r\n")])
def test_format_1_pronunciations_open_whole(tmp_path, start, newline):
    path = tmp_path / "pronunciations.txt"
    path.write_bytes(start + (DATA / "pronunciations-v1.txt").read_bytes().replace(b"\n", newline))
    read = read_pronunciations(path)
    assert read.mistakes == []
    assert read.by_language == {
        "": {
            "zigbee": "zig bee",
            "HA": "Home Assistant",
            "z-wave": "zed wave",
            "hue": "hyoo",
            "ESP": "ee ess pee",
            "MQTT": "mosquito",
            "e=mc2": "e equals m c squared",
            "#1": "number one",
            "mr robot": "mister robot",
            "nabu": "nah boo",
        },
        "de": {"küche": "Kü che", "hue": "Hju"},
        "en-gb": {"tomato": "toe mah toe"},
        "ja": {"東京": "とうきょう"},
    }
