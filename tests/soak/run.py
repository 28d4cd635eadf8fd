"""The soak from start to end: warm up, count, storm, calm down, count again."""

import asyncio
import json
import re
import sys
import time
from collections import Counter, defaultdict
from contextlib import AsyncExitStack
from random import Random
from subprocess import PIPE

import numpy as np
import psutil

from tests.soak import tones
from tests.soak.drills import DRILLS, drill
from tests.soak.handle import Server
from tests.soak.mischief import ENGINE_ORDERS, Mischief
from tests.soak.remotes import OpenAiRemote, WyomingRemote
from tests.soak.server import INJECTED
from tests.soak.visits import LINGERING, SEEDS, VOICES, Visit, seeded_request
from wyoming_vibevoice.files.stock_phrases import apology
from wyoming_vibevoice.speech.pool.limits import PoolLimits
from wyoming_vibevoice.text.language import languages_with_rules

CLIENTS = 8  # at once, besides those that linger
MAX_LINGERING = 200
WARM_VISITS = 60
CALM_VISITS = 20
SETTLE_S = 30
RESIDENT_GROWTH = 1.15
_MAY_GROW_BY = {
    "tasks": 0,
    "threads": 0,
    "descriptors": 0,
    "thousands of Python allocations": 0.03,  # the caches of voices, words and warnings fill
    "heap MB": 0.03,
}
_SPEAKER = re.compile(r"\((\w+), made\)")
_LOG_FLAWS = re.compile(
    r"never retrieved|never awaited|was destroyed|Warning:|Exception ignored|Exception Group"
)


class Soak:
    def __init__(self, replies, seed, drills, clients):
        self._replies, self._seed, self._clients = replies, seed, clients
        self._drills = DRILLS[:drills]
        self._flaws = []
        self._outcomes = defaultdict(Counter)
        self._repeats, self._silences = 0, []

    async def run(self, model, data, patience_s):
        async with AsyncExitStack() as stack:
            remotes, listed = await _start_remotes(stack)
            server = await stack.enter_async_context(Server(model, data, listed, patience_s))
            self._server, self._remotes = server, remotes
            try:
                return await self._phases(Mischief(server, remotes.values(), str(self._seed)))
            finally:
                self.log = "".join(server.log)

    async def _phases(self, mischief):
        await self._warm_up(mischief)
        for name, ailment in self._drills:
            self._note(*await drill(self._server, self._remotes, name, ailment))
        before = await self._settled_census()
        if parts := before["parts of replies"]:
            self._note(f"the warm-up left parts of replies: {parts}")
        logged, cpu_s = len(self._server.log), self._cpu_s()
        started, struck = time.monotonic(), Counter(await self._server.order())
        probe = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "tests.soak.probe", str(self._server.wyoming[1])),
            stdin=PIPE,
            stdout=PIPE,
        )
        async with mischief:
            await self._crowd([Visit(f"{self._seed}-{n}") for n in range(self._replies)], True)
        waits_ms = json.loads((await probe.communicate(b"\n"))[0])
        slowest_ms = [round(wait_ms) for wait_ms in sorted(waits_ms)[-5:]]
        seconds = time.monotonic() - started
        cpu_ms = (1000 * (self._cpu_s() - cpu_s) / self._replies).round().tolist()
        speakers = Counter(_SPEAKER.findall("".join(self._server.log[logged:])))
        await self._calm("after")
        after = await self._settled_census(before)
        faults = mischief.done + Counter(await self._server.order()) - struck
        if status := await self._server.stop():
            self._flaws.append(f"the server exited with {status}")
        listeners = self._outcomes["listens"]
        if listeners["whole"] <= listeners.total() / 2:  # refusals alone would prove nothing
            self._flaws.append(f"only {listeners['whole']} of {listeners.total()} were heard whole")
        self._flaws += [*mischief.flaws, *_leaks(before, after), *_log_flaws(self._server.log)]
        return {
            "seconds": round(seconds),
            "drills": len(self._drills),
            "CPU ms a request": dict(zip(("server", "clients and remotes"), cpu_ms, strict=True)),
            "replies made by": dict(speakers.most_common()),
            "outcomes": {habit: dict(c.most_common()) for habit, c in self._outcomes.items()},
            "replies that repeat speech": self._repeats,
            "apologies": sum("apology)" in line for line in self._server.log),
            "seconds to first audio or error": _spread(self._silences),
            "faults": dict(sorted(faults.items())),
            "describe ms": _spread(waits_ms) | {"count": len(waits_ms), "slowest": slowest_ms},
            "before": before,
            "after": after,
            "flaws": self._flaws,
        }

    async def _warm_up(self, mischief):
        """Take the references, and use each part once, so that what is only loaded is no leak."""
        await mischief.edit(Random(0))
        for voice in filter(None, set(VOICES)):
            visit = Visit(f"wake {voice}", "listens")
            visit.request.parameters = {"voice": voice}
            await self._pay(visit)
            # The cache gets cleared, and there may be no lull in which to make it again.
            await mischief.pin(apology("en"), voice)
        for code in languages_with_rules():  # a few random words may be taken for any of them
            await mischief.preview(code)
        for seed in range(SEEDS):
            visit = Visit("reference", "wants a seed")
            visit.request = seeded_request(seed)
            await self._pay(visit)
            self._server.references[seed] = visit.samples
        async with mischief:
            await self._crowd([Visit(f"warm {n}") for n in range(WARM_VISITS)])
        mischief.done.clear()
        await self._calm("before")

    async def _calm(self, name):
        """With nothing wrong, every engine is back and every reply is whole."""
        give_up_at = time.monotonic() + SETTLE_S
        while (missing := await self._engines_not_up()) and time.monotonic() < give_up_at:  # noqa: ASYNC110
            await asyncio.sleep(0.2)
        self._flaws += missing
        habits = ["listens"] * 9 + ["wants a seed"]
        visits = [Visit(f"{name} {n}", habits[n % 10]) for n in range(CALM_VISITS)]
        for visit, verdict in zip(visits, await self._crowd(visits, clients=2), strict=True):
            if verdict.outcome != "whole" or verdict.repeats:
                self._flaws.append(f"{verdict} with nothing wrong: {visit}")

    async def _engines_not_up(self):
        states = dict.fromkeys(ENGINE_ORDERS[0]) | await self._server.engines()
        return [
            f"{name} is not up: {engine and engine['detail']}"
            for name, engine in states.items()
            if not engine or engine["state"] not in ("ready", "standby")
        ]

    async def _crowd(self, visits, counted=False, clients=None):
        active = asyncio.Semaphore(clients or self._clients)
        lingering = asyncio.Semaphore(MAX_LINGERING)
        tasks = []
        async with asyncio.TaskGroup() as group:
            for visit in visits:
                room = lingering if visit.habit in LINGERING else active
                await room.acquire()
                tasks.append(group.create_task(self._pay(visit, counted)))
                tasks[-1].add_done_callback(lambda _, room=room: room.release())
        return [task.result() for task in tasks]

    async def _pay(self, visit, counted=False):
        verdict = await visit.pay(self._server)
        if verdict.flaw:
            self._note(f"{verdict.flaw} ({verdict.outcome}; {visit})")
        if counted:
            self._outcomes[visit.habit][verdict.outcome] += 1
            self._repeats += verdict.repeats
            if visit.habit == "listens" and "priority" not in visit.request.parameters:
                self._silences.append(verdict.silent_s)
        return verdict

    def _cpu_s(self):
        processes = psutil.Process(self._server.process.pid), psutil.Process()
        return np.array([sum(process.cpu_times()[:2]) for process in processes])

    def _note(self, *flaws):
        for flaw in flaws:
            self._flaws.append(flaw)
            print(time.strftime("%X"), flaw, file=sys.stderr)

    async def _settled_census(self, before=None):
        """Health checks and expiring sessions come and go, so it takes the first quiet count."""
        await asyncio.sleep(2 * PoolLimits.memory_check_s + 0.2)  # until it has tidied its heap
        give_up_at, last = time.monotonic() + SETTLE_S, None
        while True:
            now = await self._server.order(census=True)
            steady = last and not _leaks(last, now) and not _leaks(now, last)
            back = before and not _leaks(before, now) and not has_swollen(before, now)
            if (back if before else steady) or time.monotonic() > give_up_at:
                return now
            last = now
            await asyncio.sleep(0.3)


