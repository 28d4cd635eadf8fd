"""The real server, with engines that speak in tones and fail on demand, and a count of its parts.

Both local engines do all their real work; only then are their samples replaced. Each line on
standard input is a JSON order, and is answered on standard output.
"""

import asyncio
import ctypes
import gc
import json
import os
import random
import sys
import threading
import weakref
from collections import Counter
from contextlib import closing
from functools import partial

import numpy as np
import psutil
from tokenizers import Tokenizer

from tests.soak import tones
from wyoming_vibevoice.cli import main, serve
from wyoming_vibevoice.engines.piper_voice import Synthesis
from wyoming_vibevoice.model.runtime.batch import Batch
from wyoming_vibevoice.model.runtime.stream import Stream
from wyoming_vibevoice.server.http.stream.session import Session
from wyoming_vibevoice.server.limits import ServerLimits
from wyoming_vibevoice.server.wyoming.connection import Connection
from wyoming_vibevoice.speech import service
from wyoming_vibevoice.speech.attempt import Attempt
from wyoming_vibevoice.speech.channel import Channel
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.phrases import prerender
from wyoming_vibevoice.speech.pool.limits import Backoff, PoolLimits
from wyoming_vibevoice.speech.reply import Reply
from wyoming_vibevoice.speech.shared import SharedSynthesis

UNTOUCHED_CFG = 1.25  # a reply that asks for it gets the model's own samples
INJECTED = "a fault of the soak's"
_PER_REPLY = {Attempt, Channel, SharedSynthesis, Connection, Reply, Session, Stream, TextFeed}


class Faults:
    def __init__(self):
        self.odds = {}  # of each kind, in one step or sentence
        self.struck = Counter()
        self.to_break = None  # the name of an engine
        self._broken = weakref.WeakSet()
        self._due = set()
        self._random = random.Random(0)

    def arm(self, odds):
        """Each strikes at its first chance, so that a short soak has them too."""
        self.odds, self._due = odds, set(odds)

    def strikes(self, kind):
        if hit := kind in self._due or self._random.random() < self.odds.get(kind, 0):
            self._due.discard(kind)
            self.struck[kind] += 1
        return hit

    def has_broken(self, name, loaded):
        """What was `loaded` stays broken, so only loading the engine again mends it."""
        if self.to_break == name:
            self.to_break = None
            self._broken.add(loaded)
            self.struck[f"{name} breaks"] += 1
        return loaded in self._broken


def rig_vibevoice(faults):
    folder = sys.argv[sys.argv.index("--model") + 1]
    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json").compile()
    make, fetch = Batch.make, Batch.fetch

    def rigged_make(batch, generations):
        if faults.has_broken("vibevoice", batch) or faults.strikes("model throws"):
            raise RuntimeError(INJECTED)
        for generation in generations:
            if (order := generation.order) and order.guidance[0] != UNTOUCHED_CFG:
                read = vars(generation).setdefault("read", [])
                read += order.window
                if faults.strikes("model NaN"):
                    order.noise[:] = np.nan  # from here it spreads through the slot's state
        make(batch, generations)

    def rigged_fetch(batch, generations):
        audio = fetch(batch, generations)
        for generation, frames in zip(generations, audio, strict=True):
            if hasattr(generation, "read"):
                words = tones.words_in(tokenizer.decode(generation.read))
                for index, frame in enumerate(frames):
                    said = vars(generation).setdefault("said", 0)
                    word = words[said] if said < len(words) else tones.FILLER
                    generation.said += said < len(words)
                    frames[index] = tones.tone_of(word) + 0 * frame  # which keeps a NaN
        return audio

    Batch.make, Batch.fetch = rigged_make, rigged_fetch


def rig_piper(faults):
    say = Synthesis.say

    def rigged_say(synthesis, sentence):
        if sentence == "Test.":  # the voice is loading; a fault here would keep Piper down
            return say(synthesis, sentence)
        broken = (session := synthesis._session) and faults.has_broken("piper", session)
        say(synthesis, sentence)
        if broken or faults.strikes("piper throws"):
            raise RuntimeError(INJECTED)
        return tones.speech_for(sentence) * (np.nan if faults.strikes("piper NaN") else 1)

    Synthesis.say = rigged_say


def tell_of_import_on_the_loop(event, arguments):
    if event == "import" and asyncio._get_running_loop():
        print(f"Warning: {arguments[0]} is imported on the event loop", file=sys.stderr)


def prerender_in_lulls():
    """A few phrases and the apology, so that replies keep interrupting that work."""
    stock_phrases = prerender.stock_phrases
    prerender.stock_phrases = lambda language: stock_phrases(language)[:2]


def hurry_the_pool():
    """Faults last seconds, so with the usual waits most engines would be down for most requests."""
    soon = Backoff(0.5, 2)
    retries = dict.fromkeys(["start_retry", "reload_retry", "remote_retry", "probe_retry"], soon)
    service.PoolLimits = partial(
        PoolLimits, quiet_s=0.05, background_retry_s=1, rest=soon, retime=soon, **retries
    )


def shorten_patience(seconds):
    usual = ServerLimits()
    times = {
        name: min(getattr(usual, name), seconds) for name in ("silence_s", "unread_s", "resume_s")
    }
    serve.ServerLimits = lambda: ServerLimits(**times)


class _Heap(ctypes.Structure):
    """glibc's `mallinfo2`."""

    _fields_ = (("sizes", ctypes.c_size_t * 10),)


def heap_bytes():
    if not (ask := getattr(ctypes.CDLL(None), "mallinfo2", None)):
        return 0
    ask.restype = _Heap
    _, _, _, _, mapped, _, _, in_use, _, _ = ask().sizes
    return mapped + in_use


async def census():
    # The pool starts its threads as they are needed, and keeps them.
    workers = threading.Barrier(min(32, os.cpu_count() + 4))
    await asyncio.gather(*(asyncio.to_thread(workers.wait) for _ in range(workers.parties)))
    gc.collect()
    ours = Counter(kind.__name__ for kind in map(type, gc.get_objects()) if kind in _PER_REPLY)
    process = psutil.Process()
    return {
        "tasks": len(asyncio.all_tasks()),
        "threads": process.num_threads(),
        "descriptors": process.num_fds(),
        "parts of replies": dict(ours),
        "thousands of Python allocations": round(sys.getallocatedblocks() / 1e3),
        "heap MB": round(heap_bytes() / 1e6),
        "resident MB": round(process.memory_info().rss / 1e6),
    }


async def obey(faults):
    lines = asyncio.StreamReader()
    protocol = asyncio.StreamReaderProtocol(lines)
    pipe, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
    with closing(pipe):
        async for line in lines:
            order = json.loads(line)
            faults.to_break = order.get("breaks", faults.to_break)
            if "odds" in order:
                faults.arm(order["odds"])
            answer = await census() if order.get("census") else faults.struck
            print(json.dumps(answer), flush=True)
    os._exit(1)  # the soak has gone


if __name__ == "__main__":
    faults, run = Faults(), serve.run
    rig_vibevoice(faults)
    rig_piper(faults)
    prerender_in_lulls()
    hurry_the_pool()
    shorten_patience(float(os.environ["SOAK_PATIENCE_S"]))
    sys.addaudithook(tell_of_import_on_the_loop)

    async def run_and_obey(*arguments):
        obeying = asyncio.create_task(obey(faults))
        try:
            return await run(*arguments)
        finally:
            obeying.cancel()

    serve.run = run_and_obey
    sys.exit(main())
