import struct
import subprocess
import sys

import numpy as np
import pytest
import soxr

from tests.audio.decoding import aligned, decode, snr_db
from tests.audio.signals import FRAME, largest_step, tone
from wyoming_vibevoice.audio import SAMPLE_RATE
from wyoming_vibevoice.audio.arrays import EMPTY
from wyoming_vibevoice.audio.encoders import FORMATS, check_format, make_encoder, preload
from wyoming_vibevoice.errors import RequestError

LEAST_SNR_DB = {"pcm": 60, "wav": 60, "flac": 60, "mp3": 15, "aac": 12, "opus": 8}
RATES = [(format, rate) for format in FORMATS for rate in (8000, 22_050, 24_000, 48_000)]


@pytest.fixture(scope="module")
def words(speech):
    """Two seconds that end in mid-word, where a lost tail shows."""
    samples = np.concatenate(speech)[: 2 * SAMPLE_RATE]
    return samples[: SAMPLE_RATE + np.abs(samples[SAMPLE_RATE:]).argmax()]


def pushed(encoder, samples, size=FRAME):
    return b"".join(encoder.push(samples[at : at + size]) for at in range(0, len(samples), size))


@pytest.mark.parametrize(("format", "rate"), [*RATES, ("opus", 12_345), ("flac", 12_345)])
def test_what_is_heard_is_what_was_said(format, rate, words):
    said, encoder = soxr.resample(words, SAMPLE_RATE, rate), make_encoder(format, rate)
    heard = aligned(decode(pushed(encoder, said) + encoder.flush(), format, rate), format)
    assert -1 <= len(heard) - len(said) <= (2304 if format in ("mp3", "aac") else 1)
    assert snr_db(heard, said[:-1]) > LEAST_SNR_DB[format]


