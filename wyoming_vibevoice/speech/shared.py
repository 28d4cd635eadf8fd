"""One rendering for all who ask the same at the same time, such as five speakers."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Hashable
from contextlib import aclosing
from dataclasses import astuple

from wyoming_vibevoice.audio import SAMPLE_RATE
from wyoming_vibevoice.audio.playback import Playback
from wyoming_vibevoice.engines import Boundary, Output
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.speech.fallback import FallbackSynthesis, GiveWay
from wyoming_vibevoice.speech.voices import VoiceCandidates
from wyoming_vibevoice.tasks import Change, cancel

PARK_S = 0.25  # without a read; a listener in real time reads more often
_WHOLE_SENTENCE_SAMPLES = SAMPLE_RATE // 2

Keep = Callable[[FallbackSynthesis, list[Output]], Awaitable[None]]


class SharedSynthesis:
    """It goes at the pace of its quickest listener, and stops when the last has left."""

    def __init__(self, synthesis: FallbackSynthesis, keep: Keep) -> None:
        self.synthesis = synthesis
        self.terms = _terms(synthesis.candidates, synthesis.request)
        self.changed = Change()
        self.ended = False
        self._failure: BaseException | None = None
        self._outputs: deque[Output] = deque()
        self._dropped = 0  # from the front, of a text too long to be shared
        self._heard: dict[int, int] = {}  # outputs, by the id of each listener's playback
        self._playbacks: dict[int, Playback] = {}
        self.task = asyncio.create_task(self._run(keep))

    @property
    def begun(self) -> bool:
        return bool(self._made) or self.ended

    @property
    def joinable(self) -> bool:
        return not (self._failure or self.task.cancelling())

    async def begin(self) -> None:
        await self.changed.until(lambda: self.begun)

    def change(self, request: SpeechRequest) -> None:
        """Only for a listener who has it alone, and keeps it so."""
        if (
            len(self._playbacks) == 1
            and not self.ended
            and (self.terms is None or _terms(self.synthesis.candidates, request) != self.terms)
        ):
            self.terms = None
            self.synthesis.change(request)

    def join(self, playback: Playback) -> None:
        self._heard[id(playback)], self._playbacks[id(playback)] = 0, playback
        self.synthesis.listener.playback = next(iter(self._playbacks.values()))

    async def leave(self, playback: Playback) -> None:
        del self._heard[id(playback)], self._playbacks[id(playback)]
        if self._playbacks:
            self.synthesis.listener.playback = next(iter(self._playbacks.values()))
        elif not self.ended:
            await cancel(self.task)

    async def listen(self, playback: Playback) -> AsyncGenerator[Output]:
        """From the beginning, however late the listener joined."""
        listener = id(playback)
        while True:
            await self.changed.until(lambda: self._heard[listener] < self._made or self.ended)
            if self._heard[listener] == self._made:
                break
            yield self._outputs[self._heard[listener] - self._dropped]
            self._heard[listener] += 1
            self.changed.announce()
        if self._failure:
            raise self._failure

    @property
    def _made(self) -> int:
        return self._dropped + len(self._outputs)

    def _add(self, output: Output) -> None:
        self._outputs.append(output)
        self.changed.announce()

    async def _all_is_taken(self) -> bool:
        """False if every listener ran dry a while ago, and other replies need the slot."""
        if await self.changed.until(self._is_taken, PARK_S):
            return True
        self.synthesis.park(True)
        while not await self.changed.until(self._is_taken, PARK_S):
            dry_at = max((playback.dry_at for playback in self._playbacks.values()), default=0)
            if (
                time.monotonic() - dry_at >= self.synthesis.limits.deaf_s
                and self.synthesis.keeps_others_waiting
            ):
                return False
        self.synthesis.park(False)
        return True

    def _is_taken(self) -> bool:
        return self._made in self._heard.values()

    async def _run(self, keep: Keep) -> None:
        try:
            async with aclosing(self.synthesis.outputs()) as outputs:
                async for output in outputs:
                    self._add(output)
                    if not isinstance(output, Boundary) and len(output) > _WHOLE_SENTENCE_SAMPLES:
                        continue  # its boundary follows, and is the better place to wait
                    while not await self._all_is_taken():
                        self._add(await outputs.athrow(GiveWay()))
                    if not self.synthesis.segment.may_be_phrase:
                        self._dropped = self._made
                        self._outputs.clear()
        except BaseException as error:
            self._failure = error
            if not isinstance(error, Exception):
                raise
        finally:
            self.ended = True
            self.changed.announce()
        if not self._failure and self.synthesis.segment.phrase:
            await keep(self.synthesis, list(self._outputs))


class SharedSyntheses:
    def __init__(self, keep: Keep) -> None:
        """`keep` gets each phrase that was rendered to its end."""
        self._keep = keep
        self._live: list[SharedSynthesis] = []  # oldest first; one stays until it has been kept

    def start(self, synthesis: FallbackSynthesis) -> SharedSynthesis:
        self._live.append(shared := SharedSynthesis(synthesis, self._keep))
        shared.task.add_done_callback(lambda _: self._live.remove(shared))
        return shared

    def find(
        self, phrase: str, candidates: VoiceCandidates, request: SpeechRequest
    ) -> SharedSynthesis | None:
        if (terms := _terms(candidates, request)) is None:
            return None
        alike = (b for b in self._live if b.synthesis.segment.phrase == phrase and b.terms == terms)
        return next(
            (b for b in alike if b.joinable and (request.settings.cache or not b.ended)), None
        )

    async def close(self) -> None:
        await cancel(*(b.task for b in self._live if not b.ended))
        if self._live:
            await asyncio.wait([shared.task for shared in self._live])


def _terms(candidates: VoiceCandidates, request: SpeechRequest) -> Hashable | None:
    """Equal where two orders would be rendered alike. None if it is not to be shared."""
    if request.fresh:
        return None
    return (
        *(tuple(candidates.voices), request.seed, astuple(request.sampling)),
        *(request.priority, request.live, request.relays),
        *(request.sound.speed, request.sound.loudness is None),
    )
