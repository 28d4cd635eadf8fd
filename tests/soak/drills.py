"""One fault at a time with nothing else wrong, so that the outcome can be held to more.

The reply must come whole and soon, the status must show the cause, the engine must come back with
no request, and what it said meanwhile must not have been stored.
"""

import asyncio
import re
import time
from random import Random

from tests.soak import tones
from tests.soak.doors import Request, WebSocket
from tests.soak.remotes import LOST_WORD
from tests.soak.server import INJECTED
from tests.soak.visits import Visit, text_of
from tests.support import PIPER_VOICE

REPLY_S = 20  # a trickle would take 50
STATUS_S = 30
# What the status must say. A lost sentence is no reason to stop using an engine.
_CAUSES = {
    "loses a sentence": None,
    "sends zeros": "silence",
    "sends one byte": "no audio",
    "sends 0.1 s": r"0\.10 s",
    "sends static": "loud static",
    "errs": "error|HTTP 500",
    "trickles": r"\d s",
    "breaks": INJECTED,
}
_LOCAL_VOICES = {"vibevoice": "en-Ada_woman", "piper": PIPER_VOICE}
_FIRST = [("plain", "loses a sentence"), ("ours", "sends zeros"), ("vibevoice", "breaks")]
_ALL = [(name, a) for name in ("ours", "plain", "openai") for a in _CAUSES if a != "breaks"]
DRILLS = list(dict.fromkeys([*_FIRST, *_ALL, ("piper", "breaks")]))


async def drill(server, remotes, name, ailment):
    """Its flaws."""
    run = _local if name in _LOCAL_VOICES else _remote
    flaws = [flaw async for flaw in run(server, remotes.get(name), name, ailment) if flaw]
    return [f"{name} {ailment}: {flaw}" for flaw in flaws]


async def _remote(server, remote, name, ailment):
    with remote.ailing(ailment):
        struck = remote.struck
        yield await _flaw_in_reply(server, name, ailment)
        yield remote.struck == struck and "the remote was not asked"
        if cause := _CAUSES[ailment]:
            yield await _flaw_in_status(server, name, lambda e: re.search(cause, e["detail"]))
    yield await _flaw_in_status(server, name, is_well)
    said = remote.said
    yield await _flaw_in_reply(server, name, ailment, mended=True)
    yield remote.said < said + 3 and "once mended, it was not asked for the same text"


async def _local(server, _, name, ailment):
    """It stays broken until it is loaded again."""
    voice = _LOCAL_VOICES[name]
    struck = (await server.order(breaks=name)).get(f"{name} breaks", 0)
    cause = _CAUSES[ailment]
    shown = asyncio.create_task(_flaw_in_status(server, name, lambda e: cause in e["detail"]))
    yield await _flaw_in_reply(server, voice, ailment)
    yield (await server.order()).get(f"{name} breaks", 0) == struck and "the engine was not asked"
    yield await shown
    yield await _flaw_in_status(server, name, is_well)
    yield await _flaw_in_reply(server, voice, ailment, mended=True, engine=name, fresh=True)


def is_well(engine):
    slowed = engine["remote"] and engine["too_slow"]  # a local one may be, on a busy machine
    return engine["state"] in ("ready", "standby") and not (engine["detail"] or slowed)


async def _flaw_in_reply(server, voice, ailment, *, mended=False, **parameters):
    words = Random(voice + ailment).sample([w for w in tones.WORDS if w != LOST_WORD], 14)
    sentences = [words[:5], [*words[5:9], LOST_WORD], words[9:]]
    visit = Visit("drill", "listens", WebSocket)
    visit.request = Request(sentences, [(0, text_of(sentences))])
    visit.request.parameters = {"voice": voice, **parameters}
    started = time.monotonic()
    verdict = await visit.pay(server)
    if verdict.flaw or verdict.outcome != "whole" or (mended and verdict.repeats):
        return f"{verdict} {'once mended' if mended else 'meanwhile'}"
    return (spent_s := time.monotonic() - started) > REPLY_S and f"the reply took {spent_s:.0f} s"


async def _flaw_in_status(server, name, holds):
    give_up_at = time.monotonic() + STATUS_S
    while not holds(engine := (await server.engines())[name]):
        if time.monotonic() > give_up_at:
            return f"the status stays {engine['state']} ({engine['detail']}), rtf {engine['rtf']}"
        await asyncio.sleep(0.05)
    return None
