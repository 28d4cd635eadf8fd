import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import cut
from wyoming_vibevoice.text.sentences import SentenceCutter


def pieces(parts):
    cutter = SentenceCutter()
    return [piece for part in parts for piece in cutter.push(part)] + cutter.flush()


def sentences(text):
    joined = "".join(piece.text + "|" * piece.ends_sentence for piece in pieces([text]))
    return [sentence.strip() for sentence in joined.split("|")[:-1]]


@given(st.text('ab1 .!\n"。、’\u0301\x00', max_size=200), st.lists(st.integers(0, 200)))
def test_a_text_cut_anywhere_gives_the_same_pieces(text, places):
    assert pieces(cut(text, places)) == pieces([text])


@pytest.mark.parametrize(
    "wanted",
    [["Dr. Lee is here.", "It is 21.5 degrees!"], ['She said "go."', "Why?"], ["はい。", "いいえ"]],
)
def test_sentence_ends(wanted):
    assert sentences(" ".join(wanted)) == wanted


@pytest.mark.parametrize("text", ["word " * 500, "x" * 2500])
def test_text_without_punctuation_is_cut_and_nothing_is_lost(text):
    assert max(map(len, sentences(text))) < 470
    assert "".join(sentences(text)).replace(" ", "") == text.replace(" ", "")
