"""A client of Home Assistant's voice pipelines, over the WebSocket API that its apps use."""

from contextlib import asynccontextmanager
from itertools import count

import aiohttp

RATE = 16_000
CHUNK_BYTES = 2048


class Assist:
    def __init__(self, url, socket):
        self._url, self._socket, self._ids = url, socket, count(1)
        self._events = {}  # the data of the last event of each type

    async def create_pipeline(self, stt, agent, tts, voice):
        pipeline = await self._call(
            "assist_pipeline/pipeline/create",
            name="Test",
            language="en",
            stt_engine=stt,
            stt_language="en",
            conversation_engine=agent,
            conversation_language="en",
            tts_engine=tts,
            tts_language="en-US",
            tts_voice=voice,
            wake_word_entity=None,
            wake_word_id=None,
        )
        return pipeline["id"]

    async def ask(self, pipeline, pcm):
        """Says `pcm` as with a push-to-talk button. Gives the URL of the spoken answer."""
        await self._call(
            "assist_pipeline/run",
            pipeline=pipeline,
            start_stage="stt",
            end_stage="tts",
            input={"sample_rate": RATE, "no_vad": True},
        )
        run = await self.event("run-start")
        handler = bytes([run["runner_data"]["stt_binary_handler_id"]])
        for start in range(0, len(pcm), CHUNK_BYTES):
            await self._socket.send_bytes(handler + pcm[start : start + CHUNK_BYTES])
        await self._socket.send_bytes(handler)  # with no audio, it ends the speech
        return self._url + run["tts_output"]["url"]

    async def event(self, kind):
        """Waits for the run to get that far."""
        while kind not in self._events:
            event = (await self._socket.receive_json())["event"]
            assert event["type"] != "error", event["data"]
            self._events[event["type"]] = event["data"]
        return self._events[kind]

    async def _call(self, command, **fields):
        await self._socket.send_json({"id": next(self._ids), "type": command} | fields)
        answer = await self._socket.receive_json()
        assert answer["success"], answer
        return answer["result"]


@asynccontextmanager
async def open_assist(home):
    url, token = await home.do("sign_in")
    async with aiohttp.ClientSession() as http, http.ws_connect(f"{url}/api/websocket") as socket:
        await socket.receive_json()  # it asks for the token
        await socket.send_json({"type": "auth", "access_token": token})
        assert (await socket.receive_json())["type"] == "auth_ok"
        yield Assist(url, socket)
