"""Thinking, tool calls, source marks, emoticons and cues. The inputs are model-labelled."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import cut
from tests.text.cases import say
from wyoming_vibevoice.text import Pause, Piece, cues, unspoken
from wyoming_vibevoice.text.glossary import Section
from wyoming_vibevoice.text.language import load_language
from wyoming_vibevoice.text.preparer import Preparer, spoken_form

CALL = '{"name": "HassTurnOn", "arguments": {"name": "a \\"}\\" lamp", "area": ["hall"]}}'
ASIDES = [
    *(f"<{name}>Secret.</{name}>" for name in ("thought", "Thought", "reason", "reasoning")),
    *(
        f"<{name}>Secret.</{name}>"
        for name in ("seed:think", "mm:think", "think:a1", "scratch_pad")
    ),
    *(f"<{name}>{CALL}</{name}>" for name in ("TOOLCALL", "tool_calls", "minimax:tool_call")),
    f"<function_call>{CALL}</function_call>",
    "[THINK]Secret.[/THINK]",
    "[think]Secret.[/think]",
    "[REASONING]Secret.[/REASONING]",
    "<thought_process>Secret.</thought_process>",
    '<function>HassTurnOn</function>{"name": "lamp"}',
    'functions.HassTurnOn({"name": "lamp"})',
    "{'name': 'x', 'arguments': {'a': 1}}",
    "◁think▷Secret.◁/think▷",
    "<|begin_of_thought|>Secret.<|end_of_thought|><|begin_of_solution|>",
    "<|START_THINKING|>Secret.<|END_THINKING|><|START_RESPONSE|>",
    "<|channel>thought\nSecret.<channel|>",
    "<|open|>think<|sep|>Secret.<|close|>think<|sep|><|open|>response<|sep|>",
    '<details type="reasoning" done="true">\n<summary>Thought for 2 s</summary>'
    "\n> Secret.\n</details>\n",
    "<details done='true' type='reasoning'>Secret.</details>",
    f'<details type="tool_calls" result="{"x" * 600}"><summary>Tool Executed</summary></details>',
    "<|channel|>analysis<|message|>Secret.<|end|><|start|>assistant<|channel|>final<|message|>",
    "<|start|>assistant<|channel|>commentary to=functions.x "
    f"<|constrain|>json<|message|>{CALL}<|call|>",
    "<|start|>assistant to=self<|message|>Secret.<|eom|><|start|>assistant to=user<|message|>",
    f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>x<｜tool▁sep｜>{CALL}<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    '<｜DSML｜function_calls><｜DSML｜invoke name="x"></｜DSML｜invoke></｜DSML｜function_calls>',
    "<function=HassTurnOn><parameter=name>lamp</parameter></function>",
    f"<functioncall {CALL}>",
    """<functioncall> {"name": "x", "arguments": '{"a": "b"}'} <|endoftext|>""",
    f"[TOOL_CALLS] [{CALL}, {CALL}]",
    '[TOOL_CALLS]HassTurnOn[ARGS]{"name": "lamp"}',
    f"<|python_tag|>{CALL}<|eom_id|>",
    CALL,
    f"[{CALL}]",
    '{\n  "name": "get_time",\n  "parameters": {}\n}\n',
    '{"name": "x", "arguments": {"a": 1}\n\n',
    '[get_weather(city="Oslo"), get_time()]',
    'HassTurnOn(name="lamp")',
    "<|im_start|>assistant\n",
]
ONLY_AT_THE_START = [
    "<analysis>Secret.</analysis>",
    "Here is my thought process: Secret. Here is my response:",
    "Here are my reasoning steps:\nSecret.\n[BEGIN FINAL RESPONSE]\n",
    "analysisThe secret.assistantfinal",
    "Thinking...\nSecret.\n...done thinking.\n\n",
]
CHANGED = [
    ("It opens at eight [1], and closes at six [2].", "It opens at eight, and closes at six."),
    ("It opens at eight [1] and closes at six.", "It opens at eight and closes at six."),
    ("It is free.[1][3] It is big[2, 4] too [1], [2].", "It is free. It is big too."),
    ("It is 21 °C [1][2] today.", "It is twenty-one degrees Celsius today."),
    ("It is free【3:1†source】, and big【1†L4-L9】【2】.", "It is free, and big."),
    ("It is free [[1]](https://a.org/b)[2](https://a.org).", "It is free."),
    ("It is free [doc1][web:2] [cite: 3, 4]<sup>[5]</sup>.", "It is free."),
    ("It is free. \ue200cite\ue202turn0search0\ue201", "It is free."),
    ("It is free :contentReference[oaicite:0]{index=0}.", "It is free."),
    ("Studies [1] show it, according to Ann [2] too.", "Studies show it, according to Ann too."),
    ("I <3 you", "I love you."),
    ("[applause] Sure <thought> Secret.</thought> it is.", "Sure it is."),
    ("Good night <3", "Good night."),
    ("Thank you <33 see you", "Thank you see you."),
    ("Oh no T_T it failed o_O", "Oh no it failed."),
    ("It is free.¹ It is big,²³ too.", "It is free. It is big, too."),
    ("Well, *sighs* it is funny (laughs).", "Well, it is funny."),
    ("Good night! <3<3 Sleep well", "Good night! Sleep well."),
    ("Done :) The lamp is on ;-) and bright :D", "Done. The lamp is on and bright."),
    ("Oh no:((( it failed xD ¯\\_(ツ)_/¯ ^_^", "Oh no it failed."),
    ("[sigh] The door [LAUGHS] is locked [clears throat].", "The door is locked."),
    ("*sighs* It is. (laughs) [excited] Yes!", "It is. Yes!"),
    ("[sighs contentedly] Done. *laughs softly* Yes [soft chuckle]", "Done. Yes."),
    ("It is on [1].\n\n[1] https://a.org/b\nBye", "It is on. Bye."),
    ("Fine. <|channel|>anal", "Fine."),
    ("Sure <reason>Secret.</reason> it is.", "Sure it is."),
    ("<|channel|>commentary<|message|>Let me look.<|end|>", "Let me look."),
]
KEPT = [
    ("Press [1] for sales, or [2].", "Press one for sales, or two."),
    ("It contains [1, 2] and returns [4].", "It contains one, two and returns four."),
    ("According to sensor [2] it is on.", "According to sensor two it is on."),
    ("Phase I <3 months. Keep it <3.", "Phase I less than three months. Keep it less than three."),
    ("The <thought> tag is new. Bye.", "The tag is new. Bye."),
    ("Playing [Smile] by Lily. Status: [Pause]", "Playing Smile by Lily. Status: Pause."),
    ("The answer is [3].", "The answer is three."),
    ("Timer [2] has ended [2024].", "Timer two has ended twenty twenty-four."),
    ("[1] Lamp\n[2] Fan", "one Lamp. two Fan."),
    ("The range is [1, 5].", "The range is one, five."),
    ("[Kitchen] The [think] lamp is [happy].", "Kitchen The think lamp is happy."),
    ("A [sigh](https://a.org) of relief, `[laugh]`.", "A sigh of relief, laugh."),
    ("Don't *laugh* at a cold (cough).", "Don't laugh at a cold (cough)."),
    ("*Cough* is one.\n**cough** too", "Cough is one. cough too."),
    ("Press [Pause] or the [long] one.", "Press Pause or the long one."),
    ("The UV index is <3.", "The U V index is less than three."),
    ("Wind <3 km/h", "Wind less than three kilometers per hour."),
    ("She just *laughs* at it.", "She just laughs at it."),
    ("Note:(see it)", "Note:(see it)."),
    ('{"name": "Ann", "age": 3}', '"name": "Ann", "age": three.'),
    ("<details><summary>More</summary> text</details>", "More text."),
    ("Say cancel <reason> to stop.", "Say cancel to stop."),
    ("Here is my thought process: it is cold.", "Here is my thought process: it is cold."),
    ("analysis shows Hassan (a guest) left.", "analysis shows Hassan (a guest) left."),
]


def prepared(parts, lang="en"):
    preparer = Preparer(load_language(lang))
    return [piece for part in parts for piece in preparer.push(part)] + preparer.flush()


@pytest.mark.parametrize("aside", ASIDES + ONLY_AT_THE_START, ids=lambda aside: ascii(aside[:30]))
def test_thinking_and_tool_calls_are_not_spoken(aside):
    texts = {f"{aside}It is on.": "It is on."}
    if aside in ASIDES:
        texts[f"Okay. {aside} It is on."] = "Okay. It is on."
    for text, spoken in texts.items():
        assert say(text) == spoken
        assert prepared(text) == prepared([text])


@pytest.mark.parametrize(("text", "spoken"), CHANGED + KEPT)
def test_marks_go_and_words_stay(text, spoken):
    assert say(text) == spoken
    assert prepared(text) == prepared([text])


@pytest.mark.parametrize(
    ("text", "lang", "spoken"),
    [
        ("[seufzt] Es regnet [1] und stürmt.", "de", "Es regnet und stürmt."),
        ("Noch <3 Minuten", "de", "Noch kleiner als drei Minuten."),
        ("雨です【1】。おやすみ(^_^)(笑)", "ja", "雨です。 おやすみ。"),
        ("首都であり[1]広い。[2]を押す。", "ja", "首都であり広い。 二を押す。"),
        ("수도이며[1] 넓습니다.", "ko", "수도이며 넓습니다."),
        ("연구[1]에 따르면 비.", "ko", "연구에 따르면 비."),
        ("根据报道[1]今天下雨。调查[2]号房间。", "zh", "根据报道今天下雨。 调查二号房间。"),
        ("Studien [1] zeigen es. Ich <3 dich", "de", "Studien zeigen es. Ich liebe dich."),
        ("晚安<3", "zh", "晚安。"),
        ("Abre hoy [1] y mañana. Pulsa [2].", "es", "Abre hoy y mañana. Pulsa dos."),
        ("Apre oggi [1] e domani. Premi [2].", "it", "Apre oggi e domani. Premi due."),
        ("Abre hoje [1] e amanhã. Digite [2].", "pt", "Abre hoje e amanhã. Digite dois."),
        ("【重要】雨です。", "ja", "重要 雨です。"),
        ("[sigh] Det regnar [1]. :)", "sv", "Det regnar."),
    ],
)
def test_other_languages(text, lang, spoken):
    assert say(text, lang) == spoken


def test_a_pronunciation_comes_first():
    entries = Section({":)": "smiley", "[sigh]": "phew"})
    assert (
        spoken_form("Hi :) [sigh]", Preparer(load_language("en"), [entries])) == "Hi smiley phew."
    )


def test_a_doubtful_block_is_held_back_only_so_far():
    preparer = Preparer(load_language("en"))
    assert not preparer.push("Here is my thought process: it is") + preparer.stall()
    assert preparer.push(" " * unspoken.MAX_DOUBTFUL_CHARS)


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("Here is my", "my"),
        ("It rains [1] and", "and"),
        ("Oh (laughing", "laughing"),
        ("It\nis a\nb", "b"),
    ],
)
def test_a_stall_releases_the_words_that_wait_for_what_follows(text, last):
    preparer = Preparer(load_language("en"))
    preparer.push(text)
    assert preparer.holding
    assert preparer.stall()[-1].text.strip(" (") == last


@pytest.mark.parametrize(
    ("cue", "seconds"),
    [
        ("[pause]", 0.5),
        ("[Long pause]", 1.2),
        ("[pause 2s]", 2),
        ("[pause: 750ms]", 0.75),
        ("[pause 99]", 10),
    ],
)
def test_a_pause_is_a_pause(cue, seconds):
    assert prepared(f"One {cue} two") == [Piece("One", True), Pause(seconds), Piece(" two.", True)]


@pytest.mark.parametrize(
    ("text", "cued"),
    [
        ("[Sighs] It is 5 [cough] now [laugh], no?", "[sigh] It is five now [laugh], no?"),
        ("Ha! [lacht] It is *so* good. *sighs*", "Ha! [laugh] It is so good. [sigh]"),
        ("[laugh][pause]So" + "[sigh]" * 9, "[laugh] So. [sigh] [sigh] [sigh]"),
    ],
)
def test_cues_keep_their_places_for_a_voice_that_acts_them_out(text, cued):
    pieces = [piece for piece in prepared(text) if isinstance(piece, Piece)]
    assert (
        "".join(cues.with_cues(p.text, p.cues, {"sigh", "laugh"}) for p in pieces).strip() == cued
    )


MARKERS = [
    marker.replace("*", "a").replace("^", "A")
    for entry in unspoken.DATA["blocks"]
    for marker in (entry["open"][0], *entry.get("close", ())[:1])
]
SMALL_PARTS = [
    *' \n\r.,:;()[]{}"*<>3xD1【】†\\。の電',
    *("[1]", "[sigh]", "[pause", "sighs", " and ", "The ", "is ", ":)", "<3", "\n- ", "[[2]]"),
    *("It was the\n", "A long line of words that goes on\n", "[doc", "](a)", "Dr.\n", "*sighs*"),
    *("a T", "_T", "ü", "ㅠ", "m(_ _)m", "¹", "thanks", "(laughs)", "\nmilk", "한"),
    *("I ", "studies ", "a <thought>", "</thought>", "[Smile]", ": ", "Jan-5-2020"),
]


@settings(max_examples=600)
@given(
    st.lists(st.sampled_from(SMALL_PARTS) | st.sampled_from(SMALL_PARTS + MARKERS), max_size=14),
    st.sampled_from(["en", "de", "ja", "zh", "sv"]),
    st.lists(st.integers(0, 80), max_size=4),
)
def test_any_way_of_cutting_gives_the_same_pieces_and_cues(parts, lang, places):
    text = "".join(parts)
    assert prepared(text, lang) == prepared(cut(text, places), lang) == prepared([text], lang)
