"""Between replies, gives memory and disk back, unloads idle engines, and adjusts precision."""

import asyncio
import logging
import math
import time
from typing import TYPE_CHECKING

from wyoming_vibevoice.machine import available_bytes, collect_and_return_memory
from wyoming_vibevoice.speech.phrases.prerender import Prerenderer
from wyoming_vibevoice.speech.pool.state import EngineState

if TYPE_CHECKING:
    from wyoming_vibevoice.speech.service import SpeechService

_LOGGER = logging.getLogger(__name__)

SHORT_BYTES = 150_000_000  # about two more replies
AMPLE_BYTES = 300_000_000


async def reclaim_memory(service: "SpeechService", prerenderer: Prerenderer) -> None:
    pool, limits = service.pool, service.pool.limits
    short, tidied_at = False, 0.0
    while True:
        await asyncio.to_thread(service.phrases.cache.give_way)
        await asyncio.sleep(limits.memory_check_s)
        short = await asyncio.to_thread(available_bytes) < (AMPLE_BYTES if short else SHORT_BYTES)
        if tidied_at < _quiet_since(service) < time.monotonic() - limits.memory_check_s:
            tidied_at = time.monotonic()
            await asyncio.to_thread(collect_and_return_memory)
        idle_s = service.settings.idle_unload_s
        detector = service.library.detector
        if detector.loaded and (short or 0 < idle_s <= time.monotonic() - detector.used_at):
            detector.unload()
        for state in pool.states:
            state.short_of_memory = short and not state.remote
            state.admission.admit()
            busy = state.users or state.health.suspect or service.replies
            if state.remote or busy or prerenderer.needs(state):
                continue
            unused_s = time.monotonic() - state.used_at
            if state.phase == "ready" and idle_s and unused_s >= idle_s:
                _LOGGER.info("Unloading %s until it is needed", state.engine.title)
                pool.supervisor.put_to_sleep(state)
            elif (
                not state.engine.abilities.needs_load
                and state.unloaded_at < state.used_at
                and not _is_needed(service, state)
                and unused_s >= (0 if short else limits.spare_s)
            ):
                await pool.supervisor.unload(state)
            elif state.phase == "ready":
                pool.supervisor.adjust_precision(state)


def _quiet_since(service: "SpeechService") -> float:
    """Tidying stops the event loop for a moment, so it waits for rendering ahead too."""
    pool = service.pool
    if service.replies or any(state.users for state in pool.states):
        return math.inf
    return max(service.replied_at, pool.supervisor.unloaded_at, *(s.used_at for s in pool.states))


def _is_needed(service: "SpeechService", state: EngineState) -> bool:
    """It speaks now, or must be able to at any moment."""
    pool = service.pool
    return state.engine in (pool.speaking, pool.ready) or any(s.remote for s in pool.states)
