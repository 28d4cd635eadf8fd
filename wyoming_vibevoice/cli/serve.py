"""Run the Wyoming and HTTP servers (the default command)."""

import argparse
import asyncio
import logging
import signal

from wyoming_vibevoice.cli.reloading import Reloader
from wyoming_vibevoice.cli.stopping import Stopper
from wyoming_vibevoice.errors import DeviceLostError, UnavailableError
from wyoming_vibevoice.machine import tune_memory_for_serving
from wyoming_vibevoice.restart import may_restart, restart
from wyoming_vibevoice.server import descriptors
from wyoming_vibevoice.server.agent import Agent
from wyoming_vibevoice.server.home_assistant.link import HomeAssistantLink
from wyoming_vibevoice.server.http.app import serve_http
from wyoming_vibevoice.server.http.context import Context
from wyoming_vibevoice.server.limits import ServerLimits
from wyoming_vibevoice.server.wyoming.discovery import announce
from wyoming_vibevoice.server.wyoming.listener import WyomingServer
from wyoming_vibevoice.settings import Address, Settings
from wyoming_vibevoice.speech.pool.engines import EnginePool
from wyoming_vibevoice.speech.service import SpeechService
from wyoming_vibevoice.tasks import cancel, first_of

_LOGGER = logging.getLogger(__name__)


def add_flags(parser: argparse.ArgumentParser) -> None:
    """All of its flags are settings."""


async def run(settings: Settings, options: argparse.Namespace) -> int:
    tune_memory_for_serving()
    descriptors.raise_limit()
    stopper = Stopper()
    service = SpeechService(settings)
    reloader = Reloader(options.source, service)
    context = Context(service, options.source, reloader.reload, ServerLimits())
    loop = asyncio.get_running_loop()
    for number in (signal.SIGHUP, signal.SIGUSR1):
        loop.add_signal_handler(number, reloader.ask)

    async with (
        service,
        Agent(service, settings.agent) as agent,
        serve_http(context, settings.http) as http,
        WyomingServer(service, settings.uri, context.limits) as wyoming,
        HomeAssistantLink(service) as context.home_assistant,
    ):
        context.wyoming_uri, context.wyoming_counts = wyoming.uri, wyoming.counts
        descriptors.on_shortage(wyoming.dismiss_idle)
        if not service.settings.cache:  # only now: with a port in use, the cache is another's
            service.phrases.cache.clear_soon()
            await asyncio.to_thread(service.phrases.cache.give_way)
        _LOGGER.info("Listening for Wyoming on %s and for HTTP on http://%s", wyoming.uri, http)
        if not settings.ingress:
            _LOGGER.info("For the configuration page, open that HTTP address in a browser")
        if agent.address:
            _LOGGER.info("The agent port is %s", agent.address)
        announcing = None
        if settings.zeroconf and isinstance(wyoming.address, Address):
            announcing = asyncio.create_task(announce(wyoming.address))
        reloading = asyncio.create_task(reloader.run())
        pool = service.pool
        await first_of(
            stopper.wait(), pool.wait_until_hopeless(), pool.changed.until(lambda: _lost(pool))
        )
        await cancel(announcing, reloading)
        if lost := _lost(pool):
            _LOGGER.warning("Restarting the server, as %s", lost)
        elif not stopper.asked:
            raise UnavailableError(str(pool))
        await stopper.stop(agent, wyoming, context)
    if lost and not stopper.asked:
        restart()
    return 0


def _lost(pool: EnginePool) -> Exception | None:
    """The failure of a GPU for which the process should restart now."""
    failures = (state.failure for state in pool.states if state.down and may_restart())
    return next((each for each in failures if isinstance(each, DeviceLostError)), None)
