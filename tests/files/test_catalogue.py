import re

import pytest

from wyoming_vibevoice.engines.piper_files import PiperFiles
from wyoming_vibevoice.engines.vibevoice_files import VibeVoiceFiles
from wyoming_vibevoice.files.catalogue import Catalogue


@pytest.fixture
def catalogue(tmp_path):
    (tmp_path / "voices").mkdir()
    return Catalogue(tmp_path, None)


def test_all_of_microsofts_voices_have_real_language_tags(catalogue):
    voices = {voice.name: voice for voice in VibeVoiceFiles(catalogue).voices()}
    assert len(voices) == len({voice.label for voice in voices.values()}) == 25
    bare = {tag for voice in voices.values() for tag in voice.languages if "-" not in tag}
    assert bare == {"de", "en", "es", "fr", "it", "ja", "ko", "nl", "pl", "pt"}
    assert voices["in-Samuel_man"].languages[0] == "en-IN"
    assert sum(voice.experimental for voice in voices.values()) == 18
    assert catalogue.entries["vibevoice"]["default_voice"] in voices


def test_every_download_is_pinned_to_a_revision_and_a_checksum(catalogue, monkeypatch):
    monkeypatch.delenv("HF_ENDPOINT")
    voices = VibeVoiceFiles(catalogue).voices() + PiperFiles(catalogue).voices()
    for file in VibeVoiceFiles(catalogue).shared() + [
        file for voice in voices for file in voice.downloads
    ]:
        assert re.match(r"https://.*/[0-9a-f]{40}/", file.url)
        assert re.fullmatch(r"sha256:\w{64}|git:\w{40}|md5:\w{32}", file.checksum)


def test_a_mirror_of_the_hub_is_followed(catalogue, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", "http://127.0.0.1:8080/")
    assert VibeVoiceFiles(catalogue).shared()[0].url.startswith("http://127.0.0.1:8080/microsoft/")


def test_a_model_folder_brings_its_own_voices_and_downloads_nothing(tiny, tmp_path):
    catalogue = Catalogue(tmp_path, tiny)
    assert VibeVoiceFiles(catalogue).shared() == []
    assert {voice.path for voice in VibeVoiceFiles(catalogue).voices()} == set(
        tiny.glob("voices/*")
    )
    assert not any(voice.downloads for voice in VibeVoiceFiles(catalogue).voices())


@pytest.mark.parametrize(
    ("file", "language"),
    [
        ("sp-Ana_woman.pt", "es"),
        ("es-Ana.PT", "es"),
        ("en_GB-Ana.pt", "en-GB"),
        ("Ana.pt", "en-US"),
        ("my-voice.pt", "en-US"),
        ("sv_SE-nst-medium.onnx", "sv-SE"),
    ],
)
def test_a_dropped_in_voice_takes_its_language_from_its_name(catalogue, file, language):
    (catalogue.user_folder / file).touch()
    voices = VibeVoiceFiles(catalogue).voices() + PiperFiles(catalogue).voices()
    assert [voice.languages[0] for voice in voices if voice.path.name == file] == [language]


def test_a_dropped_in_voice_replaces_its_namesake_and_leftovers_are_ignored(catalogue):
    for name in ("en-Carter_man.pt", "._en-Carter_man.pt", "notes.txt"):
        (catalogue.user_folder / name).touch()
    (catalogue.user_folder / "dangling.pt").symlink_to("nowhere")
    voices = {voice.name: voice for voice in VibeVoiceFiles(catalogue).voices()}
    assert len(voices) == 25
    assert voices["en-Carter_man"].path.parent == catalogue.user_folder
