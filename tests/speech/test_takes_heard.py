"""Real speech through the real runner and server. script/check-takes does this at length."""

from contextlib import AsyncExitStack
from functools import partial
from itertools import product

import pytest
from speaking_standin import Habits, SpeakingStandIn
from takes_heard import hear

from wyoming_vibevoice.server.wyoming.listener import WyomingServer
from wyoming_vibevoice.settings import Address

SHORT, LONGER = "Timer cancelled", "Turned on the lights"


@pytest.fixture(scope="module")
def speaking(tiny, piper_files, pytestconfig):
    return SpeakingStandIn(tiny, piper_files[-1], cache=pytestconfig.cache.mkdir("speech"))


@pytest.fixture
async def serve(start, tiny, speaking):
    async with AsyncExitStack() as running:
        running.enter_context(speaking.installed())

        async def serve(**values):
            service = await start(model=tiny, engine="vibevoice", render_ahead=False, **values)
            server = WyomingServer(service, Address("127.0.0.1", 0))
            await running.enter_async_context(server)
            return partial(hear, server.uri, speaking, "en-Ada_woman")

        yield serve


async def test_every_sample_of_a_good_take_is_heard_wherever_its_frames_begin(serve):
    ask = await serve(loudness="off", crossfade_ms=0)
    for number in range(12):  # through a whole window of frames
        habits = Habits(0.2 + 0.073 * number, click=True, end_frames=-1, stray_after_s=0.3)
        heard = await ask((SHORT, LONGER)[number % 2], habits)
        assert len(heard.takes) == 1 and heard.exact
        assert heard.before_s < 0.05 and not heard.extra_s


async def test_a_bad_start_is_made_again_unheard_unless_the_voice_always_starts_so(serve):
    ask = await serve()
    await ask(LONGER)  # which shows that this voice starts in silence
    for text, fault in [*product((SHORT, LONGER), ("mute", "music")), (SHORT, "cut")]:
        heard = await ask(text, Habits(fault=fault))
        assert [take.habits.fault for take in heard.takes] == [fault, None] and heard.whole
    abrupt = [Habits(lead_s=0)] * 3
    assert len((await ask(LONGER, *abrupt)).takes) > 1
    assert len((await ask(LONGER, *abrupt)).takes) == 1


async def test_babble_is_never_stored_and_after_a_few_words_it_is_not_heard(serve):
    ask = await serve(cache=True)
    for text in (SHORT, LONGER):
        heard = await ask(text, Habits(fault="babble"))
        assert heard.whole and bool(heard.extra_s) == (text == LONGER)
        made = [bool((await ask(text, Habits())).takes) for _ in range(4)]
        assert made[0] and not made[-1]  # a good take is stored, a moment after its reply
