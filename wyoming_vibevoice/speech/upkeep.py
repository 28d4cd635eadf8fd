"""Between replies, gives memory and disk back, unloads idle engines, and adjusts precision."""

import asyncio
import logging
import math
import time

from wyoming_vibevoice.machine import available_bytes, collect_and_return_memory
from wyoming_vibevoice.speech.member import Member
from wyoming_vibevoice.speech.rehearsal import Rehearsal
from wyoming_vibevoice.speech.studio import Studio

_LOGGER = logging.getLogger(__name__)

CHECK_S = 2.0
SPARE_S = 300.0  # how long a stand-in keeps its voices loaded after it last spoke
SHORT_BYTES = 150_000_000  # about two more replies
AMPLE_BYTES = 300_000_000


async def keep_up(studio: Studio, rehearsal: Rehearsal) -> None:
    short, tidied_at = False, 0.0
    while True:
        await asyncio.to_thread(studio.phrases.cache.give_way)
        await asyncio.sleep(CHECK_S)
        short = await asyncio.to_thread(available_bytes) < (AMPLE_BYTES if short else SHORT_BYTES)
        if tidied_at < _quiet_since(studio) < time.monotonic() - CHECK_S:
            tidied_at = time.monotonic()
            await asyncio.to_thread(collect_and_return_memory)
        roster, idle_s = studio.roster, studio.settings.idle_unload_s
        for member in roster.members:
            member.short_of_memory = short and not member.remote
            member.turns.admit()
            if member.remote or member.users or studio.replies or rehearsal.needs(member):
                continue
            unused_s = time.monotonic() - member.used_at
            if member.state == "ready" and idle_s and unused_s >= idle_s:
                _LOGGER.info("Unloading %s until it is needed", member.engine.title)
                roster.put_to_sleep(member)
            elif (
                member.engine.instant
                and member.unloaded_at < member.used_at
                and not _is_needed(studio, member)
                and unused_s >= (0 if short else SPARE_S)
            ):
                await roster.unload(member)
            elif member.state == "ready":
                roster.adjust_precision(member)


def _quiet_since(studio: Studio) -> float:
    """Tidying stops the event loop for a moment, so it waits for rendering ahead too."""
    roster = studio.roster
    if studio.replies or any(member.users for member in roster.members):
        return math.inf
    return max(studio.replied_at, roster.unloaded_at, *(m.used_at for m in roster.members))


def _is_needed(studio: Studio, member: Member) -> bool:
    """It speaks now, or must be able to at any moment."""
    members = studio.roster.members
    return member.engine is studio.roster.speaking or any(m.remote for m in members)
