"""What `<prosody>`, `<voice>`, `<lang>` and `<audio>` make of a text, however it is cut."""

from itertools import groupby, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import cut
from wyoming_vibevoice.text import PLAIN, Piece, Style, prosody, ssml
from wyoming_vibevoice.text.language import load_language
from wyoming_vibevoice.text.library import Library
from wyoming_vibevoice.text.preparer import MAX_SOUND_CONTENT_CHARS, Preparer, spoken_form

SLOW, GERMAN = Style(rate=0.8), Style(language="de")


SECONDS = {"ding": 1, "front door": 2, "song": 55}
SOUNDS = {name: np.zeros(seconds * 24_000, np.float32) for name, seconds in SECONDS.items()}


def prepare(*parts):
    preparer = Preparer(load_language("en"), lookups=ssml.Lookups(find_sound=SOUNDS.get))
    return [piece for part in parts for piece in preparer.push(part)] + preparer.flush()


def heard(*parts):
    """Each run of words with its style, and the seconds of each sound or break."""
    runs = []
    for style, run in groupby(prepare(*parts), lambda piece: getattr(piece, "style", None)):
        if style:
            runs.append(("".join(piece.text for piece in run).strip(), style))
        else:
            runs += [pause.seconds or len(pause.sound) / 24_000 for pause in run]
    return runs


CASES = [
    (
        'The bus is <prosody rate="slow">early</prosody>. Go.',
        [("The bus is", PLAIN), ("early.", SLOW), ("Go.", PLAIN)],
    ),
    (
        'It is <prosody rate="slow">1</prosody> °C now',
        [("It is", PLAIN), ("one degree Celsius", SLOW), ("now.", PLAIN)],
    ),
    ('<prosody rate="slow">-5 °C</prosody>', [("minus five degrees Celsius.", SLOW)]),
    ('<prosody rate="slow">- Milk\n- Eggs', [("Milk. Eggs.", SLOW)]),
    ('One <prosody pitch="high">two</prosody> three', [("One two three.", PLAIN)]),
    ('One <prosody rate="slow"></prosody><prosody rate="slow"/>two', [("One two.", PLAIN)]),
    ("One</prosody> two</voice></speak>", [("One two.", PLAIN)]),
    (
        '<prosody rate="50%">A <prosody rate="+50%" volume="50%">b</prosody> c',
        [("A", Style(rate=0.5)), ("b", Style(rate=0.75, volume=0.5)), ("c.", Style(rate=0.5))],
    ),
    (
        'It is 3. <lang xml:lang="de">Es sind 3 °C am 3. Mai.</lang> Or 4.',
        [
            ("It is three.", PLAIN),
            ("Es sind drei Grad Celsius am dritten Mai.", GERMAN),
            ("Or four.", PLAIN),
        ],
    ),
    (
        '<lang xml:lang="de">Raum 5</lang>100 times',
        [("Raum fünf", GERMAN), ("one hundred times.", PLAIN)],
    ),
    ('<lang xml:lang="de">Köln</lang>\'s dome', [("Köln's", GERMAN), ("dome.", PLAIN)]),
    ('<s xml:lang="de">Nur 2</s><s>Only 2</s>', [("Nur zwei.", GERMAN), ("Only two.", PLAIN)]),
    (
        '<voice name="amy">Hi</voice><voice name="bob">Ho</voice>',
        [("Hi", Style("amy")), ("Ho.", Style("bob"))],
    ),
    (
        '<lang xml:lang="de"><prosody rate="slow">2</lang> 2',
        [("zwei", Style(language="de", rate=0.8)), ("two.", PLAIN)],
    ),
    ('<audio src="ding"/>Dinner.', [1, ("Dinner.", PLAIN)]),
    ("<AUDIO SRC=ding />Dinner.", [1, ("Dinner.", PLAIN)]),
    *(
        (f"<audio src={left}front door{right}/>Dinner.", [2, ("Dinner.", PLAIN)])
        for left, right in ("“”", "„“", "‘’", "«»", '"”', '“"')
    ),
    ('Now<audio src="ding">a bell</audio>eat', [("Now", PLAIN), 1, ("eat.", PLAIN)]),
    ('Now <audio src="gone">a bell<desc>no</desc></audio> eat', [("Now a bell eat.", PLAIN)]),
    ('<audio src="gone"><audio src="ding">a bell</audio></audio>', [1]),
    ('<audio src="ding"><audio src="song"/>a<break/></audio><break time="3s"/>', [1, 3]),
    ('<audio src="ding">The slash is missing.', [1, ("The slash is missing.", PLAIN)]),
    ('<audio src="ding">One <audio src="ding">x</audio>', [1, ("One", PLAIN), 1]),
]


