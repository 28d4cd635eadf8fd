"""What goes wrong around the server while the clients are at it, several things at once."""

import asyncio
import signal
from collections import Counter
from contextlib import suppress
from random import Random

import psutil

from tests.soak import disk
from tests.soak.remotes import AILMENTS
from tests.support import PIPER_VOICE

ENGINE_ORDERS = [
    *[["ours", "plain", "openai", "vibevoice", "piper"]] * 4,
    ["vibevoice", "plain", "ours", "openai", "piper"],
    ["openai", "piper", "plain", "ours", "vibevoice"],
    ["plain", "vibevoice"],
    ["ours", "openai"],
]
# In one step of the model, or one sentence of Piper's.
ODDS = {"model throws": 0.02, "model NaN": 0.02, "piper throws": 0.3, "piper NaN": 0.3}


class Mischief:
    def __init__(self, server, remotes, seed):
        self.done = Counter()
        self.flaws = []
        self._server, self._remotes, self._seed = server, remotes, seed
        self._stop = asyncio.Event()

    async def __aenter__(self):
        self._stop.clear()
        kinds = [self._engines, self._disk, self._reloads, self.edit]
        kinds += [lambda random, r=remote: self._remote(random, r) for remote in self._remotes]
        self._seed += "+"
        self._tasks = [
            asyncio.create_task(self._repeat(kind, Random(f"{self._seed}{number}")))
            for number, kind in enumerate(kinds)
        ]

    async def __aexit__(self, *_):
        """All is mended."""
        self._stop.set()
        await asyncio.gather(*self._tasks)
        await self._server.order(breaks=None)
        self._server.write_settings()
        self._server.process.send_signal(signal.SIGHUP)

    async def _repeat(self, kind, random):
        while not await self._wait(random.expovariate(1 / 3)):
            await kind(random)

    async def _wait(self, seconds):
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stop.wait(), seconds)
        return self._stop.is_set()

    async def _lasting(self, name, random):
        self.done[name] += 1
        await self._wait(random.expovariate(1 / 1.5))

    async def _engines(self, random):
        kinds = random.sample(list(ODDS), 2)
        if random.random() < 0.1:
            await self._server.order(breaks=random.choice(["vibevoice", "piper"]))
        await self._server.order(odds={kind: ODDS[kind] for kind in kinds})
        await self._wait(random.expovariate(1 / 3))
        await self._server.order(odds={})

    async def _remote(self, random, remote):
        if hasattr(remote, "stop") and random.random() < 0.3:
            await remote.stop()
            await self._lasting("remote is down", random)
            await remote.start()
        else:
            with remote.ailing(ailment := random.choice(AILMENTS)):
                await self._lasting(f"remote {ailment}", random)

    async def _disk(self, random):
        server = self._server
        faults = {"disk fails writes": lambda: disk.unwritable(psutil.Process(server.process.pid))}
        if disk.has_own_mounts():
            faults["disk is full"] = lambda: disk.full(server.data)
            faults["disk is read-only"] = lambda: disk.read_only(server.data)
        name = random.choice(list(faults))
        with faults[name]():
            await self._lasting(name, random)

    async def _reloads(self, random):
        with suppress(OSError):  # the disk is having its turn
            if random.random() < 0.2:
                self._server.write_settings(speed="fast")
            else:
                self._server.write_settings(
                    engine=random.choice(ENGINE_ORDERS),
                    cache_mb=random.choice([1, 20]),
                    max_queue=random.choice([2, 16, 16]),
                    sample_rate=random.choice([16_000, 24_000]),
                    sentence_gap_ms=random.choice([0, 250]),
                )
        self._server.process.send_signal(random.choice([signal.SIGHUP, signal.SIGUSR1]))
        self.done["reloads"] += 1

    async def edit(self, random):
        """What the page does. An edit that was answered with success must be there."""
        call, word = self._call, f"word{random.randrange(10**6)}"
        await call("GET", "/api/status")
        await self.pin(f"Phrase {random.randrange(5)}.", PIPER_VOICE)
        if before := await call("GET", "/api/pronunciations"):
            change = {"revision": before["revision"], "text": f"{word} = word\n"}
            saved = await call("PUT", "/api/pronunciations", json=change)
            after = await call("GET", "/api/pronunciations")
            if after and after["text"] != (change if saved else before)["text"]:
                self.flaws.append(f"the pronunciations are {after['text']!r}; saved: {bool(saved)}")
        if random.random() < 0.2:
            await call("DELETE", "/api/cache")
        self.done["edits"] += 1

    async def pin(self, text, voice):
        call, phrase = self._call, {"text": text, "voice": voice}
        made = await call("POST", "/api/phrases/takes", json=phrase)
        if made and await call("PUT", "/api/phrases/pin", json=phrase | {"take": made["made"]}):
            listed = await call("GET", "/api/phrases")
            if listed and not any(p["text"] == text for p in listed["phrases"]):
                self.flaws.append(f"a pin was lost: {phrase}")

    async def preview(self, language):
        if not await self._call("POST", "/api/text", json={"text": "Room 1.", "lang": language}):
            self.flaws.append(f"a text in {language} was refused")

    async def _call(self, method, path, **options):
        """None if it was refused, with a reason."""
        async with self._server.http.request(method, path, **options) as response:
            answer = await response.json()
        return answer if response.ok else None
