"""A long first sentence for a server that sends whole sentences."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.remotes import FakeOpenAiServer, FakeVoiceServer, Heard, loaded, pieces_of, written
from tests.support import spoken
from wyoming_vibevoice.engines.remote.parts import Parts
from wyoming_vibevoice.errors import RemoteError
from wyoming_vibevoice.priority import Priority

CLAUSES = [
    "Yes, the front door is locked,",
    "the kitchen lights are off, the heating is turned down,",
    "and the washing machine has been waiting to be emptied since noon.",
]
LONG = " ".join(CLAUSES)
UNBROKEN = "The quick brown fox " * 8 + "jumps."
SHORT = "The door is open."


async def parts_of(text, limit_chars):
    parts, found = Parts(written(text), limit_chars), []
    while await parts.begin():
        found.append(await parts.whole())
    assert (parts.chars, parts.mid_sentence) == (len(text), False)
    return found


@pytest.mark.parametrize(
    ("text", "limit_chars", "expected"),
    [
        (f"{LONG} {LONG}", 40, [*CLAUSES, LONG]),
        (LONG, 100, [" ".join(CLAUSES[:2]), CLAUSES[2]]),
        (LONG, len(LONG), [LONG]),
        (LONG, math.inf, [LONG]),
        (f"{SHORT} {LONG}", 40, [SHORT, LONG]),
        (
            f"{UNBROKEN[:59]}, and that is all of it.",
            40,
            [f"{UNBROKEN[:59]},", "and that is all of it."],
        ),
        (f"{UNBROKEN[:59]}, yes.", 40, [f"{UNBROKEN[:59]}, yes."]),
        (UNBROKEN, 60, [UNBROKEN]),
        (UNBROKEN, 40, [UNBROKEN[:39], UNBROKEN[40:]]),
    ],
)
async def test_a_phrase_is_cut_only_if_no_clause_will_do(text, limit_chars, expected):
    assert await parts_of(text, limit_chars) == expected


@given(
    st.lists(st.sampled_from(["a", "word", "so,", "–", "x" * 50, "end.", "..."])),
    st.integers(40, 99),
)
async def test_no_word_is_lost_or_repeated(words, limit_chars):
    def said(text):
        return [piece.text.strip() for piece in pieces_of(text) if piece.text.strip(" .–")]

    text = " ".join(words)
    assert said(" ".join(await parts_of(text, limit_chars))) == said(text)


@pytest.fixture(params=["streaming", "plain", "openai"])
async def server(request):
    wyoming = FakeVoiceServer(streaming=request.param == "streaming")
    async with FakeOpenAiServer() if request.param == "openai" else wyoming as fake:
        yield fake


async def timed(server, **manner):
    """An engine that has heard the server take 0.025 s for each character, and no more."""
    engine = await loaded(server.uri)
    vars(server).update(rtf=0.5, **manner)
    await Heard().listen(engine, SHORT)
    server.rtf = 0
    server.requests.clear()
    return engine


def asked(server):
    return [r["input"] if isinstance(r, dict) else r.text for r in server.requests]


async def test_a_slow_server_of_whole_sentences_gets_clauses_if_someone_waits(server):
    engine = await timed(server, whole=True)
    await Heard().listen(engine, "Hi.", priority=Priority.BACKGROUND)  # too short to tell its pace
    heard = await Heard().listen(engine, LONG, " Bye.")
    assert asked(server) == ["Hi.", *CLAUSES, "Bye."]
    assert heard.marks == [(len(LONG), 7.55), (len(LONG) + 5, 7.75)]


@pytest.mark.parametrize(
    ("whole", "priority"), [(False, Priority.REPLY), (True, Priority.BACKGROUND)]
)
async def test_otherwise_the_sentence_stays_whole(server, whole, priority):
    await Heard().listen(await timed(server, whole=whole), LONG, priority=priority)
    assert asked(server) == [LONG]


async def test_the_probe_tells_the_pace_before_the_first_reply(fake, start):
    server = await fake(whole=True, delay_s=0.8)
    service = await start(server, render_ahead=False)
    server.delay_s = 0
    assert len(await spoken(service, LONG)) > 7.5 * 24_000
    assert asked(server)[0] == CLAUSES[0]
    assert " ".join(asked(server)) == LONG


@pytest.mark.parametrize("word", ["door", "noon"])
async def test_a_silent_clause_is_a_failure(fake, word):
    server = await fake()
    engine, heard = await timed(server, whole=True, fault="zeros"), Heard()
    server.fault_in = word
    with pytest.raises(RemoteError, match="no audio"):
        await heard.listen(engine, LONG)
    assert not heard.boundaries
