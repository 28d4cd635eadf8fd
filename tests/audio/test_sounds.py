"""The sounds folder, with files as users leave them there."""

import asyncio
import os
import unicodedata

import av
import numpy as np
import pytest

from tests.remotes import ScriptedServer, tone
from wyoming_vibevoice.audio import SAMPLE_RATE
from wyoming_vibevoice.audio.leveler import REFERENCE_LUFS
from wyoming_vibevoice.audio.loudness import loudness
from wyoming_vibevoice.audio.sounds import MAX_FILE_BYTES, MAX_SOUND_S, Sounds
from wyoming_vibevoice.errors import SoundError


def write_sound(path, samples, codec="pcm_s16le", rate=SAMPLE_RATE, layout="mono"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.sample_rate = rate
        file.mux(stream.encode(frame) + stream.encode(None))
    return path


def pitch(samples):
    return round(abs(np.fft.rfft(samples)).argmax() * SAMPLE_RATE / len(samples), -1)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "sounds").mkdir()
    return tmp_path / "sounds"


@pytest.fixture
def sounds(folder):
    return Sounds(folder)


@pytest.mark.parametrize(
    ("name", "codec", "rate", "layout"),
    [
        ("a.wav", "pcm_u8", 8000, "mono"),
        ("a.WAV", "pcm_s24le", 96_000, "5.1"),
        ("a.mp3", "libmp3lame", 44_100, "stereo"),
        ("a.m4a", "aac", 44_100, "stereo"),
        ("a.flac", "flac", 48_000, "stereo"),
        ("a.opus", "libopus", 48_000, "mono"),
        ("a.aiff", "pcm_s16be", 22_050, "mono"),
    ],
)
def test_any_format_comes_out_at_the_loudness_of_speech(sounds, folder, name, codec, rate, layout):
    write_sound(folder / name, 3 * tone(1, rate, 800), codec, rate, layout)
    samples = sounds.get("a")
    assert len(samples) / SAMPLE_RATE == pytest.approx(1, abs=0.05) and pitch(samples) == 800
    assert loudness(samples) == pytest.approx(REFERENCE_LUFS, abs=0.1)
    assert samples[0] == samples[-1] == 0 and sounds.get(name) is samples


def test_a_name_is_found_however_it_was_typed_or_saved(sounds, folder):
    write_sound(folder / unicodedata.normalize("NFD", "Tür 1.5.wav"), tone(0.2))
    write_sound(folder / "Anna's  bell.wav", tone(0.2))
    assert pitch(sounds.get("anna’s bell")) == 400
    (folder / unicodedata.normalize("NFD", "Tür 1.5.txt")).write_text("From the old doorbell")
    (folder / "._Tür 1.5.wav").write_bytes(b"\0\5\x16\7")
    os.mkfifo(folder / "pipe.wav")
    assert pitch(sounds.get(" TÜR 1.5 ")) == pitch(sounds.get("tür 1.5.WAV")) == 400
    assert len(sounds.names()) == 5


@pytest.mark.parametrize("name", ["chime", "alert", "done"])
def test_the_built_in_sounds_are_short_and_need_no_folder(tmp_path, name):
    samples = Sounds(tmp_path / "none").get(name)
    assert 0.5 < len(samples) / SAMPLE_RATE < 1.5 and pitch(samples) > 500
    assert loudness(samples) == pytest.approx(REFERENCE_LUFS, abs=0.1)
    assert abs(samples[[0, -1]]).max() < 1e-4


def test_a_file_replaces_a_built_in_sound_and_an_edit_counts_at_once(sounds, folder, caplog):
    built_in, versions = sounds.get("chime"), {sounds.version()}
    for seconds, hertz in ((0.2, 400), (0.3, 600)):
        write_sound(folder / "Chime.wav", tone(seconds, hertz=hertz))
        assert pitch(sounds.get("chime")) == hertz
        versions.add(sounds.version())
    assert len(versions) == 3 and Sounds(folder).version() in versions
    (folder / "Chime.wav").write_text("<html>")
    assert sounds.get("chime") is built_in and "Chime.wav cannot be used" in caplog.text


def test_a_long_sound_is_cut_and_a_huge_file_refused(sounds, folder, caplog):
    path = write_sound(folder / "song.wav", tone(MAX_SOUND_S + 5, 4000), rate=4000)
    assert len(sounds.get("song")) == MAX_SOUND_S * SAMPLE_RATE
    assert "Only the first 60 s" in caplog.text
    os.truncate(path, MAX_FILE_BYTES + 1)
    with pytest.raises(SoundError, match="larger than 100 MB"):
        sounds.get("song")


def test_silence_stays_silent(sounds, folder):
    write_sound(folder / "wake.wav", 0 * tone(0.5))
    assert sounds.get("wake").tolist() == [0] * 12_000


@pytest.mark.parametrize(
    ("name", "codec"), [("a.wav", "pcm_f32le"), ("a.mp3", "mp3"), ("a.m4a", "aac")]
)
def test_a_damaged_file_plays_in_part_or_is_named(sounds, folder, name, codec):
    whole = np.fromfile(write_sound(folder / name, tone(0.3), codec), np.uint8)
    chance = np.random.default_rng(1)
    for turn in range(20):
        data = whole[: chance.integers(len(whole)) if turn % 2 else None].copy()
        data[chance.integers(len(data), size=turn)] = chance.integers(256, size=turn)
        (folder / f"{turn}{name}").write_bytes(data.tobytes())
        try:
            assert np.isfinite(sounds.get(f"{turn}a")).all()
        except SoundError as error:
            assert f"{turn}{name} cannot be used" in str(error)


def test_nothing_outside_the_folder_is_played(sounds, folder, tmp_path):
    outside = write_sound(tmp_path / "private.wav", tone(0.2))
    (folder / "link.wav").symlink_to(outside)
    for name in ("../private.wav", str(outside), outside.as_uri(), "..", "", "a\0", "link"):
        with pytest.raises(SoundError):
            sounds.get(name)


async def test_no_address_is_opened_even_for_a_playlist(sounds, folder, monkeypatch):
    async def note(reader, writer):
        visits.append(await reader.readline())

    visits = []
    write_sound(folder.parent / "private.wav", tone(0.2))
    monkeypatch.chdir(folder.parent)
    async with ScriptedServer(note) as server:
        url = f"http://127.0.0.1:{server.port}/a.mp3"
        head = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n"
        (folder / "web.m3u8").write_text(f"{head}{url}\n#EXT-X-ENDLIST\n")
        (folder / "list.ffconcat").write_text("ffconcat version 1.0\nfile private.wav\n")
        for name in (url, "web", "list"):
            with pytest.raises(SoundError):
                await asyncio.to_thread(sounds.get, name)
    assert not visits
