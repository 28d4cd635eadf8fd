"""Every front door makes the same of one announcement, whole or letter by letter."""

import asyncio

import aiohttp
import numpy as np
from wyoming.client import AsyncClient

from tests.audio.test_sounds import write_sound
from tests.remotes import tone
from tests.speech.test_pins import pitches
from tests.support import read_wav, run_command
from tests.wyoming_client import ask, audio_of, stream_like_home_assistant
from wyoming_vibevoice.server.wyoming.listener import WyomingServer
from wyoming_vibevoice.settings import Address

TEXT = (
    '<speak><audio src="ding">A bell.</audio>It is 5 °C. <audio src="ding"/>'
    '<prosody rate="fast" volume="soft"><lang xml:lang="de">Es sind 5 °C.</lang></prosody></speak>'
)
SPOKEN = [("amy", "It is five degrees Celsius."), ("berta", "Es sind fünf Grad Celsius.")]


def samples(pcm):
    return np.frombuffer(pcm, "<i2") / 32768


async def test_an_announcement_at_every_door(start, start_api, fake, tmp_path):
    write_sound(tmp_path / "mine" / "ding.wav", tone(0.5, hertz=800))
    remote = await fake(voices={"amy": ["en"], "berta": ["de"]})
    service = await start(remote, sounds_dir=str(tmp_path / "mine"), voice="amy")
    api, heard = await start_api(service), {}

    async with WyomingServer(service, Address("127.0.0.1", 0)) as server:
        heard["whole"] = audio_of(await ask(server.uri, "synthesize", "audio-stop", text=TEXT))
        async with AsyncClient.from_uri(server.uri) as client:
            heard["streamed"] = audio_of(await stream_like_home_assistant(client, list(TEXT)))
    async with api.http.ws_connect("/stream", params={"text": TEXT}) as socket:
        audio = [m.data async for m in socket if m.type == aiohttp.WSMsgType.BINARY]
        heard["socket"] = samples(b"".join(audio))
    body = {"input": TEXT, "response_format": "pcm"}
    async with api.http.post("/v1/audio/speech", json=body) as response:
        heard["openai"] = samples(await response.read())
    flags = [f"--remote=box={remote.uri}", "--engine=box", f"--data-dir={tmp_path / 'say'}"]
    flags += [f"--sounds-dir={tmp_path / 'mine'}", "--voice=amy", "-o", tmp_path / "said.wav"]
    await asyncio.to_thread(run_command, "say", TEXT, *flags, check=True)
    heard["say"] = read_wav(tmp_path / "said.wav")

    assert [(request.voice, request.text.strip()) for request in remote.requests] == SPOKEN * 5
    for door, audio in heard.items():
        assert pitches(audio) == [800, 400, 800, 400], door
        assert abs(len(audio) - len(heard["whole"])) < 500, door
        assert 0.4 < audio[-12_000:].std() / audio[:12_000].std() < 0.6, door

    shown = await api.json("POST", "/api/text", {"text": TEXT})
    assert [each["spoken"] for each in shown["sentences"]] == [text for _, text in SPOKEN]
