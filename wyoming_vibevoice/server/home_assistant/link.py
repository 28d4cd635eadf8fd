"""Clears Home Assistant's cache when it is out of date, sets the sensor and reads the country."""

import asyncio
import copy
import logging
import math
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

import aiohttp

from wyoming_vibevoice.server.home_assistant import cache
from wyoming_vibevoice.server.home_assistant.api import HomeAssistantApi, LinkError, RefusedError
from wyoming_vibevoice.speech.report import Report
from wyoming_vibevoice.speech.service import SpeechService
from wyoming_vibevoice.tasks import cancel

_LOGGER = logging.getLogger(__name__)

_LOOKS = {"friendly_name": "VibeVoice engine", "icon": "mdi:account-voice"}
_NO_ADMIN = "only an administrator's token may set the sensor"


@dataclass(frozen=True)
class LinkLimits:
    look_s: float = 2.0
    clear_s: float = 60.0  # from one clearing to the next
    settle_s: float = 3.0  # from a reply's end until Home Assistant has converted and stored it
    refresh_s: float = 60.0  # Home Assistant forgets the sensor when it restarts
    retry_s: float = 15.0
    answer_s: float = 10.0
    goodbye_s: float = 0.5
    reports: int = 4096  # that wait for `settle_s`


class HomeAssistantLink:
    """It does nothing while the settings lack the address or the token."""

    def __init__(self, service: SpeechService, limits: LinkLimits | None = None) -> None:
        self._service, self._limits = service, limits or LinkLimits()
        self._path = service.settings.data_dir / cache.FILE_NAME
        self._known = self._saved = cache.Remembered()
        self._reports = deque[tuple[float, Report]](maxlen=self._limits.reports)
        self._sound, self._changed_at = "", -math.inf  # as last seen
        self._clear_after = -math.inf
        self._cleared_at: float | None = None
        self._fallback_spoke_at: str | None = None
        self._use(None)

    def _use(self, api: HomeAssistantApi | None) -> None:
        self._api, self._problem = api, ""
        self._sensor: dict[str, Any] | None = None  # that Home Assistant has
        self._may_set_sensor, self._has_set = True, False
        self._call_after = self._refresh_after = -math.inf

    async def __aenter__(self) -> Self:
        self._saved = await asyncio.to_thread(cache.Remembered.read, self._path)
        self._known = copy.deepcopy(self._saved)
        self._sound = self._known.sound
        self._session = aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(self._limits.answer_s),
            connector=aiohttp.TCPConnector(force_close=True),
        )
        self._follow_settings()
        self._service.on_report.append(self._hear)
        self._task = asyncio.create_task(self._run())
        return self

    async def __aexit__(self, *_: object) -> None:
        await cancel(self._task)
        self._service.on_report.remove(self._hear)
        async with self._session:
            if self._api:
                self._note_reports(until=math.inf)
                await self._save()
            if self._api and self._sensor:
                with suppress(LinkError, TimeoutError):
                    async with asyncio.timeout(self._limits.goodbye_s):
                        await self._api.set_sensor({"state": "unavailable", "attributes": _LOOKS})

    @property
    def facts(self) -> dict[str, Any] | None:
        settings = self._service.settings
        if not (settings.home_assistant or settings.home_assistant_token):
            return None
        problem = self._problem or ("" if self._may_set_sensor else _NO_ADMIN)
        working = bool(self._api) and not self._problem and self._refresh_after > -math.inf
        return {
            "clears_cache": working and settings.clear_home_assistant_cache,
            "cleared_at": self._cleared_at,
            "problem": problem or None,
        }

    def outdate(self) -> None:
        """For a change that the fingerprint does not show."""
        self._known.sound, self._changed_at = "", time.monotonic()

    def _hear(self, report: Report) -> None:
        if self._api and report.outcome == "done":  # Home Assistant keeps no other
            self._reports.append((time.monotonic(), report))
            if report.fell_back and report.door == "wyoming":
                self._fallback_spoke_at = datetime.now(UTC).isoformat(timespec="seconds")

    async def _run(self) -> None:
        await self._service.pool.wait_for_voices()
        await self._service.resolver.all_voices()
        while True:
            try:
                if api := self._follow_settings():
                    await self._look(api)
            except Exception:  # speech goes on without the link
                _LOGGER.exception("The link to Home Assistant failed")
                await asyncio.sleep(self._limits.refresh_s)
            await asyncio.sleep(self._limits.look_s)

    def _follow_settings(self) -> HomeAssistantApi | None:
        url, token = (s := self._service.settings).home_assistant, s.home_assistant_token
        api = HomeAssistantApi(self._session, url, token) if url and token else None
        if api != self._api or not (url or token):
            self._use(api)
            self._service.country = self._known.country if api else None
        if bool(url) != bool(token):
            self._fail(f"home_assistant{'_token' if url else ''} is not set")
        return api

    async def _look(self, api: HomeAssistantApi) -> None:
        self._note_reports(until=time.monotonic() - self._limits.settle_s)
        if time.monotonic() >= self._call_after:
            try:
                await self._refresh(api)
                await self._publish(api)
                await self._clear_if_outdated(api)
            except RefusedError as error:
                self._call_after, self._sensor = math.inf, None
                self._fail(f"{error}; set another, or restart this server to try it again")
            except LinkError as error:
                self._call_after = time.monotonic() + self._limits.retry_s
                self._refresh_after = -math.inf
                self._fail(str(error))
            else:
                if self._problem:
                    _LOGGER.info("The link to Home Assistant works again")
                self._problem = ""
        await self._save()

    def _note_reports(self, until: float) -> None:
        while self._reports and self._reports[0][0] <= until:
            ended_at, report = self._reports.popleft()
            self._known.note(report)
            if report.door == "wyoming" and ended_at - report.total_s < self._changed_at:
                self._known.sound = ""  # it began with the old sound

    async def _refresh(self, api: HomeAssistantApi) -> None:
        if time.monotonic() >= self._refresh_after:
            self._known.country = await api.country()
            self._service.country = self._known.country
            self._refresh_after, self._sensor = time.monotonic() + self._limits.refresh_s, None

    async def _publish(self, api: HomeAssistantApi) -> None:
        first = self._service.pool.routing.first_choice
        if first.phase in ("loading", "checking") and not (first.has_worked or self._has_set):
            return  # every start would look like an outage to an automation
        if self._may_set_sensor and (sensor := self._sensor_now()) != self._sensor:
            try:
                await api.set_sensor(sensor)
                self._sensor, self._has_set = sensor, True
            except RefusedError:
                await api.country()  # raises if the token is no good for anything
                self._may_set_sensor, self._sensor = False, None
                _LOGGER.warning("Home Assistant has no sensor for this server: %s", _NO_ADMIN)

    def _sensor_now(self) -> dict[str, Any]:
        first, state, voice, _ = self._service.pool.routing
        attributes = {
            "fallback": state is not first and (bool(state) or first.up or first.down),
            "first_choice": first.engine.name,
            "voice": voice and voice.name,
            "fallback_spoke_at": self._fallback_spoke_at,
        }
        return {"state": state.engine.name if state else "none", "attributes": attributes | _LOOKS}

    async def _clear_if_outdated(self, api: HomeAssistantApi) -> None:
        service, known = self._service, self._known
        voices = await service.resolver.all_voices()
        sound = await asyncio.to_thread(cache.fingerprint, service, voices, known.country)
        if sound != self._sound:
            self._sound, self._changed_at = sound, time.monotonic()
        if sound != known.sound:
            known.sound = ""  # also if the change is undone before the cache is cleared
        if time.monotonic() < self._clear_after or not service.settings.clear_home_assistant_cache:
            return
        if not known.sound:
            why = "it may hold messages that would sound different now"
        elif known.voice_is_back(service, voices):
            why = "a voice works again, and the cache may hold messages in its fallback voice"
        else:
            return
        changed_at = self._changed_at
        try:
            await api.clear_cache()
        finally:  # one that got no answer may have been carried out
            self._clear_after = time.monotonic() + self._limits.clear_s
        known.sound, known.awaited = sound if self._changed_at == changed_at else "", {}
        self._cleared_at = time.time()
        _LOGGER.info("Cleared Home Assistant's cache of speech, as %s", why)

    async def _save(self) -> None:
        if self._known != self._saved:
            known = copy.deepcopy(self._known)
            await asyncio.to_thread(known.write, self._path)
            self._saved = known  # only now, so that a stop in mid-write waits for one of its own

    def _fail(self, problem: str) -> None:
        if problem != self._problem:
            _LOGGER.warning("The link to Home Assistant does not work: %s", problem)
        self._problem = problem
