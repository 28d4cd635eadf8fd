import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wyoming_vibevoice.model.runtime.passages import PASSAGE_TOKENS, Passages
from wyoming_vibevoice.text import Piece


def pieces(text):
    return [Piece(word, word[-1] in ".!?") for word in re.findall(r" ?\S+", text)]


def windows(passages):
    """All that can be read now."""
    read = []
    while passages.prepare_window() and not passages.all_read:
        read.append(passages.take_window())
    return read


def fed(model, text, max_tokens=500):
    passages = Passages(model.tokenizer, max_tokens)
    for piece in pieces(text):
        passages.push(piece)
    return passages


def flat(read):
    return [token for window in read for token in window]


WORDS = st.lists(st.text("aeTü1'.,!?-\"()日", min_size=1, max_size=6), min_size=1, max_size=15)


@given(WORDS)
def test_words_read_as_they_come_give_the_tokens_of_the_whole_text(model, words):
    text, passages, read = " ".join(words), Passages(model.tokenizer, 500), []
    for piece in pieces(text):
        passages.push(piece)
        read += windows(passages)
    assert all(len(window) == 5 for window in read)  # a short one would mean "the end"
    passages.end_text()
    assert flat(read + windows(passages)) == model.tokenizer(text + "\n")


def test_the_first_window_needs_five_settled_tokens(model):
    passages = fed(model, "The front door is")
    assert not passages.prepare_window()
    passages.push(Piece(" locked"))
    assert windows(passages) == [model.tokenizer("The front door is locked")]


def test_closing_at_a_sentence_end_hands_later_words_to_the_next_passage(model):
    passages = fed(model, "The front door is locked now. And the")
    read = windows(passages)
    passages.close_at_sentence_end()
    assert flat(read + windows(passages)) == model.tokenizer("The front door is locked now.\n")
    passages.begin_next()
    passages.push(Piece(" garage.", True))
    passages.end_text()
    assert flat(windows(passages)) == model.tokenizer("And the garage.\n")


def test_a_passage_cannot_close_behind_what_the_model_has_read(model):
    passages = fed(model, "It is. And the garage door")
    windows(passages)
    assert not passages.can_close


def test_a_long_text_is_split_at_sentence_ends_and_nothing_is_lost(model):
    sentence = "The washing machine has finished, so please empty it."
    passages = fed(model, " ".join([sentence] * 50))
    passages.end_text()
    counts = []
    while not passages.exhausted:
        tokens = flat(windows(passages))
        counts.append(len(tokens) // 11)
        assert tokens == model.tokenizer(" ".join([sentence] * counts[-1]) + "\n")
        assert len(tokens) <= PASSAGE_TOKENS + 11
        passages.begin_next()
    assert counts == [19, 19, 12]


@pytest.mark.parametrize(
    ("last", "joins"), [("Anything else?", True), ("Do you want more?", False)]
)
def test_a_very_short_last_sentence_stays_with_a_full_passage(model, last, joins):
    full = " ".join(["The washing machine has finished, so please empty it."] * 19)
    passages = fed(model, full)
    read = windows(passages)
    for piece in pieces(f" {last}"):
        passages.push(piece)
        read += windows(passages)
    passages.end_text()
    expected = f"{full} {last}\n" if joins else f"{full}\n"
    assert flat(read + windows(passages)) == model.tokenizer(expected)


@pytest.mark.parametrize("size", [1, 2, 5])
def test_text_without_spaces_gives_the_tokens_of_the_whole_text_too(model, size):
    text, passages = (
        "電気をつけました、ありがとうございます。客厅的灯已经打开了",
        Passages(model.tokenizer, 500),
    )
    for start in range(0, len(text), size):
        passages.push(Piece(text[start : start + size]))
    assert (read := windows(passages))
    passages.end_text()
    assert flat(read + windows(passages)) == model.tokenizer(text + "\n")


def test_a_sentence_too_long_for_the_caches_is_cut_between_words(model):
    passages = fed(model, "one two three four five six seven eight.", max_tokens=6)
    passages.end_text()
    assert flat(windows(passages)) == model.tokenizer("one two three four five six\n")
    passages.begin_next()
    assert flat(windows(passages)) == model.tokenizer("seven eight.\n")


@pytest.mark.parametrize("text", ["<|endoftext|>", "a <|endoftext|> b"])
def test_a_special_token_in_the_text_is_only_characters(model, text):
    assert 50256 not in model.tokenizer(text)
