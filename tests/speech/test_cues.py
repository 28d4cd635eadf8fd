"""Cues reach the voices that act them out, and no others."""

import asyncio

import pytest

from tests.remotes import FakeOpenAiServer
from tests.speech.test_ssml import reply_to
from tests.support import spoken, until
from wyoming_vibevoice.speech.feed import TextFeed

PLAIN = "That is funny. The door is locked."
CUED = "[sighs] That is funny [laugh]. [yawn] The door is locked. [chuckle]"
ACTED = ["[sigh] That is funny [laugh].", "The door is locked. [chuckle]"]


@pytest.fixture
async def actor():
    routes = {
        "/v1/audio/voices": {"status": "ok", "voices": ["Amy"]},
        "/api/model-info": {"class_name": "ChatterboxTurboTTS"},
    }
    async with FakeOpenAiServer(routes) as server:
        yield server


def asked_of(server):
    return [request["input"] for request in server.requests]


async def test_a_cue_is_sent_and_is_part_of_the_key(start, actor):
    service = await start(actor, cache=True, render_ahead=False)
    texts = (CUED, PLAIN, CUED, f"[yawn] {PLAIN}")  # it cannot yawn
    sources = [(await reply_to(service, text))[0].source for text in texts]
    assert sources == ["made", "made", "stored", "stored"]
    assert asked_of(actor) == [*ACTED, "That is funny.", "The door is locked."]


async def test_another_voice_gets_no_cue_and_has_one_take_for_both(start, fake):
    service = await start(remote := await fake(), cache=True, render_ahead=False)
    assert [(await reply_to(service, text))[0].source for text in (CUED, PLAIN)] == [
        "made",
        "stored",
    ]
    assert "".join(request.text for request in remote.requests) == PLAIN.replace(". ", ".")


async def test_a_fallback_goes_on_at_the_right_word_without_the_cues(start, actor, fake):
    actor.fault, actor.fault_in = "error", "door"
    await reply_to(await start(actor, remote := await fake()), CUED)
    assert asked_of(actor)[0] == ACTED[0]
    assert [request.text for request in remote.requests] == ["The door is locked."]


async def test_a_fallback_that_acts_them_out_gets_them(start, actor, fake):
    remote = await fake(fault="zeros", fault_in="door")
    await reply_to(await start(remote, actor), CUED)
    assert asked_of(actor) == ACTED[1:]


async def test_a_cue_that_is_written_after_the_last_sentence_was_sent(start, actor):
    service, feed = await start(actor), TextFeed()
    speaking = asyncio.create_task(spoken(service, feed, seed=None))
    feed.write("That is funny! ")
    await until(lambda: actor.requests)
    feed.write("[laugh]")
    feed.end()
    await speaking
    assert asked_of(actor) == ["That is funny!", "[laugh]"]


async def test_a_cue_without_words_is_an_empty_reply(start, actor):
    report, _ = await reply_to(await start(actor), "[laugh]")
    assert (report.outcome, actor.requests) == ("done", [])
