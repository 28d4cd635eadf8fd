"""Does in Home Assistant what a user or a pipeline would:  python harness.py CONFIG_DIR FFMPEG

It reads one `[command, arguments]` a line, as JSON, and answers each with a line.
"""

import asyncio
import json
import logging
import sys
import traceback
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from core import boot, stay_on_loopback

# isort: split
from agent import ScriptedAgent
from homeassistant.auth.const import GROUP_ID_ADMIN
from homeassistant.components import conversation, media_source, tts
from homeassistant.components.assist_pipeline import websocket_api as pipeline_api
from homeassistant.components.hassio.ingress import HassIOIngress
from homeassistant.core import HomeAssistant
from homeassistant.helpers import entity_registry, service
from homeassistant.helpers.service_info.hassio import HassioServiceInfo
from homeassistant.setup import async_setup_component

# isort: split
import aiohttp
from yarl import URL


class ErrorLog(logging.Handler):
    """Once audio has begun, the log is the only place where an error shows."""

    def __init__(self):
        super().__init__(logging.ERROR)
        self.messages = []

    def emit(self, record):
        self.messages.append(record.getMessage())


class Commands:
    def __init__(self, hass, url, session):
        self.hass, self.url = hass, url
        self.flows = hass.config_entries.flow
        self.log = ErrorLog()
        logging.getLogger("homeassistant.components.tts").addHandler(self.log)
        self.ingress = HassIOIngress(SimpleNamespace(session=session, base_url=None))
        hass.http.register_view(self.ingress)
        self.pieces = None
        self.agent = None

    async def add(self, host, port):
        """The config flow, as when adding the integration by hand."""
        form = await self.flows.async_init("wyoming", context={"source": "user"})
        return await self._finish(form, {"host": host, "port": port})

    async def discover(self, service, config):
        """The flow that a discovery starts, confirmed by the user."""
        found = HassioServiceInfo(config, "VibeVoice", "vibevoice", "0" * 32)
        form = await self.flows.async_init(service, context={"source": "hassio"}, data=found)
        return await self._finish(form, {})

    async def describe(self, entity):
        engine = tts.get_engine_instance(self.hass, entity)
        voices = engine.async_get_supported_voices
        return {
            "streaming": engine.async_supports_streaming_input(),
            "voices": {t: [v.voice_id for v in voices(t)] for t in engine.supported_languages},
        }

    async def speak(self, entity, text, language, options):
        """Gives the URL that a speaker would fetch. Without `text`, it comes through `write`."""
        stream = tts.async_create_stream(self.hass, entity, language, options)
        if text is None:
            self.pieces = asyncio.Queue()
            stream.async_set_message_stream(_until_none(self.pieces))
        else:
            stream.async_set_message(text)
        return self.url + stream.url

    async def announce(self, action):
        """Runs an action such as `tts.speak`. Gives the URL that its media player is to play."""
        asked = []

        async def play_media(call):
            asked.append(call.data["media_content_id"])

        await async_setup_component(self.hass, "media_source", {})
        self.hass.services.async_register("media_player", "play_media", play_media)
        await service.async_call_from_config(self.hass, action, blocking=True)  # as a script does
        return self.url + (await media_source.async_resolve_media(self.hass, *asked, None)).url

    async def prepare_agent(self):
        """Gives a conversation agent whose next answer comes through `write`."""
        if self.agent is None:
            self.agent = ScriptedAgent()
            await self.hass.data[conversation.DATA_COMPONENT].async_add_entities([self.agent])
        self.pieces = asyncio.Queue()
        self.agent.answer = _until_none(self.pieces)
        return self.agent.entity_id

    async def write(self, pieces):
        """None ends the text."""
        for piece in pieces:
            self.pieces.put_nowait(piece)

    async def sign_in(self):
        """Gives Home Assistant's URL, and an administrator's token."""
        auth = self.hass.auth
        user = await auth.async_create_user("Tester", group_ids=[GROUP_ID_ADMIN])
        refresh_token = await auth.async_create_refresh_token(user, client_id=self.url)
        return self.url, auth.async_create_access_token(refresh_token)

    async def act(self, action, data=None):
        await self.hass.services.async_call(*action.split("."), data, blocking=True)

    async def state(self, entity):
        state = self.hass.states.get(entity)
        return state and {"state": state.state, **state.attributes}

    async def automate(self, automation):
        """Its one action only counts, in the state of `test.runs`."""

        async def count(_):
            self.hass.states.async_set(
                "test.runs", int(self.hass.states.get("test.runs").state) + 1
            )

        self.hass.states.async_set("test.runs", 0)
        self.hass.services.async_register(*automation["actions"][0]["action"].split("."), count)
        await async_setup_component(self.hass, "automation", {"automation": [automation]})
        await self.hass.async_block_till_done()

    async def errors(self):
        """Since the last call."""
        messages, self.log.messages = self.log.messages, []
        return messages

    async def cached(self):
        """The number of messages on disk."""
        await self.hass.async_block_till_done()
        return len(list(Path(self.hass.config.path("tts")).iterdir()))

    async def open_ingress(self, supervisor):
        """Gives the URL at which a browser would find the add-on."""
        self.ingress._url = URL(supervisor)
        self.ingress._create_url.cache_clear()
        return f"{self.url}/api/hassio_ingress/secret/"

    async def reset(self):
        for entry in self.hass.config_entries.async_entries("wyoming"):
            await self.hass.config_entries.async_remove(entry.entry_id)
        await self.act("tts.clear_cache")
        await self.errors()

    async def _finish(self, form, answers):
        """Gives the entities that were made."""
        result = await self.flows.async_configure(form["flow_id"], answers)
        if result["type"] != "create_entry":
            raise RuntimeError(f"config flow: {result.get('errors') or result.get('reason')}")
        await self.hass.async_block_till_done()
        registry, entry = entity_registry.async_get(self.hass), result["result"].entry_id
        return [row.entity_id for row in registry.entities.get_entries_for_config_entry_id(entry)]


async def _until_none(queue):
    while (piece := await queue.get()) is not None:
        yield piece


def answer_pipelines_in_wav():
    """As a satellite can ask. The WebSocket API gives only MP3, whose encoder holds audio back."""
    wav = {"preferred_format": "wav"}
    pipeline_api.PipelineRun = partial(pipeline_api.PipelineRun, tts_audio_output=wav)


async def main(config_dir, ffmpeg):
    hass = HomeAssistant(config_dir)
    async with aiohttp.ClientSession() as session:
        commands = Commands(hass, await boot(hass, ffmpeg), session)
        while line := await asyncio.to_thread(sys.stdin.readline):
            name, arguments = json.loads(line)
            try:
                answer = {"result": await getattr(commands, name)(**arguments)}
            except Exception:
                answer = {"error": traceback.format_exc()}
            print(json.dumps(answer), flush=True)
    await hass.async_stop(force=True)


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    stay_on_loopback()
    answer_pipelines_in_wav()
    asyncio.run(main(*sys.argv[1:]))
