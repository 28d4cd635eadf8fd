import io
import sys

import av
import pytest

from tests.remotes import tone
from tests.support import read_wav, run_command
from wyoming_vibevoice.audio import to_pcm
from wyoming_vibevoice.cli.audio_output import audio_output
from wyoming_vibevoice.errors import SettingsError

SAID = tone(0.777)


def save(name):
    with audio_output(str(name)) as write:
        write(SAID[:1000])
        write(SAID[1000:])


def described(path):
    """From the contents alone, since FFmpeg would take a hint from the name."""
    with av.open(io.BytesIO(path.read_bytes())) as file:
        stream = file.streams.audio[0]
        return stream.codec_context.codec.canonical_name, stream.duration


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp3", "mp3"), ("A.MP3", "mp3"), ("a.opus", "opus"), ("a.ogg", "opus"), ("a.aac", "aac")],
)
def test_the_ending_names_the_format(tmp_path, name, codec):
    save(tmp_path / name)
    assert described(tmp_path / name)[0] == codec


def test_bare_samples_have_no_header(tmp_path):
    save(tmp_path / "a.pcm")
    assert (tmp_path / "a.pcm").read_bytes() == to_pcm(SAID)


def test_a_flac_states_its_length(tmp_path):
    save(tmp_path / "a.flac")
    assert described(tmp_path / "a.flac") == ("flac", len(SAID))


@pytest.mark.parametrize("name", ["a.wav", "a", "take.2", "tmp.h3Xk9aB2qZ", "-"])
def test_a_wav_states_its_length(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with (tmp_path / "-").open("w") as redirected:
        monkeypatch.setattr(sys, "stdout", redirected)
        save(name)
    assert int.from_bytes((tmp_path / name).read_bytes()[40:44], "little") == 2 * len(SAID)
    assert len(read_wav(tmp_path / name)) == len(SAID)


def test_output_that_is_appended_gets_no_second_header(tmp_path, monkeypatch):
    with (tmp_path / "log").open("a") as redirected:
        monkeypatch.setattr(sys, "stdout", redirected)
        save("-")
    assert (tmp_path / "log").read_bytes()[44:] == to_pcm(SAID)


def test_a_format_that_cannot_be_written_is_refused(tmp_path):
    with pytest.raises(SettingsError, match=r"a\.m4a: its ending must be one of \.aac, "):
        save(tmp_path / "a.m4a")
    assert not list(tmp_path.iterdir())


def test_say_writes_an_mp3(piper_data, tmp_path):
    flags = ["--engine=piper", "--data-dir", piper_data]
    run_command("say", "Good night.", "-o", tmp_path / "a.mp3", *flags, check=True)
    assert described(tmp_path / "a.mp3")[0] == "mp3"
