"""What is released before the text has ended."""

import pytest

from wyoming_vibevoice.text.language import load_language
from wyoming_vibevoice.text.preparer import Preparer


@pytest.fixture
def preparer():
    return Preparer(load_language("en"))


def joined(pieces):
    return "".join(piece.text + "¶" * piece.ends_sentence for piece in pieces)


@pytest.mark.parametrize(
    ("text", "released"),
    [
        ("The front door is l", "The front door is"),
        ("It is 21", "It is"),
        ("It is 21.5 °C in the h", "It is twenty-one point five degrees Celsius in the"),
        ("The door is locked. ", "The door is locked.¶"),
        ("Is it locked?\n", "Is it locked?¶"),
        ("Ask Dr. ", "Ask"),
        ("It is $5 for the l", "It is five dollars for the"),
        ("Fine. <think>It is", "Fine.¶"),
    ],
)
def test_words_are_released_once_they_are_settled(preparer, text, released):
    assert joined(preparer.push(text)) == released


@pytest.mark.parametrize(
    ("text", "finished"),
    [
        ("Let me check.", True),
        ("It is 21 °C.", True),
        ("It is **on.**", True),
        ("It is 21.", False),
        ("Ask Dr.", False),
        ("Let me check", False),
        ("It is on. H", False),  # held back, as it may open a made-up turn: "Human:"
        ("It is on the 1013. \nFl", False),  # held back until the line break is understood
        ("It rose by .", False),
        ("Steps:\n1. **", False),
        ("It is on the 12. ", False),
        ("It is 10:30. ", True),
        ("It is 21.5%.", True),
        ("It is set for 6:30 p.m.", False),
        ("Go to www.", False),
        ("Go to www.example.", False),
        ("Write to info@example.", False),
        ("Done. ", None),
        ("<think>Hm.", None),
    ],
)
def test_a_finished_sentence_does_not_wait_long_for_the_next_word(preparer, text, finished):
    preparer.push(text)
    assert (preparer.looks_finished if preparer.holding else None) == finished


def test_a_price_is_spoken_in_a_stall_though_it_might_open_a_formula(preparer):
    assert joined(preparer.push("It is $12.") + preparer.stall()) == "It is twelve dollars.¶"


def test_a_stall_loses_neither_a_sign_nor_half_a_tag(preparer):
    assert joined(preparer.push("It is -") + preparer.stall()) == "It is¶"
    assert joined(preparer.push("5 now <thi") + preparer.stall()) == " minus five now¶"
    assert joined(preparer.push("nk>secret</think>Bye") + preparer.flush()) == " Bye.¶"


@pytest.mark.parametrize(
    ("lang", "text", "released"),
    [
        ("ja", "リビングのエアコンを21度に設定", ["リビングの", "エアコンを", "二十一度に"]),
        ("zh", "客厅的空调已经打开了请稍等", ["客厅的", "空调已经打开"]),
    ],
)
def test_text_without_spaces_is_released_within_a_sentence(lang, text, released):
    pieces = Preparer(load_language(lang)).push(text)
    assert [piece.text for piece in pieces][: len(released)] == released
    assert not any(piece.ends_sentence for piece in pieces)
