"""When a lull in the writing ends a sentence. The loop's clock is the test's, so nothing waits."""

import asyncio

import pytest

from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.limits import ReplyLimits
from wyoming_vibevoice.text import Piece
from wyoming_vibevoice.text.language import load_language
from wyoming_vibevoice.text.preparer import Preparer, sentences

TICK_S = 0.05


@pytest.fixture
def heard(monkeypatch):
    async def heard(writes):
        """Each sentence with its time, for pairs of a text and the wait behind it."""
        feed, now, said, ended = TextFeed(), 0.0, [""], []

        async def read():
            async for piece in feed.pieces(Preparer(load_language("en")), ReplyLimits()):
                if isinstance(piece, Piece):
                    said[-1] += piece.text
                    if piece.ends_sentence:
                        ended.append((said[-1].strip(), now))
                        said.append("")

        with monkeypatch.context() as patch:
            patch.setattr(asyncio.get_running_loop(), "time", lambda: now)
            reading = asyncio.create_task(read())
            for text, wait_s in writes:
                feed.write(text)
                for _ in range(round(wait_s / TICK_S)):
                    for _ in range(5):
                        await asyncio.sleep(0)
                    now += TICK_S
            feed.end()
            await reading
        return ended

    return heard


@pytest.mark.parametrize("gap_s", [0.05, 0.3, 0.6])
@pytest.mark.parametrize(
    "tokens",
    [
        "River| music|.| H|ouse| paper|.",
        "It| rose| by| .|5| degrees|.",
        "The| steps|:\n|1|.| **|Open|**| the| door|.",
        "It| is| |3| ft|.| tall|.",
        "Tomorrow| is| Mon|.| Dec|.| |3|rd|.",
        "Go| to| www|.|example|.|com| now|.",
        "Edit| configuration|.|yaml| and| restart|.",
    ],
)
async def test_a_steady_writer_of_any_pace_is_read_like_the_whole_text(heard, tokens, gap_s):
    whole = sentences(tokens.replace("|", ""), Preparer(load_language("en")))
    streamed = await heard([(token, gap_s) for token in tokens.split("|")])
    assert [sentence for sentence, _ in streamed] == [spoken for _, spoken in whole]


@pytest.mark.parametrize(
    ("before", "wait_s"),
    [
        ([("Let", 0.05), (" me", 0.05)], 0.2),
        ([("Let", 0.3), (" me", 0.3)], 0.6),
        ([("Fine.", 1), (" Good.", 1), (" Let me", 0)], 0.2),  # it writes whole sentences
        ([("Well", 5), (" let", 0.05), (" me", 0.05)], 0.2),  # it has called a tool before
    ],
)
async def test_a_sentence_before_a_tool_call_waits_by_the_writers_pace(heard, before, wait_s):
    *_, (sentence, ended_at) = await heard([*before, (" check.", 5)])
    assert sentence.lower() == "let me check."
    assert ended_at - sum(s for _, s in before) == pytest.approx(wait_s, abs=1.1 * TICK_S)
