import re
import string
from itertools import pairwise

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.support import cut
from tests.text.cases import LANGUAGES, read_cases, say
from wyoming_vibevoice.text import Piece, assembler, language
from wyoming_vibevoice.text.glossary import Section
from wyoming_vibevoice.text.language import load_language
from wyoming_vibevoice.text.numerals import Numerals
from wyoming_vibevoice.text.preparer import Preparer, sentences
from wyoming_vibevoice.text.reader import Reader

NUMBER_PARTS = [
    *"0123456789.,:/- ",
    *("12", "00", "30", "100", "2026", "1,000", "007", " °C", "%", " kWh", "h", "min", "€", "$"),
    *("T", "+", "st", " pm", "½", "²", "x", "v", "(", ")", "\u00a0", "–", "~", "e", "'"),
    *("^", '"', "PT", "M", "555", "0x"),
]
OTHER_PARTS = [
    *'*_`~#>|[]!?&;<\\"\n\r\t…。、→@=',
    *("**", "```", "](", "<think>", "</think>", "<b>", "</", "<!--", "-->", "&amp;", "&#45;"),
    *('<break time="1s"/>', '<sub alias="x y">', "</sub>", '<say-as interpret-as="digits">'),
    *("</say-as>", "Dr.", "z. B.", "Mai", "The", "and", "A", "No.", "www.a.com", "light.a_b"),
    *("Mon", "XIV", "Mo.", "is ", "bis ", "Uhr", "hours", "<|a|>", "]: ", "`<think>`"),
    *("$$", "\\(", "\\)", "\\frac{", "}{", "}", "\\times", "^", "^\\circ", "PT", "H", "A4:", "′"),
    *("http://", "🙂", "\u200b", "u\u0308", "電気", "시간", "円", "Zigbee", ". ", "\ud800", "\x06"),
    *("M*A", "*S*H", "\\*", "'t", '<say-as interpret-as="pronunciation">'),
]
TEXTS = st.lists(st.sampled_from(NUMBER_PARTS + OTHER_PARTS), max_size=25).map("".join)
TAGS = st.sampled_from([*LANGUAGES, "en-GB", "sv"])
PRONUNCIATIONS = [
    Section({"zigbee": "zig bee", "the a": "it", "dr": "doctor", "°C": "degrees", "A*": "A star"}),
    Section({"$": "bucks", "M*A*S*H": "mash", "h": "hours long"}),
]


def pieces_of(parts, tag):
    preparer = Preparer(load_language(tag), PRONUNCIATIONS)
    return [piece for part in parts for piece in preparer.push(part)] + preparer.flush()


def test_the_short_cut_for_ordinary_words_changes_no_piece(monkeypatch):
    def read():
        return [repr(pieces_of([case["text"]], case["lang"])) for case in read_cases("spoken")]

    quick = read()
    monkeypatch.setattr(Reader, "_take_ordinary_word", lambda _: "")
    monkeypatch.setattr(Reader, "_is_ordinary_letter", lambda *_: False)
    assert read() == quick


@settings(max_examples=1500)
@given(TEXTS | st.text(max_size=30), TAGS, st.lists(st.integers(0, 200), max_size=6))
def test_any_way_of_cutting_gives_the_same_pieces(text, tag, places):
    whole = pieces_of([text], tag)
    assert pieces_of(cut(text, places), tag) == whole
    assert pieces_of(text, tag) == whole


def test_every_case_gives_the_same_pieces_a_character_at_a_time():
    for case in (*read_cases("spoken"), *read_cases("sentences")):
        assert pieces_of(case["text"], case["lang"]) == pieces_of([case["text"]], case["lang"])


def test_the_short_wait_after_a_sentence_never_cuts_the_next_word_in_two():
    def said(pieces):
        return re.findall(r"\w+", "".join(getattr(piece, "text", "") for piece in pieces))

    cases = [(case["text"], case["lang"]) for case in read_cases("sentences")]
    for before in ("It is on. ", "Is it on?\n", "Cups, plates, etc.\n", "It is **on.** "):
        cases += [(f"{before}{letter}ouse is here.", "en") for letter in string.ascii_letters]
    for text, tag in cases:
        preparer, pieces = Preparer(load_language(tag), PRONUNCIATIONS), []
        for letter, following in pairwise(text + " "):
            pieces += preparer.push(letter)
            if (letter + following).isalpha() and preparer.holding and preparer.looks_finished:
                pieces += preparer.stall()
        assert said(pieces + preparer.flush()) == said(pieces_of([text], tag))


@settings(max_examples=1000)
@given(TEXTS, st.sampled_from(LANGUAGES), st.lists(st.integers(0, 200), max_size=4))
def test_every_piece_has_a_letter_and_no_digit_or_markup_even_after_stalls(text, tag, places):
    preparer, ready = Preparer(load_language(tag)), []
    for part in cut(text, places):
        ready += preparer.push(part) + preparer.stall()
    pieces = [piece for piece in ready + preparer.flush() if isinstance(piece, Piece)]
    for piece in pieces:
        assert any(map(str.isalpha, piece.text))
        assert not re.search(r"[\d*#_%&/\[\]<>`|\\~🙂\x00-\x1f\u200b\ud800]", piece.text)
    assert not pieces or pieces[-1].ends_sentence


