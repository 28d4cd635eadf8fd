"""What every route may use of the running server."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn

from aiohttp import web

from wyoming_vibevoice.errors import ShutdownError
from wyoming_vibevoice.server.home_assistant.link import HomeAssistantLink
from wyoming_vibevoice.server.limits import ServerLimits
from wyoming_vibevoice.server.wyoming.listener import ConnectionCounts
from wyoming_vibevoice.settings import SettingsSource
from wyoming_vibevoice.speech.service import SpeechService


@dataclass
class Context:
    service: SpeechService
    source: SettingsSource
    reload: Callable[[], Awaitable[None]]  # applies what has been saved, or raises SettingsError
    limits: ServerLimits = field(default_factory=ServerLimits)
    # A balancer sends clients elsewhere now: serve all, and end each session between two replies.
    handing_over: asyncio.Event = field(default_factory=asyncio.Event)
    # Shutdown has begun: finish the reply in progress, and begin no other.
    draining: asyncio.Event = field(default_factory=asyncio.Event)
    # Its grace is over: fail what is left, at once.
    closing: asyncio.Event = field(default_factory=asyncio.Event)
    home_assistant: HomeAssistantLink | None = None  # once the ports are open
    wyoming_uri: str | None = None  # once it listens
    wyoming_counts: ConnectionCounts = field(default_factory=ConnectionCounts)
    handlers: set[asyncio.Task[Any]] = field(default_factory=set)  # of the requests in progress

    async def fail_when_closing(self) -> NoReturn:
        await self.closing.wait()
        raise ShutdownError


CONTEXT = web.AppKey("context", Context)
