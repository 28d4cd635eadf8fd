"""The way from a reply's text to its listener: its depth, its garbage and its trips."""

import asyncio
import gc
from contextlib import contextmanager, suppress
from pathlib import Path
from types import AsyncGeneratorType

import pytest
from wyoming.client import AsyncClient

import wyoming_vibevoice
from tests.speech.test_fallback import TEXT
from tests.support import until
from tests.wyoming_client import read_until, send
from wyoming_vibevoice.errors import LimitError
from wyoming_vibevoice.server.wyoming.listener import WyomingServer
from wyoming_vibevoice.settings import Address
from wyoming_vibevoice.speech.attempt import Attempt
from wyoming_vibevoice.speech.fallback import FallbackSynthesis
from wyoming_vibevoice.speech.phrases.batching import BatchedCalls
from wyoming_vibevoice.speech.reply import Reply
from wyoming_vibevoice.speech.segments import Segment
from wyoming_vibevoice.tasks import first_of
from wyoming_vibevoice.text.preparer import Preparer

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


@contextmanager
def garbage():
    """Gives a set, which then gets the types of all that only the collector could free."""
    kinds = set()
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        yield kinds
        gc.collect()
        kinds.update(map(type, gc.garbage))
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


@pytest.mark.parametrize("fault", [None, "error", "zeros"])
async def test_a_reply_is_freed_without_the_collector(start, fake, fault):
    service = await start(await fake(fault_in="poison", fault=fault), spare := await fake())
    async with WyomingServer(service, Address("127.0.0.1", 0)) as server:
        with garbage() as kinds:
            async with AsyncClient.from_uri(server.uri) as client:
                await send(client, "synthesize", text=f"A poison. {TEXT}", voice={"name": "fake"})
                await read_until(client, "audio-stop")
            await until(lambda: not (service.syntheses or server.counts.open))
    assert bool(spare.requests) == bool(fault)
    assert not kinds & {Reply, Preparer, Segment, FallbackSynthesis, Attempt}


async def test_a_race_that_fails_is_freed_without_the_collector():
    async def fail():
        raise LimitError

    with garbage() as kinds, suppress(LimitError):
        await first_of(fail(), asyncio.Future())
    assert LimitError not in kinds


async def test_lookups_that_share_a_trip_get_their_own_answers():
    batched = BatchedCalls()
    asking = [asyncio.create_task(batched(lambda n=n: 6 // n)) for n in range(4)]
    await asyncio.sleep(0)
    asking[1].cancel()
    assert await batched(lambda: 7) == 7
    failed, _, *answers = await asyncio.gather(*asking, return_exceptions=True)
    assert isinstance(failed, ZeroDivisionError) and answers == [3, 2]
