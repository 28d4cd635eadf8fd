import pytest

from wyoming_vibevoice.files.catalogue import read_catalogue
from wyoming_vibevoice.files.stock_phrases import apology, stock_phrases

TAGS = sorted({tag for tags in read_catalogue()["languages"].values() for tag in tags})


@pytest.mark.parametrize("tag", TAGS)
def test_every_language_has_replies_and_an_apology(tag):
    replies = stock_phrases(tag)
    assert 10 <= len(set(replies)) == len(replies) <= 30
    assert all(reply == " ".join(reply.split()) and "{" not in reply for reply in replies)
    # The model is unstable on three words or fewer. Japanese and Chinese have no spaces to count.
    assert len(apology(tag)) > 12 if tag[:2] in ("ja", "zh") else len(apology(tag).split()) > 3


def test_a_region_gets_its_own_replies_or_else_its_languages():
    assert stock_phrases("EN_gb")[0] == "Turned on the light"
    assert stock_phrases("pt_br") == stock_phrases("pt-BR") != stock_phrases("pt-PT")


def test_an_unknown_language_has_none():
    assert (stock_phrases("xx"), apology("")) == ([], None)


def test_a_caller_cannot_change_the_list():
    stock_phrases("en").clear()
    assert stock_phrases("en")