@pytest.mark.parametrize(("format", "rate"), RATES)
def test_a_sentence_is_heard_whole_while_the_reply_waits(format, rate, words):
    said, encoder = soxr.resample(words, SAMPLE_RATE, rate), make_encoder(format, rate)
    assert encoder.drain() == b""
    data = pushed(encoder, said) + encoder.drain()
    assert encoder.drain() == b""
    first = aligned(decode(data, format, rate), format)
    assert 0 <= len(first) - len(said) < 1152 + rate // 50
    assert snr_db(first[len(said) - 400 :], said[-400:]) > 5

    heard = decode(data + pushed(encoder, said) + encoder.flush(), format, rate)
    after = aligned(heard, format)[len(said) :]
    gap = np.correlate(after[: rate // 2 + 4000], said[: rate // 2]).argmax()
    assert np.corrcoef(after[gap : gap + len(said) - 2], said[:-2])[0, 1] > 0.9


@pytest.mark.parametrize("format", FORMATS)
def test_the_first_frame_of_the_model_can_be_played_at_once(format):
    encoder = make_encoder(format, SAMPLE_RATE)
    data = encoder.push(tone(FRAME / SAMPLE_RATE))
    least = 1000 if format in ("mp3", "aac") else 2600
    assert len(decode(data, format, SAMPLE_RATE)) > least


@pytest.mark.parametrize("format", FORMATS)
def test_the_sound_is_the_same_however_it_is_cut(format, words):
    def heard(size):
        encoder = make_encoder(format, SAMPLE_RATE)
        data = encoder.push(EMPTY) + pushed(encoder, words, size) + encoder.flush()
        return decode(data, format, SAMPLE_RATE)

    np.testing.assert_array_equal(heard(77), heard(len(words)))


@pytest.mark.parametrize("format", ["opus", "mp3", "flac", "aac"])
@pytest.mark.parametrize("length", [0, 1, 480, 481])
@pytest.mark.parametrize("drained", [False, True])
def test_the_shortest_replies_are_files_too(format, length, drained):
    encoder = make_encoder(format, SAMPLE_RATE)
    data = encoder.push(tone(1)[:length]) + (encoder.drain() if drained else b"") + encoder.flush()
    assert len(decode(data, format, SAMPLE_RATE)) >= length


@pytest.mark.parametrize("format", ["opus", "mp3"])
def test_the_bitrate_changes_in_mid_stream(format, words):
    encoder, parts = make_encoder(format, SAMPLE_RATE, 16_000), []
    for bits in (16_000, 96_000, 24_000):
        encoder.set_bitrate(bits)
        parts.append(pushed(encoder, words))
        assert 8 * len(parts[-1]) * SAMPLE_RATE / len(words) == pytest.approx(bits, rel=0.3)
    heard = aligned(decode(b"".join(parts) + encoder.flush(), format, SAMPLE_RATE), format)
    low, high, last = (snr_db(heard[n * len(words) :], words[:-1]) for n in range(3))
    assert high > max(low, last) and min(low, last) > 3


@pytest.mark.parametrize("format", ["opus", "mp3"])
def test_a_change_of_bitrate_does_not_click(format):
    said, encoder, data = tone(3, peak=0.5), make_encoder(format, SAMPLE_RATE), b""
    for n, part in enumerate(np.array_split(said, 17)):
        encoder.set_bitrate(160_000)
        encoder.set_bitrate((16_000, 128_000, 32_000)[n % 3])
        data += encoder.push(part)
    heard = aligned(decode(data + encoder.flush(), format, SAMPLE_RATE), format)
    assert largest_step(heard[2400 : len(said) - 2400]) < 1.5 * largest_step(said)


def test_ogg_pages_form_one_stream_even_at_the_highest_bitrate():
    encoder = make_encoder("opus", 48_000, 320_000)
    loud = np.random.default_rng(0).normal(0, 1, 96_000).astype(np.float32)
    data, pages = encoder.push(loud) + encoder.drain() + encoder.flush(), []
    assert len(decode(data, "opus", 48_000)) >= len(loud)
    while data:
        *page, segments = struct.unpack_from("<5xBqII4xB", data)
        pages.append(page)
        data = data[27 + segments + sum(data[27 : 27 + segments]) :]
    flags, granules, serials, numbers = map(list, zip(*pages, strict=True))
    assert flags == [2, *[0] * (len(pages) - 2), 4]
    assert (granules, len(set(serials)), numbers) == (sorted(granules), 1, [*range(len(pages))])


@pytest.mark.parametrize(
    ("format", "rate", "bitrate", "message"),
    [
        ("ogg", 24_000, None, "format must be one of pcm, wav, opus"),
        ("opus", 7999, None, "sample_rate must be from 8000 to 48000"),
        ("opus", 24_000, 5999, "bitrate must be from 6000 to 320000"),
        ("mp3", 20_000, None, "sample_rate must be one of 8000, 11025"),
        ("mp3", 24_000, 320_000, "bitrate must be one of 8000, .* 160000 for mp3"),
        ("mp3", 8000, 80_000, "64000 for mp3 at 8000 Hz"),
        ("mp3", 48_000, 16_000, "bitrate must be one of 32000"),
        ("aac", 20_000, None, "sample_rate must be one of"),
        ("aac", 8000, 64_000, "bitrate must be from 8000 to 48000"),
        ("flac", 24_000, 64_000, "bitrate applies to opus"),
    ],
)
def test_what_a_codec_lacks_is_refused_with_what_it_has(format, rate, bitrate, message):
    for function in (check_format, make_encoder):
        with pytest.raises(RequestError, match=message):
            function(format, rate, bitrate)


@pytest.mark.parametrize("format", FORMATS)
def test_a_refused_bitrate_leaves_the_stream_playable(format, words):
    encoder = make_encoder(format, SAMPLE_RATE)
    with pytest.raises(RequestError, match="bitrate"):
        encoder.set_bitrate(1)
    heard = decode(encoder.push(words) + encoder.flush(), format, SAMPLE_RATE)
    assert snr_db(aligned(heard, format), words[:-1]) > LEAST_SNR_DB[format]


def test_without_pyav_the_error_names_the_extra_and_wav_still_works(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    preload("mp3")
    with pytest.raises(RequestError, match=r"\[codecs\]"):
        check_format("mp3", SAMPLE_RATE)
    assert make_encoder("wav", SAMPLE_RATE).flush().startswith(b"RIFF")


def test_pyav_is_imported_by_preload_and_no_sooner():
    script = """
import sys
from wyoming_vibevoice.audio.encoders import check_format, preload
check_format("opus", 24000), preload("wav")
assert "av" not in sys.modules
preload("opus")
assert "av" in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True)
