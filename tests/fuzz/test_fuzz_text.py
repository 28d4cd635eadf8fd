"""Text and markup are never refused, so every input must give pieces."""

import sys
import textwrap

import pytest

from tests.fuzz.caps import capped
from tests.fuzz.inputs import TEXTS
from tests.support import cut
from tests.text.cases import LANGUAGES, read_cases
from tests.text.test_properties import NUMBER_PARTS, OTHER_PARTS
from tests.text.test_unspoken import ASIDES, MARKERS, SMALL_PARTS
from wyoming_vibevoice.text import Pause, assembler, unspoken
from wyoming_vibevoice.text.language import load_language
from wyoming_vibevoice.text.preparer import Preparer
from wyoming_vibevoice.text.scripts import foreign_script, scripts_of

TAGS = [*LANGUAGES, "en-GB", "pt-BR", "de-CH", "sv"]
CASES = list(read_cases("spoken"))
NUMERIC = [c for c in map(chr, range(0x20000)) if c.isnumeric()]
SSML = [
    *("<break ", "<say-as ", "<sub ", "time=", "strength=", "alias=", "interpret-as=", "/>", "`<"),
    *('"ordinal">', '"characters">', '"cardinal">', '"1e9s"', '"999999s"', '"-1s"', '"nan"', ">`"),
    *("&#0;", "&#6;", "&#xD800;", "&#99999999999;", "<![CDATA[", "<!DOCTYPE ", "<?xml ", "?>"),
    *("9" * 15, "9" * 16, "0" * 20, "1/0", "0/0", "31.02.", "24:60", "\u0301", "\u0f73", "ﷺ"),
]
FACES = [*unspoken.DATA["emoticons"], *unspoken.DATA["close_emoticons"]]
PARTS = [*NUMBER_PARTS, *OTHER_PARTS, *SSML, *(text for text in TEXTS if len(text) < 400)]


def odd_part(chance):
    anything = chr(chance.randrange(chance.choice([0x250, 0x3400, sys.maxunicode])))
    return chance.choice([*chance.choices(PARTS, k=6), chance.choice(NUMERIC), anything])


def prepared(parts, tag, *, stalling=False):
    preparer, ready = Preparer(load_language(tag)), []
    for part in parts:
        ready += preparer.push(part)
        ready += preparer.stall() if stalling and preparer.holding else []
    return ready + preparer.flush()


def assert_speakable(ready):
    assert sum(p.seconds for p in ready if isinstance(p, Pause)) <= assembler.MAX_PAUSES_S + 1e-6
    for piece in (p for p in ready if not isinstance(p, Pause)):
        assert piece.text.encode() or piece.cues
        assert min(piece.text, default=" ") >= " "
        assert len(piece.text) < 1000


def test_any_text_gives_the_same_pieces_however_it_is_cut(rounds):
    for chance in rounds(500):
        case = chance.choice(CASES)
        text = case["text"] if chance.random() < 0.6 else ""
        for _ in range(chance.randint(1, 4 if text else 20)):
            at = chance.randint(0, len(text))
            text = text[:at] + odd_part(chance) + text[at + chance.randrange(2) :]
        tag = chance.choice([case["lang"], chance.choice(TAGS)])
        parts = cut(text, chance.choices(range(1000), k=8))
        whole = prepared([text], tag)
        assert prepared(parts, tag) == whole, (text, tag)
        assert_speakable(whole)
        assert_speakable(prepared(parts, tag, stalling=True))
        foreign_script(text, scripts_of([tag]))


def test_wrapped_text_with_asides_gives_the_same_pieces_a_character_at_a_time(rounds):
    for chance in rounds(100):
        case = chance.choice(CASES)
        text = " ".join([case["text"].rstrip("."), chance.choice(CASES)["text"]])
        text = "\n".join(textwrap.wrap(text, chance.randint(10, 70)))
        for _ in range(chance.randint(0, 5)):
            at = chance.choice([0, len(text), chance.randint(0, len(text))])
            parts = chance.choice([SMALL_PARTS, SMALL_PARTS, FACES, MARKERS, ASIDES])
            text = text[:at] + chance.choice(["", " "]) + chance.choice(parts) + text[at:]
        whole = prepared([text], case["lang"])
        assert prepared(text, case["lang"]) == whole, (text, case["lang"])
        assert_speakable(whole)
        assert_speakable(prepared(text, case["lang"], stalling=True))


def test_no_repetition_makes_a_pattern_slow(rounds):
    """Longer than any pattern can see, so that one which backtracks has its worst case."""
    for chance in rounds(15):
        head, unit = ("".join(odd_part(chance) for _ in range(chance.randint(1, 3))) for _ in "12")
        text, tag = head + (unit * 600)[:600] + odd_part(chance), chance.choice(TAGS)
        load_language(tag)
        with capped():
            assert_speakable(prepared(text, tag))


@pytest.mark.parametrize(
    ("head", "unit"),
    [("<think>", "</think"), ("<!--", "--"), ("```", "`a"), ("a", "\u0301\u0316"), ("](", "a" * 9)],
    ids=ascii,
)
def test_the_longest_text_of_one_unfinished_thing(head, unit):
    with capped():
        assert_speakable(prepared([head, *[(unit * 100)[:100]] * 999], None))


def test_any_name_of_a_language_has_rules_or_none(rounds):
    for chance in rounds(100):
        load_language(chance.choice(["", "zz", "common", "../"]) + odd_part(chance))