async def _start_remotes(stack):
    ours = WyomingRemote("ours", program="vibevoice")
    plain = WyomingRemote("plain")
    remotes = {"ours": ours, "plain": plain, "openai": OpenAiRemote()}
    for remote in remotes.values():
        await stack.enter_async_context(remote)
    listed = [{"name": name, "url": remote.uri} for name, remote in remotes.items()]
    listed[-1] |= {"voices": ["openai"], "languages": ["en"]}
    return remotes, listed


def has_swollen(before, after):
    return after["resident MB"] > RESIDENT_GROWTH * before["resident MB"]


def _leaks(before, after):
    grown = [n for n, share in _MAY_GROW_BY.items() if after[n] > (1 + share) * before[n]]
    if after["parts of replies"]:
        grown.append("parts of replies")
    return [f"{name} went from {before[name]} to {after[name]}" for name in grown]


def _log_flaws(lines):
    log = "".join(lines)
    # Of a chain of exceptions, the last is the one that was logged.
    failures = re.findall(r"^Traceback.*\n(?: .*\n)+(\S.*)\n(?!\n(?:During|The above))", log, re.M)
    flaws = [failure for failure in failures if INJECTED not in failure]
    flaws += [line for line in lines if _LOG_FLAWS.search(line) or len(tones.words_in(line)) > 2]
    return [f"in the log, {count} times: {flaw.strip()}" for flaw, count in Counter(flaws).items()]


def _spread(values):
    figures = np.percentile(values, [50, 99, 100]).round(2).tolist()
    return dict(zip(("median", "p99", "max"), figures, strict=True))
