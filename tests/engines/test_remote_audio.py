import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.remotes import tone, wav_start
from tests.support import cut
from wyoming_vibevoice.audio import to_pcm
from wyoming_vibevoice.engines.remote.faults import Fault
from wyoming_vibevoice.engines.remote.pcm import Format, PcmDecoder
from wyoming_vibevoice.engines.remote.wav import WavDecoder

TAGS = b"LIST\x05\0\0\0INFOx\0"
PCM = to_pcm(tone(0.1))
places = st.lists(st.integers(0, 90) | st.integers(0, 99_999), max_size=30)
formats = st.builds(
    lambda rate, coding, channels: Format(rate, coding[0], channels, coding[1]),
    st.sampled_from([8000, 16_000, 22_050, 24_000, 44_100, 48_000]),
    st.sampled_from([(1, False), (2, False), (3, False), (4, False), (4, True), (8, True)]),
    st.integers(1, 3),
)


def encoded(form):
    values = np.repeat(tone(0.1, form.rate).astype(float), form.channels)
    if form.floating:
        return values.astype(f"<f{form.width}").tobytes()
    whole = np.rint(values * 2 ** (8 * form.width - 1)).astype("<i4") + 128 * (form.width == 1)
    return whole.astype("<i4").view(np.uint8).reshape(-1, 4)[:, : form.width].tobytes()


def decoded(*parts):
    decoder = WavDecoder()
    return np.concatenate([*map(decoder.push, parts), decoder.flush()])


def assert_is_the_tone(samples):
    assert (samples.dtype, len(samples)) == (np.float32, 2400)
    np.testing.assert_allclose(samples[200:-200], tone(0.1)[200:-200], atol=0.01)


@given(formats, places)
def test_samples_are_the_same_however_they_are_cut(form, places):
    decoder = PcmDecoder()
    parts = [decoder.push(part, form) for part in cut(encoded(form), places)]
    assert_is_the_tone(np.concatenate([*parts, decoder.flush()]))


@given(formats, st.sampled_from([None, 0, 481, 0x7FFFFFFF, 0xFFFFFFFF]), st.booleans(), places)
def test_a_wav_is_the_same_however_it_is_cut_and_whatever_length_it_claims(
    form, claimed, tagged, places
):
    pcm, tags = encoded(form), TAGS * tagged
    length = len(pcm) if claimed is None else claimed
    file = (
        wav_start(form.rate, form.width, form.channels, length, 1 + 2 * form.floating, tags) + pcm
    )
    file += bytes(len(pcm) % 2) + tags if claimed is None else b""
    samples = decoded(*cut(file, places))
    assert_is_the_tone(samples)
    np.testing.assert_allclose(samples, decoded(file), atol=1e-6)


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 255)), max_size=4), places)
def test_a_damaged_wav_gives_samples_or_a_fault(damage, places):
    file = bytearray(wav_start(length=len(PCM), extra=TAGS) + PCM)
    for at, value in damage:
        file[at] = value
    try:
        samples = decoded(*cut(bytes(file), places))
    except Fault:
        return
    assert np.isfinite(samples).all()


@pytest.mark.parametrize("size", [1, 11, 12, 30, 43, 44, 45, 4000])
def test_a_file_that_ends_early_is_a_fault(size):
    with pytest.raises(Fault, match="cut off"):
        decoded((wav_start(length=len(PCM)) + PCM)[:size])


def test_files_in_a_row_are_joined():
    halves = [wav_start(length=2400) + half for half in (PCM[:2400], PCM[2400:])]
    assert_is_the_tone(decoded(b"".join(halves)))


def test_the_extensible_header_is_read():
    form = struct.pack("<HHIIHHHHIH14x", 0xFFFE, 1, 24_000, 96_000, 4, 32, 22, 32, 4, 3)
    start = b"RIFF\0\0\0\0WAVEfmt \x28\0\0\0" + form + b"data\xff\xff\xff\xff"
    assert_is_the_tone(decoded(start, tone(0.1).tobytes()))


def test_floats_are_clipped_but_those_that_are_no_numbers_are_a_fault():
    def decode(*values):
        return list(
            PcmDecoder().push(np.array(values, "<f4").tobytes(), Format(24_000, 4, 1, True))
        )

    assert decode(3, -9) == [1, -1]
    for value in (np.nan, np.inf):
        with pytest.raises(Fault, match="not numbers"):
            decode(0, value)


@pytest.mark.parametrize(
    ("file", "cause"),
    [(wav_start(coding=7), "compressed"), (wav_start(extra=b"JUNK\0\0\0\1"), "too long")],
)
def test_a_file_that_cannot_be_played_says_why(file, cause):
    with pytest.raises(Fault, match=cause):
        decoded(file)
