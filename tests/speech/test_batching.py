"""Whole replies that share the model."""

import asyncio
import weakref
from contextlib import aclosing
from dataclasses import replace

import numpy as np
import pytest
import torch
from goldens import signal_to_error_db

from tests.support import FRAME, local_settings, set_limits, spoken, until
from wyoming_vibevoice.engines.request import Listener, SpeechRequest
from wyoming_vibevoice.engines.vibevoice import VibeVoiceEngine
from wyoming_vibevoice.errors import LimitError, SpeechError
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.model.network.solvers import Sampling
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.service import SpeechService
from wyoming_vibevoice.text import Piece

TEXT = "The washing machine has finished, so please empty it."
LONG_TEXT = f"{TEXT} " * 3


async def written(text):
    yield Piece(text, ends_sentence=True)


@pytest.fixture
async def service(tiny, tmp_path):
    settings = local_settings(tmp_path, model=tiny, engine="vibevoice", precision="float32")
    async with SpeechService(settings) as service:
        await service.pool.wait_for_engine()
        yield service


@pytest.fixture
def batch(service):
    return service.engines[0].model.batch


@pytest.fixture
def sizes(batch, monkeypatch):
    """How many streams each step had."""
    sizes, make = [], batch.make
    monkeypatch.setattr(batch, "make", lambda some: (sizes.append(len(some)), make(some))[1])
    return sizes


async def test_different_replies_share_steps_and_sound_as_they_do_alone(service, sizes):
    requests = [
        (LONG_TEXT, "en-Ben_man", None, 1, Sampling(5, 1.5, "ode")),
        (f"{TEXT} " * 2, "en-Ada_woman", None, 2, Sampling(10, 3, "sde")),
        ("Die Tür ist zu. " * 3, "de-Spk0_man", None, 3, Sampling(3, 1, "ode")),
        *[
            (TEXT, "in-Dev_man", None, seed, None) for seed in (4, 5, 6)
        ],  # two of them wait for a slot
    ]
    together = await asyncio.gather(*(spoken(service, *request) for request in requests))
    assert max(sizes) == 4
    for request, audio in zip(requests, together, strict=True):
        assert signal_to_error_db(await spoken(service, *request), audio) > 80


async def test_streams_that_wait_for_text_or_a_listener_take_no_part(service, sizes):
    set_limits(service, stall_s=1000)
    unfinished = TextFeed()
    unfinished.write("The front door is locked and th")
    async with (
        aclosing(service.speak(unfinished, SpeechRequest.of(service.settings))) as starved,
        aclosing(
            service.speak(TextFeed.whole(LONG_TEXT), SpeechRequest.of(service.settings))
        ) as unread,
    ):
        await anext(starved), await anext(unread)
        channels = service.engines[0].runner._streams.values()
        await until(lambda: max(len(channel.deliveries) for channel in channels) >= 14)
        await spoken(service, TEXT)
        sizes.clear()
        await spoken(service, TEXT)
    assert set(sizes) == {1}


async def test_replies_that_begin_together_share_their_first_step(service, sizes):
    engine, request = service.engines[0], SpeechRequest.of(service.settings)
    await engine.prepare(voice := engine.voices()[0])
    replies = [engine.speak(written(TEXT), voice, request, Listener()) for _ in range(4)]
    await asyncio.gather(*map(anext, replies))
    await asyncio.gather(*(reply.aclose() for reply in replies))
    assert sizes[0] == 4


@pytest.mark.parametrize("change", [{"cfg": 3.0}, {"steps": 8}])
async def test_sampling_changes_in_mid_reply(service, change):
    plain, sampling, frames = await spoken(service, LONG_TEXT), Sampling(5, 1.5, "ode"), []
    reply = service.reply(
        TextFeed.whole(LONG_TEXT), SpeechRequest.of(service.settings, seed=1, sampling=sampling)
    )
    async for event in reply.events():
        if isinstance(event, np.ndarray):
            frames.append(event)
            reply.change(replace(sampling, **change))
    changed, starts = np.concatenate(frames), range(0, 30 * FRAME, FRAME)
    same = [
        np.allclose(changed[at : at + FRAME], plain[at : at + FRAME], atol=1e-4) for at in starts
    ]
    assert 1 <= same.index(False) <= 20  # what was made ahead stays
    assert not any(same[20:])


@pytest.mark.parametrize("stage", ["conditions", "decode"])
async def test_out_of_memory_fails_the_newest_reply_only(service, monkeypatch, caplog, stage):
    network, wanted = service.engines[0].model.network, await spoken(service, LONG_TEXT)
    real, streams = getattr(network, stage), service.engines[0].runner._streams

    def limited(rows, *rest):
        result = real(rows, *rest)  # late, when most has been written
        if len(rows) in {"conditions": (4, 9, 14), "decode": (2,)}[stage]:
            raise torch.OutOfMemoryError
        return result

    monkeypatch.setattr(network, stage, limited)
    older = asyncio.create_task(spoken(service, LONG_TEXT))
    await until(lambda: streams)
    with pytest.raises(LimitError, match="out of memory: this reply did not fit"):
        await spoken(service, LONG_TEXT, fresh=True)
    assert len(await spoken(service, TEXT))  # it waits for the one slot that is left
    assert signal_to_error_db(wanted, await older) > 80
    assert caplog.text.count("Out of memory") == 1


async def test_a_failure_of_the_device_reaches_the_engine_which_can_be_loaded_anew(tiny, tmp_path):
    settings = local_settings(tmp_path, model=tiny, precision="float32")
    engine, failure = VibeVoiceEngine(settings, Catalogue(tmp_path, tiny)), RuntimeError("lost")

    async def speak():
        outputs = engine.speak(
            written(TEXT), engine.voices()[0], SpeechRequest.of(settings), Listener()
        )
        return [output async for output in outputs]

    def fail(*_):
        raise failure

    await engine.load()
    engine.model.network.conditions, old = fail, weakref.ref(engine.model.network)
    with pytest.raises(RuntimeError) as raised:
        await speak()
    assert raised.value is failure
    await engine.unload()
    assert old() is None
    await engine.load()
    assert (await speak())[-1].chars == len(TEXT)
    await engine.close()


async def test_a_reply_that_turns_to_nan_fails_alone(service):
    wanted = await spoken(service, LONG_TEXT)
    good = asyncio.create_task(spoken(service, LONG_TEXT))
    with pytest.raises(SpeechError, match="not numbers"):
        await spoken(service, TEXT, sampling=Sampling(5, np.nan, "ode"))
    assert signal_to_error_db(wanted, await good) > 80
