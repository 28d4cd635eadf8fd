"""Who speaks a text whose language nobody has named, or whose script its voice does not have."""

import asyncio

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.remotes import FakeOpenAiServer
from tests.support import cut, spoken, until
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.errors import DownloadError, VoiceError
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.phrases.takes import Takes
from wyoming_vibevoice.text.detection import Detector, needs_detection
from wyoming_vibevoice.text.preparer import Preparer

VOICES = {
    "ben_man": ["en_US"],
    "anna_woman": ["de"],
    "otto_man": ["de"],
    "luc_man": ["fr"],
    "mei": ["zh_CN"],
    "yui": ["ja"],
    "ivan": ["ru"],
    "oksana": ["uk"],
}
GERMAN = "Die Waschmaschine ist seit 5 Minuten fertig."
IN_GERMAN = ("otto_man", "Die Waschmaschine ist seit fünf Minuten fertig.")


@pytest.fixture(scope="module")
def detector():
    """Shared, since it takes a second to load."""
    detector = Detector()
    detector.load()
    return detector


@pytest.fixture
async def home(fake, start, detector):
    box = await fake(voices=VOICES)
    service = await start(box, voice="ben_man")
    service.library.detector = detector

    async def heard(text, voice=None, language=None):
        box.requests.clear()
        await spoken(service, text, voice, language, seed=None)
        return [(request.voice, request.text.strip()) for request in box.requests]

    service.box, service.heard = box, heard
    return service


@pytest.mark.parametrize(
    ("text", "voice", "words"),
    [
        (GERMAN, *IN_GERMAN),
        ("La porte du garage est ouverte.", "luc_man", None),
        (f"<think>{'The user wants to know about the laundry. ' * 20}</think>{GERMAN}", *IN_GERMAN),
        (f'<speak><break time="10ms"/>**{GERMAN}**</speak>', *IN_GERMAN),
        ("Kitchen Fan", "ben_man", "Kitchen Fan."),
        ("Now playing Die Ärzte on the speaker.", "ben_man", None),
        ("Pesukone on valmis, ja ovi on auki.", "ben_man", None),  # which is not on offer
        ("21 °C", "ben_man", "twenty-one degrees Celsius."),
    ],
)
async def test_a_text_without_a_voice_gets_one_of_its_language(home, text, voice, words):
    assert await home.heard(text) == [(voice, words or text)]


@pytest.mark.parametrize(
    "text",
    [
        "Giovanni Rossi arrived",
        "Jürgen Müller is home",
        "Call from François Lefèvre",
        "Playing Eine kleine Nachtmusik",
        "Doorbell: Jan van der Meer",
        "Björn Söderström left",
        "Dentist: Dr. Szczepański",
        "Bayern München 2, Borussia Mönchengladbach 1",
    ],
)
def test_foreign_names_do_not_make_a_text_foreign(detector, text):
    offered = ["en", "de", "fr", "it", "nl", "pl", "sv"]
    assert not needs_detection(text, "en") or detector.language(text, "en", offered, None) == "en"


def test_a_close_relative_is_not_taken_for_a_texts_language(detector):
    catalan = "Temperatura ajustada a 18 graus"
    assert detector.language(catalan, "en", ["en", "ca", "es", "pt"], None) in ("ca", "en")


async def test_a_whole_message_whose_end_comes_late_still_waits_for_the_detector(home):
    home.library.detector = Detector()
    feed = TextFeed()
    feed.write(GERMAN)
    asyncio.get_running_loop().call_later(0.15, feed.end)
    assert await home.heard(feed) == [IN_GERMAN]


@pytest.mark.parametrize(("voice", "language"), [("ben_man", None), (None, "en")])
async def test_what_a_request_names_is_not_doubted(home, voice, language):
    english = "Die Waschmaschine ist seit five Minuten fertig."
    assert await home.heard(GERMAN, voice, language) == [("ben_man", english)]


async def test_a_stream_is_judged_by_what_has_come_and_is_not_held_back(home):
    feed = TextFeed()
    feed.write(f"{GERMAN} Bitte")
    heard = asyncio.create_task(home.heard(feed))
    await until(lambda: home.box.spoken_s)
    feed.write(" leere sie.")
    feed.end()
    assert await heard == [IN_GERMAN, ("otto_man", "Bitte leere sie.")]


async def test_only_a_whole_text_waits_for_the_detector_and_english_does_not_load_it(home):
    detector = home.library.detector = Detector()
    assert (await home.heard("The washing machine has finished."))[0][0] == "ben_man"
    feed = TextFeed()
    feed.write(f"{GERMAN} Bitte")
    heard = asyncio.create_task(home.heard(feed))
    await until(lambda: home.box.requests and home.box.requests[0].text.startswith("Die"))
    assert not detector.loaded
    feed.end()
    assert (await heard)[0][0] == "ben_man"
    await until(lambda: detector.loaded)