@pytest.mark.parametrize(("text", "expected"), CASES)
def test_elements_act_whole_and_letter_by_letter(text, expected):
    assert heard(text) == heard(*text) == expected


TAGS = [
    *('<prosody rate="slow">', '<prosody volume="-6dB">', "</prosody>", '<voice name="bob">'),
    *("</voice>", '<lang xml:lang="de">', '<lang xml:lang="ja">', "</lang>", '<audio src="ding"/>'),
    *('<audio src="ding">', '<audio src="gone">', "</audio>", "<break/>", '<p xml:lang="fr">'),
]
WORDS = ["Hello", "Dr.", " ", " ", ". ", ",", "5", "3.", "°C", "-", "$", "\n", "**", "</p>", "はい"]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(TAGS + WORDS), max_size=16), st.lists(st.integers(0, 999)))
def test_a_cut_changes_nothing_and_a_style_lasts_to_a_sentences_end(parts, places):
    text = "".join(parts)
    pieces = prepare(text)
    assert prepare(*cut(text, places)) == pieces
    for piece, following in pairwise([*pieces, None]):
        if isinstance(piece, Piece) and piece.style != getattr(following, "style", None):
            assert piece.ends_sentence


def test_a_sound_is_released_before_any_more_text_comes():
    preparer = Preparer(load_language("en"), lookups=ssml.Lookups(find_sound=SOUNDS.get))
    *words, sound = preparer.push('Set to 5<audio src="ding"/>')
    assert [word.text for word in words] == ["Set", " to", " five"] and len(sound.sound)


def test_what_follows_an_unclosed_sound_is_not_held_to_the_end():
    preparer = Preparer(load_language("en"), lookups=ssml.Lookups(find_sound=SOUNDS.get))
    assert len(preparer.push('<audio src="ding">' + "word " * 10)) == 1
    assert len(preparer.push("word " * (MAX_SOUND_CONTENT_CHARS // 5))) > 400


def test_the_sounds_of_one_text_are_limited(caplog):
    assert heard('<audio src="song">no</audio>' * 7) == [*[55] * 5, 25, ("no.", PLAIN)]
    assert heard('<audio src="ding"/>' * 150) == [1] * ssml.MAX_SOUNDS
    assert "A sound is left out" in caplog.text


def test_the_speakers_of_one_text_are_limited(caplog):
    text = "".join(f'<voice name="v{n}">Hi.</voice>' for n in [*range(20), 0])
    names = [*(f"v{n}" for n in range(ssml.MAX_SPEAKERS)), None, "v0"]
    assert [style.voice for _, style in heard(text)] == names and "16 different" in caplog.text


def test_elements_nested_too_deeply_are_still_closed_in_order():
    text = '<prosody rate="slow">' * 50 + "</prosody>" * 49 + "One</prosody> two"
    assert heard(text) == [("One", SLOW), ("two.", PLAIN)]


def test_a_language_brings_its_own_pronunciations(tmp_path):
    (tmp_path / "pronunciations.txt").write_text("[en]\nHue = hew\n[de]\nHue = Hju\n")
    preparer = Library(tmp_path).preparer("en")
    assert spoken_form('Hue <lang xml:lang="de">Hue</lang> Hue', preparer) == "hew Hju hew."


@pytest.mark.parametrize(
    ("value", "factor"),
    {
        **{"x-slow": 0.6, "Fast": 1.25, "medium": 1, "default": 1, "80%": 0.8, " 0,9 ": 0.9},
        **{"+25%": 1.5, "-25 %": 0.9, "1000%": 2, "0%": 0.5, "-500%": 0.5},
        **{"": None, "quick": None, "3dB": None, "nan": None, "1e9": None},
    }.items(),
)
def test_rates_inside_one_of_120_percent(value, factor):
    assert prosody.rate(value, 1.2) == pytest.approx(factor)


@pytest.mark.parametrize(
    ("value", "factor"),
    {
        **{"silent": 0, "soft": 0.5, "default": 1, "x-loud": 2, "+6dB": 1, "-6.0 db": 0.25},
        **{"6dB": 1, "80%": 0.8, "80": 0.8, "0.3": 0.3, "+50%": 0.75, "-200%": 0},
        **{"+9999dB": 3.98, "": None, "inf": None, "quiet": None},
    }.items(),
)
def test_volumes_inside_one_of_a_half(value, factor):
    assert prosody.volume(value, 0.5) == (factor and pytest.approx(factor, rel=0.01))


def test_a_value_that_means_nothing_is_named_in_the_log(caplog):
    text = '<prosody rate="quick"><lang xml:lang="../en">Hi'
    assert heard(text) == [("Hi.", PLAIN)]
    assert "no rate 'quick'" in caplog.text and "'../en' is no language tag" in caplog.text
