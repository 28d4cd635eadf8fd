"""Hard-wrapped text. The inputs are model-labelled."""

import textwrap

import pytest

from tests.text.cases import prepare
from tests.text.test_unspoken import prepared

PROSE = {
    "en": "The keeper who lived at the top of the tower watched the ships go by each night. When "
    "Dr. Lee came from London on May 5, it was 21 °C outside, and I walked the whole well-worn "
    "path with Thomas before the sun had set behind the hills.",
    "de": "Der Wärter, der oben im Turm wohnte, sah jede Nacht die großen Schiffe vorbeiziehen. "
    "Als Anna am 3. Mai aus Berlin kam, waren es 21 °C, und beide gingen den langen Weg zum Hafen.",
    "fr": "Le gardien qui vivait en haut de la tour regardait passer les bateaux chaque nuit. "
    "Quand Marie est venue de Paris, il faisait 21 °C et le soleil se couchait.",
}


def spoken(text, lang):
    assert prepared(text, lang) == prepared([text], lang)
    return [said for _, said in prepare(text, lang)]


@pytest.mark.parametrize("lang", PROSE)
@pytest.mark.parametrize(("width", "end"), [(28, "\n"), (40, "\r\n"), (60, " \n"), (72, "\n> ")])
def test_wrapping_changes_nothing(lang, width, end):
    wrapped = end.join(textwrap.wrap(PROSE[lang], width))
    assert spoken(wrapped, lang) == spoken(PROSE[lang], lang)


@pytest.mark.parametrize(
    ("text", "lang", "joined"),
    [
        ("Turn on the\nlight", "en", "Turn on the light."),
        (
            "I have turned off\nall the lights in the hall.",
            "en",
            "I have turned off all the lights in the hall.",
        ),
        ("- Buy milk and\n  eggs", "en", "Buy milk and eggs."),
        (
            "The quick brown fox jumps\nover the dog",
            "en",
            "The quick brown fox jumps over the dog.",
        ),
        ("Dear Anna,\nthe parcel is here.", "en", "Dear Anna, the parcel is here."),
        ("We met at the\nHilton with\nAnna.", "en", "We met at the Hilton with Anna."),
        ("It has been moved to next\nTuesday.", "en", "It has been moved to next Tuesday."),
        (
            "Im Wohnzimmer sind es gerade einundzwanzig\nGrad.",
            "de",
            "Im Wohnzimmer sind es gerade einundzwanzig Grad.",
        ),
        ("Ask Dr.\nLee.", "en", "Ask Doctor Lee."),
        ("It is\n21 °C.", "en", "It is twenty-one degrees Celsius."),
        (
            "Fyrvaktaren som bodde högst upp i\ntornet sov.",
            "sv",
            "Fyrvaktaren som bodde högst upp i tornet sov.",
        ),
        (
            "灯台の一番上に住んでいた男は毎晩遠\nくの船を見ていました。",
            "ja",
            "灯台の一番上に住んでいた男は毎晩遠くの船を見ていました。",
        ),
        ("거실의 조명을\n켰습니다.", "ko", "거실의 조명을 켰습니다."),
    ],
)
def test_a_break_inside_a_sentence_is_no_stop(text, lang, joined):
    assert spoken(text, lang) == [joined]


@pytest.mark.parametrize(
    ("text", "lang"),
    [
        ("Shopping list\nmilk\neggs\nbread.", "en"),
        ("Here is what is on your shopping list today\nmilk\neggs", "en"),
        ("kitchen light on\nhall light off\nfront door locked", "en"),
        ("These are the things that you asked me for\n- milk and\n- eggs", "en"),
        ("The steps that you have to take are\n1. open it\n2. close it", "en"),
        ("## The weather for today and the rest of the week\nsunny and warm.", "en"),
        ("**The weather for today and the rest of the week**\nsunny and warm.", "en"),
        ("| The temperature of the living room | warm |\nall is well.", "en"),
        ("All of the lights downstairs are now off\n✅ door locked", "en"),
        ("The temperature in the living room is 21 °C\nHumidity is 40%.", "en"),
        ("The temperature in the living room is 21 °C\nhumidity: 40%", "en"),
        ("Roses are red,\nviolets are blue,\nsugar is sweet.", "en"),
        (
            "I wandered lonely as a cloud\nThat floats on high o'er vales and hills,\n"
            "When all at once I saw a crowd,\nA host, of golden daffodils.",
            "en",
        ),
        ("An old silent pond\na frog jumps into the pond\nsplash! ", "en"),
        ("This line asks for its break in Markdown  \nand gets it.", "en"),
        ("This line asks for its break in HTML<br>and gets it.", "en"),
        ("We will go with plan A\nBring a coat.", "en"),
        ("Your items are\nMilk\nEggs", "en"),
        ("Twinkle, twinkle, little star\nHow I wonder what you are\nUp above the world.", "en"),
        ("Das Licht ist an\nHeizung ist aus.", "de"),
        ("こんにちは\n今日は晴れです。", "ja"),
        ("リビングとキッチンの電気を消しました\n玄関は施錠済みです。", "ja"),
    ],
)
def test_lists_headings_tables_and_verse_still_break(text, lang):
    assert len(spoken(text, lang)) == text.count("\n") + text.count("<br>") + 1
