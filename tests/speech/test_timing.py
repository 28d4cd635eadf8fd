"""When an engine is late, and what the pool is told of its speed."""

import asyncio
from contextlib import aclosing

import pytest
from wyoming.event import Event

from tests import remotes
from tests.remotes import SECONDS_PER_CHAR
from tests.speech.test_fallback import SENTENCES, TEXT, texts
from tests.support import spoken, until, who_speaks
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.limits import ReplyLimits

OTHER = {"voices": {"other": ["en"]}}
NEARLY_ALL_S = 0.99 * SECONDS_PER_CHAR * len("".join(SENTENCES))
LONG = "The washing machine in the cellar has finished and the dryer beside it is free for you now."


@pytest.fixture
def outcomes(monkeypatch):
    def of(service):
        reported, report = [], service.pool.report
        monkeypatch.setattr(service.pool, "report", lambda o: (reported.append(o), report(o)))
        return reported

    return of


async def test_an_engine_that_trickles_is_replaced_though_no_one_wait_is_too_long(start, fake):
    first, spare = await fake(), await fake(**OTHER)
    service = await start(first, spare, fallback_after_s=0.6)
    first.fault, first.trickle_s = "trickle", 0.48
    assert await who_speaks(service, text=TEXT) == "other"
    assert texts(spare) == SENTENCES


async def test_an_engine_that_is_only_slow_keeps_its_reply(start, fake):
    first = await fake()
    service = await start(first, await fake(**OTHER), fallback_after_s=0.6)
    first.rtf = 1.6
    assert await who_speaks(service, text=SENTENCES[1]) == "fake"


async def test_a_server_of_whole_sentences_gets_time_for_a_long_one(start, fake):
    first, spare = await fake(whole=True, rtf=0.25), await fake(**OTHER)
    service = await start(first, spare, fallback_after_s=0.5)
    assert first.rtf * SECONDS_PER_CHAR * len(LONG) > 2 * 0.5
    assert await who_speaks(service, text=LONG) == "fake"  # by the pace of its probe
    assert await who_speaks(service, text=LONG) == "fake"  # and of its replies
    first.hang_after_s = 0
    assert await who_speaks(service) == "other"


@pytest.mark.parametrize("program", ["fake", "vibevoice"])
async def test_the_wait_for_each_sentences_first_chunk_is_timed(start, fake, outcomes, program):
    remote = await fake(program=program)
    reported = outcomes(service := await start(remote))
    remote.delay_s = 0.15
    await spoken(service, TEXT)
    await until(lambda: reported)
    [outcome] = reported
    assert outcome.finished and not outcome.fault and outcome.first_audio_s >= 0.15
    assert outcome.audio_s < NEARLY_ALL_S or outcome.spent_s >= 4 * 0.14


@pytest.mark.parametrize("program", ["fake", "vibevoice"])
async def test_audio_that_waited_for_its_listener_does_not_flatter_an_engine(
    start, fake, outcomes, program
):
    remote = await fake(program=program)
    reported = outcomes(service := await start(remote))
    remote.rtf = 0.1
    audio = service.speak(TextFeed.whole(TEXT), SpeechRequest.of(service.settings))
    async with aclosing(audio):
        await anext(audio)
        await asyncio.sleep(0.8)
        assert [part async for part in audio]
    [outcome] = reported
    # The other rests between sentences, so all of its audio counts.
    assert (outcome.audio_s < NEARLY_ALL_S) == (program == "vibevoice")
    assert outcome.spent_s >= 0.09 * outcome.audio_s


async def test_time_that_went_on_text_is_not_counted(start, fake, outcomes):
    reported, feed = outcomes(service := await start(await fake())), TextFeed()
    speaking = asyncio.create_task(spoken(service, feed))
    feed.write("The front door is locked and the ")
    await asyncio.sleep(1)
    feed.write("lights are off.")
    feed.end()
    await speaking
    [outcome] = reported
    assert outcome.audio_s > 2 and outcome.spent_s < 1


async def test_every_try_is_reported_once_with_whose_fault_it_was(start, fake, outcomes):
    first, spare = await fake(drop_after_s=0.5), await fake(hang_after_s=0.3, **OTHER)
    reported = outcomes(service := await start(first, spare))
    speaking = asyncio.create_task(spoken(service, TEXT))
    await until(lambda: spare.spoken_s)
    speaking.cancel()
    await asyncio.wait([speaking])
    told = [(o.voice.name, o.fault, o.finished) for o in reported]
    assert told == [("fake", "engine", False), ("other", None, False)]
    assert [state.users for state in service.pool.states] == [0, 0]


async def test_a_server_that_says_all_but_never_ends_its_answer_does_not_hang_the_reply(
    start, fake, monkeypatch
):
    service = await start(await fake(program="vibevoice"), limits=ReplyLimits(audio_wait_s=0.5))
    monkeypatch.setattr(remotes, "SynthesizeStopped", lambda: Event("something-else"))
    assert await asyncio.wait_for(who_speaks(service), 10) == "fake"
