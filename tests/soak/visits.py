"""A client's visit: what it asks, how well it behaves, and the verdict on what it got."""

import asyncio
import time
from contextlib import aclosing, suppress
from dataclasses import dataclass
from random import Random

import av
import numpy as np

from tests.audio.decoding import decode
from tests.soak import tones
from tests.soak.doors import Broken, Cut, Http, Request, Told, WebSocket, Wyoming
from tests.soak.server import UNTOUCHED_CFG
from tests.support import PIPER_VOICE, cut
from wyoming_vibevoice.speech.limits import ReplyLimits
from wyoming_vibevoice.tasks import cancel, spawn

ANY_DOOR = (Wyoming, WebSocket, Http)
# How often in 100 visits, and through which doors.
HABITS = {
    "listens": (62, ANY_DOOR),
    "wants a seed": (6, (WebSocket,)),
    "hangs up": (14, ANY_DOOR),
    "interrupts": (6, (WebSocket,)),
    "resumes": (4, (WebSocket,)),
    "dawdles": (4, ANY_DOOR),
    "never reads": (2, ANY_DOOR),
    "never finishes": (2, ANY_DOOR),
}
LINGERING = ("dawdles", "never reads", "never finishes")
VOICES = [None] * 5 + ["en-Ada_woman"] * 2 + ["en-Ben_man", "plain", "openai", PIPER_VOICE]
SEEDS = 4
REPEATED_TEXTS = 20  # which come from the cache, or are shared
LULL_S = 2.2  # in the writing; the server then ends the sentence
HANG_S = 120  # past the longest that the server may wait for its engines


@dataclass
class Verdict:
    outcome: str  # "whole", "left", or an error's code
    flaw: str | None = None
    repeats: bool = False
    silent_s: float = 0.0  # until the first audio or the end


def _sentences(random, count):
    """No word follows itself, or two tones would sound as one."""
    words = iter(random.sample(tones.WORDS, len(tones.WORDS)) * count)
    return [[next(words) for _ in range(random.choice([2, 4, 5, 6]))] for _ in range(count)]


def text_of(sentences):
    return " ".join(f"{' '.join(sentence).capitalize()}." for sentence in sentences)


def seeded_request(seed):
    sentences = [tones.WORDS[seed : seed + 5]]
    fixed = {"engine": "vibevoice", "voice": "en-Ada_woman", "cfg": UNTOUCHED_CFG, "steps": 4}
    parameters = fixed | {"seed": seed, "fresh": True}
    return Request(sentences, [(0, text_of(sentences))], parameters=parameters)


