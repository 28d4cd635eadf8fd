"""The way from a reply's text to its listener: its depth, and what a segment can ask for."""

import asyncio
import gc
from dataclasses import replace
from pathlib import Path
from types import AsyncGeneratorType

import pytest
from wyoming.client import AsyncClient

import wyoming_vibevoice
from tests.remotes import tone
from tests.speech.test_fallback import SENTENCES, TEXT
from tests.speech.test_pins import pitches
from tests.support import spoken
from tests.wyoming_client import read_until, send
from wyoming_vibevoice.server.wyoming.listener import WyomingServer
from wyoming_vibevoice.settings import Address
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.phrases.batching import BatchedCalls
from wyoming_vibevoice.text import Pause, Style

PACKAGE = str(Path(wyoming_vibevoice.__file__).parent)


def open_generators():
    running = (
        each for each in gc.get_objects() if type(each) is AsyncGeneratorType and each.ag_frame
    )
    return {each for each in running if each.ag_code.co_filename.startswith(PACKAGE)}


@pytest.mark.parametrize("engine", ["r0", "vibevoice"])
async def test_a_frame_passes_at_most_seven_generators(start, fake, tiny, engine):
    service = await start(await fake(hang_after_s=0.5), model=tiny, engine=engine)
    async with (
        WyomingServer(service, Address("127.0.0.1", 0)) as server,
        AsyncClient.from_uri(server.uri) as client,
    ):
        before = open_generators()
        await send(client, "synthesize", text=f"{TEXT} " * 50)
        await read_until(client, "audio-chunk")
        names = [each.__qualname__ for each in open_generators() - before]
    # These carry the text, or are context managers.
    others = ("pieces", "take", "running", "connect")
    passed = [name for name in names if name.rpartition(".")[2] not in others]
    assert "Attempt.speak" in passed and len(passed) <= 7, passed


class StyledFeed(TextFeed):
    """Gives its sentences those styles in turn. A pause among them comes between two."""

    def __init__(self, text, *styles):
        super().__init__()
        self.write(text)
        self.end()
        self._styles = list(styles)

    async def pieces(self, preparer, limits):
        async for piece in super().pieces(preparer, limits):
            if isinstance(self._styles[0], Pause):
                yield self._styles.pop(0)
            yield replace(piece, style=self._styles[0])
            if piece.ends_sentence:
                self._styles.pop(0)


async def test_a_segment_has_its_own_voice_or_language(start, fake):
    remote = await fake(voices={"amy": ["en"], "bob": ["en"], "berta": ["de"]})
    feed = StyledFeed(TEXT, Style(), Style(voice="bob"), Style(language="de"), Style())
    await spoken(await start(remote), feed, voice="amy")
    asked = [(request.voice, request.text.strip()) for request in remote.requests]
    assert asked == list(zip(["amy", "bob", "berta", "amy"], SENTENCES, strict=True))


async def test_a_segment_has_its_own_rate_and_volume(start, fake):
    service = await start(await fake())
    plain = await spoken(service, SENTENCES[0])
    styled = await spoken(service, StyledFeed(SENTENCES[0], Style(rate=1.25, volume=0.5)))
    assert len(styled) == pytest.approx(len(plain) / 1.25, rel=0.05)
    assert styled.std() == pytest.approx(plain.std() / 2, rel=0.1)


async def test_a_sound_plays_between_segments(start, fake):
    feed = StyledFeed(" ".join(SENTENCES[:2]), Style(), Pause(0.1, tone(0.5, hertz=800)), Style())
    assert pitches(await spoken(await start(await fake()), feed)) == [400, 800, 400]


async def test_lookups_that_share_a_trip_get_their_own_answers():
    batched = BatchedCalls()
    asking = [asyncio.create_task(batched(lambda n=n: 6 // n)) for n in range(4)]
    await asyncio.sleep(0)
    asking[1].cancel()
    assert await batched(lambda: 7) == 7
    failed, _, *answers = await asyncio.gather(*asking, return_exceptions=True)
    assert isinstance(failed, ZeroDivisionError) and answers == [3, 2]
