"""Run the Wyoming and HTTP servers (the default command)."""

import argparse
import asyncio
import logging
import signal

from wyoming_vibevoice.errors import UnavailableError
from wyoming_vibevoice.server.http.app import serve_http
from wyoming_vibevoice.server.wyoming.discovery import announce
from wyoming_vibevoice.server.wyoming.listener import WyomingServer
from wyoming_vibevoice.settings import Address, Settings
from wyoming_vibevoice.speech.speaker import Speaker
from wyoming_vibevoice.tasks import cancel

_LOGGER = logging.getLogger(__name__)


def add_flags(parser: argparse.ArgumentParser) -> None:
    """All of its flags are settings."""


async def run(settings: Settings, options: argparse.Namespace) -> int:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:  # as under nohup
            asyncio.get_running_loop().add_signal_handler(number, stop.set)

    async with (
        Speaker(settings) as speaker,
        serve_http(speaker.roster, settings.http) as http,
        WyomingServer(speaker, settings.uri) as wyoming,
    ):
        _LOGGER.info("Listening for Wyoming on %s and for HTTP on http://%s", wyoming.uri, http)
        announcing = None
        if settings.zeroconf and isinstance(wyoming.address, Address):
            announcing = asyncio.create_task(announce(wyoming.address))
        endings = [
            asyncio.create_task(stop.wait()),
            asyncio.create_task(speaker.roster.wait_until_hopeless()),
        ]
        await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        await cancel(announcing, *endings)
        if not stop.is_set():
            raise UnavailableError(str(speaker.roster))
        _LOGGER.info("Stopping")
    return 0
