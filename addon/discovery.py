"""Tells the Supervisor about the Wyoming server, so that Home Assistant offers to add it.

It blocks, and is meant for a daemon thread: a name lookup that hangs then holds up no exit.
"""

import json
import logging
import socket
import time
import urllib.request
from contextlib import suppress
from http.client import HTTPException

from wyoming.event import read_event, write_event
from wyoming.info import Describe, Info

from addon.places import Places
from wyoming_vibevoice.errors import explain
from wyoming_vibevoice.settings import Address

_LOGGER = logging.getLogger(__name__)

FIRST_RETRY_S, LAST_RETRY_S = 1.0, 60.0
TIMEOUT_S = 10.0
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))  # no proxy gets the token


def announce(places: Places, token: str, ask_every_s: float = 0.25) -> None:
    """Returns once the Supervisor has taken it. It ignores a repeat, as after each restart."""
    own = Address(places.own_host, places.wyoming_port)
    while not _offers_a_voice(own):
        time.sleep(ask_every_s)
    uri = f"tcp://{places.hostname}:{places.wyoming_port}"
    delay_s, told = FIRST_RETRY_S, None
    while failure := _post(places.supervisor, token, uri):
        if failure != told:
            _LOGGER.warning("The Supervisor did not take the discovery; trying on: %s", failure)
        time.sleep(delay_s)
        delay_s, told = min(2 * delay_s, LAST_RETRY_S), failure
    _LOGGER.info(
        "Told Home Assistant about %s. Look for it under Settings › Devices & services", uri
    )


def _offers_a_voice(address: Address) -> bool:
    """Home Assistant makes no entity for a server without one."""
    with (
        suppress(OSError),
        socket.create_connection(address, TIMEOUT_S) as connection,
        connection.makefile("rb") as reader,
        connection.makefile("wb") as writer,
    ):
        write_event(Describe().event(), writer)
        if (event := read_event(reader)) and Info.is_type(event.type):
            return any(program.voices for program in Info.from_event(event).tts)
    return False


def _post(supervisor: str, token: str, uri: str) -> str | None:
    """What went wrong, if anything."""
    request = urllib.request.Request(
        f"{supervisor}/discovery",
        json.dumps({"service": "wyoming", "config": {"uri": uri}}).encode(),
        {"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
    )
    try:
        _DIRECT.open(request, timeout=TIMEOUT_S).close()
    except (OSError, HTTPException) as error:
        return explain(error)
    return None