@given(TEXTS, TAGS)
def test_the_written_sentences_add_up_to_the_text(text, tag):
    if written := [written for written, _ in sentences(text, Preparer(load_language(tag)))]:
        assert "".join("".join(written).split()) == "".join(text.split())


@pytest.fixture(scope="module")
def marked():
    """Languages that say each digit as a Greek letter, so that it can be counted."""

    class Marked(Numerals):
        def say(self, digits, rule_set=""):
            return "ŋ" + digits.translate(str.maketrans("0123456789", "αβγδεζηθικ")) + "ŋ"

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(language, "Numerals", Marked)
        languages = {code: language.Language(code, "") for code in LANGUAGES}
    for rules in languages.values():
        rules.tables |= dict(explicit_choices(rules))
        rules.months = {month: rules.numerals.say(str(month)) for month in range(1, 13)}
    return languages


def explicit_choices(rules):
    """Without those like "1/2" → "half", which the cases check, since they name no number."""
    needed = {"fraction": "{a.*{b|{b.*{a", "mixed": "{n.*{fraction", "time": "{hour.*{minute"}
    needed |= {"number": "{n", "marked": "{n", "date": "{day", "power": "{exponent"}
    needed |= {"pair": "{a.*{b", "part": "{a.*{b|{b.*{a", "days": "{n"}
    for name, choices in rules.tables.items():
        if name in needed:
            yield name, [choice for choice in choices if re.search(needed[name], choice.say)]


@settings(max_examples=3000)
@given(
    st.lists(st.sampled_from(NUMBER_PARTS), min_size=1, max_size=10).map("".join),
    st.sampled_from(LANGUAGES),
)
def test_no_digit_is_lost(marked, text, code):
    assume("~~~" not in text)  # a code block
    assume(not re.search(r"\de[-+]?\d|\d[-./]\d+[-./]0\d", text))  # they gain a "10" or a "20"
    spoken = " ".join(said for _, said in sentences(text, Preparer(marked[code])))
    heard = spoken.translate(str.maketrans("αβγδεζηθικ", "0123456789"))
    written = text.replace("½", "12").replace("²", "2")
    # Zeros that only pad, as in 07:00, are not spoken.
    assert sorted(re.sub("[^1-9]", "", heard)) == sorted(re.sub("[^1-9]", "", written))


NUMBERS = st.from_regex(r"[1-9][0-9]{0,14}|0", fullmatch=True)


@settings(max_examples=500)
@given(NUMBERS, st.from_regex("[0-9]{4,6}", fullmatch=True), st.sampled_from(LANGUAGES), st.data())
def test_numbers_that_differ_in_a_digit_or_a_zero_sound_different(whole, decimals, code, data):
    number = f"{whole}.{decimals}"
    at = data.draw(st.integers(0, len(number) - 1).filter(lambda at: number[at] != "."))
    other = number[:at] + data.draw(st.sampled_from([*"0123456789", ""])) + number[at + 1 :]
    if other != number and re.fullmatch(r"(0|[1-9]\d*)\.\d{4,}", other):
        assert say(f"{number} W", code) != say(f"{other} W", code)


@settings(max_examples=1500)
@given(
    st.sampled_from(["", "Temp: ", "ok ", "(", "**", "\n", "- ", "= ", "3 °C, ", "| ", "> ", "は"]),
    st.sampled_from(["-", "−", "–", "&minus;", "－"]),
    st.sampled_from(["", "", "$", "€"]),
    st.from_regex(r"([0-9]{1,7}([.,][0-9]{1,3})?|\.5|1/2|1:30|1\.000,5)", fullmatch=True),
    st.sampled_from(["", ".", " °C", "°", "%", " dBm", " €", " kWh", "**", ")", " h", " Mai"]),
    st.sampled_from(LANGUAGES),
)
def test_no_minus_sign_is_lost(before, sign, currency, number, after, code):
    spoken = say(before + sign + currency + number + after, code)
    spoken = spoken.replace("minuten", "").replace("minuut", "")  # the Dutch for minus is "min"
    spoken = spoken.replace("零下", "负")  # "below zero", for a temperature
    assert spoken.count(load_language(code).word("minus")) == 1


@pytest.mark.parametrize("code", LANGUAGES)
def test_every_rule_set_tells_numbers_apart(code):
    numerals = load_language(code).numerals
    numbers = [*range(1200), *(a * 10**e + b for e in range(4, 15) for a in (1, 2) for b in (0, 1))]
    for rule_set in ("", "ordinal"):
        words = [numerals.say(str(number), rule_set) for number in numbers]
        assert len(set(words)) == len(numbers)
        assert not re.search(r"[\d←→=\[\]$]", "".join(words))


@pytest.mark.parametrize("unit", ["word ", "word, ", "7", "x", "電", "a-", "1 ", "<a ", "é."])
def test_text_without_stops_is_cut_and_little_is_held_back(unit):
    preparer = Preparer(load_language("en"))
    pieces = [piece for _ in range(3000 // len(unit)) for piece in preparer.push(unit)]
    ends = [0, *(i + 1 for i, piece in enumerate(pieces) if piece.ends_sentence)]
    lengths = [sum(len(piece.text) for piece in pieces[a:b]) for a, b in pairwise(ends)]
    assert len(lengths) >= 4
    assert max(lengths) < assembler.MAX_SENTENCE_CHARS + 2 * assembler.MAX_WORD_CHARS
