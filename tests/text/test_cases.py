import pytest

from tests.text.cases import is_accepted, prepare, read_cases, say, without_decoration

# Strict, so that this list stays true.
KNOWN_MISSES = {
    "W ogrodzie stoi ul. A w domu jest cicho.",  # "ul" is also a beehive
    "음... 창문은 닫혀 있네요. 열어 드릴까요?",  # Korean has no capitals to show a new sentence
}


def each(kind):
    missed = pytest.mark.xfail(strict=True)
    return [
        pytest.param(
            case,
            id=f"{case['source']}-{number}-{case['kind']}",
            marks=[missed] if case["text"] in KNOWN_MISSES else [],
        )
        for number, case in enumerate(read_cases(kind))
    ]


@pytest.mark.parametrize("case", each("spoken"))
def test_it_is_said_as_a_person_would(case):
    assert is_accepted(say(case["text"], case["lang"]), case["accept"])


@pytest.mark.parametrize("case", each("sentences"))
def test_sentences_end_where_a_person_would_end_them(case):
    found = [without_decoration(written) for written, _ in prepare(case["text"], case["lang"])]
    assert found == [without_decoration(written) for written in case["sentences"]]


@pytest.mark.parametrize("spoken", ["five", "minus five *", "minus 5", "minus five five"])
def test_the_comparison_refuses_a_wrong_reading(spoken):
    assert not is_accepted(spoken, ["{minus|negative} five"])
