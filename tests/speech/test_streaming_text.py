import asyncio

import numpy as np
import pytest
from goldens import signal_to_error_db
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import cut, local_settings, spoken
from wyoming_vibevoice.model.runtime.passages import Passages
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.limits import ReplyLimits
from wyoming_vibevoice.speech.service import SpeechService

TEXTS = [
    "Good morning. It's 21.5 degrees, and the door is locked!",
    "Okay.",
    'She said: "Don\'t go…"\nDie Tu\u0308r ist zu',
    "電気をつけました。おやすみ。",
]


@pytest.fixture(scope="module", params=["float32", "int8"])
def speaking(request, tiny):
    """An event loop and a service that last through all of hypothesis's examples."""
    service = SpeechService(
        local_settings(tiny, model=tiny, engine="vibevoice", precision=request.param),
        limits=ReplyLimits(sentence_s=1000, stall_s=1000, idle_s=1000),
    )
    with pytest.MonkeyPatch.context() as patch, asyncio.Runner() as runner:
        # A real pause closes a passage on purpose; a busy test machine must not look like one.
        patch.setattr(Passages, "can_close", False)
        runner.run(service.__aenter__())
        yield runner, service
        runner.run(service.__aexit__())


async def spoken_in_parts(service, parts):
    feed = TextFeed()
    hearing = asyncio.create_task(spoken(service, feed))
    for part in parts:
        feed.write(part)
        await asyncio.sleep(0.01)
    feed.end()
    return await hearing


@settings(max_examples=10)
@given(st.sampled_from(TEXTS), st.lists(st.integers(0, 200), min_size=1, max_size=20))
def test_a_text_cut_anywhere_gives_the_audio_of_the_whole_text(speaking, text, places):
    runner, service = speaking
    whole = runner.run(spoken(service, text))
    in_parts = runner.run(spoken_in_parts(service, cut(text, places)))
    assert len(in_parts) == len(whole)
    # Not always to the bit: how many frames are decoded together depends on the listener's lead.
    assert signal_to_error_db(whole, in_parts) > 90


def test_replies_at_the_same_time_do_not_change_each_other(speaking):
    runner, service = speaking
    requests = [(TEXTS[0], "en-Ben_man"), (TEXTS[0], "en-Ada_woman"), (TEXTS[3], "jp-Spk1_woman")]

    async def together():
        return await asyncio.gather(*(spoken(service, *request) for request in requests))

    for request, audio in zip(requests, runner.run(together()), strict=True):
        np.testing.assert_allclose(audio, runner.run(spoken(service, *request)), atol=1e-5)
