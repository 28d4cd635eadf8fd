import pytest

from tests.text.cases import say
from wyoming_vibevoice.text import Pause
from wyoming_vibevoice.text.language import load_language
from wyoming_vibevoice.text.preparer import Preparer


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        ("## Today\n- **Milk**\n- _Eggs_\n1. Go", "Today. Milk. Eggs. one, Go."),
        ("| Room | Heat |\n|---|--:|\n| Hall | -2 |", "Room, Heat. Hall, minus two."),
        ("See [the docs](https://a.b/c_d) ![a cat](cat.png)", "See the docs a cat."),
        ("Run\n```yaml\na: 1\n```\nthen `stop`.", "Run. then stop."),
        ("Run ```never closed", "Run."),
        ("<think>5 < 7</think>Yes. <THINKING>never closed", "Yes."),
        ("~~~\ncode\n~~~\nHi~~~ you", "Hi you."),
        ("````md\n```\ncode\n```\n````\nAfter", "After."),
        ("The `<think>` tag is quiet. See?", "The think tag is quiet. See?"),
        ('<tool_call>{"name": "x"}</tool_call>Done<|im_end|>', "Done."),
        ("<speak><![CDATA[Tom & Jerry]]> is on</speak>", "Tom and Jerry is on."),
        ("Hm</think>Yes", "Hm. Yes."),
        ("[Mercury](https://a.org/Mercury_(planet)) is hot", "Mercury is hot."),
        ("See [docs].\n\n[docs]: https://a.org/b\nBye", "See docs. Bye."),
        ("It is **on", "It is on."),
        ("It is on <thin", "It is on."),
        ('It is on <break time="', "It is on."),
        ("[never closed", "never closed."),
        ("5 < 7 and 2 * 3", "five less than seven and two times three."),
        ("a <b and c> d", "a less than b and c greater than d."),
        ("Tom &amp; Jerry&#39;s &lt;think&gt;", "Tom and Jerry's less than think greater than."),
        ("“Don’t” 👨‍👩‍👧 ki\u200btchen\x07 1️⃣", '"Don\'t" kitchen one.'),
        ("<speak><s>One</s><p>Two</p><x y='z'>Three</x></speak>", "One. Two. Three."),
        ('<sub alias="World Wide Web">WWW</sub> site', "World Wide Web site."),
        ('<say-as interpret-as="characters">ab1</say-as> 12', "A B one twelve."),
        ('<say-as interpret-as="digits">120</say-as>', "one two zero."),
        ('<say-as interpret-as="ordinal">3</say-as>', "third."),
        (
            'in <say-as interpret-as="cardinal">1984</say-as>',
            "in one thousand nine hundred eighty-four.",
        ),
        ("\x061000\x06", "one thousand."),
    ],
)
def test_markup_is_never_spoken(text, spoken):
    assert say(text) == spoken


def test_an_unknown_language_loses_its_markup_and_keeps_its_numbers():
    assert say("<think>x</think>Det är **-0,4 °C** 🙂. Bra.", "sv") == "Det är -0,4 °C. Bra."


def pauses(text):
    preparer = Preparer(load_language("en"))
    return [p.seconds for p in preparer.push(text) + preparer.flush() if isinstance(p, Pause)]


@pytest.mark.parametrize(
    ("attributes", "seconds"),
    [
        ('time="750ms"', [0.75]),
        ("time='1.5s'", [1.5]),
        ('time="999s"', [10]),
        ('time="0s"', []),
        ('time="soon"', [0.5]),
        ('strength="x-strong"', [1.2]),
        ("", [0.5]),
    ],
)
def test_a_break_is_a_pause(attributes, seconds):
    assert pauses(f"One<break {attributes}/>two") == seconds


def test_pauses_are_limited_in_total():
    assert sum(pauses('<break time="9s"/>' * 100)) == 120
