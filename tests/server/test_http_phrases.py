"""What the API says about pins and takes is what a reply does."""

import io
import wave
from dataclasses import replace

import numpy as np
import pytest

from tests.support import spoken
from wyoming_vibevoice.store.cache import MAX_TAKES

NIGHT = {"text": "Good night."}


async def made(api, phrase):
    return (await api.json("POST", "/api/phrases/takes", phrase))["made"]


async def pinned(api, phrase):
    take = await made(api, phrase)
    return (await api.json("PUT", "/api/phrases/pin", phrase | {"take": take}))["phrases"][-1]


async def test_a_change_from_an_old_revision_is_refused(light_api):
    api = light_api
    [shown] = (await api.json("POST", "/api/phrases", NIGHT))["phrases"]
    now, take = await pinned(api, NIGHT), await made(api, NIGHT)
    stale, fresh = (NIGHT | {"revision": phrase["revision"]} for phrase in (shown, now))
    await api.json("PUT", "/api/phrases/pin", stale | {"take": take}, status=409)
    await api.json("DELETE", "/api/phrases/pin", status=409, **stale)
    await api.json("DELETE", "/api/phrases", status=409, **stale)
    assert (await api.json("GET", "/api/phrases"))["phrases"] == [now]
    await api.json("DELETE", "/api/phrases", **fresh)
    await api.json("PUT", "/api/phrases/pin", stale | {"take": take}, status=409)
    assert (await api.json("GET", "/api/phrases"))["phrases"] == []


async def test_it_tells_which_take_plays(light_api):
    api, paused = light_api, {"text": "Good night. <break/> Sleep well."}

    async def plays(phrase):
        answer = await api.json("GET", "/api/phrases/takes", **phrase)
        return answer["plays"], answer["pinned"] and answer["pinned"]["text"]

    service = api.context.service
    await service.configure(replace(service.settings, cache=True))
    for phrase in (NIGHT, paused):
        await made(api, phrase)
    assert [await plays(NIGHT), await plays(paused)] == [("first", None), ("other", None)]
    await service.configure(replace(service.settings, cache=False))
    await made(api, NIGHT)
    assert await plays(NIGHT) == ("other", None)
    await pinned(api, {"text": "Good night"})
    assert await plays(NIGHT) == ("pinned", "Good night")


async def test_a_pin_is_marked_while_its_pronunciation_differs(light_api, tmp_path):
    await pinned(light_api, NIGHT)
    for entries, outdated in [("night = nite", True), ("day = dae", False)]:
        (tmp_path / "pronunciations.txt").write_text(entries)
        [phrase] = (await light_api.json("GET", "/api/phrases"))["phrases"]
        assert (phrase["outdated"], phrase["spoken"]) == (outdated, "Good night.")


async def test_the_take_that_another_replaces_is_named_beforehand(light_api):
    for _ in range(MAX_TAKES):
        assert not (await light_api.json("GET", "/api/phrases/takes", **NIGHT))["replaced_next"]
        full = await light_api.json("POST", "/api/phrases/takes", NIGHT)
    after = await light_api.json("POST", "/api/phrases/takes", NIGHT)
    gone = {take["id"] for take in full["takes"]} - {take["id"] for take in after["takes"]}
    assert gone == {full["replaced_next"]}
    assert gone == {full["takes"][1]["id"]}  # not the first, which plays, nor the one just heard


@pytest.mark.parametrize(
    "text", ["Hello there. Good night.", '<break/>Hi. <break time="1s"/> Bye.']
)
async def test_a_take_sounds_as_the_reply_will(light_api, text):
    api, settings = light_api, light_api.context.service.settings
    sound = replace(settings.sound, speed=1.3, sample_rate=16000, lead_in_ms=200, loudness=-24)
    await api.context.service.configure(replace(settings, sound=sound))
    take = await made(api, {"text": text})
    await api.json("PUT", "/api/phrases/pin", {"text": text, "take": take})
    reply = await spoken(api.context.service, text, seed=None)
    for which in ({"take": take}, {}):
        query = {"text": text, "as_reply": "true"} | which
        answer = await api.http.get("/api/phrases/audio", params=query)
        with wave.open(io.BytesIO(await answer.read())) as file:
            assert file.getframerate() == 16000
            heard = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768
        np.testing.assert_allclose(heard, reply, atol=1e-3)