@pytest.mark.parametrize("text", [GERMAN, "Now playing Кино.", "门已经打开了。"])
async def test_a_pinned_phrase_stays_with_its_voice(home, text):
    takes = await Takes.of(home, text, (await home.resolver.resolve()).voices[0])
    await takes.pin(await takes.make())
    assert await home.heard(text) == []


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("2盏LED灯亮着。", [("mei", "两盏LED灯亮着。")]),
        ("有2盞燈亮著。", [("mei", "有兩盞燈亮著。")]),
        ("電気を2つつけました。", [("yui", "電気を二つつけました。")]),
        ("Свет на кухне включён.", [("ivan", "Свет на кухне включён.")]),
        ("Світло на кухні увімкнено.", [("oksana", "Світло на кухні увімкнено.")]),
        (
            "The sign at gate 2 says 有2个出口 in red paint.",
            [
                ("ben_man", "The sign at gate two says"),
                ("mei", "有两个出口"),
                ("ben_man", "in red paint."),
            ],
        ),
        (
            "Here is what she wrote to you. 门开着。 3 lights are on.",
            [
                ("ben_man", "Here is what she wrote to you."),
                ("mei", "门开着。"),
                ("ben_man", "three lights are on."),
            ],
        ),
        ("The angle Δφ is π.", [("ben_man", "The angle Δφ is π.")]),
    ],
)
async def test_a_script_goes_to_a_voice_that_has_it(home, text, parts):
    assert await home.heard(text, "ben_man") == parts


async def test_a_pronunciation_keeps_its_word_with_the_voice(home, tmp_path):
    (tmp_path / "pronunciations.txt").write_text("Кино = kino\n", encoding="utf-8")
    assert await home.heard("Now playing Кино.") == [("ben_man", "Now playing kino.")]


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_text_that_no_voice_can_speak_is_an_error_that_says_so(home, streamed):
    feed = TextFeed()
    heard = asyncio.create_task(home.heard(feed))
    for part in "เปิดไฟแล้ว" if streamed else ["เปิดไฟ LED ในห้องครัวแล้ว"]:
        feed.write(part)
        await asyncio.sleep(0)
    feed.end()
    with pytest.raises(VoiceError, match="ben_man cannot speak Thai script, and no other voice"):
        await heard
    assert not home.box.requests


async def test_it_is_an_error_too_if_that_script_comes_after_the_opening(home):
    feed = TextFeed()
    feed.write("Here it is. She wrote ")
    heard = asyncio.create_task(home.heard(feed))
    await until(lambda: home.box.requests)
    feed.write("เปิดไฟในห้องครัวแล้ว " * 3)
    feed.end()
    with pytest.raises(VoiceError, match="ben_man cannot speak Thai script"):
        await heard


async def test_a_few_words_that_no_voice_can_speak_are_left_out(home, caplog):
    heard = await home.heard("In Thailand they say สวัสดี to greet you.")
    assert heard == [("ben_man", "In Thailand they say to greet you.")]
    assert "Words are left out: ben_man cannot speak Thai script" in caplog.text


async def test_a_voice_that_cannot_be_fetched_is_not_replaced_by_one_without_the_script(
    start, piper_data, caplog
):
    service = await start(data_dir=piper_data, engine="piper")
    with pytest.raises(DownloadError, match="zh_CN"):
        await spoken(service, "门已经打开了。", apologises=False)
    service.on_report.append((reports := []).append)
    assert np.std(await spoken(service, "The sign says 出口 in red.")) > 0.01
    assert [name[:5] for name in reports[0].missed] == ["zh_CN"]  # Home Assistant keeps this reply
    assert "Words in another script are left out" in caplog.text


class Picky(FakeOpenAiServer):
    """It names no language, and has no sound for Chinese or Thai."""

    silence_s = level = 0

    def samples_for(self, sentence):
        silence = np.full(self.silence_s * self.rate, self.level, np.float32)
        return super().samples_for(sentence) if sentence.isascii() else silence


@pytest.mark.parametrize("silence", [(0, 0), (1, 0), (1, 1e-4)])
async def test_a_remote_that_is_silent_for_a_script_is_replaced_or_named(start, fake, silence):
    spare = await fake(voices=VOICES)
    async with Picky() as picky:
        picky.silence_s, picky.level = silence
        service = await start(picky, spare)
        await spoken(service, "Here is what she wrote to you today. 有2盏灯亮着。 That is all.")
        assert [(r.voice, r.text.strip()) for r in spare.requests] == [("mei", "有两盏灯亮着。")]
        assert picky.requests[-1]["input"] == "That is all."

        alone = await start(picky)
        with pytest.raises(VoiceError, match="cannot speak Thai script"):
            await spoken(alone, "Here is what she wrote to you today. เปิดไฟแล้ว", apologises=False)


async def test_any_cut_gives_the_same_words_to_the_same_voices(home):
    request = SpeechRequest.of(home.settings, voice="ben_man")
    candidates = (await home.begin(request))[0]
    words = [
        "Hello",
        " ",
        ". ",
        "门开着",
        "。",
        "2",
        "，",
        "電気を",
        "Свет",
        "ไฟ",
        " °C",
        "π",
        "\n",
        '"',
    ]
    words += ['<prosody rate="fast">', "</prosody>", '<lang xml:lang="zh">', "</lang>"]

    def pieces(parts):
        lookups = home.lookups(request, candidates)
        preparer = Preparer(*home.library.rules("en"), lookups)
        return [piece for part in parts for piece in preparer.push(part)] + preparer.flush()

    @settings(max_examples=150)
    @given(st.lists(st.sampled_from(words), max_size=10).map("".join), st.lists(st.integers(0, 99)))
    def check(text, places):
        whole = pieces([text])
        assert pieces(cut(text, places)) == whole
        assert all(piece.style.voice for piece in whole if "门" in piece.text)

    check()


@pytest.mark.parametrize(
    ("text", "needed"),
    [
        ("The front door is open", False),
        ("Turned on the light", False),
        ("Jane", False),
        ("De deur is open", True),
        ("Ich spiele jetzt Let It Be im Wohnzimmer, wie du es gewünscht hast", True),
    ],
)
def test_plain_english_needs_no_detector(text, needed):
    assert needs_detection(text, "en") == needed
