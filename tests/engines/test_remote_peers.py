"""Against the real wyoming-piper, heard by a real Whisper."""

import asyncio

import numpy as np
import pytest

from tests.remotes import Heard, loaded, speech
from tests.support import PIPER_VOICE
from wyoming_vibevoice.engines import Boundary
from wyoming_vibevoice.engines.remote.transcriber import transcribe
from wyoming_vibevoice.errors import RemoteError

FIRST, SECOND = "The front door is open.", " Someone is in the garden."
STEADY = ["--noise-scale", "0", "--noise-w-scale", "0"]


async def test_piper_says_the_words_in_its_own_default_voice(start_piper, whisper):
    piper = start_piper(*STEADY)
    engine = await loaded(piper.uri, listing_s=60)
    voices = {voice.name: voice for voice in engine.voices()}
    assert voices[PIPER_VOICE].languages == ("en-US", "en")
    assert len({voice.label for voice in voices.values()}) == len(voices) > 100

    heard = await Heard().listen(engine, FIRST, SECOND)
    assert heard.boundaries == [Boundary(len(FIRST)), Boundary(len(FIRST + SECOND))]
    words = (await transcribe(whisper, heard.samples, "en-US")).lower()
    assert "front door is open" in words and "in the garden" in words

    named = await Heard().listen(engine, FIRST, SECOND, voice=PIPER_VOICE)
    np.testing.assert_allclose(named.samples, heard.samples, atol=1e-3)


async def test_a_killed_piper_keeps_only_the_sentence_it_finished(start_piper):
    piper, killed, heard = start_piper("--no-streaming"), asyncio.Event(), Heard()
    engine = await loaded(piper.uri, listing_s=60, voices=("box-default", "no-such-voice"))
    with pytest.raises(RemoteError) as raised:
        await Heard().listen(engine, FIRST, voice="no-such-voice")
    assert "no-such-voice" in raised.value.in_full

    with pytest.raises(RemoteError, match="Remote box"):
        async with speech(engine, FIRST, killed, SECOND) as outputs:
            async for output in outputs:
                heard.append(output)
                if isinstance(output, Boundary):
                    piper.kill()
                    killed.set()
    assert heard[-1] == Boundary(len(FIRST))
    with pytest.raises(RemoteError, match="cannot connect"):
        await engine.load()
