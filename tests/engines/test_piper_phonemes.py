"""What Piper's real phonemisers make of languages that have no text rules."""

import sys
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from piper import PiperConfig

from tests.made_up_piper import settings_of
from wyoming_vibevoice.engines.piper_leaks import stop_leaks
from wyoming_vibevoice.engines.piper_numbers import spell_numbers
from wyoming_vibevoice.engines.piper_voice import Phonemiser
from wyoming_vibevoice.files.catalogue import read_catalogue

LANGUAGES = sorted({name.partition("_")[0] for name in read_catalogue()["piper"]["voices"]})


def phonemiser(folder, espeak, **more):
    phonemise = Phonemiser(PiperConfig.from_dict(settings_of(espeak=espeak, **more)), folder)
    return lambda text: "".join(map("".join, phonemise(text)))


@pytest.mark.parametrize(
    ("language", "written", "said"),
    [
        ("sv", "Det är 21,5 °C.", "Det är 21 komma 5 grader Celsius."),
        ("sv", "Ute -3.05°C, kl. 7:30", "Ute minus 3 komma 0 5 grader Celsius, kl. 7:30"),
        ("sv", "2-3 Wattvägen 2027-03-04 v1.2.3", "2-3 Wattvägen 2027-03-04 v1.2.3"),
        ("tr", "45 %", "yüzde 45"),
        ("da", "1.500 W", "1500 watt"),
        ("ru", "1 %, 22%, 45 %", "1 процент, 22 процента, 45 процентов"),
        ("ru", "21,5 °C", "21,5 градуса Цельсия"),
        ("ne", "45%", "पैँतालिस प्रतिशत"),
        ("lb", "21", "eenanzwanzeg"),
        ("cmn", "21°C", "21摄氏度"),
        ("made-up", "21,5 °C", "21,5 °C"),
    ],
)
def test_amounts_are_said_in_the_voices_language(language, written, said):
    assert spell_numbers(written, language, reads_digits=True) == said


@settings(max_examples=300)
@given(st.sampled_from(LANGUAGES), st.text("0123456789٣.,- %W", max_size=24), st.booleans())
def test_any_amount_can_be_read(language, text, reads_digits):
    said = spell_numbers(f"a {text} z", language, reads_digits=reads_digits)
    assert (said[:2], said[-2:]) == ("a ", " z")


@pytest.mark.parametrize("language", ["ne", "cy", "eu", "is", "kk"])
def test_espeak_no_longer_slips_into_english(tmp_path, language):
    said = phonemiser(tmp_path, language)("21 %")
    assert "pəsˈɛnt" not in said
    assert "twˈɛnti" not in said


def test_a_voice_that_reads_letters_gets_small_ones_and_no_digits(tmp_path):
    letters = {letter: [1] for letter in "абвгд"}
    phonemise = phonemiser(tmp_path, "uk", phoneme_type="text", phoneme_id_map=letters)
    assert phonemise("Зараз 21") == "зараз двадцять один"


def test_hebrew_keeps_its_numbers(tmp_path):
    phonemise = phonemiser(tmp_path, "he", phoneme_type="hebrew")
    assert phonemise("יש 20 מעלות") == phonemise("יש עשרים מעלות") != phonemise("יש מעלות")


def test_phonemising_loses_no_objects(tmp_path):
    phonemise = phonemiser(tmp_path, "en-us")

    def blocks_after(texts):
        for _ in range(texts):
            phonemise("One, two, three.")
        return sys.getallocatedblocks()

    before = blocks_after(50)
    assert blocks_after(2000) - before < 2000  # Piper alone loses six for each text


def test_a_sound_bridge_keeps_its_tuples_and_loads_a_voice_only_when_it_changes():
    loaded = []
    bridge = SimpleNamespace(set_voice=loaded.append, get_phonemes=lambda text: [(text, ".")])
    stop_leaks(bridge)
    for name in ("de", "de", "fr", "de"):
        bridge.set_voice(name)
    assert loaded == ["de", "fr", "de"]
    ours, plain = bridge.get_phonemes("a"), [(loaded[0], ".")]
    assert (ours, sys.getrefcount(ours[0])) == ([("a", ".")], sys.getrefcount(plain[0]))


def test_each_text_is_read_in_its_own_voices_language(tmp_path):
    english, german = phonemiser(tmp_path, "en-us"), phonemiser(tmp_path, "de")
    assert [english("12"), german("12"), german("12"), english("12")] == [
        *("twˈɛlv", "tsvˈœlf", "tsvˈœlf", "twˈɛlv")
    ]
    with pytest.raises(RuntimeError):
        phonemiser(tmp_path, "made-up")("12")
    assert english("12") == "twˈɛlv"
