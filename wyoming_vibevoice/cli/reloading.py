"""Applies changed settings, voices and pronunciations to a running server."""

import asyncio
import logging
from contextlib import aclosing

from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.settings import Settings, SettingsSource
from wyoming_vibevoice.settings.reload import GUARDS
from wyoming_vibevoice.settings.watch import POLL_S, changes
from wyoming_vibevoice.speech.service import SpeechService

_LOGGER = logging.getLogger(__name__)

_CUTS = {
    "token": "it is only the beginning of the token in use",
    "allow_clients": "it would let in a wider network than the one in use",
}


class Reloader:
    def __init__(self, source: SettingsSource, service: SpeechService) -> None:
        self._source, self._service = source, service
        self._wanted = asyncio.Event()
        self._turn = asyncio.Lock()

    def ask(self) -> None:
        self._wanted.set()

    async def run(self, poll_s: float = POLL_S) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watch(poll_s))
            while await self._wanted.wait():
                self._wanted.clear()
                try:
                    await self.reload()
                except SettingsError as error:
                    _LOGGER.error("Keeping the old settings: %s", error)
                except Exception:  # the next reload may do better
                    _LOGGER.exception("The reload failed")

    async def reload(self) -> None:
        async with self._turn:  # or an older reading could be applied last
            reload = await asyncio.to_thread(self._source.reread, self._service.settings)
            await self._service.configure(reload.settings)
        _LOGGER.info("Reloaded the settings, voices and pronunciations")
        if later := sorted(reload.waiting.difference(GUARDS)):
            _LOGGER.warning("A restart is needed to change %s", ", ".join(later))
        if guards := sorted(reload.waiting.intersection(GUARDS) - reload.cut_short):
            _LOGGER.warning(
                "%s no longer sets %s. To keep you safe, the old value stays until a restart",
                self._source.path,
                ", ".join(guards),
            )
        for name in sorted(reload.cut_short):
            _LOGGER.warning(
                "%s in %s looks cut short: %s. The old value stays. "
                "Correct the file, or restart the server if you meant this",
                name,
                self._source.path,
                _CUTS[name],
            )

    async def _watch(self, poll_s: float) -> None:
        settings = self._service.settings
        async with aclosing(changes(settings.data_dir, settings.voices_dir, poll_s)) as saves:
            await anext(saves)
            if await asyncio.to_thread(self._saved_since, settings):  # while the server started
                self.ask()
            async for _ in saves:
                self.ask()

    def _saved_since(self, settings: Settings) -> bool:
        try:
            return self._source.read() != settings
        except SettingsError:
            return True