class Visit:
    def __init__(self, name, habit=None, door=None):
        """All that it does follows from its name."""
        self.name = name
        self._random = random = Random(name)
        weights = [weight for weight, _ in HABITS.values()]
        self.habit = habit or random.choices(list(HABITS), weights)[0]
        self.kind = door or random.choice(HABITS[self.habit][1])
        self.request = self._request()
        self._data, self._first_at = bytearray(), None

    def __str__(self):
        request = self.request
        asked = f"streamed={request.streamed} {request.parameters} {request.text!r}"
        return f"visit {self.name} {self.habit} on {self.kind.__name__}, {asked}"

    async def pay(self, server):
        self._door = door = self.kind(server, self.request)
        started, outcome, flaw = time.monotonic(), "whole", None
        background = self.request.parameters.get("priority") == "background"
        waits_s = HANG_S + background * ReplyLimits.background_wait_s + 2 * server.patience_s
        try:
            async with asyncio.timeout(waits_s):
                outcome = await self._behave(server.patience_s)
        except Told as told:
            outcome = str(told)
        except Broken:
            outcome = "reset"
            flaw = None if self.habit in ("never reads", "dawdles") else "reset without a word"
        except Cut as cause:
            outcome, flaw = "cut", str(cause)
        except TimeoutError:
            outcome, flaw = "hang", "it never ended"
        finally:
            door.hang_up(reset=self._random.random() < 0.5)
        verdict = Verdict(outcome, flaw, silent_s=(self._first_at or time.monotonic()) - started)
        if self.habit == "never finishes" and outcome == "whole":
            verdict.flaw = "a request that was never finished ended well"
        elif not flaw and self.habit == "wants a seed":
            verdict.flaw = self._flaw_against(server.references, outcome == "whole")
        elif not flaw:
            heard = tones.transcribe(self.samples, door.rate)
            verdict.flaw = tones.flaw_in(
                heard, self.request.sentences, whole=outcome == "whole", lulls=self._lulls()
            )
            verdict.repeats = len(heard) > sum(map(len, self.request.sentences))
            verdict.flaw = verdict.flaw and f"{verdict.flaw}: {' '.join(heard)}"
        return verdict

    @property
    def samples(self):
        door, data = self._door, bytes(self._data)
        with suppress(av.FFmpegError, AssertionError):  # too little of a file to open
            if data:
                data = data[: len(data) // 2 * 2] if door.format == "pcm" else data
                return decode(data, door.format, door.rate)
        return np.zeros(0, np.float32)

    def _lulls(self):
        written = ""
        for wait_s, piece in self.request.fragments:
            if wait_s == LULL_S and self.request.streamed:
                yield len(written.split())
            written += piece

    def _request(self):
        random, habit = self._random, self.habit
        if habit == "wants a seed":
            return seeded_request(random.randrange(SEEDS))
        count = 12 if habit in ("dawdles", "never reads") else random.choice([1, 1, 2, 3])
        repeated = count < 12 and random.random() < 0.3
        source = Random(random.randrange(REPEATED_TEXTS)) if repeated else random
        sentences = _sentences(source, source.choice([1, 2]) if repeated else count)
        pieces = cut(
            text_of(sentences), [random.randrange(999) for _ in range(random.randrange(6))]
        )
        # A long wait inside a word would rightly make two words of it.
        fragments = [
            (random.choices([0, 0.01, 0.2, LULL_S], [60, 30, 9, 3 * (piece[0] == " ")])[0], piece)
            for piece in pieces
        ]
        finishes = habit != "never finishes"
        streamed = random.random() < 0.5 or (not finishes and self.kind is WebSocket)
        streamed &= habit != "resumes"
        return Request(sentences, fragments, streamed, finishes, self._parameters())

    def _parameters(self):
        random = self._random
        rarely = {
            "priority": random.choice(["alert", "alert", "background"]),
            "fresh": True,
            "speed": random.choice([0.8, 1.25]),
            "sample_rate": random.choice([8000, 16_000, 48_000]),
            "lead_ms": 200,
            "numbered": True,
        }
        if self.habit not in LINGERING:  # they need enough bytes to fill a socket
            rarely["format"] = random.choice(["opus", "mp3", "flac"])
        chosen = {name: value for name, value in rarely.items() if random.random() < 0.1}
        if voice := random.choice(VOICES):
            chosen["voice"] = voice
        return chosen | ({"numbered": True} if self.habit == "resumes" else {})

    async def _behave(self, patience_s):
        door, random = self._door, self._random
        await door.open()
        asking, listening = spawn(door.ask()), spawn(self._listen(patience_s))
        try:
            if self.habit in ("hangs up", "interrupts"):
                # From before the request has left until after the last audio.
                await asyncio.wait([listening], timeout=10 ** random.uniform(-4, 0))
                if self.habit == "hangs up" and not listening.done():
                    return "left"
                if self.habit == "interrupts":
                    if random.random() < 0.5:
                        await asyncio.wait([asking])
                    await self._interrupt(asking)
            await listening
            return "whole"
        finally:
            await cancel(asking, listening)

    async def _interrupt(self, asking):
        if not asking.done():  # text that follows would begin another reply
            await cancel(asking)
            await self._door.write("")
        await self._door.interrupt()

    async def _listen(self, patience_s):
        door, chunks = self._door, 0
        async with aclosing(door.audio()) as audio:
            async for data in audio:
                self._data += data
                self._first_at, chunks = self._first_at or time.monotonic(), chunks + 1
                if self.habit == "resumes" and chunks in (2, 5):
                    await door.resume()
                elif self.habit in ("dawdles", "never reads") and chunks == 1 and door.transport:
                    wait_s = self._random.uniform(0.1, min(4, patience_s / 2))
                    await _deaf(
                        door.transport, wait_s if self.habit == "dawdles" else patience_s + 4
                    )

    def _flaw_against(self, references, whole):
        """The model's own samples show whether anything passes between the slots of a batch."""
        heard, alone = self.samples, references.get(self.request.parameters["seed"])
        if alone is None or not len(heard):
            return "it has no audio" if whole and not len(heard) else None
        if whole and abs(len(heard) - len(alone)) > 240:
            return f"it has {len(heard)} samples, and {len(alone)} when made alone"
        if not whole:  # an apology may follow
            return None
        length = min(len(heard), len(alone))
        likeness = np.corrcoef(heard[:length], alone[:length])[0, 1]
        return (
            None if likeness > 0.99 else f"its correlation with the take made alone is {likeness}"
        )


async def _deaf(transport, seconds):
    transport.pause_reading()
    await asyncio.sleep(seconds)
    transport.resume_reading()
