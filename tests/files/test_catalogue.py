import re

import pytest

from tests.support import local_settings
from wyoming_vibevoice.engines.piper_files import PiperFiles
from wyoming_vibevoice.engines.vibevoice_files import VibeVoiceFiles
from wyoming_vibevoice.errors import DownloadError, SettingsError
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.files.download import fetch
from wyoming_vibevoice.files.voices import find_voice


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
    voices = VibeVoiceFiles(catalogue).voices()
    voices += [entry.voice for entry in PiperFiles(catalogue).catalogue()]
    for file in VibeVoiceFiles(catalogue).shared() + [
        file for voice in voices for file in voice.downloads
    ]:
        assert re.match(r"https://.*/[0-9a-f]{40}/", file.url)
        assert re.fullmatch(r"sha256:\w{64}|git:\w{40}|md5:\w{32}", file.checksum)


def test_every_name_of_pipers_finds_its_own_voice(catalogue):
    files, voices = PiperFiles(catalogue), catalogue.entries["piper"]["voices"]
    usual = {voice.name for voice in files.voices()}
    assert set(catalogue.entries["piper"]["usual_voices"]) >= usual
    for name, facts in voices.items():
        assert {files.find(each).name for each in (name, *facts.get("old_names", ()))} == {name}
        speakers = facts.get("speakers", "").split()
        assert len({speaker.casefold() for speaker in speakers}) == len(speakers)
    # A speaker's name comes before another's number, as in the official add-on.
    assert files.find("en_GB-aru-medium:10").name == "en_GB-aru-medium:10"
    assert files.find("en_GB-aru-medium:2").name == "en_GB-aru-medium:10"


def test_a_mirror_of_the_hub_is_followed(catalogue, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", "http://127.0.0.1:8080/")
    assert VibeVoiceFiles(catalogue).shared()[0].url.startswith("http://127.0.0.1:8080/microsoft/")


async def test_vibevoices_voices_come_from_their_mirror_and_are_still_checked(hub, tmp_path):
    hub.files["copies/en-Emma_woman.pt"] = b"not her"
    settings = local_settings(tmp_path, voices_mirror=f"{hub.url}/copies/")
    emma = find_voice(VibeVoiceFiles(Catalogue.of(settings)).voices(), "en-Emma_woman")
    with pytest.raises(DownloadError, match=r"copies/en-Emma_woman\.pt: .* wrong checksum"):
        await fetch(emma.downloads)


@pytest.mark.parametrize(
    "url", ["example.com", "ftp://a/b", "https://me:secret@a", "http://a?b", 5]
)
def test_a_mirror_is_a_plain_web_address(tmp_path, url):
    with pytest.raises(SettingsError, match="voices-mirror must be") as refused:
        local_settings(tmp_path, voices_mirror=url)
    assert "secret" not in str(refused.value)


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
