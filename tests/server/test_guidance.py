"""Unless cfg is set, it follows the voice's language."""

import pytest

from tests.support import local_settings, spoken, until
from wyoming_vibevoice.model.loaded import LoadedModel
from wyoming_vibevoice.model.network.solvers import Sampling
from wyoming_vibevoice.model.runtime.generation import Generation

TEXT = "Die Tür ist jetzt zu."
INDIAN_ENGLISH, GERMAN = "in-Dev_man", "de-Spk0_man"


@pytest.fixture
def used(monkeypatch):
    """Gives each cfg and rescale that the model has made a frame with since the last call."""
    seen, order_frame = set(), Generation.order_frame

    def watched(generation, *arguments):
        order_frame(generation, *arguments)
        seen.add(generation.order.guidance)

    def used():
        taken = set(seen)
        seen.clear()
        return taken

    monkeypatch.setattr(Generation, "order_frame", watched)
    return used


async def test_at_the_front_doors(service, api, used):
    async def websocket(**query):
        async with api.http.ws_connect("/stream", params={"text": TEXT, **query}) as socket:
            async for _ in socket:
                pass

    async def openai(**body):
        async with api.http.post("/v1/audio/speech", json={"input": TEXT, **body}) as response:
            assert response.status == 200 and await response.read()

    async def wyoming(voice):  # which, like `say`, adds nothing to the settings
        await spoken(service, TEXT, voice)

    for door in (websocket, openai, wyoming):
        await door(voice=GERMAN)
        assert used() == {(3, 0.75)}
        await door(voice=INDIAN_ENGLISH)
        assert used() == {(1.5, 0)}
    for door in (websocket, openai):
        await door(voice=GERMAN, cfg=3)
        assert used() == {(3, 0)}
        await door(voice=GERMAN, steps=4)
        assert used() == {(3, 0.75)}


async def test_a_setting_holds_for_every_language_and_is_not_rescaled(start, tiny, used):
    service = await start(model=tiny, engine="vibevoice", cfg=1.5)
    await spoken(service, TEXT, GERMAN)
    assert used() == {(1.5, 0)}


async def test_takes_are_stored_by_the_guidance_that_made_them(start, tiny, used):
    service = await start(model=tiny, engine="vibevoice", cache=True, render_ahead=False)
    for voice in (GERMAN, INDIAN_ENGLISH):
        await spoken(service, TEXT, voice)
    await until(lambda: service.phrases.cache.size()[0] == 2)
    used()
    await spoken(service, TEXT, INDIAN_ENGLISH, sampling=Sampling(5, 1.5, "ode"))
    assert not used()
    await spoken(service, TEXT, GERMAN, sampling=Sampling(5, 3.0, "ode"))
    assert used() == {(3, 0)}


def test_the_raw_loop_stays_microsofts(tiny, used):
    model = LoadedModel(tiny, local_settings(tiny))
    next(model.speak_raw(TEXT, model.read_voice(tiny / "voices" / f"{GERMAN}.pt"), 1))
    assert used() == {(1.5, 0)}
